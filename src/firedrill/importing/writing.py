"""This module puts an imported Tool in the project, and reports what it covers."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from firedrill.importing.code.module import Module
from firedrill.importing.code.values import unknown_fields
from firedrill.importing.resources import Plan, Resource, Service, is_read_only, plans_of
from firedrill.importing.words import snake
from firedrill.model.errors import UsageError
from firedrill.model.names import is_dotted_id
from firedrill.model.record import Record, shown
from firedrill.model.text import counted
from firedrill.source.authoring.tool_setup import ProjectEdit, ToolSetup


class ImportedOperation(Record):
    """Says what was written for one endpoint."""

    id: str
    origin: str
    does: str  # a verb, or "unimplemented"
    table: str | None = None
    unimplemented_arguments: list[str] = shown([])


class Imported(Record):
    """Describes the Tool that an import wrote."""

    tool_id: str
    file: str
    operations: list[ImportedOperation]
    notes: list[str]
    setup: ToolSetup


def write_tool(root: Path, service: Service, tool_id: str | None = None) -> Imported:
    """Write `<id>_tool.py` in the project's source folder. A folder with no project gets one."""
    tool_id = _valid(tool_id or re.sub(r"(_(rest|api|mcp|server|v\d+))+$", "", snake(service.title, "service")))
    project = ProjectEdit(root, tool_id)
    plans = plans_of(service.families)
    module = Module(tool_id, service, plans)
    file = posixpath.normpath(f"{project.config.source_root}/{tool_id.replace('-', '_')}_tool.py")
    project.edits.create(file, module.text())
    setup = project.finish(list(module.operation_ids.values()))
    operations = []
    for endpoint, id in module.operation_ids.items():
        if plan := plans.get(endpoint):
            table = module.tables[plan.resource]
            missing = [name for name in plan.unhandled if not is_read_only(plan.arguments[name])]
            operations.append(ImportedOperation(id, endpoint.origin, plan.verb, table, missing))
        else:
            operations.append(ImportedOperation(id, endpoint.origin, "unimplemented"))
    notes = [*_put_note(plans.values()), *_new_row_note(plans.values(), module.tables), *service.notes]
    return Imported(tool_id, file, operations, notes, setup)


def _new_row_note(plans: Iterable[Plan], tables: Mapping[Resource, str]) -> list[str]:
    creates = [plan for plan in plans if plan.verb == "create"]
    if not (names := [f"{tables[plan.resource]}.{name}" for plan in creates for name in unknown_fields(plan)]):
        return []
    unknown = f"The document does not say what a new row gets for {', '.join(dict.fromkeys(names))}."
    return [f"{unknown} A call that sends no value is inconclusive, until you write one in place of as_sent()."]


def _put_note(plans: Iterable[Plan]) -> list[str]:
    if not (count := sum(plan.verb == "put" for plan in plans)):
        return []
    unknown = f"For {counted(count, 'PUT')}, the document does not say whether the fields that are left out are kept."
    return [f"{unknown} A call that leaves one out is inconclusive, unless you import with --put update or replace."]


def _valid(tool_id: str) -> str:
    if "." in tool_id or not is_dotted_id(tool_id) or len(tool_id) > 96:
        raise UsageError(f'"{tool_id}" cannot be the id of a Tool. Give --id a name in lower case, such as billing.')
    return tool_id
