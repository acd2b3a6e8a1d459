"""A command whose answer was never shown acts once when repeated, until something retires it."""

import json
import os
import signal
import time

import pytest

from tests.support.waiting import wait_until
from tests.support.workers import Site, drive_node, spawn_words

APPEND = "*** Begin Patch\n*** Update File: f\n first\n+added\n*** End Patch\n"
PATCH = ("patch", "--workdir", "~")
ONCE = ("launch", "once", "--json", "--", "echo ran >> runs")
# Neither node goes on until both have been asked, or until it is clear that only one will be.
MEET_AT_STATUS = """
import os, time
from node_agent.handlers import status
def meeting(request, context, real=status.status):
    reply = real(request, context)
    open(f"{place}/{{os.getpid()}}", "w").close()
    deadline = time.monotonic() + 3
    while len(os.listdir({place!r})) < 4 and time.monotonic() < deadline:
        time.sleep(0.02)
    # The load changes between the two askers, so that each would choose another node.
    try:
        os.mkdir(os.path.expanduser("~/asked"))
        reply.machine.load = [{first}] * 3
    except FileExistsError:
        reply.machine.load = [{second}] * 3
    return reply
meeting.__annotations__ = status.status.__annotations__
status.status = meeting
"""


def unheard(pm, *words, **options):
    """Run a command whose output goes into a closed pipe."""
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        pm.ctl(*words, stdout=closed, code=141, **options)


def saved_ids(pm):
    return list(pm.home.glob(".local/state/orca/pm/operations/*"))


def await_end(pm, session, *node):
    wait_until(lambda: pm.ctl_json("status", session, *node)["jobs"][0]["state"] != "running")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="only Linux has /dev/full")
def test_a_patch_whose_answer_cannot_be_written_says_so_and_applies_once(local):
    file = local.write("f", "first\n")
    with open("/dev/full", "wb") as full:
        failed = local.ctl(*PATCH, input=APPEND, stdout=full, code=70)
        assert "answer could not be written: No space left" in failed.stderr
        # Nor does a note that cannot be written spoil an answer that can.
        assert "already_applied" in local.ctl(*PATCH, input=APPEND, stderr=full).stdout
    assert file.read_text() == "first\nadded\n" and not saved_ids(local)


def test_a_patch_is_new_again_once_its_files_were_put_back(local):
    file = local.write("f", "first\n")
    unheard(local, *PATCH, input=APPEND)
    file.write_text("first\n")
    assert local.ctl_json(*PATCH, input=APPEND)["state"] == "applied"
    assert file.read_text() == "first\nadded\n" and not saved_ids(local)


def test_a_launch_into_a_closed_pipe_runs_once(local):
    unheard(local, *ONCE)
    await_end(local, "once")
    assert local.ctl(*ONCE).json["repeated"]
    assert (local.home / "runs").read_text() == "ran\n"


def test_a_repeat_that_finds_the_node_down_does_not_say_that_nothing_was_started(pm, node):
    unheard(pm, *ONCE)
    node.stop_sshd()
    assert "an earlier try may have taken effect" in pm.ctl(*ONCE, code=70).stderr


def test_a_stop_retires_the_id_of_an_interrupted_launch(local):
    words = ("launch", "train", "--", "touch began; exec sleep 600")
    # Stay in the launch's watch of the new job until the interrupt comes.
    drive_node(
        local,
        "from node_agent.handlers import jobs\nimport os\nreal = jobs.job_status\n"
        "def held(job, request, context):\n"
        "    while not os.path.exists('go'): context.peer.receive(0.05)\n"
        "    return real(job, request, context)\njobs.job_status = held",
    )
    first = local.start("orca-ctl", *words)
    wait_until((local.home / "began").exists)
    first.send_signal(signal.SIGINT)
    assert first.wait(60) == 130
    local.write("go", "")
    local.ctl("stop", "train")

    again = local.ctl_json(*words)

    assert (again["repeated"], again["job"]["state"]) == (False, "running")


@pytest.mark.parametrize("since", ["a day passed", "another launch"])
def test_an_unanswered_launch_is_not_remembered_for_ever(local, since):
    unheard(local, *ONCE)
    await_end(local, "once")
    (saved,) = saved_ids(local)
    if since == "a day passed":
        os.utime(saved, (time.time() - 86400,) * 2)
    else:
        local.ctl_json("launch", "once", "--", "true")
        await_end(local, "once")
    assert not local.ctl(*ONCE).json["repeated"]
    assert not saved_ids(local)


def test_an_id_under_the_name_that_release_0_1_gave_it_is_used(local):
    unheard(local, *ONCE)
    await_end(local, "once")
    (saved,) = saved_ids(local)
    saved.rename(saved.with_name(".".join([*saved.name.split(".")[:2], "json"])))
    assert local.ctl(*ONCE).json["repeated"]


def test_send_and_resume_act_once_until_a_later_command_retires_them(local, project):
    site = Site(local, local, project)
    site.spawn("fix", command="head -n 3 > typed")
    send = ("send", "fix", "hello")
    unheard(local, *send)
    unheard(local, *send)
    assert len(saved_ids(local)) == 1
    local.ctl("send", "fix", "other")
    assert not local.ctl_json(*send)["repeated"]
    await_end(local, "fix")

    resume = spawn_words(local, "fix", "--resume", command="true")
    unheard(local, *resume, cwd=project)
    await_end(local, "fix")
    assert local.ctl_json(*resume, cwd=project)["repeated"]
    unheard(local, *resume, cwd=project)
    local.ctl("stop", "fix")
    assert not local.ctl_json(*resume, cwd=project)["repeated"]


def test_two_launches_of_one_name_choose_one_node(sandbox, local):
    place = local.directory / "asked"
    place.mkdir()
    other = sandbox.add_node()
    drive_node(local, MEET_AT_STATUS.format(place=str(place), first=0, second=900))
    drive_node(other, MEET_AT_STATUS.format(place=str(place), first=400, second=400))
    words = ("orca-ctl", "launch", "twin", "-n", "auto", "--json", "--", "exec sleep 600")

    both = [local.start(*words) for _ in range(2)]

    replies = [json.loads(process.communicate(timeout=120)[0]) for process in both]
    assert len({reply["job"]["job_id"] for reply in replies}) == 1
    assert not list(local.home.glob(".local/state/orca/pm/placements/*"))
