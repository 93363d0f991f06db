import click

from firedrill.cli.console import Console, with_console
from firedrill.sdk.tools.inspection import validate_tool


@click.command()
@click.argument("tool_id")
@with_console
def command(console: Console, tool_id: str) -> None:
    """Load the code of the Tool TOOL_ID, and match its handlers with its manifest."""
    console.divert_stray_output()
    tool = validate_tool(tool_id, root=console.root or ".")
    text = f"{tool_id} {tool.manifest.version} loads, and its handlers match its manifest."
    console.result("success", text, tool=tool)
