"""A Tool made ready to run: its manifest indexed, its schemas compiled, and its operations named for models."""

from collections.abc import Iterable
from functools import cached_property
from hashlib import sha256

from firedrill.model.manifest import Manifest, Operation
from firedrill.model.names import EventRef, OperationRef
from firedrill.tools.behavior import Program
from firedrill.tools.defaults import Filler, filler_for
from firedrill.tools.schemas import Schema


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


MAX_NAME_LENGTH = 64


def safe_names(tools: Iterable[Manifest]) -> dict[str, tuple[OperationRef, Operation]]:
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
