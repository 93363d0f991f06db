"""The `mcpServers` file that a command is handed: a ready one, or its own with some servers swapped for ours."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from firedrill.bindings.kinds import BINDINGS
from firedrill.model.errors import did_you_mean
from firedrill.model.sensitive import secrets_in, secrets_in_flags
from firedrill.model.values import JsonObject
from firedrill.source.target import McpServers
from firedrill.targets.agent import TargetHost, Turn
from firedrill.targets.errors import TargetError
from firedrill.tools.shapes import part

READY_NAME = "firedrill"

# The keys by which clients say how to reach a server. The others, such as which tools need no approval, are kept.
_CONNECTION = {"command", "args", "env", "envFile", "cwd", "url", "httpUrl", "serverUrl", "headers", "headersHelper"}
_CONNECTION |= {"auth", "oauth"}


def mcp_config(wanted: McpServers, host: TargetHost, turn: Turn) -> JsonObject:
    """Return the file's content."""
    config = _own_config(wanted, host)
    servers = config["mcpServers"]
    for server in servers.values():
        if turn.edge and (command := part(server, "command", str)):  # a client passes on few of its own variables
            own = {name: str(value) for name, value in part(server, "env", dict).items()}
            server["env"] = turn.edge.environment(own, command)
    for name, tools in (wanted.tools_by_server or {READY_NAME: []}).items():
        if wanted.file and name not in servers:  # or the real one would be left in
            remedy = did_you_mean(name, servers) or f"It has: {', '.join(servers) or 'none'}."
            raise TargetError("MCP_CONFIG_INVALID", f'{wanted.file} has no server "{name}" to swap. {remedy}')
        servers[name] = _our_server(part(servers, name, dict), tools, turn.invocation.binding_environment)
    return config


def secrets_in_config(wanted: McpServers, host: TargetHost) -> Iterator[str]:
    """Yield the secrets that the user's file holds, since a program may print what it was handed."""
    with suppress(TargetError):  # reported when the target runs
        for server in _own_config(wanted, host)["mcpServers"].values():
            yield from secrets_in_flags([str(argument) for argument in part(server, "args", list)])
            for name, value in _named_texts(server):
                yield from secrets_in({name: value})


def _named_texts(value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            if isinstance(item, str):
                yield name, item
            yield from _named_texts(item)


def _own_config(wanted: McpServers, host: TargetHost) -> dict[str, Any]:
    if wanted.file is None:
        return {"mcpServers": {}}
    try:
        config = json.loads(host.path(wanted.file).read_bytes())
    except (OSError, ValueError) as error:
        raise TargetError("MCP_CONFIG_INVALID", f"Cannot read {wanted.file} as JSON: {error}.") from None
    if not (isinstance(config, dict) and isinstance(config.get("mcpServers"), dict)):
        message = f'{wanted.file} lists no servers. It should be like {{"mcpServers": {{"NAME": {{"command": …}}}}}}.'
        raise TargetError("MCP_CONFIG_INVALID", message)
    return config


def _our_server(swapped: JsonObject, tools: Sequence[str], variables: Mapping[str, str]) -> JsonObject:
    server = {key: value for key, value in swapped.items() if key not in _CONNECTION}
    server |= {key: "stdio" for key in ("type", "transport") if key in server}
    return server | {
        "command": sys.executable,
        "args": ["-P", "-m", "firedrill", "mcp", *(f"--tool={tool}" for tool in tools)],
        "env": {name: variables[name] for name in BINDINGS["mcp"].variables()},
    }
