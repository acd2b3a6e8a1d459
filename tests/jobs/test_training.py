"""A trainer gets to save its checkpoint, however it was started."""

import signal

import psutil
import pytest

from controller import OrcaError
from tests.support.waiting import wait_until

# While it saves it prints, and asks its data worker for a batch.
TRAINER = """
    import multiprocessing

    def serve(pipe):
        signal.signal(signal.SIGTERM, lambda *_: os._exit(1))  # As PyTorch's workers do.
        while True: pipe.send(pipe.recv())

    def save(number, _frame):
        open('signals', 'a').write(signal.Signals(number).name + '\\n')
        while not os.path.exists('may-finish'): time.sleep(0.02)
        ours.send('batch')
        print('saved', ours.recv(), flush=True)
        open('checkpoint', 'w').close()
        sys.exit(7)

    if __name__ == '__main__':
        ours, theirs = multiprocessing.Pipe()
        context = multiprocessing.get_context(os.environ.get('START', 'fork'))
        context.Process(target=serve, args=(theirs,), daemon=True).start()
        theirs.close()
        ours.send('first'); ours.recv()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1): signal.signal(number, save)
        ready()
        time.sleep(600)
"""
RELAY = """
import subprocess
for line in subprocess.Popen(['python3', 'train.py'], stdout=subprocess.PIPE, text=True).stdout:
    print(line, end='', flush=True)
"""


def begin_stop(jobs, *flags):
    stop = ["orca-ctl", "stop", "-n", "local", "train", "--grace", "600", *flags]
    stopper = jobs.machine.start(*stop)
    jobs.await_file("signals")
    return stopper


def assert_saved(jobs, received):
    status = jobs.await_state("train", "stopped")
    assert (jobs.home / "checkpoint").exists() and not (jobs.home / "next-step").exists()
    assert (jobs.home / "signals").read_text() == f"{received}\n"
    assert (status.exit_code, status.program_exit_code) == (143, 7)


@pytest.mark.parametrize(
    "command",
    [
        "python3 train.py 2>&1 | cat | tee out; touch next-step",
        "exec > >(tee out); START=spawn python3 train.py",
        "START=forkserver sh wrapper.sh",
        "bash -c 'trap : TERM; python3 train.py; exit $?' | tee out",
        "python3 relay.py",
    ],
)
def test_a_trainer_saves_with_its_workers_and_its_output_intact(jobs, command):
    jobs.machine.write("wrapper.sh", "python3 train.py\ntouch next-step\n")
    jobs.machine.write("relay.py", RELAY)
    job = jobs.launch_python("train", TRAINER, command=command)
    stopper = begin_stop(jobs)
    jobs.machine.write("may-finish", "")

    said = stopper.communicate(timeout=60)[0].decode()
    assert (jobs.home / "checkpoint").exists() and not (jobs.home / "next-step").exists()
    assert "saved batch" in jobs.output(job) and "SIGKILL" not in said
    assert (jobs.home / "signals").read_text() == "SIGTERM\n"
    if "trap" not in command and "relay" not in command:  # Those collect the code themselves.
        assert "its program exited with code 7" in said


@pytest.mark.parametrize(("given", "received"), [("int", "SIGINT"), ("SIGUSR1", "SIGUSR1")])
def test_stop_sends_the_chosen_signal_and_no_later_step_runs(jobs, given, received):
    command = "sleep 600 & python3 train.py | tee out; touch next-step"
    jobs.launch_python("train", TRAINER, command=command)
    jobs.machine.write("may-finish", "")
    assert jobs.client.stop("train", grace_seconds=600, signal=given).program_exit_code == 7
    assert_saved(jobs, received)


def test_a_stop_whose_sender_dies_is_finished_without_a_second_signal(jobs):
    job = jobs.launch_python("train", TRAINER, command="python3 train.py | tee out")
    begin_stop(jobs, "--signal", "2")
    wait_until(lambda: jobs.record(job, "signals")["order"]["has_begun"])
    sender = jobs.record(job, "stop")["by"]
    psutil.Process(sender[0]).kill()
    wait_until(lambda: jobs.record(job, "stop")["by"] != sender, "the supervisor to take over")
    jobs.machine.write("may-finish", "")
    assert_saved(jobs, "SIGINT")


def test_a_helper_that_the_program_waits_for_gets_term_before_the_grace_period_ends(jobs):
    source = """
        signal.signal(signal.SIGTERM, lambda *_: None)
        child = subprocess.Popen(['sleep', '600'])
        ready()
        sys.exit(-child.wait())
    """
    jobs.launch_python("train", source)
    assert jobs.client.stop("train", grace_seconds=8).program_exit_code == signal.SIGTERM


@pytest.mark.parametrize("given", ["STOP", "", "10", "TERM; reboot"])
def test_a_signal_that_stop_cannot_send_is_refused(pm, given):
    with pm.client("local") as client, pytest.raises(OrcaError, match="USAGE"):
        client.stop("train", signal=given)


def test_print_is_seen_while_the_job_runs_unless_the_user_chooses_otherwise(jobs):
    job = jobs.launch_python(
        "train", "print('epoch 1'); ready(); time.sleep(600)", command="python3 train.py"
    )
    assert "epoch 1" in jobs.log(job)
    assert jobs.client.run("echo $PYTHONUNBUFFERED").stdout == "1\n"
    jobs.machine.write(".profile", "export PYTHONUNBUFFERED=\n", append=True)
    job = jobs.launch("own", 'echo "[$PYTHONUNBUFFERED]"')
    jobs.await_state("own", "succeeded")
    assert jobs.output(job) == ["[]"]


def test_a_log_directory_that_the_job_deleted_is_not_made_again(jobs):
    jobs.launch("job", "until rm -rf out; do :; done; echo 'error: x'", log_path="out/train.log")
    jobs.await_state("job", "succeeded")
    assert not (jobs.home / "out").exists()
