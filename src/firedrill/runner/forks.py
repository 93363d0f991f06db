"""Keeping a forked child of the agent from calling its private copy of the world."""

import mmap
import os

from firedrill.bindings.direct import Port
from firedrill.edge.hooks.link import links
from firedrill.model.errors import FiredrillError, Problem
from firedrill.model.evidence import Entry
from firedrill.model.manifest import Manifest
from firedrill.model.names import OperationRef
from firedrill.model.values import JsonObject

FORKED_CALL = (
    "A process forked from the agent made a direct call, which cannot reach the world. "
    "Give the target the http binding and call that from other processes, or use threads."
)


class ForkGuard:
    """A port that works only in the process that made it. That process learns of a try from any of its forks.

    What runs behind it is Tools' code or a server's client, so it is not taken for the agent's at the edge.
    """

    def __init__(self, port: Port) -> None:
        self.actor_id = port.actor_id
        self._port = port
        self._pid = os.getpid()
        self._tried = mmap.mmap(-1, 1)  # anonymous memory is shared with forks

    @property
    def was_tried(self) -> bool:
        return self._tried[0] == 1

    def call(
        self, operation: OperationRef, arguments: JsonObject, key: str | None, unreadable: Problem | None
    ) -> list[Entry]:
        self._require_own_process()
        entries: list[Entry] = links.call_as(None, self._port.call, operation, arguments, key, unreadable)
        return entries

    def list_tools(self) -> list[Manifest]:
        self._require_own_process()
        tools: list[Manifest] = links.call_as(None, self._port.list_tools)
        return tools

    def _require_own_process(self) -> None:
        if os.getpid() != self._pid:
            self._tried[0] = 1
            raise FiredrillError("framework.FORKED_CALL", FORKED_CALL)
