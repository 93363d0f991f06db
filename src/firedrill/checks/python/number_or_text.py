"""Recognises an assert that compares a field's number with text, or its text with a number, as in `row.total != "5"`.

The agent cannot change how that ends, if the field's type rules the other kind out and the check's author chose the
value. A field that takes both kinds, or a value that the agent wrote, is no such mistake.
"""

import ast
import re
from collections.abc import Mapping
from decimal import Decimal
from types import NoneType
from typing import Any, get_args, get_type_hints

from firedrill.checks.python.values import Fields, could_hold
from firedrill.model.errors import UsageError

_NUMBERS = {int, float, Decimal}
_NUMERAL = re.compile(r"-?\d+(\.\d+)?")
_EQUALITIES = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)


class FieldComparison:
    """One comparison, within an assert's `test`, of a field with a literal or with a value of the drill's case."""

    def __init__(self, test: ast.expr, field: ast.Attribute | ast.Subscript, chosen: ast.expr, is_list: bool) -> None:
        self._test = test
        self._field = field
        self._chosen = chosen
        self._is_list = is_list

    def require_same_kind(self, seen: Mapping[Any, Any]) -> None:
        """Raise if the two sides, whose values are in `seen`, can never be equal."""
        value = seen.get(self._field)
        chosen = seen.get(self._chosen)
        others = chosen if self._is_list else [chosen]
        if not (isinstance(others, list | tuple | set) and others):
            return
        if all(_differ_in_kind(value, other) and self._is_ruled_out(other, seen) for other in others):
            kind = "text" if isinstance(value, str) else "a number"
            raise UsageError(
                f"{ast.unparse(self._field)} is {kind}, so it is never {next(iter(others))!r}. Compare it with {kind}."
            )

    def _is_ruled_out(self, other: Any, seen: Mapping[Any, Any]) -> bool:
        constants = [node.value for node in ast.walk(self._test) if isinstance(node, ast.Constant)]
        if any(str(one) == str(other) and type(one) is not type(other) for one in constants):  # it allows for both
            return False
        owner = seen.get(self._field.value)
        name = _field_name(self._field)
        if isinstance(owner, Fields):
            return not could_hold(owner, name, other if isinstance(other, str) else float(other))
        try:
            hint = get_type_hints(type(owner)).get(name)
        except NameError:  # imported only for a type checker
            return False
        types = set(get_args(hint) or [hint]) - {NoneType}
        return bool(types) and types <= (_NUMBERS if isinstance(other, str) else {str})


def field_comparisons(test: ast.expr) -> list[FieldComparison]:
    found = []
    for node in ast.walk(test):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], _EQUALITIES):
            is_list = isinstance(node.ops[0], ast.In | ast.NotIn)
            sides = [node.left, node.comparators[0]]
            orders = [sides] if is_list else [sides, sides[::-1]]
            for field, chosen in orders:
                if isinstance(field, ast.Attribute | ast.Subscript) and _field_name(field) and _is_chosen(chosen):
                    found.append(FieldComparison(test, field, chosen, is_list))
    return found


def _field_name(node: ast.Attribute | ast.Subscript) -> str:
    """Return the name in `row.name` or `row["name"]`, or "" if it is worked out."""
    if isinstance(node, ast.Attribute):
        return node.attr
    key = getattr(node.slice, "value", None)
    return key if isinstance(key, str) else ""


def _is_chosen(node: ast.expr) -> bool:
    """Say whether a value is written out, or is read from `case`."""
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return all(map(_is_chosen, node.elts))
    if isinstance(node, ast.Attribute | ast.Subscript):
        return _is_chosen(node.value)
    return isinstance(node, ast.Constant) or getattr(node, "id", None) == "case"


def _differ_in_kind(value: object, other: object) -> bool:
    if type(value) is str:
        return type(other) in _NUMBERS
    return type(value) in _NUMBERS and type(other) is str and bool(_NUMERAL.fullmatch(other))
