"""This module finds a Python drill's function in its file, and writes Python as a person would have typed it."""

import ast
import json
import keyword
from collections.abc import Mapping
from typing import NamedTuple

from firedrill.checks.python.check import PythonCheck
from firedrill.model.values import Json
from firedrill.source.build import Build
from firedrill.source.drill import Drill
from firedrill.tools.python.syntax import parse_python


class DrillDefinition(NamedTuple):
    """Holds the function that `@drill` decorates, as the build pins it."""

    check: PythonCheck
    text: str  # of its file
    node: ast.FunctionDef

    @classmethod
    def of(cls, build: Build, drill: Drill) -> "DrillDefinition | None":
        """Return a drill's function, or None if the drill is not written in Python."""
        path = build.source("drill", drill.id).source_path
        check = drill.assertions[-1]
        if not (path.endswith(".py") and isinstance(check, PythonCheck)):
            return None
        text = build.content.check_code[path].files[path]
        name = check.function.rpartition(":")[2]
        tree = parse_python(text)
        nodes = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name == name]
        if not nodes:
            return None
        return cls(check, text, min(nodes, key=lambda node: node.col_offset))

    @property
    def parameters(self) -> list[str]:
        return [parameter.arg for parameter in (*self.node.args.args, *self.node.args.kwonlyargs)]

    @property
    def indent(self) -> str:
        """The white space in front of the function's statements."""
        line = self.text.split("\n")[self.node.body[0].lineno - 1]
        return line.removesuffix(line.lstrip()) or "    "

    def declares(self, decorator: ast.Call) -> bool:
        """Return whether one of the function's decorators is `@drill`, under whatever name."""
        imports = (node for node in ast.walk(parse_python(self.text)) if isinstance(node, ast.alias))
        names = {"drill", *(alias.asname for alias in imports if alias.name == "drill")}
        return ast.unparse(decorator.func).rpartition(".")[2] in names

    def source(self, node: ast.AST) -> str:
        return ast.get_source_segment(self.text, node) or ast.unparse(node)


def literal(value: Json) -> str:
    """Write JSON as Python, with double quotes."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, str) and value.replace("\n", "").isprintable():
        return json.dumps(value, ensure_ascii=False)
    return repr(value)


def is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def call_text(function: str, arguments: list[str], keywords: Mapping[str, Json]) -> str:
    named = []
    for key, value in keywords.items():
        if is_name(key):
            named.append(f"{key}={literal(value)}")
        else:
            named.append(f"**{literal({key: value})}")
    return f"{function}({', '.join([*arguments, *named])})"
