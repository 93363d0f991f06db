"""The proxy that takes every connection of this process's agents, and of the programs that they start."""

from threading import Lock

from firedrill.bindings.http.connections import Acceptor, AgentConnection
from firedrill.edge.attempt import Edge, edges
from firedrill.edge.connection import ProxiedConnection
from firedrill.edge.trust import TrustBundle
from firedrill.model.errors import RUNNER_FAILED


class Proxy(Acceptor):
    """Listens on one loopback port for all attempts, since they may share a client and its connections."""

    def __init__(self) -> None:
        self._served: dict[AgentConnection, ProxiedConnection] = {}
        self._bundle: TrustBundle | None = None
        self._making_bundle = Lock()
        super().__init__()

    @property
    def bundle(self) -> TrustBundle:
        with self._making_bundle:
            self._bundle = self._bundle or TrustBundle()
            return self._bundle

    def settle_for(self, edge: Edge) -> None:
        """Wait until what may have come from an edge's agent is recorded."""

        def is_awaited(connection: AgentConnection) -> bool:
            served = self._served.get(connection)
            return served is None or served.may_owe(edge)

        self.settle(is_awaited)
        for served in list(self._served.values()):
            if served.sender.edge is edge:
                served.record_if_unread()

    def close(self) -> None:
        super().close()
        for served in list(self._served.values()):
            served.responder.close()
        if self._bundle:
            self._bundle.close()

    def _answer_requests(self, connection: AgentConnection) -> None:
        served = self._served[connection] = ProxiedConnection(connection, self._publish_authority)
        try:
            served.serve()
        finally:
            del self._served[connection]

    def _publish_authority(self) -> None:
        self.bundle.add_authority()

    def _record_loss(self, reason: str) -> None:
        for edge in list(edges.values()):
            edge.site().reject("http", "A connection", RUNNER_FAILED, reason)
