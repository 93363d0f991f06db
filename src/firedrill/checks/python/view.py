"""`world`: what a Python check, or the holder of a result, can read of an attempt."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, cast, get_args, overload

from msgspec import UNSET

from firedrill.checks.check import CheckContext
from firedrill.checks.fields import field_type, why_unknown
from firedrill.checks.filters import given_arguments
from firedrill.checks.python.model_calls import ModelCall
from firedrill.checks.python.values import Name, ToolTypes, converted, guarded, json_name, require_field
from firedrill.checks.reply import reply_text
from firedrill.model.changes import RowKey, changed_fields
from firedrill.model.errors import UsageError
from firedrill.model.evidence import EventEntry, ModelEntry, OperationEntry, RequestEntry, StateEntry
from firedrill.model.names import OperationRef, Status
from firedrill.model.places import nearest, quoted
from firedrill.model.values import Json, JsonObject, brief, canonical, encode_sorted, equal
from firedrill.tools.catalog import NamedSchema, arguments_of, output_of
from firedrill.tools.contract import Contract
from firedrill.tools.schemas import Schema
from firedrill.tools.typed.handles import Event, Table
from firedrill.tools.typed.hints import to_json

T = TypeVar("T")
Source: TypeAlias = RowKey | int  # a row, or the sequence of a call or an event

_ANYTHING = NamedSchema("the call", Schema({}))
_MEMBERS: dict[str, Callable[[Contract], Collection[str]]] = {
    "table": lambda tool: tool.rows,
    "operation": lambda tool: tool.operations,
    "event": lambda tool: tool.event_refs,
}


@dataclass(frozen=True)
class Change(Generic[T]):
    """A row that differs from the start. `before` is None if it was added, and `after` if it was deleted."""

    table: str
    id: str
    before: T | None
    after: T | None
    fields: list[str]  # the names of those that differ, if the row was updated


@dataclass(frozen=True)
class ToolCall:
    """A call that the agent made. `result` is what it got, or None if it got the `error` with this code."""

    operation: str
    arguments: Any
    status: Status
    committed: bool
    error: str | None
    result: Any
    actor_id: str
    interaction_id: str | None  # in a conversation: task, turn-2, turn-3 and so on
    idempotency_key: str | None


@dataclass(frozen=True)
class EmittedEvent(Generic[T]):
    """An event that a Tool emitted."""

    name: str
    payload: T


@dataclass(frozen=True)
class StoppedRequest:
    """Something that the agent tried to send out of its world. If it was not HTTP, it has only a host and a port."""

    host: str
    port: int
    method: str
    url: str
    body: str


class MissingRow(AssertionError):
    """A row that a check asked for by its id is not there, which fails the check."""

    def __init__(self, key: RowKey, when: str) -> None:
        super().__init__(f"expected the row {key[0]}.{key[1]}/{key[2]}{when}, found no such row")
        self.key = key


@dataclass
class Reads:
    """What was read through a view: what must change for a check to end otherwise, and what its report links to."""

    subjects: set[Hashable] = field(default_factory=set)  # as in `Check.subjects`, or with a row's id added
    stored: list[Json] = field(default_factory=list)  # the JSON behind what was handed out
    replies: bool = False
    changes: bool = False
    _handed_out: dict[int, tuple[object, list[Source]]] = field(default_factory=dict)  # by id, which it keeps alive

    def note(self, value: T, source: Source, *stored: Json) -> T:
        self._handed_out[id(value)] = (value, [source])
        self.stored += stored
        return value

    def note_list(self, values: list[T]) -> list[T]:
        self._handed_out[id(values)] = (values, [self._handed_out[id(value)][1][0] for value in values])
        return values

    def sources_of(self, value: object) -> list[Source] | None:
        """Return where a value came from, or None if the view did not hand it out."""
        known = self._handed_out.get(id(value))
        return known[1] if known else None

    def all_sources(self) -> list[Source]:
        return [source for _, sources in self._handed_out.values() for source in sources]


class Member(NamedTuple):
    """A table or an event of a Tool."""

    tool: Contract
    id: str
    schema: NamedSchema
    hint: Any

    @property
    def key(self) -> tuple[str, str]:
        return self.tool.id, self.id

    def typed(self, value: JsonObject | None) -> Any:
        return converted(value, self.hint, self.schema)


class _CallReader:
    """Makes a `ToolCall` of each call to one operation, which the agent may have made up."""

    def __init__(self, tools: Mapping[str, Contract], ref: OperationRef) -> None:
        tool = tools.get(ref.package_id)
        self._operation = tool.operations.get(ref.operation_id) if tool else None
        self._name = Name(str(ref), partial(_find, tools, "operation"))
        self._input = arguments_of(self._operation) if self._operation else _ANYTHING
        self._output = output_of(self._operation) if self._operation else _ANYTHING

    def read(self, entry: OperationEntry, reads: Reads) -> ToolCall:
        outcome = entry.outcome
        arguments = given_arguments(entry, self._operation) if self._operation else entry.invocation.arguments
        result = None if outcome.value is UNSET else outcome.value
        call = ToolCall(
            operation=self._name,
            arguments=guarded(arguments, self._input, is_whole=not entry.unreadable),
            status=_status_name(outcome.status),
            committed=entry.committed,
            error=Name(outcome.error.code, _require_error_code) if outcome.error else None,
            result=guarded(result, self._output),
            actor_id=entry.actor_id,
            interaction_id=entry.interaction_id,
            idempotency_key=entry.invocation.idempotency_key,
        )
        return reads.note(call, entry.sequence, arguments, result)


class _Equals:
    """One filter of `rows`. Two spellings of a time, a decimal or a set are equal."""

    def __init__(self, table: Member, name: str, value: object) -> None:
        self.name = json_name(table.hint, name)
        self._type = field_type(table.schema.compiled, (self.name,), table.tool)
        if self._type is None:
            raise UsageError(why_unknown((self.name,), table.schema) or name)
        wanted = canonical(to_json(value, reveal=True))
        if wanted is not None and not self._type.could_hold(wanted):
            advice = "Check its type."
            if self._type.choices:
                advice = nearest(str(wanted), list(map(str, self._type.choices)))
            raise UsageError(f"{name} of {table.schema.name} is never {brief(wanted)}, so no row would match. {advice}")
        self.wanted = self.key_of({self.name: wanted})

    def key_of(self, row: JsonObject) -> bytes:
        value = row.get(self.name)
        if self._type and self._type.has_spellings:
            value = self._type.normalized(value)
        return encode_sorted(value)

    def index(self, rows: Mapping[str, JsonObject]) -> dict[bytes, list[str]]:
        ids: dict[bytes, list[str]] = {}
        for id, row in rows.items():
            ids.setdefault(self.key_of(row), []).append(id)
        return ids


class StateView:
    """A world's rows at one moment. Each is a copy, so changing it changes nothing."""

    _when = " at the start"

    def __init__(self, context: CheckContext, types: ToolTypes, reads: Reads) -> None:
        self._context = context
        self._types = types
        self._reads = reads

    @overload
    def rows(self, table: Table[T], /, **equal: object) -> list[T]: ...
    @overload
    def rows(self, table: str, /, **equal: object) -> list[Any]: ...
    def rows(self, table: Table[Any] | str, /, **equal: object) -> list[Any]:
        """Return a table's rows in the order of their ids: all, or those whose fields equal these values."""
        member = self._table(table)
        filters = [_Equals(member, name, value) for name, value in equal.items()]
        start = self._context.baseline.rows(member.key)
        ids: Iterable[str] = start
        if filters:
            first = filters[0]
            original = self._context.baseline.original
            index = original.derive(("index", member.key, first.name), lambda: first.index(original.rows(member.key)))
            ids = [*index.get(first.wanted, ()), *self._context.baseline.amended.get(member.key, ())]
        writes = self._writes(member)
        found = []
        for id in sorted({*ids, *writes}):
            row = writes[id][-1].after if id in writes else start[id]
            if row is not None and all(each.key_of(row) == each.wanted for each in filters):
                found.append(self._reads.note(member.typed(row), (*member.key, id), row))
        return self._reads.note_list(found)

    @overload
    def row(self, table: Table[T], id: str) -> T: ...
    @overload
    def row(self, table: str, id: str) -> Any: ...
    def row(self, table: Table[Any] | str, id: str) -> Any:
        """Return the row with this id. If there is none, the check fails."""
        member = self._table(table)
        if not isinstance(id, str):
            raise UsageError(f"A row's id is text, and this is {id!r}.")
        writes = self._writes(member, id)
        row = writes[id][-1].after if id in writes else self._context.baseline.rows(member.key).get(id)
        if row is None:
            raise MissingRow((*member.key, id), self._when)
        return self._reads.note(member.typed(row), (*member.key, id), row)

    def _writes(self, table: Member, *id: str) -> Mapping[str, list[StateEntry]]:
        """Return the table's writes up to this moment, for a read of all of it or of one row."""
        return {}

    def _table(self, table: Table[Any] | str) -> Member:
        name = f"{table.package_id}.{table.namespace}" if isinstance(table, Table) else table
        tool, id = _find(self._context.tools, "table", name)
        hint = table.row_type if isinstance(table, Table) else self._types.hint(tool, "state", id)
        return Member(tool, id, NamedSchema(name, tool.rows[id]), hint)


class WorldView(StateView):
    """The world as the agent left it, and what the agent did to it. Nothing here can change it."""

    _when = ""

    def __repr__(self) -> str:
        return "world"

    @property
    def before(self) -> StateView:
        """The rows at the start."""
        return StateView(self._context, self._types, self._reads)

    @overload
    def changes(self, table: Table[T], besides: Iterable[Table[Any] | str] = ()) -> list[Change[T]]: ...
    @overload
    def changes(self, table: str | None = None, besides: Iterable[Table[Any] | str] = ()) -> list[Change[Any]]: ...
    def changes(
        self, table: Table[Any] | str | None = None, besides: Iterable[Table[Any] | str] = ()
    ) -> list[Change[Any]]:
        """Return the rows that differ from the start: in one table, or in all but those `besides`."""
        self._reads.changes = True
        if isinstance(besides, str | Table):
            besides = [besides]
        left_out = {self._table(other).key for other in besides}
        if table is None:
            keys = {(tool.id, id) for tool in self._context.tools.values() for id in tool.rows} - left_out
            self._reads.subjects.update((StateEntry, *key) for key in keys)
            members = [self._table(".".join(key)) for key in sorted(keys.intersection(self._context.journal.writes()))]
        else:
            members = [member for member in [self._table(table)] if member.key not in left_out]
        return self._reads.note_list([change for member in members for change in self._changes(member)])

    def calls(self, operation: str | None = None, committed: bool | None = None) -> list[ToolCall]:
        """Return the agent's calls in order: all, or those to an operation, or those that did or did not commit."""
        subject: Hashable = OperationEntry
        if operation is not None:
            tool, id = _find(self._context.tools, "operation", operation)
            subject = (OperationEntry, tool.id, id)
        if not isinstance(committed, bool | None):
            raise UsageError(f"committed is True, False or None, and this is {committed!r}.")
        entries = [entry for entry in self._about(subject) if committed in (None, entry.committed)]
        return self._reads.note_list(list(self._calls(entries)))

    @overload
    def events(self, name: Event[T]) -> list[EmittedEvent[T]]: ...
    @overload
    def events(self, name: str | None = None) -> list[EmittedEvent[Any]]: ...
    def events(self, name: Event[Any] | str | None = None) -> list[EmittedEvent[Any]]:
        """Return the events that Tools emitted, in order. One that is scheduled counts once it has fired."""
        subject: Hashable = EventEntry
        hint = name.payload_type if isinstance(name, Event) else None
        if name is not None:
            text = f"{name.package_id}.{name.id}" if isinstance(name, Event) else name
            tool, id = _find(self._context.tools, "event", text)
            subject = (EventEntry, tool.id, id)
        entries = [entry for entry in self._about(subject) if entry.phase == "emitted"]
        return self._reads.note_list([self._event(entry, hint) for entry in entries])

    def requests(self, host: str | None = None) -> list[StoppedRequest]:
        """Return the requests that were stopped at the edge, in order: all, or those to a host."""
        entries = self._about(RequestEntry)
        if host is not None:
            if not re.fullmatch(r"[\w.-]+|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*", host):
                raise UsageError(
                    f"A host is a name such as example.com, with no scheme or port, and this is {quoted(host)}."
                )
            entries = [entry for entry in entries if entry.request.host == host.lower().rstrip(".")]
            if any(entry.request.outcome in ("allowed", "model", "loopback") for entry in entries):
                raise UsageError(
                    f"The agent reached {host}, and what it sends to a host that it may reach is not recorded."
                )
        entries = [entry for entry in entries if entry.request.outcome == "stopped"]
        return self._reads.note_list([self._request(entry) for entry in entries])

    @property
    def model_calls(self) -> list[ModelCall]:
        """The agent's calls of its model, in order. Those that met real trouble at the provider are left out."""
        entries = [entry for entry in self._about(ModelEntry) if entry.call.caller == "agent"]
        entries = [entry for entry in entries if not entry.call.met_provider_trouble]
        return self._reads.note_list([self._reads.note(ModelCall.of(entry), entry.sequence) for entry in entries])

    @property
    def replies(self) -> list[str]:
        """What the agent said in each turn."""
        self._reads.replies = True
        return [reply_text(output) for _, output in self._context.replies]

    def _writes(self, table: Member, *id: str) -> Mapping[str, list[StateEntry]]:
        self._reads.subjects.add((StateEntry, *table.key, *id))
        return self._context.journal.writes().get(table.key, {})

    def _about(self, subject: Hashable) -> list[Any]:
        self._reads.subjects.add(subject)
        return self._context.journal.about(subject)

    def _changes(self, table: Member) -> Iterable[Change[Any]]:
        table_name = Name(table.schema.name, partial(_find, self._context.tools, "table"))
        field_name = cache(partial(Name, require_possible=partial(require_field, table.schema)))
        for id, writes in sorted(self._writes(table).items()):
            before = writes[0].before
            after = writes[-1].after
            if not equal(before, after):
                fields: list[str] = list(map(field_name, changed_fields(before, after)))
                change = Change(table_name, id, table.typed(before), table.typed(after), fields)
                yield self._reads.note(change, (*table.key, id), before, after)

    def _calls(self, entries: list[OperationEntry]) -> Iterable[ToolCall]:
        readers: dict[Hashable, _CallReader] = {}
        for entry in entries:
            subject = entry.subject()
            if subject not in readers:
                readers[subject] = _CallReader(self._context.tools, entry.invocation.operation)
            yield readers[subject].read(entry, self._reads)

    def _request(self, entry: RequestEntry) -> StoppedRequest:
        sent = entry.request
        return self._reads.note(StoppedRequest(sent.host, sent.port, sent.method, sent.url, sent.body), entry.sequence)

    def _event(self, entry: EventEntry, hint: Any) -> EmittedEvent[Any]:
        tool = self._context.tools[entry.event.package_id]
        id = entry.event.event_id
        schema = NamedSchema(f"the payload of {entry.event}", tool.payloads[id])
        payload = converted(entry.payload, hint or self._types.hint(tool, "events", id), schema)
        name = Name(str(entry.event), partial(_find, self._context.tools, "event"))
        return self._reads.note(EmittedEvent(name, payload), entry.sequence, entry.payload)


def _find(tools: Mapping[str, Contract], kind: str, name: object) -> tuple[Contract, str]:
    """Return the Tool and the id of a table, an operation or an event, or raise UsageError.

    It is no method: a `Name` that held the view would leave all that was read to the garbage collector.
    """
    members = _MEMBERS[kind]
    package_id, _, id = str(name).partition(".")
    if package_id in tools and id in members(tools[package_id]):
        return tools[package_id], id
    known = [f"{tool.id}.{id}" for tool in tools.values() for id in members(tool)]
    raise UsageError(f"The world has no {kind} {quoted(str(name))}. {nearest(str(name), known)}")


@cache
def _status_name(status: Status) -> Status:
    return cast("Status", Name(status, _require_status))


def _require_status(name: str) -> None:
    if name not in get_args(Status):
        raise UsageError(f"A call's status is never {quoted(name)}. {nearest(name, get_args(Status))}")


def _require_error_code(code: str) -> None:
    if "." not in code:
        raise UsageError(f"A call's error is never {quoted(code)}. A Tool's own is written {quoted(f'tool.{code}')}.")
