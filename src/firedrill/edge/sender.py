"""Knowing which attempt a connection's bytes come from, and recording for it."""

import os
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress

from firedrill.bindings.http.messages import Request
from firedrill.edge.attempt import Edge, edges
from firedrill.edge.hooks.link import Link
from firedrill.edge.hooks.sockets import ABANDONED, OFFLINE, senders
from firedrill.edge.rules import Decision, Destination, Rules
from firedrill.model.evidence import OutboundRequest


class Sender:
    """Tracks which attempt writes on one connection. In this process that can change with each request."""

    def __init__(self) -> None:
        self._opener: str | None = None  # its token
        self._verb = ""
        self._port = 0

    @property
    def has_hooks(self) -> bool:
        return bool(self._verb)

    @property
    def can_be_read(self) -> bool:
        """Whether its models' TLS is intercepted. A program without hooks may not trust us, so only if need be."""
        edge = self.edge
        return self.has_hooks or bool(edge and edge.models.must_read)

    @property
    def _is_in_process(self) -> bool:
        return self._verb == "share" and self._port in senders

    @property
    def may_keep_connection(self) -> bool:
        return self._verb != "once"

    @property
    def may_call_a_model(self) -> bool:
        """Whether it may still spend. A thread cannot be killed, so its agent may go on after it was stopped."""
        if edge := self.edge:
            return not edge.models.cancel.aborted
        return self.token not in (ABANDONED, OFFLINE)

    @property
    def token(self) -> str | None:
        if self._verb == "share":
            return senders.get(self._port, self._opener)
        return self._opener

    @property
    def edge(self) -> Edge | None:
        """The edge of the attempt that wrote last, if that is known and still open."""
        return edges.get(self.token or "")

    def take_greeting(self, verb: str, token: str, port: int) -> None:
        self._opener = token
        self._port = port
        self._verb = verb

    def take_credentials(self, request: Request) -> None:
        """Learn who a program without hooks is, from the name that it gives its proxy."""
        if not self.has_hooks and (given := request.header("proxy-authorization")):
            with suppress(ValueError):
                self._opener = b64decode(given.partition(" ")[2]).decode().partition(":")[0]

    def rules(self) -> Rules:
        """Return its attempt's rules. An unknown sender may reach only what every attempt under way may.

        In this process that includes loopback, since a test may go on using the client of an agent's local model.
        """
        if edge := self.edge:
            return edge.rules()
        links = [edge.link for edge in list(edges.values())]
        allowed = [host for link in links[:1] for host in link.allowed if all(host in each.allowed for each in links)]
        served = [host for link in links for host in link.served]
        return Rules(Link("", allowed, served), [os.environ], trusts_loopback=self._is_in_process)

    def may_be_calling_a_model(self, to: Destination) -> bool:
        """Say whether a connection to an allowed host is worth a look, since it could be read."""
        if not (edge := self.edge):
            return False
        return (to.host, to.port) in edge.announced_models or (edge.models.must_read and edge.has_a_model_at(to))

    def refuse_if_replayed(self, to: Destination) -> bool:
        """Say whether bytes may not be passed on unread, since they are for a model that is to be replayed."""
        edge = self.edge
        return bool(
            edge and edge.models.plan.mode == "replay" and edge.has_a_model_at(to) and edge.refuse_unread_model(to)
        )

    def users_variables(self) -> Mapping[str, str]:
        if edge := self.edge:
            return edge.users_variables()
        return os.environ

    def note(self, decision: Decision, to: Destination) -> None:
        if decision not in ("world", "private") and (edge := self.edge):
            edge.note(OutboundRequest(decision, to.host, to.port))

    def record(self, request: OutboundRequest, *keys: str) -> None:
        """Record what got no answer. If nobody is known to have sent it, any attempt under way may have."""
        if edge := self.edge:
            edge.secrets.add(*keys)
            edge.record(request)
        elif self.token != ABANDONED:
            for edge in list(edges.values()):
                edge.record(OutboundRequest("unattributed", request.host, request.port, request.method))

    def close(self) -> None:
        if self._verb == "share":
            senders.pop(self._port, None)
