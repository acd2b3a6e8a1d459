"""What a snapshot of `launch --code` holds, and how it fails."""

import os
import random
import zlib
from pathlib import Path

from controller.files import snapshots
from tests.files.trees import contents, failure, make


def test_a_tree_outside_git_arrives_whole_and_a_bad_copy_never_runs(pm, node, client, monkeypatch):
    weights = random.Random(0).randbytes(3 << 20)
    script = "#!/bin/sh\ncat link empty b?d > out; cp w.bin hollow/; touch kept.txt\n"
    files = {"run": script, "a/x": "1", "empty": "", os.fsdecode(b"b\xffd"): "2", "kept.txt": "3"}
    root = make(pm.home / "proj", {**files, "w.bin": weights})
    (root / "run").chmod(0o755)
    (root / "link").symlink_to("a/x")
    (root / "hollow").mkdir()
    disk = node.write("disk/.keep", "").parent

    def run(session):
        job = client.launch(session, ["./run"], code=root, workdir="disk").job
        assert client.wait([session]).jobs[0].outcome == "done"
        return job

    job = run("first")

    results = Path(job.workdir)
    assert results == disk / "orca-runs" / job.job_id / "first"
    assert job.code.commit is None
    assert zlib.crc32((results / "hollow/w.bin").read_bytes()) == zlib.crc32(weights)
    assert sorted(os.listdir(results)) == ["hollow", "kept.txt", "out"]
    assert (results / "out").read_text() == "12"

    store = node.home / ".local/state/orca/hosts" / node.name / "code/contents"
    (stored,) = (store / name for name, text in contents(store).items() if text == "1")
    stored.chmod(0o600)
    stored.write_text("9")
    assert "a/x is damaged" in failure(run, "second").message
    assert Path(run("second").workdir, "out").read_text() == "12"

    def edit_before_sending(_root):
        (root / "a/x").write_text("5")
        return None, b""

    (root / "a/x").write_text("4")
    monkeypatch.setattr(snapshots, "_commit_and_diff", edit_before_sending)
    assert "a/x changed while it was being sent" in failure(run, "third").message
    assert len(list((disk / "orca-runs").iterdir())) == 2
    run("third")
