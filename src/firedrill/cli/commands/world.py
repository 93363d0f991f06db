"""`firedrill world` is the client of the `cli` binding, which an agent runs inside a drill."""

import os
import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import click

from firedrill.bindings.http.client import exchange
from firedrill.bindings.receivers import LOOPBACK_ORIGIN
from firedrill.cli.console import Console, with_console
from firedrill.cli.dispatch import CommandGroup
from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.values import JsonObject, NotJsonError, brief, encode, parse

MAX_REPLY_BYTES = 16 * 1024 * 1024

group = CommandGroup("world", help="Reach the world from inside a drill, over the `cli` binding.")


@group.command("tools")
@with_console
def tools_command(console: Console) -> None:
    """List the operations, with the arguments of each."""
    tools = ask("/v1/tools", None, "tools")["tools"]
    lines = [
        f"{tool['id']} {operation['id']}  {operation.get('description', '')}\n  {brief(operation['inputSchema'], 4000)}"
        for tool in tools
        for operation in tool["operations"]
    ]
    console.result("success", "\n".join(lines), tools=tools)


@group.command("call")
@click.argument("tool")
@click.argument("operation")
@click.option("--input", "text", metavar="JSON", default="{}", help="The arguments, as an object.")
@click.option("--idempotency-key", metavar="KEY")
@with_console
def call_command(console: Console, tool: str, operation: str, text: str, idempotency_key: str | None) -> int:
    """Call an operation and print its outcome."""
    path = f"/v1/operations/{quote(tool, safe='')}/{quote(operation, safe='')}"
    try:
        arguments = parse(text)
        if not isinstance(arguments, dict):
            raise NotJsonError("it is not an object")
    except NotJsonError as error:
        with suppress(FiredrillError):  # the call was tried, so the world must hear of it
            ask(path, {}, "outcome")
        raise UsageError(f'--input must be a JSON object such as \'{{"id": "a"}}\': {error}.') from None
    keyed = {} if idempotency_key is None else {"idempotencyKey": idempotency_key}
    reply = ask(path, {"arguments": arguments} | keyed, "outcome")
    outcome = reply["outcome"]
    ids = {"callId": reply.get("callId"), "correlationId": reply.get("correlationId")}
    console.result("completed", encode(outcome).decode(), **ids, outcome=outcome)
    return int(outcome["status"] != "ok")


def ask(path: str, document: JsonObject | None, wanted: str) -> Any:
    """GET, or POST the document, and return the reply, which must have the key `wanted`."""
    url, token = _binding()
    headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
    method, body = ("GET", None) if document is None else ("POST", encode(document))
    try:
        status, content = exchange(method, url + path, headers, body, limit=MAX_REPLY_BYTES)
        reply = parse(content)
    except OSError as error:
        message = f"Cannot reach the world: {error}. Its access ends with the interaction."
        raise FiredrillError("framework.CLI_REQUEST_FAILED", message) from None
    except NotJsonError as error:
        raise FiredrillError("framework.CLI_RESPONSE_INVALID", f"{url} did not answer with JSON: {error}.") from None
    if not isinstance(reply, dict) or not ({wanted, "error"} & reply.keys()):
        raise FiredrillError("framework.CLI_RESPONSE_INVALID", f"{url} is not a Firedrill world.")
    if wanted not in reply:
        raise FiredrillError("framework.CLI_REQUEST_FAILED", str(reply["error"]), details={"status": status})
    return reply


def _binding() -> tuple[str, str]:
    names = ("FIREDRILL_CLI_URL", "FIREDRILL_CLI_TOKEN")
    if missing := [name for name in names if not os.environ.get(name)]:
        message = (
            f"{missing[0]} is not set. Run this from a target whose bindings include cli, or under `firedrill serve`."
        )
        raise FiredrillError("framework.CLI_BINDING_MISSING", message, details={"missing": missing})
    url, token = (os.environ[name] for name in names)
    if not re.fullmatch(LOOPBACK_ORIGIN, url) or len(token) < 16:
        message = "FIREDRILL_CLI_URL and FIREDRILL_CLI_TOKEN are not as Firedrill sets them. Pass them on unchanged."
        raise FiredrillError("framework.CLI_BINDING_INVALID", message)
    return url.rstrip("/"), token
