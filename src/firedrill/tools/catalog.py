"""Looks up what the project's Tools declare. A lookup that finds nothing reports it."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property, partial
from typing import Literal, TypeVar

from msgspec import Struct

from firedrill.model.manifest import Manifest, Operation
from firedrill.model.names import CallbackRef, EventRef, OperationRef
from firedrill.model.places import Place, Registry, nearest
from firedrill.model.record import Record
from firedrill.model.values import Json, JsonObject, canonical, copy, path_text
from firedrill.tools.behavior import ToolCode
from firedrill.tools.contract import Contract, OperationContract
from firedrill.tools.defaults import Filler, filler_for
from firedrill.tools.schemas import Schema
from firedrill.tools.tracebacks import summary

T = TypeVar("T")


class Origin(Record):
    """Says whose a file is: the project's, an npm package's, or an installed or built-in Python Tool's."""

    kind: Literal["repository", "npm", "installed"]
    package_name: str | None = None
    package_version: str | None = None


class PinnedTool(Record):
    """Holds a Tool's manifest and code, as a build stores them."""

    manifest: Manifest
    code: ToolCode
    ui: JsonObject | None = None


class LoadedTool(Struct, dict=True):
    """Holds a Tool with its contract and its origin, while a project compiles."""

    pinned: PinnedTool
    contract: Contract
    origin: Origin
    is_typed: bool = False

    def row_from_api(self, namespace: str, exported: JsonObject) -> JsonObject | None:
        convert = getattr(self._typed_tool, "row_from_api", None)  # a setup may have put other code in its place
        return canonical(convert(namespace, exported)) if convert else None

    @cached_property
    def _typed_tool(self) -> object:
        from firedrill.tools.python.program import PythonProgram

        program = self.contract.program
        if self.is_typed and isinstance(program, PythonProgram):
            return program.tool_among(lambda _: None, owner=program)
        return None

    def sort_manifest(self) -> None:
        """Sort a manifest file's lists by id, as Firedrill 1.0 does. Do it last: diagnostics use the written order."""
        if self.is_typed:
            return
        manifest = self.pinned.manifest
        for kind in ("operations", "events", "subscriptions", "faults", "http", "callbacks"):
            getattr(manifest, kind).sort(key=lambda member: member.id)
        manifest.state.sort(key=lambda table: table.namespace)
        manifest.capabilities.sort()
        self.contract = Contract(manifest, self.contract.program)


class NamedSchema(Struct, dict=True):
    """The schema of a table's rows, an operation's arguments or an event's payloads, with a name for messages."""

    name: str
    compiled: Schema
    is_typed: bool = False
    from_api: Callable[[JsonObject], JsonObject | None] | None = None

    def converted(self, value: JsonObject, at: Place) -> JsonObject:
        """Return the row for a value that does not fit, if it is the vendor's own object. Else report the value."""
        row = value
        try:
            if self.from_api:
                row = self.from_api(copy(value)) or value
        except Exception as error:
            at.error(f"this object cannot be read as a row of {self.name}: {summary(error)}", code="FD1203")
            return value
        self.require(row, at)
        return row

    @cached_property
    def fill(self) -> Filler | None:
        """The function that adds the defaults that a value lacks, as a typed Tool does when it reads one."""
        if not self.is_typed:
            return None
        return filler_for(self.compiled.source)

    def require(self, value: Json, at: Place) -> None:
        if self.compiled.accepts(value) or at.document.is_full:
            return
        for issue in self.compiled.issues(value):
            field = f"{path_text(issue.path)}: " if issue.path else ""
            at.inside(issue.path or ()).error(f"does not fit {self.name}: {field}{issue.message}", code="FD1203")


class Catalog(Registry[LoadedTool]):
    """Looks up a project's Tools and their members, and reports the names that do not exist."""

    def __init__(self) -> None:
        super().__init__("Tool")

    def contract(self, package_id: str, at: Place) -> Contract | None:
        tool = self.get(package_id, at / "packageId")
        return tool.contract if tool else None

    def operation(self, ref: OperationRef, at: Place) -> OperationContract | None:
        tool = self.contract(ref.package_id, at)
        if not tool:
            return None
        return _member(tool, "operation", ref.operation_id, tool.operations, at / "operationId")

    def operations(self, pattern: OperationRef, at: Place) -> list[OperationRef]:
        """Return the operations that `shop.*`, `shop.orders.*` or `shop.orders.get` stands for."""
        if pattern.operation_id.rpartition(".")[2] != "*":
            self.operation(pattern, at)
            return [pattern]
        if not (tool := self.contract(pattern.package_id, at)):
            return []
        start = pattern.operation_id.removesuffix("*")
        found = [operation.ref for id, operation in tool.operations.items() if id.startswith(start)]
        if not found:
            groups = {f"{id.rpartition('.')[0]}.*" for id in tool.operations if "." in id}
            at.unknown(tool.id, "group of operations", pattern.operation_id, groups)
        return found

    def rows(self, package_id: str, namespace: str, at: Place) -> NamedSchema | None:
        if not (tool := self.contract(package_id, at)):
            return None
        schema = _member(tool, "namespace", namespace, tool.rows, at / "namespace")
        if not schema:
            return None
        loaded = self.found[tool.id].spec
        return NamedSchema(
            f"{package_id}.{namespace}", schema, loaded.is_typed, partial(loaded.row_from_api, namespace)
        )

    def payloads(self, ref: EventRef, at: Place) -> NamedSchema | None:
        if not (tool := self.contract(ref.package_id, at)):
            return None
        schema = _member(tool, "event", ref.event_id, tool.payloads, at / "eventId")
        if not schema:
            return None
        return NamedSchema(f"the payload of {ref}", schema)

    def require_callback(self, ref: CallbackRef, at: Place) -> None:
        if tool := self.contract(ref.package_id, at):
            _member(tool, "callback", ref.callback_id, {c.id: c for c in tool.manifest.callbacks}, at / "callbackId")

    def require_fault(self, package_id: str, fault_id: str, at: Place, others: Collection[str] = ()) -> None:
        if tool := self.contract(package_id, at):
            known = [*(fault.id for fault in tool.manifest.faults), *others]
            if fault_id not in known:
                (at / "faultId").unknown(tool.id, "fault", fault_id, known)


def _member(tool: Contract, kind: str, name: str, members: Mapping[str, T], at: Place) -> T | None:
    if name not in members:
        at.unknown(tool.id, kind, name, members)
    return members.get(name)


def arguments_of(operation: OperationContract) -> NamedSchema:
    return NamedSchema(f"the input of {operation.name}", operation.input)


def output_of(operation: OperationContract) -> NamedSchema:
    return NamedSchema(f"the output of {operation.name}", operation.output)


def require_declared(code: str, operation: Operation, at: Place, others: Collection[str] = ()) -> None:
    if code not in operation.declared_errors and code not in others:
        suggestion = nearest(code, [*operation.declared_errors, *others])
        at.error(f'{operation.id} does not declare the error "{code}"', suggestion, code="FD1202")
