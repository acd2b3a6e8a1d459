"""Tools for a node's files."""

from os.path import expanduser
from typing import Any

import msgspec

from controller.client.node import Node
from controller.mcp.tool import Effect, tool
from node_agent.protocol.files import Grep, Ls, Read
from node_agent.protocol.patch import Patch, Rollback


@tool(
    Effect.LOOKS,
    Read,
    start_line="The first line, counted from 1.",
    end_line="The last line.",
    offset_bytes="Start at this byte, in place of start_line.",
    max_bytes="The most to return.",
    include_sha256="Say how to get the hash if the file is too large to have one.",
)
def orca_read(node: Node, include_sha256: bool = False, **arguments: Any) -> object:
    """Read a page of a text file, by line numbers or from a byte offset.

    To go on, pass next_offset_bytes as offset_bytes. orca_patch refuses the file if it changes
    after this. A file of up to 4 MiB always comes with its sha256.
    """
    if arguments["start_line"] == 1:  # Clients fill in this default, even beside offset_bytes.
        arguments["start_line"] = None
    fields = msgspec.to_builtins(node.read(**arguments))
    if include_sha256 and fields["sha256"] is None:
        fields["sha256_note"] = "The file is over 4 MiB. For its hash, run sha256sum with orca_run."
    if fields.pop("exact_bytes") is not None:
        fields["warning"] = "Some bytes are not UTF-8, and were replaced. orca_pull copies exactly."
    return fields


@tool(Effect.LOOKS, Ls, depth="How many levels to list.", max_entries="A page's size.")
def orca_ls(node: Node, **arguments: Any) -> object:
    """List a directory in name order. To go on, pass next_cursor as cursor."""
    return node.ls(**arguments)


@tool(
    Effect.LOOKS,
    Grep,
    pattern="What to look for.",
    fixed_string="Take pattern as plain text.",
    ignore_case="Match upper and lower case alike.",
    context_lines="Lines to show before and after each match.",
    max_matches="A page's size.",
    timeout_seconds="Stop searching after this long.",
)
def orca_grep(node: Node, **arguments: Any) -> object:
    """Search a file or a tree for a Python regular expression.

    Version control and dependency directories are skipped. To go on, pass next_cursor as cursor.
    """
    return node.grep(**arguments)


@tool(
    Effect.DESTROYS,
    Patch,
    without=["known_sha256", "settling"],
    workdir="The directory on the node that the patch's paths start from.",
    patch="The patch's text.",
    expected_sha256="The hash that each path must have now, or null for absent.",
    dry_run="Only show the diff.",
    strict="Refuse context that matches only loosely.",
    patch_id="Your own id for it, under which it is applied only once.",
)
def orca_patch(node: Node, **arguments: Any) -> object:
    """Edit files under workdir, all or none, keeping a backup for orca_rollback.

    The patch is in apply_patch format: "*** Begin Patch", then sections headed "*** Add File: P",
    "*** Delete File: P" or "*** Update File: P" (then perhaps "*** Move to: Q"), then
    "*** End Patch". An update's hunks start with "@@", and their lines with " ", "-" or "+"; an
    added file's lines with "+".
    """
    return node.patch(**arguments)


@tool(
    Effect.DESTROYS,
    Rollback,
    patch_id="From orca_patch's reply.",
    force="Undo it even in files that were edited since, after saving those.",
)
def orca_rollback(node: Node, **arguments: Any) -> object:
    """Undo a patch. Files that were edited since are a conflict."""
    return node.rollback(**arguments)


@tool(
    Effect.DESTROYS,
    Node.push,
    without=["local", "on_progress"],
    local="The source, on this machine.",
    remote="The destination, on the node.",
    overwrite="Replace newer files too.",
    use_gitignore="Leave out what git ignores.",
)
def orca_push(node: Node, local: str, **arguments: Any) -> object:
    """Copy a file or directory from this machine to the node; into remote if that ends in "/".

    Only what differs is sent, nothing is deleted, and a newer file is kept unless overwrite.
    """
    return node.push(expanduser(local), **arguments)


@tool(
    Effect.DESTROYS,
    Node.pull,
    without=["local", "on_progress"],
    remote="The source, on the node.",
    local="The destination here. Default: the current directory.",
    glob="Only the files that match, such as *.json.",
    overwrite="Replace newer files too.",
)
def orca_pull(node: Node, local: str | None = None, **arguments: Any) -> object:
    """Copy a file or directory from the node to this machine, by the rules of orca_push."""
    return node.pull(local=local and expanduser(local), **arguments)
