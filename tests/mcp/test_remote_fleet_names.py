"""An agent that was set up for remote-fleet's server keeps its names, arguments and allow-list."""

import hashlib

NAMES = {
    f"remote_{name}"
    for name in ("status", "run", "launch_tmux", "stop_job", "read_file", "apply_patch")
}
LOCAL = {"host": "local"}


def test_its_six_names_work_without_being_listed(local, connect):
    session, home = connect(), str(local.home)
    assert not NAMES & set(session.tools())
    job = {**LOCAL, "session": "train"}
    session.call("remote_launch_tmux", **job, workdir=home, command="sleep 600", log_path="t.log")
    assert session.call("remote_status", **job)["jobs"][0]["state"] == "running"
    assert session.call("remote_stop_job", **job, grace_seconds=0)["was_running"]
    patch = "*** Begin Patch\n*** Add File: f\n+one\n+two\n+three\n*** End Patch\n"
    session.call("remote_apply_patch", **LOCAL, workdir=home, patch=patch)
    assert session.call("remote_run", **LOCAL, workdir=home, command="wc -l <f")["stdout"] == "3\n"

    def read(**arguments):
        return session.call("remote_read_file", **LOCAL, path=f"{home}/f", **arguments)

    def lines(**arguments):
        page = read(**arguments)
        return [page[name] for name in ("content", "first_line", "last_line", "next_start_line")]

    assert lines(start_line=2, end_line=0, offset_bytes=0) == ["two\nthree\n", 2, 3, None]
    assert lines(end_line=2) == ["one\ntwo\n", 1, 2, 3]
    assert lines(max_bytes=6) == ["one\ntw", 1, 2, 2]
    assert lines(max_bytes=2) == ["on", 1, 1, None]
    assert lines(start_line=1, end_line=0, offset_bytes=8) == ["three\n", None, None, None]
    assert read(include_sha256=True)["sha256"] == hashlib.sha256(b"one\ntwo\nthree\n").hexdigest()


def test_its_allow_list_limits_the_hosts_and_a_flag_lists_its_names(pm, local, connect):
    pm.write(pm.ssh_config, "Host lab1 lab2\n", append=True)
    pm.add_program("ssh", f"touch {pm.home}/ssh-was-run")
    pm.set_env(REMOTE_FLEET_HOSTS=" lab1 ,")
    session = connect(flags="--remote-fleet-names")
    assert set(session.tools()) > NAMES
    assert [node["host"] for node in session.call("orca_nodes")["nodes"]] == ["lab1"]
    for host in ("lab2", "local"):
        refusal = session.fail("remote_run", host=host, command="true")["error"]
        assert refusal["message"] == f"{host!r} is not in REMOTE_FLEET_HOSTS"
    assert not (pm.home / "ssh-was-run").exists()
