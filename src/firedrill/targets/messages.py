"""What goes to and comes from an agent in another process."""

from msgspec import UNSET

from firedrill.model.text import shortened
from firedrill.model.values import Json, NotJsonError, encode, parse
from firedrill.source.target import Invocation
from firedrill.targets.errors import TargetError

MAX_MESSAGE_BYTES = 1024 * 1024


def input_of(invocation: Invocation) -> bytes:
    message = encode(invocation)
    if len(message) > 2 * MAX_MESSAGE_BYTES + 64 * 1024:  # it holds the task twice
        raise TargetError("INPUT_TOO_LARGE", "The task is over 1 MiB. Put large data in the world, or in a file.")
    return message


def excerpt(data: bytes) -> str:
    return shortened(data[:16_000].decode(errors="replace").strip(), 2000)


def output_of(data: bytes, origin: str, remedy: str, *, as_text: bool = False) -> Json:
    if len(data) > MAX_MESSAGE_BYTES:
        raise TargetError("OUTPUT_TOO_LARGE", f"The agent's {origin} is over 1 MiB. {remedy}", excerpt=excerpt(data))
    text = data.decode("utf-8-sig", errors="replace").strip()
    if not text:
        return UNSET
    try:
        return text if as_text else parse(text)
    except NotJsonError as error:
        message = f"The agent's {origin} is not one JSON value ({error}). {remedy}"
        raise TargetError("INVALID_OUTPUT", message, excerpt=excerpt(data)) from None
