"""`Fleet`: placing, finding, watching and waiting for work on several nodes, from Python."""

import inspect

import pytest

from controller import Fleet, OrcaError
from tests.support import outside
from tests.support.workers import IDLE, Site


def test_every_method_is_documented():
    page = (outside.CHECKOUT / "docs/mcp-and-python.md").read_text()
    for name, method in inspect.getmembers(Fleet):
        if not name.startswith("_"):
            assert method.__doc__, name
            assert f"| `{name}(" in page, name


def test_work_is_placed_found_and_awaited(sandbox, local, local_client, project):
    other = sandbox.add_node("other", relay=True)
    fleet = Fleet(["local", "other"])
    named = fleet.launch("long", "sleep 600", node="local")
    assert (named.reply.job.node, named.because) == ("local", None)
    chosen = Fleet(["other"]).launch("short", "exit 3")
    assert chosen.because.startswith("chose other: ")

    assert fleet.locate("short", "long", "short") == [("other", "short"), ("local", "long")]
    with pytest.raises(OrcaError, match="no job is named missing on local, other"):
        fleet.locate("missing")
    with pytest.raises(OrcaError, match="say which node"):
        fleet.launch("third", "true", node=None)

    result = fleet.wait(["long", "short"], any_one=True)
    outcomes = [(waited.node, waited.outcome) for waited in result.jobs]
    assert (outcomes, result.exit_code()) == ([("other", "failed"), ("local", "pending")], 2)

    watch = fleet.watch(interval_seconds=0.2)
    seen = next(status for status in watch if len(status.nodes) == 2)
    watch.close()
    assert {job.session for job in seen.jobs} == {"long", "short"}

    other.relay.refusing = True
    other.relay.cut()
    status = fleet.status()
    assert ([node.status for node in status.nodes], status.exit_code()) == (
        ["ok", "unreachable"],
        0,
    )
    assert {job.session for job in status.jobs} == {"long", "short"}
    assert Fleet(["other"]).status().exit_code() == 65


def test_resume_needs_only_the_name(local, local_client, project):
    Site(local, local, project)
    fleet = Fleet()
    first = fleet.spawn(
        "fix", branch="fix", backend="custom", command=IDLE, local_project=str(project)
    )
    assert first.because.startswith("chose local: ")
    with fleet.node("local") as node:
        node.stop("fix")
    again = fleet.spawn("fix", resume=True, command=IDLE).reply
    assert (again.worktree, again.state) == (first.reply.worktree, "running")


def test_an_empty_list_of_nodes_does_not_mean_all():
    with pytest.raises(OrcaError, match="at least one node"):
        Fleet([])
