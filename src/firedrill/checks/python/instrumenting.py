"""Swaps the code of a check's function, and of the helpers that it can reach, for code with rewritten asserts."""

import linecache
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from firedrill.checks.python.rewriting import SITES_PREFIX, code_within, rewritten

MAX_ITEMS = 100  # of a list or a dict that may hold helpers

_INSTALLED = (str(Path(__file__).parents[2]), str(Path(linecache.__file__).parent), "<frozen")


def instrument(roots: list[object], texts: Mapping[str, str]) -> bool:
    """Rewrite the user's functions that `roots` lead to, and return whether any has an assert.

    `texts` holds pinned files by name. Outside a check, a rewritten assert is an assert that explains itself.
    """
    has_assert = False
    seen: dict[int, object] = {}
    pending = list(roots)
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, FunctionType) and (value is roots[0] or _is_users(value.__code__.co_filename)):
            has_assert |= _rewrite(value, texts)
            pending += _named_by(value)
        pending += _held_by(value)
    return has_assert


def _is_users(filename: str) -> bool:
    return not filename.startswith(_INSTALLED) and "-packages" not in filename


def _rewrite(function: FunctionType, texts: Mapping[str, str]) -> bool:
    old = function.__code__
    if _has_assert(old):
        return True
    text = texts.get(old.co_filename) or "".join(linecache.getlines(old.co_filename, function.__globals__))
    if "assert" not in text or not (file := rewritten(text, old.co_filename)):
        return False
    for new in file.code.get((old.co_qualname, old.co_firstlineno), ()):
        if new.co_freevars == old.co_freevars and _has_assert(new):
            function.__globals__[file.sites_name] = file.sites
            function.__code__ = new
            return True
    return False


def _names(code: CodeType) -> set[str]:
    return {name for part in code_within(code) for name in part.co_names}


def _has_assert(code: CodeType) -> bool:
    return any(name.startswith(SITES_PREFIX) for name in _names(code))


def _named_by(function: FunctionType) -> list[object]:
    """Return the globals that a function names, and what it names in the user's modules among them."""
    names = _names(function.__code__)
    found: list[object] = []
    scopes = [function.__globals__]
    for scope in scopes:
        for name in names & scope.keys():
            value = scope[name]
            if not isinstance(value, ModuleType):
                found.append(value)
            elif _is_users(vars(value).get("__file__") or "") and not any(vars(value) is old for old in scopes):
                scopes.append(vars(value))
    return found


def _held_by(value: Any) -> Iterable[object]:
    """Return what may be called through a value."""
    kind = type(value)
    if kind is FunctionType:
        return [*_closed_over(value), *(value.__defaults__ or ())]
    if kind is partial:
        return [value.func, *value.args, *value.keywords.values()]
    if kind in (MethodType, staticmethod, classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    if kind is property:
        return [value.fget]
    if kind in (list, tuple, dict):
        return list(islice(value.values() if kind is dict else value, MAX_ITEMS))
    if issubclass(kind, type):
        is_users = _is_users(getattr(sys.modules.get(value.__module__), "__file__", None) or "<frozen")
        if not is_users:
            return ()
        return [*vars(value).values(), *value.__bases__]
    if kind.__module__ == "functools" and callable(value):
        return [kind, vars(value).get("__wrapped__")]
    return [kind]


def _closed_over(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            yield cell.cell_contents
