"""This module proposes checks that are true of a run that passed, the most telling first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise

from firedrill.analysis.audit.final_state import FinalState
from firedrill.analysis.writing import short_form
from firedrill.checks.calls import OperationCount, OperationOrder, OrderStep
from firedrill.checks.check import Declarations
from firedrill.checks.comparisons import Comparison, Having, follow
from firedrill.checks.effects import EventCount
from firedrill.checks.kinds import CheckSpec
from firedrill.checks.state import Exemption, StateCount, StateUnchanged, StateValue
from firedrill.model.changes import changed_fields
from firedrill.model.evidence import OperationEntry
from firedrill.model.names import Table
from firedrill.model.places import Declared, DiagnosticLog, Document, Place
from firedrill.model.values import Json, JsonObject, copy, encode_sorted
from firedrill.source.build import Build
from firedrill.source.reading.shapes import convert
from firedrill.stores.contracts import catalog_with
from firedrill.tools.catalog import Catalog, LoadedTool

PROSE_WORDS = 5
# Each candidate is fed every entry of an attempt, so a long run must not bring thousands.
MAX_OF_A_KIND = 200
MAX_FILTERS = 40  # for one table, event or operation
MAX_ORDERS = 10
MAX_NAMED_ROWS = 100


def candidates(good: FinalState) -> Iterator[CheckSpec]:
    """Yield the checks. Their ids describe them, and are not yet unique."""
    for source in (_on_values, _on_new_rows, _on_the_rest, _on_events, _on_calls):
        for check in islice(source(good), MAX_OF_A_KIND):
            check.id = "-".join(re.findall(r"[a-z0-9]+", check.id.lower()))[:80].rstrip("-")
            yield check


def valid(build: Build, drill_id: str, checks: Iterable[CheckSpec]) -> Iterator[CheckSpec]:
    """Yield those that the compiler would accept as written, without so much as a warning."""
    catalog = Catalog()
    for pinned in build.content.tools:
        name = pinned.manifest.id
        tool = LoadedTool(pinned, build.tools[name], build.source("tool", name).origin)
        catalog.found[name] = Declared(tool, Place(Document(DiagnosticLog(), name)))
    stores = build.start(drill_id=drill_id).stores
    declared = Declarations(catalog_with(catalog, stores, Place(Document(DiagnosticLog(), drill_id))))
    for check in checks:
        log = DiagnosticLog()
        at = Place(Document(log, "check"))
        if read := convert(copy(short_form(check)), type(check), at):
            read.validate(declared, at)
            if not log.diagnostics():
                yield read


def _count(number: int) -> Comparison:
    return Comparison("equals", number)


def _like(value: Json) -> Comparison:
    """Compare with a value. A model words its prose anew each time, so of prose ask only for the main word."""
    words = []
    if isinstance(value, str):
        words = re.findall(r"[\w#@.$-]*\w", value)
    if len(words) < PROSE_WORDS and not (len(words) > 1 and value.endswith((".", "!", "?"))):
        return Comparison("equals", value)
    return Comparison("contains", max(words, key=lambda word: (any(map(str.isdigit, word)), len(word))))


def _on_values(good: FinalState) -> Iterator[CheckSpec]:
    for key, row in good.rows.items():
        if row is not None and (before := good.at_start(key)) is not None:
            place: JsonObject = {"package_id": key[0], "namespace": key[1], "row_id": key[2]}
            for name in filter(row.__contains__, changed_fields(before, row)):
                yield StateValue(id=f"{key[1]} {name}", path=[name], comparison=_like(row[name]), **place)


def _on_new_rows(good: FinalState) -> Iterator[CheckSpec]:
    """Count the new rows, since a new row's id may differ from run to run."""
    tables: dict[Table, list[JsonObject | None]] = defaultdict(list)
    for key, row in good.rows.items():
        if row is None or good.at_start(key) is None:
            tables[key[:2]].append(row)
    for (package_id, namespace), added in tables.items():
        names = {*good.baseline.rows((package_id, namespace)), *(key[2] for key in good.rows)}
        rows = [row for name in names if (row := good.row((package_id, namespace, name))) is not None]
        table: JsonObject = {"package_id": package_id, "namespace": namespace}
        yield StateCount(id=f"{namespace} count", comparison=_count(len(rows)), **table)
        for having, number in _filters(filter(None, added), rows):
            yield StateCount(id=f"{namespace} {having.path[0]}", having=[having], comparison=_count(number), **table)


def _filters(samples: Iterable[JsonObject], values: list[JsonObject]) -> Iterator[tuple[Having, int]]:
    """Yield a filter for each field of the samples, and how many of the values meet it."""
    filters = (Having([name], _like(value)) for sample in samples for name, value in sample.items())
    for having in list({encode_sorted(having): having for having in filters}.values())[:MAX_FILTERS]:
        yield having, sum(bool(having.comparison.holds(follow(value, having.path)[0])) for value in values)


def _on_the_rest(good: FinalState) -> Iterator[CheckSpec]:
    """Forbid other changes: first naming the new rows, then, in case their ids are random, letting tables grow."""
    named = []
    loose: dict[tuple[str, ...], Exemption] = {}
    sizes = Counter(key[:2] for key in good.rows)
    for key, row in good.rows.items():
        before = good.at_start(key)
        fields = None
        if before is not None and row is not None:
            fields = changed_fields(before, row)
        named.append(Exemption(*key, fields=fields))
        if before is None or sizes[key[:2]] > MAX_NAMED_ROWS:
            loose[key[:2]] = Exemption(*key[:2])
        else:
            loose[key] = named[-1]
    if len(named) <= MAX_NAMED_ROWS:
        yield StateUnchanged(id="nothing else", exemptions=named)
    yield StateUnchanged(id="nothing else", exemptions=list(loose.values()))


def _on_events(good: FinalState) -> Iterator[CheckSpec]:
    groups = defaultdict(list)
    for entry in good.events:
        groups[str(entry.event), entry.phase].append(entry)
    for (name, phase), entries in groups.items():
        event = entries[0].event
        payloads = [entry.payload for entry in entries]
        yield EventCount(id=f"{name} count", event=event, phase=phase, comparison=_count(len(entries)))
        for having, number in _filters(payloads, payloads):
            id = f"{name} {having.path[0]}"
            yield EventCount(id=id, event=event, phase=phase, having=[having], comparison=_count(number))


def _on_calls(good: FinalState) -> Iterator[CheckSpec]:
    """Check the calls. These come last, since they tie the agent to one way of doing its task."""
    groups = defaultdict(list)
    for planned in good.writes:
        groups[str(planned.operation)].append(planned)
    calls = [entry for entry in good.entries if isinstance(entry, OperationEntry)]
    for name, planned_calls in groups.items():
        ref = planned_calls[0].operation
        committed = [call.invocation.arguments for call in calls if call.committed and call.invocation.operation == ref]
        yield OperationCount(id=f"{name} count", operation=ref, committed=True, comparison=_count(len(committed)))
        for having, number in _filters((planned.arguments for planned in planned_calls), committed):
            id = f"{name} {having.path[0]}"
            count = _count(number)
            yield OperationCount(id=id, operation=ref, committed=True, having=[having], comparison=count)
    for first, second in islice(pairwise(good.writes), MAX_ORDERS):
        told_apart = [name for name, value in first.arguments.items() if second.arguments.get(name) != value]
        by = told_apart[:1] if first.operation == second.operation else []
        steps = [
            OrderStep(any_of=[m.operation], having=[Having([n], _like(m.arguments.get(n))) for n in by])
            for m in (first, second)
        ]
        yield OperationOrder(id=f"{first.operation} first", sequence=steps)
    if calls:  # for a task that changes nothing, what the agent did last is the best sign of work
        ref = calls[-1].invocation.operation
        yield OperationCount(id=f"{ref} called", operation=ref, comparison=Comparison("greater_than_or_equal", 1))
