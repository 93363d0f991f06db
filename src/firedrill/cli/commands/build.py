import click

from firedrill.cli.commands._builds import compiled, contents_text, summary
from firedrill.cli.console import Console, with_console
from firedrill.source.store import save_build


@click.command()
@with_console
def command(console: Console) -> None:
    """Save a build, which `run --build-hash` can run whatever becomes of the source."""
    build = compiled(console)
    folder = save_build(build)
    text = f"Built {contents_text(build)}\n  Build   {build.hash}\n  Folder  {folder.relative_to(build.root)}"
    console.result("success", text, **summary(build), buildDirectory=str(folder))
