import click

from firedrill.cli.commands._builds import compiled, contents_text, summary
from firedrill.cli.console import Console, with_console


@click.command()
@with_console
def command(console: Console) -> None:
    """Check the source and the Tools' code. Runs no drill and writes nothing."""
    build = compiled(console)
    console.result("success", f"Valid: {contents_text(build)}", **summary(build))
