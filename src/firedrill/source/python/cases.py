"""Works out the arguments of a `@drill` for each of its cases."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, get_type_hints

from firedrill.model.errors import did_you_mean
from firedrill.model.places import Place, quoted
from firedrill.model.record import exposed
from firedrill.model.values import JsonObject, canonical
from firedrill.source.python.loading import DrillFunction
from firedrill.source.python.values import json_of
from firedrill.source.reading.cases import Case, CasePlaces, Template, read_cases
from firedrill.source.reading.reader import Reader
from firedrill.tools.shapes import Shape
from firedrill.tools.tracebacks import summary
from firedrill.tools.typed import hints

# Any other argument may be a function of the case.
_SAME_IN_EVERY_CASE = ("agent", "invariants", "tools", "timeout", "cases")


class CaseArguments(NamedTuple):
    """The arguments of one drill. `case` is None if the function has no cases."""

    case: Case | None
    arguments: Mapping[str, Any]
    at: Place


def arguments_by_case(reader: Reader, found: DrillFunction) -> list[CaseArguments]:
    """Return the arguments of each drill that a function stands for. After a mistake there are none."""
    arguments = found.declaration.arguments
    if "cases" not in arguments:
        return [CaseArguments(None, arguments, found.at)]
    errors = reader.log.errors
    try:
        expanded = list(_FunctionCases(reader, found).expand())
    except Exception as error:  # the annotation and the functions of the case are the user's code
        (found.at / "cases").error(f"cannot make the cases of {found.name}: {summary(error)}")
        return []
    return expanded if reader.log.errors == errors else []


class _FunctionCases:
    def __init__(self, reader: Reader, found: DrillFunction) -> None:
        self._reader = reader
        self._found = found
        self._arguments = dict(found.declaration.arguments)
        self._given = self._arguments.pop("cases")
        self._task = Template(self._arguments.get("task"), found.at / "task" / "instruction")
        self._hint = get_type_hints(found.function, include_extras=True).get("case")

    def expand(self) -> Iterator[CaseArguments]:
        cases = self._read()
        if cases is None or self._reports_misspelt_field(cases):
            return
        values = self._values(cases)
        if len(values) < len(cases) or not self._task.fits(cases):
            return
        places = CasePlaces(self._found.at)
        for case, value in zip(cases, values, strict=True):
            at = places.of(case)
            yield CaseArguments(case, self._resolved(case, value, at), at)

    def _read(self) -> list[Case] | None:
        at = self._found.at / "cases"
        shape = Shape({})
        if isinstance(self._given, str | os.PathLike):
            source = os.fspath(self._given)
            if os.path.isabs(source):  # noqa: PTH117 - as from Path(__file__).parent
                source = os.path.relpath(source, (self._reader.root / self._found.file).parent)
            if self._hint is not None:
                shape = Shape(hints.schema_of(self._hint))
            return read_cases(self._reader, source, at, shape, self._task.uses)
        if not isinstance(self._given, list | tuple):
            at.error("cases must be a list, or the name of a file", "Put a generator or a range in list().")
            return None
        listed = json_of(list(self._given), at)
        if listed is None:
            return None
        return read_cases(self._reader, listed, at, shape, ())

    def _reports_misspelt_field(self, cases: list[Case]) -> bool:
        """Report a field that stands in for a like one of the annotation, which would silently take its default."""
        if self._hint is None:
            return False
        declared = Shape(hints.schema_of(self._hint)).fields.keys()
        for name in dict.fromkeys(name for case in cases for name in case.fields):
            if name in declared or name == "id":
                continue
            holders = [case for case in cases if name in case.fields]
            lacking = [other for other in declared if not any(other in case.fields for case in holders)]
            if remedy := did_you_mean(name, lacking):
                message = f"the annotation of case has no field {quoted(name)}"
                (holders[0].at / name).error(message, f"{remedy} If not, add it there.", code="FD1202")
                return True
        return False

    def _values(self, cases: list[Case]) -> list[Any]:
        """Return each case as the function takes it, and give its fields the defaults of the annotation."""
        if self._hint is None:
            return [exposed(case.fields) for case in cases]
        read = hints.reader(self._hint)
        values = []
        for case in cases:
            try:
                values.append(read(case.fields))
            except ValueError as error:
                name = getattr(self._hint, "__name__", "its annotation")
                case.at.error(f"the case {case.id} does not fit {name}: {error}", code="FD1203")
                continue
            defaults: JsonObject = canonical(hints.to_json(values[-1], reveal=True))
            case.fields.update(defaults | case.fields)
        return values

    def _resolved(self, case: Case, value: Any, at: Place) -> dict[str, Any]:
        arguments = dict(self._arguments)
        for name, given in self._arguments.items():
            if callable(given) and name not in _SAME_IN_EVERY_CASE:
                try:
                    arguments[name] = given(value)
                except Exception as error:
                    (at / name).error(f"the function for {name} raised {summary(error)}")
                    del arguments[name]
        if "task" in arguments:
            arguments["task"] = self._task.fill(case.fields)
        return {name: given for name, given in arguments.items() if given is not None}
