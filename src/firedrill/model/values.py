"""Users' JSON: its canonical form, equality, copies and hashes.

A *canonical* value has sorted keys and no whole floats. Values become canonical as they enter a world and are never
changed afterwards, so state, journal and checks can share them.
"""

import math
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any, TypeAlias
from urllib.parse import unquote

import msgspec

from firedrill.model.text import shortened

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

MAX_DEPTH = 128
MAX_SAFE_INTEGER = 2**53 - 1
INTEGERS = range(-(2**63), 2**64)
SCALARS = frozenset({str, int, float, bool, type(None), msgspec.UnsetType})  # the types that need no copy


class NotJsonError(ValueError):
    """A value that JSON cannot hold, and where in it the trouble is."""

    def __init__(self, problem: str, path: Sequence[str | int] = ()) -> None:
        super().__init__(f"{problem} at {path_text(path)}" if path else problem)
        self.path = list(path)


def canonical_number(text: str) -> int | float:
    number = float(text)
    if math.isinf(number):
        raise NotJsonError(f"the number {text[:40]} is out of range")
    if number.is_integer() and abs(number) <= MAX_SAFE_INTEGER:
        return int(number)
    return number


def plain_scalar(value: object) -> Json:
    """Turn a subclass of str, int or float, such as NumPy's floats, into the plain type that the encoder accepts."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    raise TypeError(f"a {type(value).__name__} is not JSON")


encode: Callable[[Any], bytes] = msgspec.json.Encoder().encode
encode_sorted: Callable[[Any], bytes] = msgspec.json.Encoder(order="deterministic", enc_hook=plain_scalar).encode
decode: Callable[[bytes | str], Json] = msgspec.json.Decoder().decode
_decode_canonical = msgspec.json.Decoder(float_hook=canonical_number).decode


def canonical(value: Any) -> Json:
    """Return a canonical copy of `value`, or raise NotJsonError."""
    try:
        text = encode_sorted(value)
        result = _decode_canonical(text)
    except (TypeError, ValueError, OverflowError, RecursionError, msgspec.MsgspecError) as error:
        _require_json(value, [])
        raise NotJsonError(str(error)) from None
    # The encoder is lenient (NaN becomes null, a set a list), so a value that did not survive gets a closer look.
    if result != value or (len(text) > 2 * MAX_DEPTH and may_be_too_deep(text)):
        _require_json(value, [])
    return result


_NOT_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[]{}")
_AS_SQUARE = bytes.maketrans(b"{}", b"[]")


def may_be_too_deep(text: bytes) -> bool:
    """Return whether JSON text could nest too deeply. It reads only brackets, which is far quicker than a walk."""
    brackets = text.translate(_AS_SQUARE, _NOT_BRACKETS)
    for _ in range(8):
        if len(brackets) < MAX_DEPTH:
            return False
        brackets = brackets.replace(b"[]", b"")
    return True


def _require_json(value: Any, path: list[str | int]) -> None:
    if len(path) > MAX_DEPTH:
        raise NotJsonError(f"nesting is deeper than {MAX_DEPTH} levels")
    if isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise NotJsonError(f"the key {key!r} is not a string", path)
            _require_json(key, path)
            _require_json(item, [*path, key])
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            _require_json(item, [*path, index])
    elif isinstance(value, str):
        if printable_unicode(value) != value:
            raise NotJsonError("a string holds half of a surrogate pair", path)
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise NotJsonError(f"{value} is not a JSON number", path)
    elif not (value is None or isinstance(value, int)):
        raise NotJsonError(f"a {type(value).__name__} is not JSON", path)


def parse(text: bytes | str) -> Json:
    """Return the canonical value of one JSON text, or raise NotJsonError."""
    try:
        return canonical(decode(text))
    except RecursionError:
        raise NotJsonError(f"nesting is deeper than {MAX_DEPTH} levels") from None
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise NotJsonError(str(error)) from None


def copy(value: Json) -> Json:
    return decode(encode(value))


def equal(left: Json, right: Json) -> bool:
    """Compare as JSON. Python's `==` alone would take `true` for `1`."""
    if left != right:
        return False
    if isinstance(left, dict):
        return all(equal(item, right[key]) for key, item in left.items())
    if isinstance(left, list):
        return all(map(equal, left, right))
    return isinstance(left, bool) == isinstance(right, bool)


def has_subset(actual: Json, expected: Json) -> bool:
    """Return whether an object has every expected key, at any depth. Anything else, arrays included, must be equal."""
    if not isinstance(expected, dict):
        return equal(actual, expected)
    if not isinstance(actual, dict):
        return False
    for key, item in expected.items():  # noqa: SIM110 - runs once for each row of a baseline, and all() is slower
        if key not in actual or not has_subset(actual[key], item):
            return False
    return True


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def digest(data: bytes) -> str:
    return "sha256:" + sha256(data).hexdigest()


def value_hash(value: Any) -> str:
    return digest(encode_sorted(value))


def printable_unicode(text: str) -> str:
    """Escape lone surrogates, which no UTF-8 file can hold."""
    return text.encode(errors="backslashreplace").decode()


def path_text(path: Sequence[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def brief(value: Json, limit: int = 120) -> str:
    """Return one line of JSON for a message."""
    text = encode(value)
    if b"," in text or b":" in text:
        text = msgspec.json.format(text, indent=0)
    return shortened(text.decode(), limit)


def steps_of(pointer: str) -> list[str]:
    """Split a JSON Pointer (RFC 6901)."""
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def step_into(value: Json, step: str) -> str | int | None:
    """Return the key or index of `value` that a pointer's step names, if it has one."""
    if isinstance(value, list) and step.isascii() and step.isdigit() and int(step[:20]) < len(value):
        return int(step)
    if isinstance(value, dict) and step in value:
        return step
    return None


def referenced(reference: Json, document: Json) -> Json:
    """Return what a `$ref` such as `#/$defs/order` names. None if it leads nowhere, to an anchor or to another file."""
    if not isinstance(reference, str) or unquote(reference)[:2] not in ("#", "#/"):
        return None
    for step in steps_of(unquote(reference)):
        if (key := step_into(document, step)) is None:
            return None
        document = document[key]
    return document
