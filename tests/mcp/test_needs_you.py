"""MCP gives the same reasons as the command line, and takes job ids and dismissals."""

from tests.support.workers import Site


def test_it_says_that_a_finished_worker_committed_nothing(local, project, connect):
    worker = Site(local, local, project).spawn("fix")
    local.write(worker["status_file"], '{"status": "done"}')
    session = connect()
    need = {"reason": "nothing_committed", "message": "done, nothing committed"}

    (waited,) = session.call("orca_wait", host="local", sessions=["fix"])["jobs"]
    assert (waited["outcome"], waited["needs_you"]) == ("done", need)
    assert session.call("orca_status", host="local")["jobs"][0]["needs_you"] == need

    session.call("orca_status", host="local", session=worker["job_id"], dismiss=True)
    assert "needs_you" not in session.call("orca_status", host="local")["jobs"][0]
