"""What the commands that bring in a Tool print."""

from firedrill.cli.console import Console
from firedrill.source.authoring.tool_setup import ToolSetup


def report(console: Console, setup: ToolSetup) -> None:
    console.result("success", "\n".join([*setup.lines(), "", *setup.grant_guidance]), setup=setup)
