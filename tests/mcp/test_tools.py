"""Every tool, through the SDK's client, the server's own process and a real sshd."""

import signal

import jsonschema

from tests.support.waiting import wait_until
from tests.support.workers import Site

GPU1 = {"host": "gpu1"}

# The tools that remote-fleet had: each argument with its default, or `...` where it has none.
INHERITED = {
    "orca_status": {"session": None, "job_limit": 20, "detail": "compact", "include_gpus": True},
    "orca_run": {"workdir": "~", "command": ..., "timeout_seconds": 60, "max_output_chars": 100000},
    "orca_launch": {"session": ..., "command": ..., "log_path": None, "append_log": False},
    "orca_retry": {"session": None},
    "orca_stop": {"session": None, "grace_seconds": 10},
    "orca_read": {"path": ..., "start_line": None, "offset_bytes": None, "max_bytes": 256 << 10},
    "orca_ls": {"depth": 1, "max_entries": 300, "glob": None, "include_hidden": False},
    "orca_grep": {"pattern": ..., "fixed_string": False, "max_matches": 100, "timeout_seconds": 30},
    "orca_patch": {"workdir": ..., "patch": ..., "expected_sha256": {}, "dry_run": False},
    "orca_rollback": {"patch_id": ..., "force": False},
}
OURS = ["nodes", "spawn", "wait", "send", "logs", "push", "pull", "collect", "land", "cleanup"]
OURS += ["diff", "transcript", "usage", "answer", "forward", "events"]


def update(path, old, new):
    return f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\n"


def test_the_tools_keep_their_names_and_arguments_and_say_what_they_may_do(connect):
    tools = connect().tools()
    assert set(tools) == {*INHERITED, *(f"orca_{name}" for name in OURS)}
    for name, arguments in INHERITED.items():
        properties = tools[name].input_schema["properties"]
        assert {key: properties[key].get("default", ...) for key in arguments} == arguments
    for name, tool in tools.items():
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert ("host" in tool.input_schema["properties"]) == (name != "orca_nodes")
        assert "host" not in tool.input_schema["required"]
        assert "operation_id" not in tool.input_schema["properties"]
        assert "$ref" not in str(tool.input_schema)
        assert tool.description
    looks = {name[5:] for name, tool in tools.items() if tool.annotations.read_only_hint}
    reviews = {"diff", "transcript", "usage", "events"}
    assert looks == {"nodes", "status", "wait", "logs", "read", "ls", "grep", *reviews}
    destroys = {name[5:] for name, tool in tools.items() if tool.annotations.destructive_hint}
    assert destroys >= {"run", "stop", "patch", "rollback", "cleanup", "push", "pull"}
    assert not looks & destroys


def test_bad_arguments_and_strange_hosts_are_refused_before_any_ssh(pm, node, connect):
    pm.write(pm.ssh_config, "Host *.example !x\nMatch all\nInclude more/*\n", append=True)
    pm.write(".ssh/more/lab", 'hOsT="lab1" lab2 # lab3\nHost -oProxyCommand=x\nInclude more/*\n')
    session = connect()
    assert session.call("orca_nodes")["nodes"] == [
        {"host": "gpu1", "takes_workers": True},
        {"host": "lab1", "takes_workers": False},
        {"host": "lab2", "takes_workers": False},
    ]
    pm.add_program("ssh", f"touch {pm.home}/ssh-was-run")
    for host in ("elsewhere", "local", "a.example", "-oProxyCommand=x", "gpu1 -v", "me@gpu1", ""):
        assert "orca_nodes" in session.fail("orca_ls", host=host, path=".")["error"]["hint"]
    for name, arguments, complaint in [
        ("orca_patch", {"workdir": ".", "patch": "x", "dryrun": True}, "unknown field `dryrun`"),
        ("orca_run", {}, "missing required field `command`"),
        ("orca_run", {"command": "true", "timeout_seconds": 3601}, "<= 3600"),
        ("orca_run", {"command": "x" * (1 << 20) + "x"}, "longer than 1 MiB"),
        ("orca_status", {"job_limit": 101}, "<= 100"),
        ("orca_read", {"path": "f", "max_bytes": (1 << 20) + 1}, "<= 1048576"),
        ("orca_teleport", {}, "no tool"),
    ]:
        assert complaint in session.fail(name, **GPU1, **arguments)["error"]["message"]
    assert not (pm.home / "ssh-was-run").exists()


def test_files_are_read_searched_patched_restored_and_copied(pm, node, session):
    train = node.write("model/train.py", "lr = 1\n")
    here = {**GPU1, "workdir": "model"}
    assert session.call("orca_ls", **GPU1, path="model")["entries"][0]["path"] == "train.py"
    assert session.call("orca_grep", **GPU1, path="model", pattern="lr", glob=None)["matches"]
    assert session.call("orca_read", **GPU1, path="model/train.py")["content"] == "lr = 1\n"

    applied = session.call("orca_patch", **here, patch=update("train.py", "lr = 1", "lr = 2"))
    assert (applied["state"], train.read_text()) == ("applied", "lr = 2\n")
    conflict = session.fail("orca_patch", **here, patch=update("train.py", "lr = 7", "lr = 8"))
    assert conflict["state"] == "conflict"
    assert conflict["error"]["code"] and conflict["error"]["hint"]
    session.call("orca_rollback", **GPU1, patch_id=applied["patch_id"])
    assert train.read_text() == "lr = 1\n"

    session.call("orca_pull", **GPU1, remote="model/train.py", local="~/copy.py")
    session.call("orca_push", **GPU1, local="copy.py", remote="again.py")
    assert (node.home / "again.py").read_text() == "lr = 1\n"
    assert session.fail("orca_read", **GPU1, path="absent")["error"]["code"] == "NOT_FOUND"


def test_a_file_read_on_one_channel_is_guarded_on_another(node, session):
    node.write("train.py", "lr = 1\n")
    session.call("orca_read", **GPU1, path="train.py")
    busy = session.start("orca_run", **GPU1, command="touch busy; sleep 600")
    wait_until((node.home / "busy").exists)
    node.write("train.py", "lr = 1\nedited = True\n")
    patch = update("train.py", "lr = 1", "lr = 2")
    refusal = session.fail("orca_patch", **GPU1, workdir="~", patch=patch)
    assert "read it again" in str(refusal).lower()
    busy.cancel()


def test_commands_and_jobs_report_failures_as_tool_errors(node, session):
    assert session.call("orca_run", **GPU1, command=["echo", "$a b"])["stdout"] == "$a b\n"
    failed = session.fail("orca_run", **GPU1, command="echo why >&2; exit 3")
    assert (failed["exit_code"], failed["stderr"]) == (3, "why\n")
    assert failed["error"]["code"] == "COMMAND_FAILED"
    assert session.fail("orca_run", **GPU1, command="sleep 600", timeout_seconds=0.2)["timed_out"]

    job = {**GPU1, "session": "train"}
    session.call("orca_launch", **job, command="seq 30; echo CUDA out of memory; sleep 600")
    wait_until(lambda: session.call("orca_logs", **job, errors=True)["events"])
    assert session.call("orca_logs", **job, lines=2)["lines"] == ["30", "CUDA out of memory"]
    (shown,) = session.call("orca_status", **job)["jobs"]
    assert (shown["state"], len(shown["log_tail"])) == ("running", 10)
    assert session.fail("orca_wait", **GPU1, sessions=["train"], timeout_seconds=0.1)["timed_out"]
    session.call("orca_launch", **GPU1, session="brief", command="true")
    either = session.call("orca_wait", **GPU1, sessions=["train", "brief"], any_one=True)
    assert [job["session"] for job in either["jobs"] if job["outcome"] == "done"] == ["brief"]
    stopped = session.call("orca_stop", **job, signal="USR1")
    assert stopped["was_running"] and stopped["program_exit_code"] == 128 + signal.SIGUSR1
    ended = session.call("orca_status", **GPU1, detail="full")["jobs"]
    assert {j["session"]: j["state"] for j in ended} == {"train": "stopped", "brief": "succeeded"}


def test_the_status_of_twenty_jobs_fits_in_four_kilobytes(node, client, session):
    noisy = 'for i in $(seq 20); do echo "step $i/500 $(printf \'损失 \\"%.0s\' $(seq 50))"; done'
    for number in range(20):
        client.launch(f"sweep-learning-rate-{number}", noisy)
    wait_until(lambda: all(job.state == "succeeded" for job in client.status().jobs))
    jobs = session.call("orca_status", **GPU1)["jobs"]
    assert len(session.last_text.encode()) <= 4096
    assert len(jobs) == 20
    assert all(job["log_tail"][-1].startswith("step 20/500") for job in jobs)


def test_a_worker_goes_from_spawn_to_cleanup(pm, node, project, connect):
    site = Site(pm, node, project)
    session = connect(cwd=project)
    order = {**GPU1, "session": "fix", "branch": "fix", "backend": "custom"}
    command = 'read -r line; echo "$line" > note; git add note; git commit -qm Note'

    pm.configure("gpu1", max_workers=0)
    refusal = session.fail("orca_spawn", **order, command=command)["error"]
    assert refusal["code"] == "MAX_WORKERS_REACHED"
    assert "max_workers" in refusal["hint"]
    pm.configure("gpu1", max_workers=1)

    assert session.call("orca_spawn", **order, command=command)["remote_branch"] == "node-gpu1/fix"
    session.call("orca_send", **GPU1, session="fix", text="from the PM")
    session.call("orca_wait", **GPU1, sessions=["fix"])
    session.call("orca_collect", **GPU1, session="fix")
    assert pm.git(project, "log", "--all", "-1", "--format=%s", "--", "note") == "Note"
    pm.write(project / "note", "mine")
    refusal = session.fail("orca_land", **GPU1, sessions=["fix"])
    assert refusal["error"]["code"] == "CHECKOUT_IN_THE_WAY"
    (project / "note").unlink()
    [landed] = session.call("orca_land", **GPU1, sessions=["fix"], keep=True)["workers"]
    assert (landed["state"], (project / "note").read_text()) == ("landed", "from the PM\n")
    assert session.call("orca_cleanup", **GPU1, session="fix")["state"] == "cleaned"
    site.assert_workers(0)
