import click

from firedrill.cli.commands.ci._recipe import recipe_flags, recipe_for
from firedrill.cli.console import Console, with_console
from firedrill.source.project import find_root


@click.command()
@recipe_flags
@with_console
def command(console: Console, run: str | None, suite: str | None, origin: str | None) -> None:
    """Say what a job on any CI service should install, run and keep."""
    recipe = recipe_for(find_root(console.root), run, suite, origin)
    lines = [
        *(f"Install  {line}" for line in recipe.install),
        f"Run      {recipe.run}",
        f"Keep     {recipe.report_directory}, whether it passes or not",
        "Exit     0 passed; 1 failed, inconclusive or broken; 2 bad usage",
    ]
    console.result("ready", "\n".join(lines), **recipe.to_dict())
