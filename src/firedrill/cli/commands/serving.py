"""`inspect` and `serve` run a server on loopback until they are stopped."""

from typing import Any

import click

from firedrill.cli.console import Console, with_console
from firedrill.cli.flags import callback_flags, directory_flags, with_receivers
from firedrill.inspector.launch import start_inspector
from firedrill.model.values import JsonObject
from firedrill.sdk.world.control import World

_PORT = click.IntRange(0, 65535)


@click.command("inspect")
@click.argument("file", required=False)
@click.option("--port", type=_PORT, default=0, help="Default: a free one.")
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
@directory_flags
@callback_flags
@with_console
def inspect_command(console: Console, port: int, no_open: bool, **flags: Any) -> None:
    """Browse the world, run drills and study results in a local web page. FILE is a test file with drills."""
    console.divert_stray_output()
    given = {name: value for name, value in with_receivers(flags).items() if value}
    with start_inspector(console.root or ".", port=port, **given) as inspector:
        if mistakes := inspector.project.error:
            console.say(f"{mistakes}\nSaved results can be read meanwhile.", err=True)
        facts: JsonObject = {"url": inspector.url}
        if build := inspector.project.build:
            facts |= {"worldId": build.world_id, "buildHash": build.hash}
            facts |= {"tools": len(build.manifests), "drills": len(build.drills)}
        console.result("ready", f"Inspector  {inspector.url}\nCtrl-C stops it.", compact=True, **facts)
        console.wait_until_stopped(inspector.url, browse=not no_open)


@click.command("serve")
@click.option("--scenario", metavar="ID", help="Start from this scenario. Default: the world file.")
@click.option("--actor", metavar="ID", help="Whom calls are made as. Needed if there are several.")
@click.option("--seed", metavar="N", help="Default: the world's.")
@click.option("--max-tool-calls", type=int, metavar="N", help="How many calls to allow. Default: 1,000.")
@click.option("--port", type=_PORT, help="The HTTP port. Default: a free one.")
@click.option("--mcp-port", type=_PORT, help="Default: a free one.")
@click.option("--cli-port", type=_PORT, help="Default: a free one.")
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
@callback_flags
@with_console
def serve_command(
    console: Console, actor: str | None, port: int, mcp_port: int, cli_port: int, no_open: bool, **flags: Any
) -> None:
    """Serve a world for an agent that you run by hand. No drill judges it."""
    console.divert_stray_output()
    with World.from_project(console.root or ".", **with_receivers(flags)) as world:
        binding = world.listen(actor_id=actor, http_port=port, mcp_port=mcp_port, cli_port=cli_port)
        url = world.inspect(binding=binding).url
        lines = [f"export {name}='{value}'" for name, value in binding.environment.items()]
        lines += [f"# Inspector  {url}", f"# Calls are made as {binding.actor_id}. Ctrl-C stops it."]
        try:
            console.result(
                "ready",
                "\n".join(lines),
                compact=True,
                **{key: binding[key] for key in binding if key not in binding.endpoints},
                buildHash=world.metadata().build_hash,
                directory=world.directory_path,
                scenario=flags["scenario"],
                endpoints=binding.endpoints,
                url=url,
                testsExecuted=False,
            )
            console.wait_until_stopped(url, browse=not no_open)
        finally:
            world.close()
            console.result("stopped", compact=True)
