from pathlib import Path

import click

from firedrill.cli.console import Console, with_console
from firedrill.model.values import JsonObject
from firedrill.source.authoring.edits import scaffold

_NEXT = ["Run the drill: firedrill", "Then change the amount in firedrill/example_agent.py, and watch it fail."]


@click.command()
@click.option("--path", type=click.Choice(["template"]), default="template", help="What to start from.")
@with_console
def command(console: Console, path: str) -> None:
    """Start a project here, with a drill that passes. Never overwrites a file."""
    root = (console.root or Path()).resolve()
    result = scaffold(root)
    files: JsonObject = {"written": result.created, "updated": result.updated, "unchanged": result.unchanged}
    text = "\n".join([*result.lines(), "", *_NEXT])
    console.result("initialized", text, path=path, repositoryRoot=str(root), **files, next=_NEXT)
