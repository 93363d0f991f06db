"""This module writes the checks that an audit proposes as asserts, and makes checks of those so that they are tried."""

import linecache
from collections.abc import Iterator
from itertools import count
from textwrap import indent
from typing import Any

from firedrill.analysis.python_source import DrillDefinition, call_text, is_name, literal
from firedrill.checks.calls import OperationCount, OperationOrder, OrderStep
from firedrill.checks.comparisons import Comparison, Having
from firedrill.checks.effects import EventCount
from firedrill.checks.kinds import CheckSpec
from firedrill.checks.python.check import PythonCheck
from firedrill.checks.state import StateCount, StateUnchanged, StateValue
from firedrill.model.shadowing import METHOD_NAMES
from firedrill.model.values import Json
from firedrill.source.build import Build

_numbers = count(1)


class AssertWriter:
    """Writes statements for the body of one Python drill."""

    def __init__(self, build: Build, definition: DrillDefinition) -> None:
        self._build = build
        self._definition = definition

    def spellings(self, check: CheckSpec) -> Iterator[str]:
        """Yield the ways to say a check, the plainest first. One may not suit a field's type, which a trial shows."""
        condition = self._only_this_case()
        for text in _spellings(check):
            if condition:
                yield f"if {condition}:\n{indent(text, self._definition.indent)}"
            else:
                yield text

    def check_of(self, id: str, text: str) -> PythonCheck:
        """Return a check that runs these statements as if they stood in the drill's function."""
        own = self._definition.check
        filename = f"<suggestion {next(_numbers)}>"
        source = f"def suggestion(world, case=None):\n{indent(text, '    ')}\n"
        linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
        drills: Any = self._build.functions.get(own.function).call
        scope = dict(drills.__globals__)
        exec(compile(source, filename, "exec", dont_inherit=True), scope)
        scope["suggestion"].__annotations__ = drills.__annotations__
        reference = f"{filename}:suggestion"
        self._build.functions.bind(reference, scope["suggestion"])
        del linecache.cache[filename]
        return PythonCheck(id=id, gate=False, function=reference, arguments=own.arguments)

    def _only_this_case(self) -> str | None:
        """Return a test that tells this case from the function's others, as what is asserted is true of it alone."""
        own = self._definition.check
        case = own.arguments.get("case")
        checks = (drill.assertions[-1] for drill in self._build.drills.values())
        cases = [
            each.arguments.get("case")
            for each in checks
            if isinstance(each, PythonCheck) and each.function == own.function
        ]
        others = [other for other in cases if other and other != case]
        if not (case and others):
            return None
        tests = []
        for name in sorted(case, key=lambda name: name != "id"):
            rest = [other for other in others if other.get(name) == case[name]]
            if len(rest) < len(others):
                tests.append(f"{_field('case', name)} == {literal(case[name])}")
                others = rest
        return " and ".join(tests)


def _spellings(check: CheckSpec) -> Iterator[str]:
    match check:
        case StateValue():
            table = literal(f"{check.package_id}.{check.namespace}")
            row = f"world.row({table}, {literal(check.row_id)})"
            yield f"assert {_test(row, Having(check.path, check.comparison))}"
            if check.comparison.operator == "equals":  # a filter also takes a time or an enum as JSON spells it
                matching = call_text("world.rows", [table], {str(check.path[0]): check.comparison.value})
                yield f"assert {row} in {matching}"
        case StateCount():
            table = literal(f"{check.package_id}.{check.namespace}")
            if all(having.comparison.operator == "equals" for having in check.having):
                equal = {str(having.path[0]): having.comparison.value for having in check.having}
                yield _count(call_text("world.rows", [table], equal), check.comparison)
            else:
                yield _count(_filtered("row", f"world.rows({table})", "row", check.having), check.comparison)
        case StateUnchanged():
            yield "\n".join(_nothing_else(check))
        case EventCount(phase="emitted"):
            events = f"world.events({literal(str(check.event))})"
            yield _count(_filtered("event", events, "event.payload", check.having), check.comparison)
        case OperationCount():
            keywords = {"committed": True} if check.committed else {}
            calls = call_text("world.calls", [literal(str(check.operation))], keywords)
            yield _count(_filtered("call", calls, "call.arguments", check.having), check.comparison)
        case OperationOrder():
            first, second = map(_is_step, check.sequence)
            lines = ["calls = iter(world.calls(committed=True))", f"assert any({first} for call in calls)"]
            yield "\n".join([*lines, f"assert any({second} for call in calls)  # after that one"])


def _field(holder: str, name: Json) -> str:
    if is_name(name) and name not in METHOD_NAMES:
        return f"{holder}.{name}"
    return f"{holder}[{literal(name)}]"


def _test(holder: str, having: Having) -> str:
    field = _field(holder, having.path[0])
    value = having.comparison.value
    if having.comparison.operator == "contains":
        return f'{literal(value)} in ({field} or "")'
    operator = "is" if isinstance(value, bool | None) else "=="
    return f"{field} {operator} {literal(value)}"


def _filtered(item: str, items: str, holder: str, filters: list[Having]) -> str:
    tests = " and ".join(_test(holder, having) for having in filters)
    if not tests:
        return items
    return f"[{item} for {item} in {items} if {tests}]"


def _count(items: str, comparison: Comparison) -> str:
    if comparison.operator == "equals":
        return f"assert len({items}) == {comparison.value}"
    return f"assert {items}"


def _is_step(step: OrderStep) -> str:
    tests = [_test("call.arguments", having) for having in step.having]
    return " and ".join([f"call.operation == {literal(str(step.any_of[0]))}", *tests])


def _nothing_else(check: StateUnchanged) -> Iterator[str]:
    tables: dict[str, dict[str | None, list[str]]] = {}
    for rule in check.exemptions:
        tables.setdefault(f"{rule.package_id}.{rule.namespace}", {})[rule.row_id] = rule.fields or []
    keywords = {"besides": list(tables)} if tables else {}
    yield f"assert {call_text('world.changes', [], keywords)} == []"
    for table, rows in tables.items():
        if None not in rows:
            found = f"{{change.id: change.fields for change in world.changes({literal(table)})}}"
            yield f"assert {found} == {literal(rows)}"
