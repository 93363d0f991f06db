"""Parsing Python from any thread."""

import ast
import os
from threading import RLock

# CPython 3.11 keeps the depth of the tree that it builds for the whole process, and raises SystemError if a finalizer
# lets another thread parse meanwhile (gh-106905).
_parsing = RLock()
os.register_at_fork(before=_parsing.acquire, after_in_parent=_parsing.release, after_in_child=_parsing.release)


def parse_python(source: str | bytes, filename: str = "<unknown>") -> ast.Module:
    with _parsing:
        return ast.parse(source, filename)
