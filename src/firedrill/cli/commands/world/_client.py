"""The `firedrill world` commands call the world of the interaction that they run in."""

import os
import re
from typing import Any

from firedrill.bindings.http.client import exchange
from firedrill.bindings.receivers import LOOPBACK_ORIGIN
from firedrill.model.errors import FiredrillError
from firedrill.model.values import JsonObject, NotJsonError, encode, parse

MAX_REPLY_BYTES = 16 * 1024 * 1024


def ask(path: str, document: JsonObject | None, wanted: str) -> Any:
    """GET, or POST the document, and return the reply, which must have the key `wanted`."""
    url, token = _binding()
    headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
    try:
        method, body = ("GET", None) if document is None else ("POST", encode(document))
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
