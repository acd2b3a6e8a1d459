"""The one answer of squeue that all processes share."""

import errno

import pytest

from node_agent.jobs.runners.slurm import listing
from node_agent.system.store import durable


def test_slurm_is_not_asked_while_its_answer_cannot_be_stored(tmp_path, monkeypatch):
    def disk_is_full(*_arguments, **_options):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    asked = []
    monkeypatch.setattr(listing, "_path", lambda: f"{tmp_path}/squeue.json")
    monkeypatch.setattr(listing, "_running", tuple)
    monkeypatch.setattr(listing, "_ask", lambda expected: asked.append(expected) or {})
    with monkeypatch.context() as full:
        full.setattr(durable, "write_file", disk_is_full)
        with pytest.raises(OSError, match="quota"):
            listing.refresh()
    assert not asked

    listing.refresh()
    listing.refresh()
    assert len(asked) == 1
