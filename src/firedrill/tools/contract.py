"""A Tool made ready to run: its manifest indexed, its schemas and its code compiled."""

from functools import cached_property

from firedrill.model.manifest import Manifest, Operation
from firedrill.model.names import EventRef, OperationRef
from firedrill.tools.behavior import Program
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
    def rows(self) -> dict[str, Schema]:
        return {table.namespace: Schema(table.schema) for table in self.manifest.state}

    @cached_property
    def payloads(self) -> dict[str, Schema]:
        return {event.id: Schema(event.payload_schema) for event in self.manifest.events}
