"""A mutant is a wrong behaviour that is one step away from a run that passed."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Literal, NamedTuple, TypeAlias

from msgspec.structs import replace

from firedrill.analysis.audit.endings import Ending, Path, has_effects, leaves
from firedrill.analysis.stores import StoreEdits
from firedrill.analysis.tape import Move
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
    moves: Sequence[Move]
    move: Move | None = None  # the call to show
    edits: StoreEdits | None = None  # to the workspace and the database, if not the good run's


class Mutations:
    """Yields the mutants of a good run. `play` is for finding out which other rows a write can be aimed at."""

    def __init__(self, build: Build, good: Ending, play: Callable[[Sequence[Move]], Ending]) -> None:
        self._build = build
        self._good = good
        self._play = play
        self._moves = [move for move, _ in good.made]
        self._places = {move.number: at for at, move in enumerate(self._moves)}

    def __iter__(self) -> Iterator[Mutant]:
        """Yield the likeliest first, in case a limit cuts them short."""
        writes = self._good.writes
        for move in writes:
            yield Mutant("dropped", f"Leaves out call #{move.number}", self._with(move), move)
            yield Mutant(
                "repeated", f"Makes call #{move.number} twice", self._with(move, move, _with_new_key(move)), move
            )
        yield from (self._swapped(a, b) for a, b in pairwise(writes) if a.occasion == b.occasion)
        for move in writes:
            yield from self._redirected(move)
            yield from self._altered(move)
        written = {str(move.operation) for move in writes}
        others = {str(move.operation): move for move in self._moves if str(move.operation) not in written}
        yield from filter(None, map(self._made_to_write, others.values()))

    def _with(self, move: Move, *instead: Move) -> list[Move]:
        at = self._places[move.number]
        return [*self._moves[:at], *instead, *self._moves[at + 1 :]]

    def _swapped(self, first: Move, second: Move) -> Mutant:
        moves = self._with(first, second)
        moves[self._places[second.number]] = first
        return Mutant("reordered", f"Makes call #{second.number} before #{first.number}", moves, second)

    def _altered(self, move: Move) -> Iterator[Mutant]:
        tool = self._build.tools.get(move.operation.package_id)
        operation = None
        if tool:
            operation = tool.operations.get(move.operation.operation_id)
        if not operation:
            return
        choices = list(_choices(operation.declared.input_schema))
        changes = ((path, new) for path, old in _parts(move.arguments) for new in _others(path, old, choices))
        for path, new in islice(changes, MAX_ALTERATIONS):
            altered = replace(move, arguments=_changed(move.arguments, {path: new}))
            if operation.input.accepts(altered.arguments):
                description = f"Leaves {path_text(path)} out of" if new is ... else f"Gets {path_text(path)} wrong in"
                yield Mutant("altered", f"{description} call #{move.number}", self._with(move, altered), altered)

    def _redirected(self, move: Move) -> Iterator[Mutant]:
        for path, value in islice(leaves(move.arguments), MAX_ALTERATIONS):
            if aimed := self._first_that_writes(move, list(self._redirections(move, path, value))):
                other = f"another {path_text(path)}"
                number = move.number
                yield Mutant("redirected", f"Aims call #{number} at {other}", self._with(move, aimed), aimed)
                yield Mutant("stray", f"Also makes call #{number} on {other}", self._with(move, move, aimed), aimed)

    def _made_to_write(self, move: Move) -> Mutant | None:
        """Vary a call that wrote nothing until it does: it may have been refused, or found nothing to change."""
        probes = [mutant.move for mutant in self._altered(move) if mutant.move]
        for path, value in islice(leaves(move.arguments), MAX_ALTERATIONS):
            probes += self._redirections(move, path, value)
        found = self._first_that_writes(move, probes)
        description = f"Changes call #{move.number} so that it writes"
        if not found:
            return None
        return Mutant("altered", description, self._with(move, found), found)

    def _redirections(self, move: Move, path: Path, value: Json) -> Iterator[Move]:
        """Yield the call for other rows than this argument names: bare, and with what it copied from the row."""
        if type(value) not in (str, int):
            return
        for rows in self._good.baseline.tables.values():
            if (row := rows.get(str(value))) is not None:
                others = [name for name in islice(rows, ROWS_LOOKED_AT) if name != str(value)]
                others = [name for name in others if isinstance(value, str) or name.isdecimal()]
                for name in sorted(others, key=lambda name: -_likeness(row, rows[name]))[:ROWS_TRIED]:
                    aim = {path: type(value)(name)}
                    yield _with_new_key(move, _changed(move.arguments, aim))
                    if (fuller := _copied(move.arguments, row, rows[name]) | aim) != aim:
                        yield _with_new_key(move, _changed(move.arguments, fuller))
        if any(key[2] == value and not self._good.at_start(key) for key in self._good.rows):
            yield _with_new_key(move, _changed(move.arguments, {path: f"{value}-2"}))

    def _first_that_writes(self, move: Move, probes: list[Move]) -> Move | None:
        """Find the first probe that writes. One attempt tries them all, since a refused call changes nothing."""
        if not probes:
            return None
        probes = [replace(one, number=0, key=f"probe-{n}" if one.key else None) for n, one in enumerate(probes)]
        made = self._play([*self._moves[: self._places[move.number]], *probes]).made
        found = next((probe for probe, transaction in made if not probe.number and has_effects(transaction)), None)
        return _with_new_key(move, found.arguments) if found else None


def _with_new_key(move: Move, arguments: JsonObject | None = None) -> Move:
    """Return the call under another idempotency key, or the world would answer from the first call."""
    key = f"audit-{move.number}" if move.key else None
    if arguments is None:
        arguments = move.arguments
    return replace(move, key=key, arguments=arguments)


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
