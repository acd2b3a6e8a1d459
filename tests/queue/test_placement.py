"""`-n auto` for queued work."""

from tests.support.nvidia_smi import FakeGpus


def test_auto_takes_the_shorter_queue_follows_dependencies_and_places_once(sandbox, pm):
    for name in ("gpu1", "gpu2"):
        FakeGpus(sandbox.add_node(name), 1).add_process(0, 1)

    def place(session, *options):
        words = [session, "-n", "auto", "--gpus", "1", "--enqueue", *options, "--", "true"]
        reply = pm.ctl_json("launch", *words)
        return reply["job"]["node"], reply["repeated"]

    crowded, _ = place("sw", "--each", "n=1,2,3")
    assert place("other")[0] != crowded
    assert place("report", "--after", "sw-*") == (crowded, False)
    assert place("sw", "--each", "n=1,2,3") == (crowded, True)
