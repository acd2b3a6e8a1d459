"""Job ids, which are a session's name and a time stamp. One may be given wherever a name may."""

import re

STAMP_LENGTH = len("20260101T000000Z-01234567")
_JOB_ID = re.compile(r"([A-Za-z0-9][A-Za-z0-9_.-]{0,79})-\d{8}T\d{6}Z-[0-9a-f]{8}")


def is_job_id(name: str) -> bool:
    return _JOB_ID.fullmatch(name) is not None


def session_in(name: str) -> str:
    """Return the session's name from a job id. Any other name is returned as it is."""
    job_id = _JOB_ID.fullmatch(name)
    return job_id[1] if job_id else name
