import sys
from pathlib import Path

import click

from firedrill.cli.console import Console, with_console
from firedrill.model.errors import FiredrillError
from firedrill.model.text import counted
from firedrill.model.values import JsonObject
from firedrill.source.authoring.packages import find_package, installed_names
from firedrill.tools.loading import find_installed


@click.command()
@click.argument("text", default="")
@click.option("--limit", type=click.IntRange(1, 100), default=25, help="Show this many.")
@click.option("--offset", type=click.IntRange(0), default=0, help="Skip this many.")
@with_console
def command(console: Console, text: str, limit: int, offset: int) -> None:
    """Show the built-in and installed Python Tools, or those that mention TEXT."""
    console.divert_stray_output()
    described = map(_described, installed_names())
    tools = [t for t in described if text.casefold() in f"{t['packageName']} {t['description']}".casefold()]
    page = tools[offset : offset + limit]
    ending = f"{len(page)} of {counted(len(tools), 'Tool')}. Select one with `firedrill tool add NAME`."
    fields: JsonObject = {"tools": page, "total": len(tools), "offset": offset, "limit": limit}
    console.result("success", "\n".join([*map(_line, page), ending]), source={"kind": "installed"}, **fields)


def _described(name: str) -> JsonObject:
    """Describe an installed Tool. One that cannot be loaded is listed as such, so that it hides no other."""
    facts = {"id": name, "title": name, "packageName": name, "installed": True, "installSource": name}
    facts |= {"version": "", "operations": []}
    try:
        manifest = find_package(Path.cwd(), name).manifest
    except FiredrillError as error:
        return facts | {"description": "Cannot be loaded.", "limitations": [str(error)]}
    code = find_installed(name)
    docstring = sys.modules[code.entry].__doc__ if code else None
    return facts | {
        "id": manifest.id,
        "version": manifest.version,
        "description": (docstring or "").strip().partition("\n")[0],
        "operations": [{"id": operation.id, "fidelity": operation.fidelity} for operation in manifest.operations],
        "limitations": [limit for claim in manifest.compatibility for limit in claim.get("limitations", ())],
    }


def _line(tool: JsonObject) -> str:
    size = counted(len(tool["operations"]), "operation")
    return f"{tool['packageName']:12}  {tool['version']:8}  {size:14}  {tool['description']}"
