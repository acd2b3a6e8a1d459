"""An agent that exits 0 with no report has the state `succeeded`, which explains nothing."""

from controller.tables import jobs
from node_agent.protocol import attention
from node_agent.protocol.workers import WorkerStatus


def test_the_table_says_why_it_needs_you():
    worker = WorkerStatus(node="n", session="s", job_id="j", state="succeeded", backend="codex")
    attention.assess(worker)
    assert "its agent exited with no final report" in jobs.latest(worker)
