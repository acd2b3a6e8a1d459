"""Tools for reading a worker's work, and for answering its questions."""

from typing import Annotated

from msgspec import Meta

from controller.client.node import Node
from controller.fleet.fleet import Fleet
from controller.mcp import compact, next_steps
from controller.mcp.tool import Effect, tool
from node_agent.system.store.text import with_controls_shown

_DEFAULT_CHARACTERS = 20_000

Session = Annotated[str, Meta(description="The worker's name.")]
Size = Annotated[int, Meta(ge=100, le=1 << 20, description="About how much text to return.")]


@tool(Effect.LOOKS)
def orca_diff(
    node: Node,
    session: Session,
    stat: Annotated[bool, Meta(description="Only the changed files, with line counts.")] = False,
    paths: Annotated[list[str] | None, Meta(description="Only these files or folders.")] = None,
    max_chars: Size = _DEFAULT_CHARACTERS,
) -> object:
    """Show a worker's commits, edits and new files as one diff against its base.

    If truncated is true, ask for stat, and then for some paths at a time.
    """
    found = node.diff(session, stat=stat, paths=paths or (), max_bytes=max_chars)
    found.text, found.files = with_controls_shown(found.text), []
    step = next_steps.call("orca_land", host=node.name, sessions=[session])
    if found.at_work:
        step = next_steps.wait_for([session], node.name)
    return compact.without_blanks(found) | ({"next": step} if found.text else {})


@tool(Effect.LOOKS)
def orca_transcript(
    node: Node,
    session: Session,
    last: Annotated[bool, Meta(description="Only the agent's final message, whole.")] = False,
    cursor: Annotated[str | None, Meta(description="The next_cursor of the page before.")] = None,
    max_chars: Size = _DEFAULT_CHARACTERS,
) -> object:
    """Read a worker's conversation from its start, a page at a time, or its final message."""
    page = node.transcript(session, last=last, cursor=cursor, page_characters=max_chars)
    for entry in page.entries:
        entry.at = entry.call_id = None
    return page


@tool(Effect.LOOKS)
def orca_usage(
    fleet: Fleet,
    sessions: Annotated[list[str] | None, Meta(description="Workers. Default: all.")] = None,
) -> object:
    """Show workers' tokens, and cost and quota windows where the agent reports them."""
    used = fleet.usage(sessions or ())
    workers = [compact.without_blanks(worker) for worker in used.workers]
    return compact.without_blanks(used) | {"workers": workers}


@tool(Effect.DESTROYS)
def orca_answer(
    node: Node,
    session: Session,
    answer: Annotated[str | int, Meta(description="yes, no, a choice's number, or your words.")],
    question_id: Annotated[
        str | None, Meta(description="From orca_wait. Refuse if another question is open.")
    ] = None,
) -> object:
    """Answer a worker's open question: a permission dialog, a list of choices or its last message.

    yes allows a request this once. Other words decline it, and say what to do instead.
    """
    answered = node.answer(session, answer, question_id=question_id)
    return compact.without_blanks(answered) | {
        "agent": compact.without_blanks(answered.agent),
        "next": next_steps.for_agent(answered.agent, node.name, session),
    }
