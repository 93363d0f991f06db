"""Gives a check's function, and the helpers that it can reach, code with rewritten asserts while it runs."""

import dis
import linecache
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Lock
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from firedrill.checks.python import mistakes
from firedrill.checks.python.rewriting import MISTAKES_NAME, SITES_PREFIX, code_within, rewritten

MAX_ITEMS = 100  # of a list or a dict that may hold helpers

_INSTALLED = (str(Path(__file__).parents[2]), str(Path(linecache.__file__).parent), "<frozen")
_UNITTEST_ASSERT = re.compile(r"assert[A-Z]")

_lock = Lock()
_running: Counter[FunctionType] = Counter()  # how many checks use each function now
_originals: dict[FunctionType, CodeType] = {}  # of those functions


class Instrumented(NamedTuple):
    """The rewritten code of the functions that a check can reach, and whether any of them can fail it."""

    code: dict[FunctionType, CodeType]
    has_assert: bool

    @property
    def files(self) -> set[str]:
        return {code.co_filename for code in self.code.values()}

    @contextmanager
    def swapped_in(self) -> Iterator[None]:
        """Use the rewritten code for a while. Then other tests that share a helper find it as it was."""
        with _lock:
            for function, code in self.code.items():
                _running[function] += 1
                _originals.setdefault(function, function.__code__)
                function.__code__ = code
        try:
            yield
        finally:
            with _lock:
                for function in self.code:
                    _running[function] -= 1
                    if not _running[function]:
                        del _running[function]
                        function.__code__ = _originals.pop(function)


def instrument(roots: list[object], texts: Mapping[str, str]) -> Instrumented:
    """Rewrite the user's functions that `roots` lead to. `texts` holds pinned files by name."""
    code: dict[FunctionType, CodeType] = {}
    has_assert = False
    seen: dict[int, object] = {}
    pending = list(roots)
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, FunctionType) and (value is roots[0] or _is_users(value.__code__.co_filename)):
            if new := _rewritten_code(value, texts):
                code[value] = new
            names = _names(new or value.__code__)
            has_assert |= _can_fail(names)
            pending += _named_by(value, names)
        pending += _held_by(value)
    return Instrumented(code, has_assert)


def _is_users(filename: str) -> bool:
    return not filename.startswith(_INSTALLED) and "-packages" not in filename


def _rewritten_code(function: FunctionType, texts: Mapping[str, str]) -> CodeType | None:
    old = function.__code__
    text = texts.get(old.co_filename) or "".join(linecache.getlines(old.co_filename, function.__globals__))
    if not text or not (file := rewritten(text, old.co_filename)):
        return None
    for new in file.code.get((old.co_qualname, old.co_firstlineno), ()):
        if new.co_freevars == old.co_freevars and old.co_name != "<lambda>":  # two on a line cannot be told apart
            function.__globals__.update({file.sites_name: file.sites, MISTAKES_NAME: mistakes})
            return new
    return None


def _names(code: CodeType) -> set[str]:
    return {name for part in code_within(code) for name in part.co_names}


def _can_fail(names: set[str]) -> bool:
    """Return whether code that uses these names has an `assert`, or fails as pytest and unittest do."""
    if "AssertionError" in names or ("pytest" in names and not names.isdisjoint({"fail", "raises"})):
        return True
    return any(name.startswith(SITES_PREFIX) or _UNITTEST_ASSERT.match(name) for name in names)


def _imported_by(function: FunctionType) -> Iterator[ModuleType]:
    """Import what a function imports in its body. A module that cannot be imported is left for it to report."""
    for code in code_within(function.__code__):
        if dis.opmap["IMPORT_NAME"] not in code.co_code[::2]:
            continue
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                with suppress(Exception):
                    load = getattr(function, "__builtins__")["__import__"]  # noqa: B009 - not in every typeshed
                    yield load(step.argval, function.__globals__, None, members.argval, level.argval)


def _named_by(function: FunctionType, names: set[str]) -> list[object]:
    """Return the globals that a function names, and what it names in the user's modules among them."""
    found: list[object] = []
    imported = [vars(module) for module in _imported_by(function)]
    scopes = [function.__globals__, *(scope for scope in imported if _is_users(scope.get("__file__") or ""))]
    for scope in scopes:
        for name in filter(str.isidentifier, names & scope.keys()):  # the others are those of rewritten code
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
