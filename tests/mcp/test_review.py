"""Reading a worker's work, and answering it, through MCP."""

from pathlib import Path

from tests.support.workers import Site


def test_a_lead_reads_a_diff_in_parts_and_is_told_what_there_is_not(pm, local, project, connect):
    spawned = Site(pm, local, project).spawn("fix")
    for name in ("a.txt", "b.txt"):
        Path(spawned["worktree"], name).write_text(f"\x1b[2J{name}\n" * 100)
    session, fix = connect(), {"host": "local", "session": "fix"}

    cut = session.call("orca_diff", max_chars=300, **fix)
    assert (cut["truncated"], cut["files_changed"]) == (True, 2)
    assert "orca_wait" in str(cut["next"])
    assert "+\\x1b[2Jb.txt" in session.call("orca_diff", paths=["b.txt"], **fix)["text"]
    assert "2 files changed" in session.call("orca_diff", stat=True, **fix)["text"]
    assert session.fail("orca_transcript", **fix)["error"]["code"] == "NO_TRANSCRIPT"
    assert session.fail("orca_answer", answer=1, **fix)["error"]["code"] == "QUESTION_NOT_OPEN"
    (used,) = session.call("orca_usage", host="local")["workers"]
    assert "keeps no record" in used["note"]
