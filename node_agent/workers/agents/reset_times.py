"""When a limit ends, from the words in which agents and providers say it."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

_LONGEST = timedelta(days=8)
# A time of day that has just passed is not tomorrow's.
_JUST_NOW = timedelta(minutes=10)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_UNITS = {"d": 86400, "h": 3600, "ms": 0.001, "mil": 0.001, "m": 60, "s": 1}

_CUE = r"(?:resets?|try again|retry)\s+"
_AMOUNT = r"(\d+(?:\.\d+)?) ?(d|h|ms|mil|m|s)[a-z]*"
_DELAY = rf"{_CUE}(?:in|after) ((?:{_AMOUNT}[ ,]*)+)"
# Without a zone this would be the provider's time, which we do not know.
_ISO = _CUE + r"(?:at |on |after )?([\d-]{10}[t ][\d:]{8})[.\d]* ?(z|utc|[+-]\d\d:?\d\d)"
# Claude Code: "resets Dec 27, 3:30pm (Asia/Tokyo)". Codex: "Try again at Dec 27th, 2026 3:30 PM".
_CLOCK = (
    rf"{_CUE}(?:at )?"
    rf"(?:(?P<month>{'|'.join(_MONTHS)})\w* (?P<day>\d+)\w*,? (?:\d{{4}},? )?(?:at )?)?"
    r"(?P<hour>\d+)(?::(?P<minute>\d\d))?\s?(?P<half>[ap])m(?: \((?P<zone>[\w/+-]+)\))?"
)


def find(message: str, now: float) -> float | None:
    """Epoch seconds, or None if the message gives no time that can be believed."""
    with suppress(ValueError, KeyError, OverflowError, OSError):
        found = _parse(message, now)
        if found is not None and -_JUST_NOW <= timedelta(seconds=found - now) <= _LONGEST:
            return found
    return None


def _parse(message: str, now: float) -> float | None:
    if delay := re.search(_DELAY, message.lower()):
        return now + sum(float(n) * _UNITS[unit] for n, unit in re.findall(_AMOUNT, delay[1]))
    if iso := re.search(_ISO, message.lower()):
        offset = "+0000" if iso[2].isalpha() else iso[2]
        return datetime.strptime(iso[1].replace("t", " ") + offset, "%Y-%m-%d %X%z").timestamp()
    if clock := re.search(_CLOCK, message, re.IGNORECASE):
        return _next_occurrence(clock, now)
    return None


def _next_occurrence(clock: re.Match[str], now: float) -> float:
    present = datetime.fromtimestamp(now, ZoneInfo(clock["zone"]) if clock["zone"] else None)
    hour = int(clock["hour"]) % 12 + (12 if clock["half"].lower() == "p" else 0)
    # The seconds were cut off, so only the minute's end is surely after the reset.
    at = present.replace(hour=hour, minute=int(clock["minute"] or 0), second=59, microsecond=0)
    if clock["month"]:
        at = at.replace(month=_MONTHS.index(clock["month"].lower()) + 1, day=int(clock["day"]))
    if at < present - _JUST_NOW:
        at = at.replace(year=at.year + 1) if clock["month"] else at + timedelta(days=1)
    return at.timestamp()
