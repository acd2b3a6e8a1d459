"""Tools that take several sessions, and work in a session's directory."""


def test_a_lead_looks_into_jobs_and_stops_them_by_glob(local, connect):
    session = connect()
    local.write("place/notes", "hello\n")
    port = session.call("orca_launch", session="a-1", command="sleep 600", workdir="place")["port"]
    session.call("orca_launch", session="a-2", command="sleep 600")

    assert session.call("orca_read", path="notes", in_session="a-1")["content"] == "hello\n"
    assert session.call("orca_forward", session="a-1")["url"] == f"http://127.0.0.1:{port}"
    assert len(session.call("orca_status", sessions=["a-*"])["jobs"]) == 2
    assert session.call("orca_stop", session="a-1")["was_running"]
    stopped = session.fail("orca_stop", sessions=["a-*", "b-*"])
    assert [one["session"] for one in stopped["sessions"]] == ["a-2"]
    assert [one["session"] for one in stopped["failures"]] == ["b-*"]
