"""The text of a file that a user has typed, such as a task or the project file."""

from node_agent.protocol.errors import Code


def decode(data: bytes, path: str, refusal: Code) -> str:
    """Return UTF-8 as text, without a byte order mark or CRLF. Raise `refusal` for all else."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise refusal(f"{path} is not UTF-8 (line {line})", "Save it as UTF-8.") from error
    if "\0" in text:
        raise refusal(f"{path} holds NUL characters, as UTF-16 does", "Save it as UTF-8.")
    return text.replace("\r\n", "\n")
