"""`firedrill mcp` is the server that an MCP client starts inside a drill."""

import os
import sys
from urllib.parse import urlencode, urlsplit

import click

from firedrill.bindings.stdio import StdioRelay
from firedrill.model.errors import FiredrillError

_VARIABLES = ("FIREDRILL_MCP_URL", "FIREDRILL_MCP_TOKEN")


@click.command("mcp")
@click.option("--tool", "tools", metavar="ID", multiple=True, help="List only this Tool's operations.")
def command(tools: tuple[str, ...]) -> None:
    """Serve the world of a running drill over stdio, to an MCP client."""
    if missing := [name for name in _VARIABLES if not os.environ.get(name)]:
        message = (
            f"{missing[0]} is not set. Start this from a target whose bindings include mcp, or under `firedrill serve`."
            f" An MCP client passes on few variables by itself, so put {' and '.join(_VARIABLES)} in the server's env."
        )
        raise FiredrillError("framework.MCP_BINDING_MISSING", message, details={"missing": missing})
    url, token = (os.environ[name] for name in _VARIABLES)
    if not (url.startswith("http://127.0.0.1:") and urlsplit(url).hostname == "127.0.0.1"):
        message = "FIREDRILL_MCP_URL is not as Firedrill sets it. Pass it on unchanged."
        raise FiredrillError("framework.MCP_BINDING_INVALID", message)
    if tools:
        url += "?" + urlencode({"tool": tools}, doseq=True)
    StdioRelay(url, token, sys.stdout.buffer).serve(sys.stdin.buffer)
