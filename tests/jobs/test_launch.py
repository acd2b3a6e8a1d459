import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from controller import Node, OrcaError
from tests.jobs.conftest import Jobs, alive
from tests.support.waiting import wait_until


def refusal(call, *arguments, **options):
    with pytest.raises(OrcaError) as caught:
        call(*arguments, **options)
    return caught.value


def test_a_job_that_ends_at_once_has_its_record_log_and_exit_code(remote_jobs):
    jobs = remote_jobs
    job = jobs.launch("quick", "echo out; printf err >&2; exit 7")
    ended = jobs.await_state("quick", "failed")

    assert (ended.exit_code, ended.latest_line) == (7, "err")
    assert re.fullmatch(r"quick-\d{8}T\d{6}Z-[0-9a-f]{8}", job.job_id)
    first, *middle, last = jobs.log(job).splitlines()
    assert first.endswith(f"job_id={job.job_id} session=quick workdir={jobs.home}")
    assert middle == ["out", "err"]
    assert re.fullmatch(r"\[remote-fleet\] finished_at=\S+Z exit_code=7", last)
    meta = json.loads(Path(f"{job.log_path}.orca/meta.json").read_text())
    assert (meta["command"], meta["exit_code"]) == ("echo out; printf err >&2; exit 7", 7)
    wait_until(lambda: not jobs.sessions(), "the session to close")


def test_a_person_is_shown_the_last_lines_of_a_job_that_fails_at_once(local):
    shown = local.ctl("launch", "-n", "local", "bad", "--", "echo 'ImportError: torch'; exit 1")
    assert "failed with exit code 1" in shown.stdout
    assert "ImportError: torch" in shown.stdout


def test_words_arrive_exactly_as_given(jobs):
    words = ["a b", "$HOME", "it's", "x;", "#{pid}", "*", "", "-n", "naïve", "two\nlines"]
    workdir = jobs.machine.write("a #{dir} $x;/marker", "").parent
    report = "import json, os, sys; print(json.dumps([os.getcwd(), os.environ['V'], sys.argv[1:]]))"
    command = ["python3", "-c", report, *words]
    job = jobs.launch("words", command, workdir=str(workdir), env={"V": "$(id) 'q'"})
    jobs.await_state("words", "succeeded")
    assert json.loads(jobs.output(job)[0]) == [str(workdir), "$(id) 'q'", words]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "tcsh"])
def test_the_environment_is_a_fresh_login_and_nothing_inherited(sandbox, shell):
    node = sandbox.add_node(shell=shell)
    node.set_env(FROM_PROFILE="yes")
    node.tmux("new-session", "-d", "sleep 600", env={"FROM_TMUX": "leak", "SHELL": "/bin/sh"})
    with sandbox.pm.client(node.name) as client:
        jobs = Jobs(node, client)
        job = jobs.launch("env", "env")
        jobs.await_state("env", "succeeded")
    found = dict(line.split("=", 1) for line in jobs.output(job) if "=" in line)
    assert (found["FROM_PROFILE"], found["ORCA_JOB_ID"]) == ("yes", job.job_id)
    assert not {"FROM_TMUX", "TMUX", "SSH_CONNECTION"} & set(found)


def test_shell_init_can_define_functions_and_change_the_path(sandbox):
    local = sandbox.add_local(shell_init="source ~/conda.sh && conda activate ml")
    local.write("conda.sh", 'conda() { export ENV_NAME=$2 KEPT=init; cd /; echo "in $2"; }\n')
    with local.client("local") as client:
        jobs = Jobs(local, client)
        job = jobs.launch("ml", 'echo "$ENV_NAME $KEPT $PWD"; conda x other', env={"KEPT": "flag"})
        jobs.await_state("ml", "succeeded")
        assert jobs.output(job) == ["in ml", f"ml flag {local.home}", "in other"]

        local.write("conda.sh", "conda() { echo no such environment; return 3; }\n")
        job = jobs.launch("ml", "touch ran")
        assert jobs.await_state("ml", "failed").exit_code == 3
    assert jobs.output(job)[-1] == "orca: shell_init failed with exit code 3"
    assert not (local.home / "ran").exists()


def test_only_tty_gives_a_terminal(jobs):
    ask = "python3 -c 'import sys; print(sys.stdout.isatty(), sys.stdin.isatty())'"
    for session, tty in (("plain", False), ("terminal", True)):
        job = jobs.launch(session, ask, tty=tty)
        jobs.await_state(session, "succeeded")
        assert jobs.output(job) == [f"{tty} {tty}"]


def test_a_terminal_takes_keys_and_a_pane_shows_either_kind_of_job(jobs):
    jobs.launch("plain", "echo mirrored; sleep 600")
    job = jobs.launch("asks", 'stty size; read -p "name? " x; echo "hello $x"', tty=True)
    wait_until(lambda: "mirrored" in jobs.machine.tmux("capture-pane", "-pt", "=plain:"))
    wait_until(lambda: "name?" in jobs.machine.tmux("capture-pane", "-pt", "=asks:"))
    jobs.machine.tmux("send-keys", "-t", "=asks:", "you", "Enter")
    jobs.machine.tmux("send-keys", "-t", "=plain:", "C-c")

    assert jobs.await_state("asks", "succeeded").latest_line == "hello you"
    assert jobs.output(job)[0].split()[1] == "200"
    assert jobs.await_state("plain", "failed").exit_code == 130


@pytest.mark.parametrize("name", ["a.b", "-a", "a b", "a:b", "", "x" * 81, "../up"])
def test_bad_names_are_refused(pm, name):
    with pm.client("local") as client:
        assert refusal(client.launch, name, "true").exit_code == 64


@pytest.mark.parametrize("fault", ["workdir", "log", "login", "tmux"])
def test_a_failed_launch_leaves_nothing(jobs, fault):
    options = {"log_path": "new/deep/job.log"}
    if fault == "workdir":
        options["workdir"] = "missing"
    elif fault == "log":
        options["log_path"] = "new/deep/" + "n" * 300
    elif fault == "login":
        jobs.machine.write(".profile", "echo broken profile >&2; exit 1\n")
    else:
        jobs.machine.tmux("new-session", "-d", "-s", "job", "sleep 600")

    error = refusal(jobs.launch, "job", "touch ran", **options)

    expected = {"workdir": "missing", "log": "too long", "login": "broken", "tmux": "not ours"}
    assert expected[fault] in error.message
    assert not any((jobs.home / name).exists() for name in ("new", "ran"))
    assert not list(jobs.state_dir.glob("jobs/*"))
    assert not list(jobs.home.glob(".local/state/remote-fleet/jobs/*"))
    wait_until(lambda: jobs.sessions() == ["job"] * (fault == "tmux"))
    if fault == "tmux":
        assert jobs.machine.tmux("show-options", "-t", "=job:") == ""


def test_a_finished_name_can_be_used_again_and_the_earlier_log_stays(jobs):
    first = jobs.launch("again", "echo first")
    jobs.await_state("again", "succeeded")
    second = jobs.launch("again", "echo second; sleep 600")

    assert jobs.output(first) == ["first"]
    assert [j.job_id for j in jobs.client.status("again").jobs] == [second.job_id, first.job_id]
    assert refusal(jobs.launch, "again", "echo third").code == "SESSION_IN_USE"


def test_a_window_that_someone_opened_in_an_ended_jobs_session_survives_a_relaunch(jobs):
    first = jobs.launch("mine", "while [ ! -e go ]; do sleep 0.05; done")
    jobs.machine.tmux("new-window", "-t", "=mine:", "echo $$ > editor.pid; exec sleep 600")
    editor = jobs.process("editor")
    jobs.machine.write("go", "")
    jobs.await_state("mine", "succeeded")

    jobs.launch("mine", "sleep 600")
    assert alive(editor)
    assert sorted(jobs.sessions()) == ["mine", first.job_id]


def test_a_log_is_only_added_to_when_asked_and_each_job_keeps_its_result(jobs):
    jobs.launch("one", "echo first; exit 3", log_path="run.log")
    jobs.await_state("one", "failed")
    assert refusal(jobs.launch, "two", "true", log_path="run.log").code == "LOG_EXISTS"

    job = jobs.launch("two", "echo second; sleep 600", log_path="~/run.log", append_log=True)
    assert not (jobs.home / "run.log.remote-fleet-status.json").exists()
    busy = refusal(jobs.launch, "three", "true", log_path="run.log", append_log=True)
    assert "two is writing" in busy.message
    wait_until(lambda: jobs.status("two").latest_line == "second")
    jobs.client.stop("two")

    earlier = jobs.status("one")
    assert (earlier.state, earlier.exit_code, earlier.latest_line) == ("failed", 3, "first")
    assert "first" in jobs.log(job)


def test_a_launch_repeated_after_a_lost_reply_starts_no_second_job(sandbox, pm):
    node = sandbox.add_node(relay=True)
    launch = ["launch", "-n", node.name, "once", "--", "echo ran >> runs; sleep 0.3"]
    node.write(".profile", "touch ~/starting; while [ ! -e ~/go ]; do sleep 0.05; done\n", True)
    first = pm.start("orca-ctl", *launch)
    wait_until((node.home / "starting").exists)
    node.relay.cut()
    assert first.wait(60) == 70
    node.write("go", "")
    wait_until(lambda: pm.ctl_json("status", "once")["jobs"][0]["state"] == "succeeded")

    assert pm.ctl_json(*launch)["repeated"]
    assert (node.home / "runs").read_text() == "ran\n"
    assert not pm.ctl_json(*launch)["repeated"], "once answered, the same words are a new launch"


def test_of_simultaneous_launches_under_one_name_one_starts(jobs):
    def attempt(number):
        with Node("local") as client:
            try:
                return client.launch("race", f"sleep 600 # {number}").job.state
            except OrcaError as error:
                return error.code

    with ThreadPoolExecutor(6) as pool:
        outcomes = sorted(pool.map(attempt, range(6)))
    assert outcomes == ["SESSION_IN_USE"] * 5 + ["running"]


def test_the_users_tmux_conf_breaks_nothing(jobs):
    jobs.machine.write(
        ".tmux.conf",
        "set -g destroy-unattached on\nset -g remain-on-exit on\nset -g base-index 5\n"
        "set -g pane-base-index 3\nset -g default-shell /bin/false\nset -g default-command false\n"
        "set -s exit-unattached on\nset-environment -g PYTHONHOME /nowhere\nnot-a-command\n",
    )
    job = jobs.launch("conf", "while [ ! -e go ]; do sleep 0.05; done; echo done")
    assert jobs.machine.tmux("show", "-vt", "=conf:", "@remote_fleet_job_id") == job.job_id
    assert jobs.status("conf").note is None
    jobs.machine.write("go", "")
    assert jobs.await_state("conf", "succeeded").latest_line == "done"
    wait_until(lambda: not jobs.sessions(), "the session to close")


def test_state_is_private_and_keeps_no_variables(jobs):
    job = jobs.launch("secret", "sleep 600", env={"TOKEN": "hunter2-token"})
    for path in (jobs.home / ".local/state/orca").rglob("*"):
        assert os.stat(path).st_mode & 0o077 == 0, path
        assert path.is_dir() or b"hunter2-token" not in path.read_bytes()
    family = [jobs.supervisor(job), *jobs.supervisor(job).children(recursive=True)]
    assert all("hunter2-token" not in " ".join(process.cmdline()) for process in family)
