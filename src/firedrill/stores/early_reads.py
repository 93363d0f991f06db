"""Finds a module that read a database's variable when it was imported, and so holds the user's own database."""

import ast
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from firedrill.model.errors import FiredrillError
from firedrill.stores.base import STORE_FAILED
from firedrill.tools.python.syntax import parse_python

_READERS = ("config", "env", "get", "getenv")  # of os, python-decouple and environs

_cleared: set[tuple[str, str]] = set()  # each variable with a module that did not read it too early


def refuse_early_read(variable: str, root: Path) -> None:
    """Raise FiredrillError if a module under `root` has read the variable, which the attempt is yet to set."""
    for name, module in sys.modules.copy().items():
        if (variable, name) in _cleared:
            continue
        file = str(getattr(module, "__dict__", {}).get("__file__"))
        is_users = file.startswith(f"{root}{os.sep}") and file.endswith(".py") and "site-packages" not in file
        if is_users and (_holds(module, os.environ.get(variable)) or _reads_on_import(Path(file), variable)):
            raise FiredrillError(
                STORE_FAILED,
                f"{Path(file).relative_to(root)} read {variable} when it was imported, so the agent would use your "
                "own database, and was not run. Read the variable, or import that module, inside the agent's function.",
            )
    clear_imported(variable)


def clear_imported(variable: str) -> None:
    """Trust the modules that are loaded now, such as those that a turn imported while the variable was ours."""
    _cleared.update((variable, name) for name in list(sys.modules))


def _holds(module: ModuleType, url: str | None) -> bool:
    """Return whether the URL is in a global, or in an attribute of one, such as a settings object."""
    held = list(vars(module).values())
    for value in held.copy():
        with suppress(AttributeError):  # unlike `vars`, this runs no code of a lazy object
            held += object.__getattribute__(value, "__dict__").values()
    return any(type(item) is str and item == url for item in held)


def _reads_on_import(file: Path, variable: str) -> bool:
    source = file.read_bytes() if file.is_file() else b""
    if variable.encode() not in source:
        return False
    for node in _run_on_import(parse_python(source)):
        match node:
            case ast.Subscript(slice=ast.Constant(key), ctx=ast.Load()) if key == variable:
                return True
            case ast.Call(ast.Name(reader) | ast.Attribute(attr=reader), [ast.Constant(key), *_]):
                if key == variable and reader in _READERS:
                    return True
    return False


def _run_on_import(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        is_main_block = isinstance(child, ast.If) and "__name__" in ast.unparse(child.test)
        if not (is_main_block or isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)):
            yield child
            yield from _run_on_import(child)
