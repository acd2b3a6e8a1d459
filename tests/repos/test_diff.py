"""`diff`, and the warning that two workers change the same file."""

import os
import pty
import subprocess

import pytest

from controller import OrcaError
from tests.repos.conftest import Worker, is_supervisors_cache
from tests.support.waiting import wait_until
from tests.support.workers import Site

HOSTILE = "\x1b]52;c;AAAA\x07 \x9b2J a\rb \u202eevil\n"


def fingerprint(*directories):
    files = (path for top in directories for path in top.rglob("*") if path.is_file())
    kept = (path for path in files if not is_supervisors_cache(path))
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in kept}


def on_a_terminal(pm, *arguments):
    """Run orca-ctl with a terminal as its standard output, and return what it shows."""
    ours, theirs = pty.openpty()
    try:
        env = pm.env | {"TERM": "xterm"}
        subprocess.run(["orca-ctl", *arguments], env=env, cwd=pm.home, stdout=theirs, check=True)
        os.write(theirs, b".")
        return os.read(ours, 1 << 16).decode()[:-1]
    finally:
        os.close(ours)
        os.close(theirs)


def test_landing_is_suggested_only_once_the_worker_is_done(worker):
    worker.commit({"work": "x"})
    assert "next: orca-ctl wait fix" in worker.pm.ctl("diff", "fix").stderr
    worker.report("done")
    assert "next: orca-ctl land fix" in worker.pm.ctl("diff", "fix").stderr


def test_a_diff_has_all_the_work_and_changes_nothing(worker):
    pm, client = worker.pm, worker.client
    assert "changed nothing" in pm.ctl("diff", "-n", "local", "fix").stderr
    worker.commit({"committed.py": "one\n", ".gitignore": ".env\n"})
    worker.write({"staged.py": "two\n"})
    worker.git("add", "staged.py")
    worker.write({"committed.py": "one\nmore\n", "new é/un tracked": "a\r\n", ".env": "secret\n"})
    (worker.path / "data.bin").write_bytes(b"\0\1")
    worker.git("init", "-q", "nested")
    worker.git("config", "diff.noprefix", "true")
    worker.git("config", "diff.external", "false")
    git_dir = worker.site.root / ".git/worktrees"
    before = fingerprint(worker.path, git_dir)

    found = client.diff("fix")

    after = fingerprint(worker.path, git_dir)
    assert after == before
    assert [(file.path, file.added) for file in found.files] == [
        (".gitignore", 1),
        ("committed.py", 2),
        ("data.bin", None),
        ("new é/un tracked", 1),
        ("staged.py", 1),
    ]
    assert "nested" in found.warnings[0]
    (worker.path / "data.bin").unlink()
    patch = subprocess.check_output(["orca-ctl", "diff", "-n", "local", "fix"], env=pm.env)
    (pm.home / "fix.patch").write_bytes(patch)
    worker.on_pm("apply", pm.home / "fix.patch")
    assert (worker.site.project / "new é/un tracked").read_bytes() == b"a\r\n"
    assert "4 files changed" in pm.ctl("diff", "-n", "local", "fix", "--stat").stdout
    assert client.diff("fix", paths=["staged.py"]).files_changed == 1
    cut = client.diff("fix", max_bytes=100)
    assert cut.truncated
    assert found.text.startswith(cut.text)

    client.stop("fix")
    assert "+more" in client.diff("fix").text
    with pytest.raises(OrcaError, match="keeps no record"):
        client.transcript("fix")
    assert (client.usage().workers[0].tokens, client.usage().cost_usd) == (None, None)
    worker.cleanup(force_with_reason="the test is over")
    with pytest.raises(OrcaError, match="cleaned up"):
        client.diff("fix")


def test_the_users_pager_and_colours_are_used_and_the_workers_codes_are_not(worker):
    pm = worker.pm
    worker.write({"evil\x1b[2J": HOSTILE})
    pm.git(pm.home, "config", "--global", "core.pager", "sed 's/^/paged /'")
    pm.git(pm.home, "config", "--global", "color.diff.new", "blue")

    shown = on_a_terminal(pm, "diff", "-n", "local", "fix")

    spelt_out = r"+\x1b]52;c;AAAA\x07 \x9b2J a\rb \u202eevil"
    assert f"paged \x1b[34m{spelt_out}\x1b[m" in shown
    assert "\x1b[2J" not in shown
    piped = pm.ctl("diff", "-n", "local", "fix").stdout
    assert spelt_out in piped
    assert "\x1b" not in piped
    assert "paged" not in piped


def test_status_warns_of_a_file_that_two_workers_change(pm, node, client, project, hire):
    first, second = hire("first", "first"), hire("second", "second")
    far = Worker(Site(pm, node, project), client, "far", "far")
    first.commit({"shared.py": "1\n", "far.py": "1\n", "own.py": "1\n"})
    far.commit({"far.py": "3\n"})
    second.write({"shared.py": "2\n"})

    assert second.status(detail="full").overlaps == {"shared.py": ["first"]}
    shown = pm.ctl("status", "-n", f"local,{node.name}").stdout
    assert "first and second both change shared.py" in shown
    assert "far and first both change far.py" in shown
    assert "own.py" not in shown

    # The supervisor notices an edit that nobody has committed or looked at.
    first.cleanup(force_with_reason="it is out of the way")
    third = hire("third", "third")
    third.write({"own.py": "3\n"})
    wait_until(lambda: third.status().changed_files == ["own.py"], "the supervisor's look")
    assert not any(job.overlaps for job in third.client.status().jobs)
