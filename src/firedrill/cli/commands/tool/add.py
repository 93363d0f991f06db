import click

from firedrill.cli.console import Console, with_console
from firedrill.model.errors import UsageError
from firedrill.source.authoring.tool_setup import add_tools, project_or_folder


@click.command()
@click.argument("names", nargs=-1, required=True)
@click.option("--install", is_flag=True, hidden=True)
@with_console
def command(console: Console, names: tuple[str, ...], install: bool) -> None:
    """Select built-in or installed Tools by name, and copy in their starting rows."""
    console.divert_stray_output()
    if install:
        raise UsageError("Firedrill installs nothing. Install the package with pip or npm, then leave --install out.")
    setup = add_tools(project_or_folder(console.root), names)
    console.result("success", "\n".join([*setup.lines(), "", *setup.grant_guidance]), setup=setup)
