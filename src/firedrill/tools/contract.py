"""Tools made ready to run: their manifests indexed, their schemas compiled, and their operations named for models."""

import re
from collections.abc import Iterable
from functools import cached_property
from hashlib import sha256
from itertools import takewhile
from typing import TypeAlias

from msgspec.structs import replace

from firedrill.model.manifest import Callback, Manifest, Operation, Route
from firedrill.model.names import EventRef, OperationRef
from firedrill.tools.behavior import Program
from firedrill.tools.defaults import Filler, filler_for
from firedrill.tools.schemas import Schema

MAX_NAME_LENGTH = 64

NamedOperations: TypeAlias = dict[str, tuple[OperationRef, Operation]]


class OperationContract:
    """A declared operation, whose schemas are compiled on first use."""

    def __init__(self, package_id: str, operation: Operation) -> None:
        self.ref = OperationRef(package_id, operation.id)
        self.name = str(self.ref)
        self.declared = operation

    @cached_property
    def input(self) -> Schema:
        return Schema(self.declared.input_schema)

    @cached_property
    def fill_defaults(self) -> Filler | None:
        """The function that adds the defaults that arguments lack. Null is no default: absence never equals it."""
        return filler_for(self.declared.input_schema, nulls=False)

    @cached_property
    def output(self) -> Schema:
        return Schema(self.declared.output_schema)


class Contract:
    """A Tool's manifest, indexed, with its code. Every world of a build shares it."""

    def __init__(self, manifest: Manifest, program: Program) -> None:
        self.id = manifest.id
        self.manifest = manifest
        self.program = program
        self.capabilities = frozenset(manifest.capabilities)
        self.operations = {operation.id: OperationContract(self.id, operation) for operation in manifest.operations}
        self.event_refs = {event.id: EventRef(self.id, event.id) for event in manifest.events}

    @cached_property
    def is_typed(self) -> bool:
        return self.program.manifest() is not None

    @cached_property
    def rows(self) -> dict[str, Schema]:
        return {table.namespace: Schema(table.schema) for table in self.manifest.state}

    @cached_property
    def payloads(self) -> dict[str, Schema]:
        return {event.id: Schema(event.payload_schema) for event in self.manifest.events}

    def is_api_path(self, path: str) -> bool:
        """Say whether a path belongs to the real API that the Tool's routes cover part of."""
        pattern = self.manifest.api_paths
        return pattern is not None and re.fullmatch(pattern, path) is not None

    def routes_near(self, segments: list[str]) -> list[Route]:
        """Return the routes that may match a path, since it has the segments before their first parameter."""
        routes: list[Route] = []
        start: tuple[str, ...] = ()
        for segment in segments:
            start += (segment,)
            if start not in self._routes_by_start:
                break
            routes += self._routes_by_start[start]
        return routes

    @cached_property
    def _routes_by_start(self) -> dict[tuple[str, ...], list[Route]]:
        """The routes by their leading literal segments. Every shorter start of those is a key too."""
        routes: dict[tuple[str, ...], list[Route]] = {}
        for route in self.manifest.http:
            start = tuple(takewhile(lambda segment: "{" not in segment, route.path.split("/")))
            for length in range(len(start) + 1):
                routes.setdefault(start[:length], [])
            routes[start].append(route)
        return routes


class Toolset(dict[str, Contract]):
    """Holds a build's Tools by id, with what is worked out once for all its worlds. It never changes."""

    def __init__(self, tools: Iterable[Contract]) -> None:
        super().__init__((tool.id, tool) for tool in tools)
        self.manifests = [tool.manifest for tool in self.values()]
        self._offers: dict[frozenset[str], list[Manifest]] = {}
        # Both by event, in the order that they hear it.
        self.callbacks: dict[str, list[Callback]] = {}
        self.subscribers: dict[str, list[tuple[Contract, str]]] = {}
        for _, tool in sorted(self.items()):
            for callback in sorted(tool.manifest.callbacks, key=lambda callback: callback.id):
                self.callbacks.setdefault(f"{tool.id}.{callback.event_id}", []).append(callback)
            for subscription in sorted(tool.manifest.subscriptions, key=lambda subscription: subscription.id):
                self.subscribers.setdefault(str(subscription.event), []).append((tool, subscription.id))

    @cached_property
    def by_safe_name(self) -> NamedOperations:
        return safe_names(self.manifests)

    @cached_property
    def by_any_name(self) -> NamedOperations:
        """The operations by their safe names, their dotted ids and their declared aliases."""
        pairs = self.by_safe_name.values()
        by_id = {str(ref): (ref, operation) for ref, operation in pairs}
        by_alias = {operation.mcp.name: (ref, operation) for ref, operation in pairs if operation.mcp}
        return by_id | by_alias | self.by_safe_name

    def offering(self, names: frozenset[str]) -> list[Manifest]:
        """Return the Tools that have any of these operations, each without its others."""
        if names not in self._offers:
            offer = []
            for tool in self.manifests:
                if operations := [one for one in tool.operations if f"{tool.id}.{one.id}" in names]:
                    offer.append(replace(tool, operations=operations))
            self._offers[names] = offer
        return self._offers[names]


def description_of(operation: Operation) -> str | None:
    """Return the description that a model is shown, which is that of the operation's alias if it has one."""
    if operation.mcp and operation.mcp.description:
        return operation.mcp.description
    return operation.description


def safe_names(tools: Iterable[Manifest]) -> NamedOperations:
    """Name each operation once: by its alias if it has one, and otherwise like `shop_orders_get`."""
    operations = [(OperationRef(tool.id, operation.id), operation) for tool in tools for operation in tool.operations]
    names: dict[str, str] = {}
    taken: set[str] = set()
    for ref, operation in sorted(operations, key=lambda pair: pair[1].mcp is None):  # aliases choose first
        name = operation.mcp.name if operation.mcp else str(ref)
        name = name.replace(".", "_")
        if name in taken or len(name) > MAX_NAME_LENGTH:
            name = f"{name[: MAX_NAME_LENGTH - 9]}_{sha256(str(ref).encode()).hexdigest()[:8]}"
        names[str(ref)] = name
        taken.add(name)
    return {names[str(ref)]: (ref, operation) for ref, operation in operations}
