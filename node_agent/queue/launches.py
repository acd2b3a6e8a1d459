"""From a queued `launch` to its template, and from the template to each point's own launch."""

import msgspec
from msgspec import structs

from node_agent.protocol import each
from node_agent.protocol.errors import STATE_UNREADABLE
from node_agent.protocol.jobs import Launch, LaunchOptions
from node_agent.protocol.queue import QueueOptions
from node_agent.queue import entries, store
from node_agent.queue.batches import Batch, Template
from node_agent.queue.entries import Entry
from node_agent.system.store import paths

# These say when an entry starts, and are no part of the launch that then starts it.
_SCHEDULING = set(QueueOptions.__struct_fields__) - {"time_limit"}


def template_of(request: Launch) -> Template:
    options = msgspec.to_builtins(request.options)
    kept = {name: value for name, value in options.items() if name not in {*_SCHEDULING, "env"}}
    stored = {"command": request.command, "options": kept}
    return Template(stored, request.options.each, list(request.options.env))


def options_of(template: Template) -> LaunchOptions:
    """Return the options that all of a batch's points share, without `--env`."""
    return msgspec.convert(template.request["options"], LaunchOptions)


def of_entry(entry: Entry) -> Launch:
    """Return the launch of the entry's current attempt."""
    stored = entry.template.request
    env = store.read_secrets(entry.batch.id)
    if missing := [name for name in entry.template.env_names if name not in env]:
        raise STATE_UNREADABLE(f"the value of {missing[0]} has been deleted from the queue")
    options = structs.replace(options_of(entry.template), env=env)
    if options.log_path and _has_run_before(entry):
        options = structs.replace(options, append_log=True)  # Keeps the earlier attempts' output.
    request = Launch(
        operation_id=entry.operation_id,
        session=entry.session,
        command=stored["command"],
        options=options,
    )
    return for_point(request, entry.values)


def _has_run_before(entry: Entry) -> bool:
    """Return whether an earlier attempt made a job. If none did, an existing log is not ours."""
    if entry.batch.attempt_number(entry.point) == 1:
        return False
    return any(entries.attempts_of(entry))


def for_point(request: Launch, values: dict[str, str]) -> Launch:
    """Return the launch of the point that has these `--each` values."""
    env = {name: each.fill_text(text, values) for name, text in request.options.env.items()}
    log_path = request.options.log_path and each.fill_text(request.options.log_path, values)
    options = structs.replace(
        request.options, each={}, env=each.variables(values) | env, log_path=log_path
    )
    command = each.fill_command(request.command, values)
    return structs.replace(request, command=command, options=options)


def snapshot_of(template: Template) -> str | None:
    """Return the id of the snapshot that a batch's jobs run, if it has one."""
    found: str | None = template.request.get("options", {}).get("code")
    return found


def results_directory(batch: Batch, template: Template) -> str | None:
    """Return the directory that holds each point's own, for a sweep with `--code`."""
    if not snapshot_of(template):
        return None
    from node_agent.jobs import run_directories

    workdir = paths.resolve(template.request["options"].get("workdir", "~"), batch.settings.pm_home)
    return run_directories.of_launch(workdir, batch.id)
