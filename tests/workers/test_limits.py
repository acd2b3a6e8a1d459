"""Each stated limit of a worker, with every process under a cap on memory and on CPU time."""

import os
from pathlib import Path

from tests.support.capped import capped_ctl
from tests.support.workers import spawn_words


def test_the_largest_task_and_the_largest_report(site):
    def ctl(*words, code=0):
        return capped_ctl(site.pm, "--json", *words, cwd=site.project, code=code).json

    task = site.pm.write("task.md", "x" * (8 << 20))
    spawn = spawn_words(site.node, "big", "--prompt-file", task)
    report = Path(ctl(*spawn)["status_file"])
    assert report.with_name("TASK.md").stat().st_size == 8 << 20
    os.truncate(task, 5 << 30)
    assert "larger than 8 MiB" in ctl(*spawn, code=64)["error"]["message"]

    report.write_text('{"status": "done", "phase": "'.ljust((256 << 10) - 2, "x") + '"}')
    (worker,) = ctl("status", "big")["jobs"]
    assert (worker["reported"], len(worker["report"]["phase"])) == ("done", 1001)
    os.truncate(report, 5 << 30)
    assert "larger than 256 KiB" in ctl("status", "big")["jobs"][0]["report_problem"]
