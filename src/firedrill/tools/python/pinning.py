"""Reads a Python Tool and the files of its own that it imports. Loading resolves imports by the same functions."""

import ast
import os
from collections.abc import Callable, Iterator, Sequence
from importlib.util import decode_source
from pathlib import Path, PurePosixPath

from firedrill.tools.behavior import CodeError, ToolCode
from firedrill.tools.python.syntax import parse_python


def pin_python(root: Path, boundary: Path, entry: Path, export: str | None) -> ToolCode:
    inside = boundary.resolve()

    def exists(path: str) -> bool:
        return (root / path).is_file() and (root / path).resolve().is_relative_to(inside)

    first = Path(os.path.relpath(entry, root)).as_posix()
    files: dict[str, str] = {}
    wanted = [first]
    while wanted:
        path = wanted.pop()
        if path in files:
            continue
        files[path], tree = parsed(root, path)
        for name, members, level in _imports(tree):
            if (base := import_base(first, path, name, members, level, exists)) is not None:
                stems = packages_down_to(base, name)
                stems += [stems[-1] / member for member in members]
                wanted += filter(None, (module_file(stem, exists) for stem in stems))
    return ToolCode("python", first, export, dict(sorted(files.items())))


def parsed(root: Path, path: str) -> tuple[str, ast.Module]:
    """Return a file's text and its tree. Raises CodeError."""
    try:
        text = decode_source((root / path).read_bytes())
        return text, parse_python(text, path)
    except SyntaxError as error:
        raise CodeError("FD1301", error.msg, path=path, line=error.lineno or 1, column=error.offset or 1) from None
    except (OSError, ValueError) as error:
        raise CodeError("FD1301", f"cannot be read: {error}", path=path, suggestion="Save it as UTF-8.") from None


def _imports(block: ast.AST) -> Iterator[tuple[str, list[str], int]]:
    for node in ast.iter_child_nodes(block):
        if isinstance(node, ast.Import):
            yield from ((alias.name, [], 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module or "", [alias.name for alias in node.names], node.level
        elif not isinstance(node, ast.expr):  # which is most of a file, and holds no import
            yield from _imports(node)


Exists = Callable[[str], bool]


def module_file(stem: PurePosixPath, exists: Exists) -> str | None:
    return next((path for path in (str(stem / "__init__.py"), f"{stem}.py") if exists(path)), None)


def import_base(
    entry: str, importer: str, name: str, members: Sequence[str], level: int, exists: Exists
) -> PurePosixPath | None:
    """Return the folder that `from <name> import <members>` starts in, or None for an installed module.

    An absolute import looks beside the Tool's file, then in the folders above it.
    """
    if level:
        folders = PurePosixPath(importer).parents
        return folders[level - 1] if level <= len(folders) else None
    if name.partition(".")[0] == "firedrill":  # never the source folder of that name
        return None
    for folder in PurePosixPath(entry).parents:
        stem = folder.joinpath(*name.split("."))
        if any(module_file(candidate, exists) for candidate in (stem, *(stem / member for member in members))):
            return folder
    return None


def packages_down_to(base: PurePosixPath, name: str) -> list[PurePosixPath]:
    """Return `a` and `a/b` for `a.b`. The empty name of `from . import x` is the folder itself."""
    parts = name.split(".") if name else []
    return [base.joinpath(*parts[:end]) for end in range(1, len(parts) + 1)] or [base]
