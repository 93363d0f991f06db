import click

from firedrill.cli.console import Console, with_console
from firedrill.model.manifest import Operation
from firedrill.model.text import shortened
from firedrill.sdk.tools.inspection import inspect_tool


@click.command()
@click.argument("tool_id")
@with_console
def command(console: Console, tool_id: str) -> None:
    """Show what the project's Tool TOOL_ID declares."""
    console.divert_stray_output()
    tool = inspect_tool(tool_id, root=console.root or ".")
    manifest = tool.manifest
    sections = {
        "Operations": list(map(_operation, manifest.operations)),
        "Tables": [table.namespace for table in manifest.state],
        "Events": [event.id for event in manifest.events],
        "Subscriptions": [f"{handler.id}  on {handler.event}" for handler in manifest.subscriptions],
        "Faults": [f"{fault.id}  {fault.timing}: {', '.join(fault.applies_to)}" for fault in manifest.faults],
        "Routes": [f"{route.method} {route.path}  {route.operation_id}" for route in manifest.http],
        "Callbacks": [f"{hook.id}  {hook.event_id} to {hook.receiver_id}" for hook in manifest.callbacks],
    }
    blocks = ["\n  ".join([heading, *lines]) for heading, lines in sections.items() if lines]
    console.result("success", "\n".join([f"{tool_id} {manifest.version}  {tool.source_path}", *blocks]), tool=tool)


def _operation(operation: Operation) -> str:
    arguments = ", ".join(operation.input_schema.get("properties", ()))
    summary = (operation.description or "").partition("\n")[0]
    return f"{operation.id}({shortened(arguments, 60)})  {shortened(summary, 80)}".rstrip()
