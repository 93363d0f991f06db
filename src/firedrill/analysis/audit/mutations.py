"""A mutant is a wrong behaviour that is one step away from a run that passed."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Literal, NamedTuple, TypeAlias

from msgspec.structs import replace

from firedrill.analysis.audit.final_state import FinalState, has_effects, leaves
from firedrill.analysis.recording import PlannedCall
from firedrill.analysis.stores import StoreEdits
from firedrill.checks.reading import Path
from firedrill.model.values import Json, JsonObject, canonical, copy, is_number, path_text
from firedrill.source.build import Build

Kind: TypeAlias = Literal["idle", "pretends", "dropped", "repeated", "reordered", "altered", "redirected", "stray"]

MAX_ALTERATIONS = 40  # of one call
ROWS_LOOKED_AT = 300
ROWS_TRIED = 20


class Mutant(NamedTuple):
    """Describes one wrong behaviour, as the calls to make."""

    kind: Kind
    description: str
    planned_calls: Sequence[PlannedCall]
    planned: PlannedCall | None = None  # the call to show
    edits: StoreEdits | None = None  # to the workspace and the database, if not the good run's


class Mutations:
    """Yields the mutants of a good run. `play` is for finding out which other rows a write can be aimed at."""

    def __init__(self, build: Build, good: FinalState, play: Callable[[Sequence[PlannedCall]], FinalState]) -> None:
        self._build = build
        self._good = good
        self._play = play
        self._planned_calls = [planned for planned, _ in good.made]
        self._places = {planned.number: at for at, planned in enumerate(self._planned_calls)}

    def __iter__(self) -> Iterator[Mutant]:
        """Yield the likeliest first, in case a limit cuts them short."""
        writes = self._good.writes
        for planned in writes:
            yield Mutant("dropped", f"Leaves out call #{planned.number}", self._with(planned), planned)
            yield Mutant(
                "repeated",
                f"Makes call #{planned.number} twice",
                self._with(planned, planned, _with_new_key(planned)),
                planned,
            )
        yield from (self._swapped(a, b) for a, b in pairwise(writes) if a.occasion == b.occasion)
        for planned in writes:
            yield from self._redirected(planned)
            yield from self._altered(planned)
        written = {str(planned.operation) for planned in writes}
        others = {
            str(planned.operation): planned for planned in self._planned_calls if str(planned.operation) not in written
        }
        yield from filter(None, map(self._made_to_write, others.values()))

    def _with(self, planned: PlannedCall, *instead: PlannedCall) -> list[PlannedCall]:
        at = self._places[planned.number]
        return [*self._planned_calls[:at], *instead, *self._planned_calls[at + 1 :]]

    def _swapped(self, first: PlannedCall, second: PlannedCall) -> Mutant:
        planned_calls = self._with(first, second)
        planned_calls[self._places[second.number]] = first
        return Mutant("reordered", f"Makes call #{second.number} before #{first.number}", planned_calls, second)

    def _altered(self, planned: PlannedCall) -> Iterator[Mutant]:
        tool = self._build.tools.get(planned.operation.package_id)
        operation = tool.operations.get(planned.operation.operation_id) if tool else None
        if not operation:
            return
        choices = list(_choices(operation.declared.input_schema))
        changes = ((path, new) for path, old in _parts(planned.arguments) for new in _others(path, old, choices))
        for path, new in islice(changes, MAX_ALTERATIONS):
            altered = replace(planned, arguments=_changed(planned.arguments, {path: new}))
            if operation.input.accepts(altered.arguments):
                description = f"Leaves {path_text(path)} out of" if new is ... else f"Gets {path_text(path)} wrong in"
                yield Mutant("altered", f"{description} call #{planned.number}", self._with(planned, altered), altered)

    def _redirected(self, planned: PlannedCall) -> Iterator[Mutant]:
        for path, value in islice(leaves(planned.arguments), MAX_ALTERATIONS):
            if aimed := self._first_that_writes(planned, list(self._redirections(planned, path, value))):
                other = f"another {path_text(path)}"
                number = planned.number
                yield Mutant("redirected", f"Aims call #{number} at {other}", self._with(planned, aimed), aimed)
                yield Mutant(
                    "stray", f"Also makes call #{number} on {other}", self._with(planned, planned, aimed), aimed
                )

    def _made_to_write(self, planned: PlannedCall) -> Mutant | None:
        """Vary a call that wrote nothing until it does: it may have been refused, or found nothing to change."""
        probes = [mutant.planned for mutant in self._altered(planned) if mutant.planned]
        for path, value in islice(leaves(planned.arguments), MAX_ALTERATIONS):
            probes += self._redirections(planned, path, value)
        found = self._first_that_writes(planned, probes)
        if not found:
            return None
        return Mutant("altered", f"Changes call #{planned.number} so that it writes", self._with(planned, found), found)

    def _redirections(self, planned: PlannedCall, path: Path, value: Json) -> Iterator[PlannedCall]:
        """Yield the call for other rows than this argument names: bare, and with what it copied from the row."""
        if type(value) not in (str, int):
            return
        for rows in self._good.baseline.tables.values():
            if (row := rows.get(str(value))) is not None:
                others = [name for name in islice(rows, ROWS_LOOKED_AT) if name != str(value)]
                others = [name for name in others if isinstance(value, str) or name.isdecimal()]
                for name in sorted(others, key=lambda name: -_likeness(row, rows[name]))[:ROWS_TRIED]:
                    aim = {path: type(value)(name)}
                    yield _with_new_key(planned, _changed(planned.arguments, aim))
                    if (fuller := _copied(planned.arguments, row, rows[name]) | aim) != aim:
                        yield _with_new_key(planned, _changed(planned.arguments, fuller))
        if any(key[2] == value and not self._good.at_start(key) for key in self._good.rows):
            yield _with_new_key(planned, _changed(planned.arguments, {path: f"{value}-2"}))

    def _first_that_writes(self, planned: PlannedCall, probes: list[PlannedCall]) -> PlannedCall | None:
        """Find the first probe that writes. One attempt tries them all, since a refused call changes nothing."""
        if not probes:
            return None
        probes = [replace(one, number=0, key=f"probe-{n}" if one.key else None) for n, one in enumerate(probes)]
        made = self._play([*self._planned_calls[: self._places[planned.number]], *probes]).made
        found = next((probe for probe, transaction in made if not probe.number and has_effects(transaction)), None)
        if not found:
            return None
        return _with_new_key(planned, found.arguments)


def _with_new_key(planned: PlannedCall, arguments: JsonObject | None = None) -> PlannedCall:
    """Return the call under another idempotency key, or the world would answer from the first call."""
    key = f"audit-{planned.number}" if planned.key else None
    if arguments is None:
        arguments = planned.arguments
    return replace(planned, key=key, arguments=arguments)


def _parts(arguments: JsonObject) -> Iterator[tuple[Path, Json]]:
    yield from (((name,), value) for name, value in arguments.items())
    yield from ((path, value) for path, value in leaves(arguments) if len(path) > 1)


def _others(path: Path, value: Json, choices: list[list[Json]]) -> Iterator[Json]:
    """Yield near misses for one value. `...` leaves it out."""
    if options := next((options for options in choices if value in options), None):
        yield from islice((option for option in options if option != value), 2)
    elif isinstance(value, bool):
        yield not value
    elif is_number(value):
        yield from (value - 1, value + 1)
    elif isinstance(value, str):
        yield "something else" if " " in value else _mistyped(value)
    elif isinstance(value, list) and value:
        yield value[:-1]
    if len(path) == 1:
        yield ...


def near_misses(value: Json) -> Iterator[Json]:
    return _others((), value, [])


def _mistyped(word: str) -> str:
    """Change the last character to one of its kind, so that the word still fits a pattern."""
    if word[-1:].isdecimal():
        return word[:-1] + str((int(word[-1]) + 1) % 10)
    other_letter = "y" if word.endswith("x") else "x"
    return word[:-1] + other_letter


def _choices(schema: Json) -> Iterator[list[Json]]:
    if isinstance(schema, dict) and isinstance(schema.get("enum"), list):
        yield schema["enum"]
    if isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from _choices(part)


def _changed(arguments: JsonObject, changes: dict[Path, Json]) -> JsonObject:
    result = copy(arguments)
    for path, value in changes.items():
        holder = result
        for step in path[:-1]:
            holder = holder[step]
        if value is ...:
            del holder[path[-1]]
        else:
            holder[path[-1]] = value
    changed: JsonObject = canonical(result)
    return changed


def _likeness(row: JsonObject, other: JsonObject) -> int:
    """Count the fields that two rows share. One in the same state is the likeliest to allow the same write."""
    return sum(other.get(name) == value for name, value in row.items())


def _copied(arguments: JsonObject, row: JsonObject, other: JsonObject) -> dict[Path, Json]:
    """For each argument that is a value of `row`, return the value at the same place in `other`."""
    theirs = dict(leaves(other))
    counterparts = {repr(value): theirs[path] for path, value in leaves(row) if path in theirs}
    return {path: counterparts[repr(value)] for path, value in leaves(arguments) if repr(value) in counterparts}
