"""Writes a new Tool to edit: one file in a project, or a Python package that others can install."""

import posixpath
from pathlib import Path
from typing import Any, Literal, TypeAlias

import msgspec

from firedrill.model.errors import UsageError
from firedrill.model.names import Id, OperationRef
from firedrill.model.values import JsonObject, encode
from firedrill.source.authoring.edits import Edits
from firedrill.source.authoring.tool_setup import CONFLICT, ProjectEdit, ToolSetup

Template: TypeAlias = Literal["stateful", "stateless"]

# Calls that reach every operation of a template, and every error that it declares.
_CALLS: dict[Template, list[tuple[str, JsonObject]]] = {
    "stateful": [("get", {"key": "missing"}), ("set", {"key": "a", "value": "b"}), ("get", {"key": "a"})],
    "stateless": [("echo", {"value": "a"})],
}

_PYPROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{name}"
version = "1.0.0"
requires-python = ">=3.11"

[project.entry-points."firedrill.tools"]
{tool_id} = "{module}"

[tool.hatch.build.targets.wheel]
packages = ["{module}"]
"""

_CALLER = '''\
"""Makes the calls that a drill lists as its input."""


def run(request):
    for operation, arguments in request.task.input:
        request.binding.world.invoke(operation, arguments)
'''


def create_tool(root: Path, tool_id: str, template: Template) -> ToolSetup:
    code = _code(tool_id, template)
    project = ProjectEdit(root, tool_id)
    name = posixpath.normpath(f"{project.config.source_root}/{tool_id.replace('-', '_')}_tool.py")
    project.edits.create(name, code)
    return project.finish(_operations(template))


def create_package(parent: Path, tool_id: str, template: Template, name: str | None) -> ToolSetup:
    """Write a package in a new folder, with a conformance suite that passes."""
    code = _code(tool_id, template)
    name = _checked(name or f"firedrill-tool-{tool_id}", "package's name")
    module = name.replace("-", "_")
    edits = Edits(parent, CONFLICT)
    edits.create(f"{name}/pyproject.toml", _PYPROJECT.format(name=name, tool_id=tool_id, module=module))
    edits.create(f"{name}/{module}/__init__.py", code)
    edits.create(f"{name}/{module}/conformance/agent.py", _CALLER)
    for path, document in _documents(tool_id, template).items():
        text = msgspec.json.format(encode({"schemaVersion": 1} | document)).decode()
        edits.create(f"{name}/{module}/{path}", text + "\n")
    edited = edits.apply()
    grants = [OperationRef(tool_id, id) for id in _operations(template)]
    guidance = [f"Install it with `pip install -e ./{name}`, then run `firedrill tool test {tool_id}`."]
    return ToolSetup(edited.created, edited.updated, edited.unchanged, tool_id, grants, guidance)


def _checked(id: str, what: str) -> str:
    try:
        return msgspec.convert(id, Id)
    except msgspec.ValidationError:
        raise UsageError(f'A {what} is lower-case words joined by "-" or "_", such as my-shop; not "{id}".') from None


def _code(tool_id: str, template: Template) -> str:
    text = (Path(__file__).with_name("tool_template") / f"{template}.py").read_text("utf-8")
    return text.replace("TOOL_ID", _checked(tool_id, "Tool's id"))


def _operations(template: Template) -> list[str]:
    return sorted({operation for operation, _ in _CALLS[template]})


def _documents(tool_id: str, template: Template) -> dict[str, dict[str, Any]]:
    calls = [(f"{tool_id}.{operation}", arguments) for operation, arguments in _CALLS[template]]
    check = {"id": "answered", "kind": "operation.count", "operation": calls[-1][0], "outcomes": ["ok"]}
    row = {"action": "upsert", "packageId": tool_id, "namespace": "items", "rowId": "hello", "value": {"value": "hi"}}
    target = {"id": "caller", "kind": "module", "module": "agent.py", "bindings": ["direct"], "timeoutMs": 30_000}
    return {
        "starter.json": {"state": [row] if template == "stateful" else []},
        "conformance/firedrill.json": {"sourceRoot": "drills", "world": "world.json", "toolPackages": [tool_id]},
        "conformance/drills/world.json": {"id": "world", "actors": [{"id": "caller", "grants": [f"{tool_id}.*"]}]},
        "conformance/drills/caller.target.json": {"target": target},
        "conformance/drills/conformance.suite.json": {"id": f"{tool_id}-conformance"},
        "conformance/drills/every-operation.drill.json": {
            "id": "every-operation",
            "targetId": "caller",
            "actorId": "caller",
            "task": {"instruction": "Make these calls.", "input": calls},
            "assertions": [check | {"comparison": {"operator": "equals", "value": 1}}],
        },
    }
