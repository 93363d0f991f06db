from typing import Any

import click

from firedrill.cli.console import Console, with_console
from firedrill.cli.flags import directory_flags
from firedrill.model.values import JsonObject


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: a free one.")
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
@directory_flags
@with_console
def command(console: Console, port: int, no_open: bool, **folders: Any) -> None:
    """Browse the world, run drills and study results in a local web page."""
    from firedrill.inspector.launch import start_inspector

    console.divert_stray_output()
    given = {name: folder for name, folder in folders.items() if folder}
    with start_inspector(console.root or ".", port=port, **given) as inspector:
        if mistakes := inspector.workspace.error:
            console.say(f"{mistakes}\nSaved results can be read meanwhile.", err=True)
        facts: JsonObject = {"url": inspector.url}
        if build := inspector.workspace.build:
            facts |= {"worldId": build.world_id, "buildHash": build.hash}
            facts |= {"tools": len(build.manifests), "drills": len(build.drills)}
        console.result("ready", f"Inspector  {inspector.url}\nCtrl-C stops it.", compact=True, **facts)
        console.wait_until_stopped(inspector.url, browse=not no_open)
