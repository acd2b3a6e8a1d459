"""Reading a worker's task from the options of `orca-ctl spawn` or `orca-node spawn`."""

from node_agent.protocol.agents import MAX_TEXT_BYTES
from node_agent.protocol.errors import TOO_LARGE, USAGE
from node_agent.system.store.typed_files import decode


def given(prompt: str | None, prompt_file: str | None) -> str:
    """Return the task from --prompt or --prompt-file, or "" if neither was given."""
    if prompt is not None and prompt_file is not None:
        raise USAGE("--prompt and --prompt-file were both given", "Leave one out.")
    if prompt is None and prompt_file is None:
        return ""
    task = read_text(prompt_file) if prompt_file is not None else prompt or ""
    if not task.strip():
        raise USAGE(f"the task in {prompt_file or '--prompt'} is empty", "Write the task there.")
    return task


def read_text(path: str) -> str:
    """Read a task from a UTF-8 file, or from standard input for `-`."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise USAGE(f"{path} cannot be read: {error.strerror}", "Check the path.") from error
    if len(data) > MAX_TEXT_BYTES:
        raise TOO_LARGE(f"{path} is larger than {MAX_TEXT_BYTES >> 20} MiB", "Shorten the task.")
    return decode(data, path, USAGE)
