"""Recognises code that looks like a check but can never fail. Rewritten code calls this module as it runs."""

import ast
from collections.abc import Iterator, Mapping
from types import AsyncGeneratorType, CoroutineType, FunctionType, GeneratorType, MethodType
from typing import Any, NoReturn

from firedrill.checks.python.explaining import scanning_call
from firedrill.checks.python.view import StateView
from firedrill.model.errors import UsageError

_LAZY = (GeneratorType, CoroutineType, AsyncGeneratorType, map, filter, zip)
_UNCALLED = (FunctionType, MethodType, type("".strip))
_ALWAYS_TRUE = (*_LAZY, *_UNCALLED, Iterator, StateView)


def refuse(why: str) -> NoReturn:
    raise UsageError(why)


def require_finished(dropped: object) -> None:
    """Raise if a statement dropped a value whose code has yet to run."""
    if isinstance(dropped, _LAZY):
        _close(dropped)
        refuse(
            f"This makes a {type(dropped).__name__} and drops it, so its code never runs. Await it, or loop over it."
        )


def require_fallible(test: ast.expr, value: object, seen: Mapping[Any, Any]) -> None:
    """Raise if an assert held whatever the world is like. `seen` has the values of its parts."""
    if value is not True and isinstance(value, _ALWAYS_TRUE):
        _close(value)
        refuse(f"This asserts a {type(value).__name__}, which is always true, so it cannot fail.")
    if isinstance(test, ast.ListComp) and isinstance(value, list) and all(type(item) is bool for item in value):
        refuse("This asserts a list of conditions, which is true whatever they are. Put it in all().")
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.NotEq):
        for side in (seen.get(test.left), seen.get(test.comparators[0])):
            if isinstance(side, _LAZY + _UNCALLED):
                refuse(f"This compares a {type(side).__name__}, which equals no value, so it cannot fail.")


def why_always_true(test: ast.expr) -> str | None:
    """Say why an assert's test is true by its very form, if it is."""
    if isinstance(test, ast.Call) and scanning_call(test) and isinstance(test.args[0], ast.GeneratorExp | ast.ListComp):
        test = test.args[0].elt
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or):  # as in `status == "paid" or "refunded"`
        return next(filter(None, map(why_always_true, test.values)), None)
    if kind := _never_empty(test):
        return f"This asserts a {kind}, which is always true, so it cannot fail."
    return None


def _never_empty(node: ast.expr) -> str | None:
    """Return what kind of value this is, if it is written so that it is never empty."""
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        has_item = any(not isinstance(item, ast.Starred) for item in node.elts)
        return type(node).__name__.lower() if has_item else None
    if isinstance(node, ast.GeneratorExp):
        return "generator"
    pieces = node.values if isinstance(node, ast.JoinedStr) else [node]
    if any(isinstance(piece, ast.Constant) and isinstance(piece.value, str) and piece.value for piece in pieces):
        return "string"
    return None


def why_unchecked(statement: ast.stmt, block: list[ast.stmt], function: ast.AST | None) -> str | None:
    """Say why a statement of a block leaves a condition unchecked, if it does."""
    if isinstance(statement, ast.Expr) and (isinstance(statement.value, ast.Compare) or scanning_call(statement.value)):
        return "This works out a condition and drops it, so it cannot fail. Put assert before it."
    if isinstance(statement, ast.Return | ast.Continue | ast.Break):
        for skipped in _asserts_in(block[block.index(statement) + 1 :]):
            return f"The assert on line {skipped.lineno} comes after this, so it never runs."
    if function and isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef) and not statement.decorator_list:
        is_used = any(isinstance(node, ast.Name) and node.id == statement.name for node in ast.walk(function))
        if not is_used and any(_asserts_in(statement.body)):
            return f"Nothing calls {statement.name}, so its asserts never run."
    return None


def _asserts_in(block: list[ast.stmt]) -> Iterator[ast.Assert]:
    return (node for statement in block for node in ast.walk(statement) if isinstance(node, ast.Assert))


def _close(value: object) -> None:
    if isinstance(value, CoroutineType):  # or Python warns that it was never awaited
        value.close()
