"""A failed stage of a pipeline is named, and watching for one changes nothing else."""

import subprocess

import msgspec
import pytest


def test_a_crash_behind_tee_needs_you_though_the_shell_exits_0(jobs):
    jobs.machine.write("train.py", "raise SystemExit(3)")
    jobs.launch("train", "cd . && python3 train.py 2>&1 | tee out")
    named = "stage 1 of a pipeline (python3 train.py 2>&1) failed with exit code 3"

    assert named in jobs.machine.ctl("wait", "-n", "local", "train", code=2).stdout
    status = jobs.status("train")
    assert (status.state, status.exit_code) == ("succeeded", 0)
    assert (status.needs_you.reason, status.needs_you.message) == ("failed_stage", named)
    assert named in jobs.machine.ctl("status", "-n", "local", env={"COLUMNS": 200}).stdout


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo 'a|b' | sh -c 'cat; exit 4' |&\n cat # a|b", (2, "sh -c 'cat; exit 4'", 4)),
        ("echo a; false | tee out && echo $_ $?", (1, "false", 1)),
        ("false | tee out; exit $?", (1, "false", 1)),
        ("set -eu; IFS=,; for n in 1 2; do (exit $n) | tee out; done", (1, "(exit $n)", 1)),
        ("{ echo a; exit 5; } | cat", (1, None, 5)),
        ("set -o pipefail; false | tee out", (1, "false", 1)),
        ("false | tee out; echo ${PIPESTATUS[@]}; nonesuch", (1, "false", 1)),
        ("set -o pipefail; false | tee out || echo handled", None),
        ("yes | head -1", None),
        ("echo a | grep b | tee out", None),
        ("ls nonesuch | wc -l; true", None),
        ("true | false", None),
        ("echo a b; echo $_ | tee out; echo $_", None),
        ("trap 'echo failed' ERR; set -e; true | tee out; false && true", None),
        ("cat <<END | tee out\nno end", None),
        ("echo a | tee out \\", None),
        ("echo a |", None),
    ],
)
def test_the_stage_is_found_and_the_command_behaves_as_it_would_alone(tmp_path, command, expected):
    from node_agent.jobs.supervisor import pipelines

    def run(text):
        argv, env = ["bash", "-c", 'eval -- "$1"', "bash", text], {"PATH": "/usr/bin:/bin"}
        done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, timeout=60)
        return done.returncode, done.stdout, done.stderr

    report = str(tmp_path / "it's a report")
    assert run(pipelines.instrumented(command, report)) == run(command)
    stage = pipelines.failed_stage(command, report)
    assert (stage and msgspec.structs.astuple(stage)) == expected
