"""The public client, which has the methods of every area."""

from controller.client.base import Client


class Node(Client):
    """One machine: `local`, a configured name or an ssh alias.

    Every method returns a typed reply, or raises `OrcaError` with a stable `code`.
    """
