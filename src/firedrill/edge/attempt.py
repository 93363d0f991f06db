"""One attempt's edge: what its agent may reach, and the record of what it tried."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import inf
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from firedrill.bindings.gateway import new_token
from firedrill.edge.hooks.link import STARTUP, Link, is_listed, is_loopback, links
from firedrill.edge.models.attempt import AttemptModels
from firedrill.model.evidence import ModelCall, OutboundRequest
from firedrill.model.evidence.model_calls import Caller
from firedrill.model.manifest import Manifest
from firedrill.model.secrets import Secrets

if TYPE_CHECKING:
    from ssl import SSLContext

    from firedrill.bindings.http.listener import Answering
    from firedrill.edge.models.call import OpenCall
    from firedrill.edge.proxy import Proxy
    from firedrill.edge.rules import Destination, Rules

_HAS_HOOKS = re.compile(r"python[\d.]*|node")


class Edge:
    """Stands between one attempt's agent and the network, until it is closed. It costs nothing until it is used.

    `site` returns what answers for the hosts of the `tools`. `record` puts a request in the journal.
    `environments` hold the user's variables, which may name a model's address, a proxy and roots to trust.
    """

    def __init__(
        self,
        *,
        allowed: Sequence[str],
        tools: Sequence[Manifest],
        site: Callable[[], "Answering"],
        record: Callable[[OutboundRequest | ModelCall], None],
        models: AttemptModels,
        secrets: Secrets,
        environments: Sequence[Mapping[str, str]],
        world_port: int,
    ) -> None:
        self.link = _OwnLink(new_token(), allowed, [host for tool in tools for host in tool.hosts])
        self.tools = tools
        self.site = site
        self.record = record
        self.models = models
        self.caller: Caller = "agent"  # whose model calls are passing
        self.open_calls: set[OpenCall] = set()
        self.replied_at = inf  # in the current interaction
        self.announced_models: set[tuple[str, int]] = set()  # the host and port of each that is allowed
        self.gateway_contexts: dict[Destination, SSLContext] = {}  # which verify those as their clients would
        self.secrets = secrets
        self._environments = [os.environ, *environments]
        self.programs_variables: Mapping[str, str] = {}  # of the latest program that the agent started
        self.world_token = ""  # of the latest interaction
        self.world_port = world_port
        self.is_isolated = False
        self._passed: dict[tuple[str, str, int], OutboundRequest | None] = {}  # None once it is recorded
        edges[self.link.token] = self

    @property
    def port(self) -> int:
        """The proxy's port on loopback, which is all the network that a sandbox needs."""
        return self.link.port

    @property
    def ports(self) -> set[int]:
        """The ports that allowed hosts and models' addresses name."""
        return self.rules().named_ports()

    @property
    def readable_paths(self) -> list[Path]:
        """The folders that the variables of `environment` point into."""
        return [Path(STARTUP).parent, Path(self.link.bundle).parent]

    def isolate(self) -> None:
        """Prepare for a program in a sandbox. It is kept from loopback, and must trust us from its start."""
        self.is_isolated = True
        shared_proxy.start().bundle.add_authority()

    def environment(self, given: Mapping[str, str], executable: str) -> dict[str, str]:
        """Return the variables with which a program, and whatever it starts, stays inside the edge."""
        return self.link.environment(given, executable)

    @contextmanager
    def around(self) -> Iterator[None]:
        """Make the Python code in the block, and all the work that it starts, the agent's."""
        from firedrill.edge.hooks.install import install

        install()
        if self.models.plan.mode == "replay":  # so that no other protocol gets there unseen
            self.link.model_ports |= self.rules().local_model_ports()
        token = links.in_context.set(self.link)
        try:
            yield
        finally:
            links.in_context.reset(token)

    def rules(self) -> "Rules":
        from firedrill.edge.rules import Rules

        return Rules(self.link, [*self._environments, self.programs_variables], trusts_loopback=not self.is_isolated)

    def users_variables(self) -> dict[str, str]:
        return {name: value for environment in reversed(self._environments) for name, value in environment.items()}

    def take_over_tls(self, to: "Destination", roots: bytes | None) -> bool:
        """Return whether to read a gateway whose client trusts these roots, or with None verifies nothing.

        One that we could not reach in the client's place is left alone, unless it must be read or is named.
        """
        from firedrill.edge.upstream import Upstream, client_context

        variables = self.users_variables()
        if to not in self.gateway_contexts:
            is_wanted = self.models.must_read or self.rules().has_a_model_at(to)
            if not is_wanted and Upstream(to, variables).needs_its_client(roots):
                return False
            self.gateway_contexts[to] = client_context(variables, roots)
        return True

    def has_a_model_at(self, to: "Destination") -> bool:
        return (to.host, to.port) in self.announced_models or self.rules().has_a_model_at(to)

    def refuse_unread_model(self, to: "Destination") -> bool:
        """Record that a model cannot be reached by a way that is not read, if it is to be replayed. Says whether so."""
        if self.models.plan.mode != "replay":
            return False
        call = ModelCall(provider=to.host, host=to.host, format="other", source="replayed", error="not_recorded")
        call.error_message = (
            f"The call to {to.host} cannot be read: it is gRPC, a WebSocket, HTTPS on loopback, or for a host in "
            "allowHosts on a connection that was opened for something else or has Node's TLS options."
        )
        self.record(call)
        return True

    def note(self, request: OutboundRequest) -> None:
        """List a host that was reached or ignored, once, when the interaction ends."""
        if not (request.outcome == "loopback" and request.port == self.world_port):
            self._passed.setdefault((request.outcome, request.host, request.port), request)

    def note_unproxied(self, host: str, port: int) -> None:
        """Record what a hook dealt with by itself: a connection to loopback, or a datagram."""
        if self.is_isolated:  # the sandbox sees what really became of it
            return
        if is_loopback(host):
            self.note(OutboundRequest("loopback", host, port))
        elif is_listed(self.link.allowed, host, port):
            self.note(OutboundRequest("allowed", host, port))
        else:
            self.stop(host, port)

    def stop(self, host: str, port: int) -> None:
        """Record something that was stopped before it got to the proxy."""
        links.call_as(None, self.record, OutboundRequest("stopped", host, port))

    def note_reply(self) -> None:
        """Note that the agent has replied, and so waits for no model call from now on."""
        self.replied_at = time.monotonic()

    def settle(self) -> None:
        """Record all that the agent has sent so far, even if it did not wait for an answer."""
        if proxy := shared_proxy.running:
            proxy.settle_for(self)
        for call in list(self.open_calls):
            call.abandon()
        self.replied_at = inf
        for key, request in list(self._passed.items()):
            if request:
                self._passed[key] = None
                self.record(request)

    def close(self) -> None:
        self.link.is_offline = self.models.cancel.aborted or self.models.plan.mode == "replay"
        del edges[self.link.token]
        self.link.give_threads_back()


edges: dict[str, Edge] = {}  # those that are open, by token


class _OwnLink(Link):
    """A link in the proxy's own process. Threads keep it after its attempt, so it holds on to nothing of that."""

    verb = "share"

    @property
    def port(self) -> int:
        return self._proxy().port

    @property
    def bundle(self) -> str:
        return str(self._proxy().bundle.path)

    @property
    def is_over(self) -> bool:
        return self.token not in edges

    def note(self, host: str, port: int) -> None:
        if edge := edges.get(self.token):
            edge.note_unproxied(host, port)

    def authority(self) -> str:
        from firedrill.edge.authority import CERTIFICATE

        return CERTIFICATE

    def environment(self, given: Mapping[str, str], executable: str) -> dict[str, str]:
        bundle = self._proxy().bundle
        bundle.add_roots(given)
        if edge := edges.get(self.token):
            edge.secrets.add(self.token)
            edge.programs_variables = given
            bundle.add_roots(edge.users_variables())
        variables = super().environment(given, executable)
        if not _HAS_HOOKS.fullmatch(Path(executable).name):
            must_read = edge and edge.models.must_read
            if self.served or must_read:  # it may read its roots as it starts
                bundle.add_authority()
            if edge and must_read and not edge.is_isolated:  # its model may be on loopback
                variables |= {"no_proxy": "", "NO_PROXY": ""}
        return variables

    def _proxy(self) -> "Proxy":
        return shared_proxy.start()


class SharedProxy:
    """Starts this process's proxy when an agent first needs it, and closes it when a command ends."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.running: Proxy | None = None
        self._lock = Lock()

    def start(self) -> "Proxy":
        with self._lock:
            if self.running is None:
                from firedrill.edge.proxy import Proxy

                self.running = Proxy()
            return self.running

    def close_if_unused(self) -> None:
        """Close the proxy, and with it the connections that clients kept, unless an attempt is under way."""
        with self._lock:
            if self.running and not edges:
                self.running.close()
                self.running = None


shared_proxy = SharedProxy()
os.register_at_fork(after_in_child=shared_proxy.reset)
