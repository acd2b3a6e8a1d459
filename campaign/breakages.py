"""For each check, one small edit to a copy of the product, under which that check must fail."""

from dataclasses import dataclass

from campaign.stories import Asker, BriefJob, Lander, LongJob, LongWorker, Patch, Sweep


@dataclass(frozen=True)
class Breakage:
    description: str
    file: str
    sound: str
    broken: str
    # The stories that can show it. Playing only those saves time.
    stories: tuple

    def apply(self, root):
        path = root / self.file
        path.write_text(self.edit(path.read_text()))

    def edit(self, source):
        assert source.count(self.sound) == 1, f"{self.file} no longer has one {self.sound!r}"
        return source.replace(self.sound, self.broken)


BREAKAGES = {
    "once": Breakage(
        "A launch does not look up its operation id.",
        "node_agent/jobs/launch.py",
        "if job.record.operation_id == operation_id:",
        "if False:",
        (BriefJob,),
    ),
    "entries": Breakage(
        "`status` of a glob leaves out the entries that have no job.",
        "node_agent/handlers/queue_rows.py",
        "elif found.is_open or not is_older:",
        "elif False:",
        (Sweep,),
    ),
    "order": Breakage(
        "A dependency counts as met while it is under way.",
        "node_agent/queue/advancing.py",
        "            return not pending\n",
        "            return True\n",
        (Sweep,),
    ),
    "gpus": Breakage(
        "A GPU that a job has claimed, and does not use yet, counts as free.",
        "node_agent/jobs/gpus.py",
        "                gpu.free = False\n",
        "",
        (Sweep,),
    ),
    "sandbox": Breakage(
        "A sandboxed worker may write the main clone.",
        "node_agent/workers/sandbox/planning.py",
        "writable=self._writable,",
        "writable=[*self._writable, self._clone.root],",
        (Lander,),
    ),
    "answers": Breakage(
        "A repeated answer is not recognised.",
        "node_agent/workers/answer.py",
        "if g.operation_id == request.operation_id), None)",
        "if False), None)",
        (Asker,),
    ),
    "verified": Breakage(
        "`land` verifies the worker's tip, and not the merged commit.",
        "controller/workers/landing.py",
        "        self._verify(merge, old, new)\n",
        "        self._verify(merge, old, self._tip)\n",
        (Lander,),
    ),
    "listed": Breakage(
        "`status` shows nothing that has ended.",
        "node_agent/handlers/listing.py",
        "def _choose(everyone: list[JobStatus], request: Status) -> list[JobStatus]:\n",
        "def _choose(everyone: list[JobStatus], request: Status) -> list[JobStatus]:\n"
        "    everyone = [j for j in everyone if request.session or request.sessions"
        " or j.state == 'running']\n",
        (Lander,),
    ),
    "events": Breakage(
        "A job's last event is looked up under the wrong key, so each reader records it again.",
        "node_agent/events/recording.py",
        "line = Line(key=subject.id, mark=mark_of(row),",
        "line = Line(key=subject.id + 'x', mark=mark_of(row),",
        (BriefJob,),
    ),
    "leases": Breakage(
        "A provider is given one lease more than its limit.",
        "node_agent/workers/admission/leases.py",
        "if len(held) >= limit:",
        "if len(held) > limit:",
        (LongWorker,),
    ),
    "stopped": Breakage(
        "A stop spares the processes that left the job's session.",
        "node_agent/system/process/ownership.py",
        "return detached and process.name in _DAEMONS",
        "return detached",
        (LongJob,),
    ),
    "bystanders": Breakage(
        "A stop ends with `tmux kill-session -t NAME`, which also matches a longer name.",
        "node_agent/handlers/jobs.py",
        "    if state.judge(job).abandoned:",
        "    __import__('os').system(f'tmux kill-session -t {job.session}')\n"
        "    if state.judge(job).abandoned:",
        (BriefJob,),
    ),
    "work": Breakage(
        "A cleanup does not rescue uncommitted edits.",
        "node_agent/workers/cleanup/snapshot.py",
        "if tree and tree != committed:",
        "if False:",
        (LongWorker,),
    ),
    "trees": Breakage(
        "A repeated patch takes an interrupted one for finished.",
        "node_agent/patch/apply.py",
        'if earlier and earlier.state == "committed":',
        "if earlier:",
        (Patch,),
    ),
    "keys": Breakage(
        "A worker's plan, which outlives it, holds its provider's variables.",
        "node_agent/workers/agents/start.py",
        "    durable.write_json(job.path(PLAN_FILE), ",
        "    spec.runtime_profile = str(_provider(spec, context).env)\n"
        "    durable.write_json(job.path(PLAN_FILE), ",
        (LongWorker,),
    ),
    "tracebacks": Breakage(
        "A damaged record is not caught.",
        "node_agent/system/store/durable.py",
        "except (OSError, ValueError) as error:",
        "except OSError as error:",
        (BriefJob, Patch),
    ),
    "recovery": Breakage(
        "A launch whose launcher was killed is never undone.",
        "node_agent/jobs/undo.py",
        "if not job.has(records.EXIT) and handshake.is_abandoned(job):",
        "if False:",
        (BriefJob,),
    ),
}
