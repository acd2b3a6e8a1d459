"""Tools for a node's files."""

from os.path import expanduser
from typing import Any

import msgspec

from controller.client.node import Node
from controller.mcp.tool import Effect, tool
from node_agent.protocol.files import Grep, Ls, Read
from node_agent.protocol.patch import Patch, Rollback


@tool(Effect.LOOKS, Read)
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


@tool(Effect.LOOKS, Ls)
def orca_ls(node: Node, **arguments: Any) -> object:
    """List a directory in name order. To go on, pass next_cursor as cursor."""
    return node.ls(**arguments)


@tool(Effect.LOOKS, Grep)
def orca_grep(node: Node, **arguments: Any) -> object:
    """Search a file or a tree for a Python regular expression.

    Version control and dependency directories are skipped. To go on, pass next_cursor as cursor.
    """
    return node.grep(**arguments)


@tool(Effect.DESTROYS, Patch, without=["known_sha256", "settling"])
def orca_patch(node: Node, **arguments: Any) -> object:
    """Edit files under workdir, all or none, keeping a backup for orca_rollback.

    The patch is in apply_patch format: "*** Begin Patch", then sections headed "*** Add File: P",
    "*** Delete File: P" or "*** Update File: P" (then perhaps "*** Move to: Q"), then
    "*** End Patch". An update's hunks start with "@@", and their lines with " ", "-" or "+"; an
    added file's lines with "+". expected_sha256 maps a path to its hash, or to null for absent.
    dry_run gives a diff, and strict refuses loose matches.
    """
    return node.patch(**arguments)


@tool(Effect.DESTROYS, Rollback)
def orca_rollback(node: Node, **arguments: Any) -> object:
    """Undo a patch. Files edited since are a conflict, unless force, which first saves them."""
    return node.rollback(**arguments)


@tool(Effect.DESTROYS, Node.push, without=["local", "on_progress"])
def orca_push(node: Node, local: str, **arguments: Any) -> object:
    """Copy a file or directory from this machine to the node; into remote if that ends in "/".

    Only what differs is sent, nothing is deleted, and a newer file is kept unless overwrite.
    """
    return node.push(expanduser(local), **arguments)


@tool(Effect.DESTROYS, Node.pull, without=["local", "on_progress"])
def orca_pull(node: Node, local: str | None = None, **arguments: Any) -> object:
    """Copy a file or directory from the node to this machine, by the rules of orca_push."""
    return node.pull(local=local and expanduser(local), **arguments)
