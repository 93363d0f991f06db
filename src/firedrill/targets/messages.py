"""Encoding what goes to an agent, and reading what comes back."""

import json

from msgspec import UNSET

from firedrill.model.text import shortened
from firedrill.model.values import Json, canonical, encode
from firedrill.source.target import Invocation
from firedrill.targets.errors import TargetError

MAX_MESSAGE_BYTES = 1024 * 1024


def input_of(invocation: Invocation) -> bytes:
    message = encode(invocation)
    if len(message) > 2 * MAX_MESSAGE_BYTES + 64 * 1024:  # it holds the task twice
        raise TargetError("INPUT_TOO_LARGE", "The task is over 1 MiB. Put large data in the world, or in a file.")
    return message


def well_formed(value: Json) -> Json:
    """Replace each half of a character, as when a reply was cut inside an emoji, with U+FFFD."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [well_formed(item) for item in value]
    return value


def excerpt(data: bytes) -> str:
    return shortened(data[:16_000].decode(errors="replace").strip(), 2000)


def output_of(data: bytes, origin: str, remedy: str, *, as_text: bool = False) -> Json:
    """Read an agent's reply. `origin` names where it came from, and `remedy` is for one that is not JSON."""
    if len(data) > MAX_MESSAGE_BYTES:
        message = f"The agent's {origin} is over 1 MiB. Keep it to the reply: write logs and large results elsewhere."
        raise TargetError("OUTPUT_TOO_LARGE", message, excerpt=excerpt(data))
    text = data.decode("utf-8-sig", errors="replace").strip()
    if not text:
        return UNSET
    if as_text:
        return text
    try:
        return canonical(well_formed(json.loads(text)))
    except (ValueError, RecursionError) as error:
        message = f"The agent's {origin} is not one JSON value ({error}). {remedy}"
        raise TargetError("INVALID_OUTPUT", message, excerpt=excerpt(data)) from None
