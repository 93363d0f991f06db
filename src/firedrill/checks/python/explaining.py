"""Words what an `assert` saw. Text is cut only in the ways after which `Secrets` can still mask a secret's remains."""

import ast
import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import Enum
from itertools import islice
from types import ModuleType
from typing import Any, NamedTuple

from firedrill.checks.python.view import StateView
from firedrill.model.secrets import MASK
from firedrill.model.sensitive import is_sensitive_name
from firedrill.model.text import counted, shortened
from firedrill.model.wording import shared_start
from firedrill.tools.typed.handles import Event, Table

MAX_SIDE = 120
MAX_VALUE = 300
MAX_INNER_TEXT = 60
MAX_LISTED = 5
MAX_ITEMS = 12
MAX_LINES = 20

_OPERATORS: dict[type, str] = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_OPERATORS |= {ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in", ast.And: "and", ast.Or: "or"}
_BRACKETS = {list: "[]", tuple: "()", set: "{}", frozenset: "{}"}
_ADDRESS = re.compile(r" at 0x[0-9a-f]+>")


class Trace(NamedTuple):
    """One run of an assert: the value of each part of it that was evaluated."""

    test: ast.expr
    loop_names: list[ast.expr]  # the variables of the loops around it
    lines: list[str]  # of its file
    values: dict[Any, Any]


def scanning_call(node: ast.AST) -> str | None:
    """Return "all" or "any" if this is a plain call of one."""
    if not (isinstance(node, ast.Call) and len(node.args) == 1 and not isinstance(node.args[0], ast.Starred)):
        return None
    name = getattr(node.func, "id", None)
    return name if name in ("all", "any") else None


class Explanation:
    """Explains one run of an assert. `sensitive` holds the names of fields that Tools mark so."""

    def __init__(self, trace: Trace, sensitive: Collection[str] = ()) -> None:
        self._trace = trace
        self._values = trace.values
        self._sensitive = sensitive
        self._evaluated: list[ast.expr] = []
        self._collect(trace.test)

    def source(self, node: ast.expr | None = None) -> str:
        node = node or self._trace.test
        if node.lineno != node.end_lineno:
            return ast.unparse(node)
        return self._trace.lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset].decode()

    def found(self) -> str:
        """Return the test with values in place of its operands."""
        return self._filled(self._trace.test)

    def details(self) -> list[str]:
        """Return lines that say how two sides differ, and what the parts of the test were."""
        lines = list(islice(self._differences(), MAX_LISTED))
        parts = [*self._trace.loop_names, *self._evaluated]
        steps = ast.Attribute | ast.Subscript
        on_the_way = [node.value for node in parts if isinstance(node, steps) and isinstance(node.value, steps)]
        telling = {self.source(node): node for node in parts if self._is_telling(node) and node not in on_the_way}
        for node in telling.values():
            lines += self._assignment(node)
        return lines[:MAX_LINES]

    def _assignment(self, node: ast.expr) -> Iterator[str]:
        """Say what a part was. A long list gets a line for each of its first items."""
        name = shortened(self.source(node), MAX_SIDE)
        value = self._values[node]
        text = self._value(node, MAX_VALUE)
        if isinstance(value, list) and len(text) > MAX_SIDE:
            yield f"{name} has {counted(len(value), 'item')}:"
            yield from (f"  {self.shown(item, MAX_VALUE)}" for item in value[:MAX_LISTED])
        elif text != name:
            yield f"{name} = {text}"

    def items(self) -> list[object]:
        """Return the items that the assert was about: those of its loops, and those that decided `all` or `any`."""
        parts = [*self._trace.loop_names, *self._evaluated]
        named = [self._values[node] for node in parts if isinstance(getattr(node, "ctx", None), ast.Store)]
        return named + [self._values[node, "item"][1] for node in parts if self._was_decided_by_item(node)]

    def values(self) -> list[object]:
        return [self._values[node] for node in self._evaluated]

    def _collect(self, node: ast.AST) -> None:
        """Note the parts that were evaluated. A generator's last item counts only if it decided the result."""
        if isinstance(node, ast.expr) and node in self._values:
            self._evaluated.append(node)
        if isinstance(node, ast.Name | ast.Constant):
            return
        children: Iterable[ast.AST] = ast.iter_child_nodes(node)
        if generator := self._generator(node):
            children = [generator.generators[0].iter]
            if self._stopped_early(node):
                children = [*(loop.target for loop in generator.generators), generator.elt]
        for child in children:
            self._collect(child)

    def _generator(self, node: Any) -> ast.GeneratorExp | ast.ListComp | None:
        items = node.args[0] if scanning_call(node) else None
        if isinstance(items, ast.GeneratorExp | ast.ListComp):
            return items
        return None

    def _stopped_early(self, node: ast.AST) -> bool:
        name = scanning_call(node)
        return name is not None and self._values.get(node) is (name == "any")

    def _was_decided_by_item(self, node: ast.AST) -> bool:
        return self._stopped_early(node) and (node, "item") in self._values

    def _filled(self, node: ast.expr) -> str:
        if isinstance(node, ast.Compare):
            text = self._operand(node.left)
            for operator, right in zip(node.ops, node.comparators, strict=True):
                text += f" {_OPERATORS[type(operator)]} {self._operand(right)}"
            return text
        if isinstance(node, ast.BoolOp):
            ran = [part for part in node.values if part in self._values]
            deciding = ran if bool(self._values.get(node)) == isinstance(node.op, ast.And) else ran[-1:]
            return f" {_OPERATORS[type(node.op)]} ".join(map(self._filled, deciding))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            inner = self._filled(node.operand)
            is_compound = isinstance(node.operand, ast.BoolOp | ast.Compare) or self._stopped_early(node.operand)
            return f"not ({inner})" if is_compound else f"not {inner}"
        if isinstance(node, ast.Call) and isinstance(self._values.get(node), bool | None):
            return self._filled_call(node)
        return self._operand(node)

    def _filled_call(self, node: ast.Call) -> str:
        if self._was_decided_by_item(node):
            index, item = self._values[node, "item"]
            return f"{self._values[node]} for the item at index {index}, {self.shown(item, MAX_SIDE)}"
        if (generator := self._generator(node)) and self._stopped_early(node):
            target = generator.generators[-1].target
            names = [part for part in ast.walk(target) if isinstance(part, ast.Name)]
            item = ", ".join(f"{name.id} = {self._operand(name)}" for name in names)
            return f"{self._filled(generator.elt)} for {item}"
        if scanning_call(node):
            return self._operand(node)
        callee = self.source(node.func)
        if isinstance(node.func, ast.Attribute) and self._is_telling(node.func.value):
            callee = f"{self._operand(node.func.value)}.{node.func.attr}"
        keywords = [f"{keyword.arg or '**'}={self._operand(keyword.value)}" for keyword in node.keywords]
        return f"{callee}({', '.join([*map(self._operand, node.args), *keywords])})"

    def _operand(self, node: ast.expr) -> str:
        if node in self._values and not _is_code(self._values[node]):
            return self._value(node, MAX_SIDE)
        return self.source(node)

    def _is_telling(self, node: ast.expr) -> bool:
        """Return whether a part's value says more than its source, and than the outcome of the whole."""
        if node not in self._values or _is_code(self._values[node]):
            return False
        if isinstance(node, ast.Compare | ast.BoolOp | ast.UnaryOp) or scanning_call(node):
            return False
        return any(isinstance(part, ast.Name) for part in ast.walk(node))

    def _value(self, node: ast.expr, limit: int) -> str:
        if self._hides(_last_name(node), self._values[node]):
            return MASK
        return self.shown(self._values[node], limit)

    def _hides(self, name: object, value: object) -> bool:
        if name in self._sensitive:
            return True
        return isinstance(name, str) and isinstance(value, str | bytes) and is_sensitive_name(name)

    def shown(self, value: Any, limit: int) -> str:
        """Return a value as Python writes it, without its sensitive fields, and the same in every process."""
        if type(value) is str:
            return shortened(repr(value), limit)
        text = ""
        for piece in self._pieces(value):
            text += piece
            if len(text) > limit:
                break
        return shortened(text, limit)

    def _pieces(self, value: Any) -> Iterator[str]:
        if (fields := _fields(value)) is not None:
            is_mapping = isinstance(value, Mapping)
            yield "{" if is_mapping else f"{type(value).__name__}("
            for index, (name, item) in enumerate(fields.items()):
                if index:
                    yield ", "
                yield f"{name!r}: " if is_mapping else f"{name}="
                if self._hides(name, item):
                    yield MASK
                else:
                    yield from self._pieces(item)
            yield "}" if is_mapping else ")"
        elif isinstance(value, list | tuple | set | frozenset) and value:
            brackets = next(pair for kind, pair in _BRACKETS.items() if isinstance(value, kind))
            yield brackets[0]
            items = sorted(value, key=repr) if brackets == "{}" else value
            for index, item in enumerate(islice(items, MAX_ITEMS)):
                if index:
                    yield ", "
                yield from self._pieces(item)
            if len(value) > MAX_ITEMS:
                yield f", and {len(value) - MAX_ITEMS:,} more"
            yield brackets[1]
        else:
            yield _scalar_text(value)

    def _differences(self) -> Iterator[str]:
        for node in self._evaluated:
            if not (isinstance(node, ast.Compare) and len(node.ops) == 1 and self._values[node] is False):
                continue
            sides = (node.left, node.comparators[0])
            if any(side not in self._values or self._value(side, MAX_SIDE) == MASK for side in sides):
                continue
            left, right = (self._values[side] for side in sides)
            if isinstance(node.ops[0], ast.Eq):
                yield from self._contrast(left, right, "")
            elif isinstance(node.ops[0], ast.NotIn) and isinstance(right, str) and len(right) > MAX_SIDE:
                yield f"it is here: {_excerpt(right, right.index(left))}"

    def _contrast(self, left: Any, right: Any, path: str) -> Iterator[str]:
        """Say where two unequal values differ, if a glance would not."""
        at = f"at {path}: " if path else ""
        left_fields = _fields(left)
        right_fields = _fields(right)
        if left_fields is not None and right_fields is not None:
            for name in left_fields | right_fields:
                step = f"{path}[{name!r}]" if isinstance(left, Mapping) else f"{path}.{name}"
                if name not in left_fields or name not in right_fields:
                    holder = "left" if name in left_fields else "right"
                    yield f"only the {holder} has {step}"
                elif left_fields[name] != right_fields[name] and not self._hides(name, left_fields[name]):
                    yield from self._contrast(left_fields[name], right_fields[name], step)
        elif isinstance(left, list | tuple) and isinstance(right, list | tuple):
            if len(left) != len(right):
                yield f"{at}the left has {counted(len(left), 'item')}, and the right {len(right):,}"
            unequal = (index for index, (one, other) in enumerate(zip(left, right, strict=False)) if one != other)
            for index in islice(unequal, 1):
                yield from self._contrast(left[index], right[index], f"{path}[{index}]")
        elif isinstance(left, set | frozenset) and isinstance(right, set | frozenset):
            for side, extra in (("left", left - right), ("right", right - left)):
                if extra:
                    yield f"{at}only the {side} has {self.shown(extra, MAX_VALUE)}"
        elif isinstance(left, str) and isinstance(right, str) and max(len(left), len(right)) > MAX_SIDE:
            index = shared_start(left, right)
            rests = [_excerpt(text, index) for text in (left, right)]
            yield f"{at}they differ at character {index + 1:,}: {rests[0]} != {rests[1]}"
        elif path:
            yield f"{at}{self.shown(left, MAX_SIDE)} != {self.shown(right, MAX_SIDE)}"


def _fields(value: Any) -> dict[Any, Any] | None:
    """Return the members of a mapping, a dataclass, a Struct or a Pydantic model."""
    kind = type(value)
    if isinstance(value, dict):
        return dict(dict.items(value))
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind) if field.repr]
    else:
        names = getattr(kind, "__struct_fields__", None) or getattr(kind, "__pydantic_fields__", [])
    if not names:
        return None
    return {name: getattr(value, name) for name in names}


def _scalar_text(value: object) -> str:
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, str):
        return repr(shortened(value, MAX_INNER_TEXT))
    if hasattr(type(value), "isoformat"):
        return str(value)
    try:
        return _ADDRESS.sub(">", repr(value))
    except Exception:
        return f"<{type(value).__name__}>"


def _is_code(value: object) -> bool:
    """Return whether a value is part of the program, such as a class or `world`, rather than data."""
    if isinstance(value, str | int | float | list | dict):  # a field called `items` is callable too
        return False
    return callable(value) or isinstance(value, ModuleType | StateView | Table | Event)


def _last_name(node: ast.expr) -> object:
    """Return the name by which an expression reads its value, as in `password`, `a.password` and `a["password"]`."""
    if isinstance(node, ast.Subscript):
        if isinstance(node.slice, ast.Constant):
            return getattr(node.slice, "value", None)
        return _last_name(node.value)
    if isinstance(node, ast.ListComp | ast.SetComp):
        return _last_name(node.elt)
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _excerpt(text: str, index: int) -> str:
    """Quote a text from the start of a word a little before `index`."""
    start = text.rfind(" ", 0, max(0, index - 20)) + 1
    quoted = shortened(repr(text[start:]), MAX_SIDE)
    return f"…{quoted}" if start else quoted
