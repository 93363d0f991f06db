"""Serve a standalone world on loopback ports, as one actor."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Self

import msgspec

from firedrill.bindings.gateway import Gateway
from firedrill.bindings.http.listener import Listener
from firedrill.bindings.http.site import Site
from firedrill.bindings.kinds import LISTENING
from firedrill.model.record import Data, Record
from firedrill.model.values import JsonObject


class ProtocolAddress(Record):
    """Holds the URL and the token for one protocol."""

    url: str
    token: str

    def __repr__(self) -> str:
        return f"ProtocolAddress({self.url})"


class ConnectionHint(Record, kw_only=True):
    """Gives the address and the token under the variable names that a Tool's clients read."""

    package_id: str
    id: str
    title: str
    protocol: str
    environment: Mapping[str, str]
    instructions: str | None = None


class BindingFields(Record, kw_only=True, dict=True):
    """Holds what `Binding` and `AsyncBinding` share: where the world is served, and as whom."""

    world_instance_id: str
    actor_id: str
    environment: Mapping[str, str]
    apps: list[JsonObject]
    http: ProtocolAddress | None = None
    mcp: ProtocolAddress | None = None
    cli: ProtocolAddress | None = None
    connections: list[ConnectionHint] | None = None

    @property
    def endpoints(self) -> dict[str, ProtocolAddress]:
        return {protocol: self[protocol] for protocol in LISTENING if protocol in self}

    @property
    def _listeners(self) -> ExitStack:
        """Return what must be closed. It is no field, so that it is neither compared nor written out."""
        stack: ExitStack = vars(self).setdefault("stack", ExitStack())
        return stack

    def __repr__(self) -> str:
        return f"{type(self).__name__}(actor_id={self.actor_id!r}, {', '.join(self.endpoints)})"


class Binding(BindingFields):
    """Serves a world on loopback. Its token works until it is closed, whatever resets come between."""

    @classmethod
    def open(cls, gateway: Gateway, actor_id: str, ports: Mapping[str, int]) -> Self:
        """Start listening. Protocols that are given the same port share a listener, as do all that may take any."""
        with ExitStack() as stack:
            hold = gateway.open(actor_id)
            stack.callback(hold.release)
            environment = Data()
            for port in sorted(set(ports.values()), reverse=True):  # chosen ports first, lest a free one take theirs
                protocols = [protocol for protocol in ports if ports[protocol] == port]
                listener = Listener(Site(gateway, protocols), port)
                stack.callback(listener.close)
                for protocol in protocols:
                    environment.update(LISTENING[protocol].variables(listener.url, hold.access.token))
            binding = cls(
                world_instance_id=gateway.world.id,
                actor_id=actor_id,
                environment=environment,
                apps=[],
                connections=_hints(gateway, ports, environment) or None,
                **{p: ProtocolAddress(environment[LISTENING[p].url_variable], hold.access.token) for p in ports},
            )
            binding._listeners.push(stack.pop_all())
        return binding

    def close(self) -> None:
        self._listeners.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncBinding(BindingFields):
    """A `Binding` for async code."""

    @classmethod
    def of(cls, binding: Binding) -> Self:
        copy = cls(**msgspec.structs.asdict(binding))
        copy._listeners.push(binding)
        return copy

    async def close(self) -> None:
        self._listeners.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def _hints(gateway: Gateway, protocols: Mapping[str, int], environment: Data) -> list[ConnectionHint]:
    return [
        ConnectionHint(
            package_id=tool.id,
            id=hint.id,
            title=hint.title,
            protocol=hint.protocol,
            environment=Data({alias: environment[name] for alias, name in hint.environment.items()}),
            instructions=hint.instructions,
        )
        for tool in gateway.world.tools.values()
        for hint in tool.manifest.connections
        if hint.protocol in protocols
    ]
