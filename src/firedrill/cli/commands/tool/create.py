from pathlib import Path
from typing import get_args

import click

from firedrill.cli.console import Console, with_console
from firedrill.model.errors import UsageError
from firedrill.source.authoring.tool_creation import Template, create_package, create_tool
from firedrill.source.authoring.tool_setup import project_or_folder


@click.command()
@click.argument("tool_id")
@click.option("--template", type=click.Choice(get_args(Template)), default="stateful", help="What to start from.")
@click.option("--package", is_flag=True, help="Make a Python package in a new folder, for others to install.")
@click.option("--name", help="The package's name. Default: firedrill-tool-ID.")
@with_console
def command(console: Console, tool_id: str, template: Template, package: bool, name: str | None) -> None:
    """Write a small Tool called TOOL_ID for you to edit. Never overwrites a file."""
    console.divert_stray_output()
    if package:
        setup = create_package(console.root or Path(), tool_id, template, name)
    elif name:
        raise UsageError("--name names a package, so it needs --package.")
    else:
        setup = create_tool(project_or_folder(console.root), tool_id, template)
    console.result("success", "\n".join([*setup.lines(), "", *setup.grant_guidance]), setup=setup)
