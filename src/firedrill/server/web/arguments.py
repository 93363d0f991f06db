"""This module validates a request's path, query and body, and words what is wrong with them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_args
from urllib.parse import parse_qsl

import msgspec
from starlette.requests import Request

from firedrill.server.messages import ApiError
from firedrill.server.web.routes import ServerRoute

_FIELD = re.compile(r"(?:at `\$\.|missing required field `)(\w+)`$")
_PATTERN = re.compile(r"Expected `str` matching regex .*?(?= - at |$)", re.DOTALL)


def arguments_for(request: Request, route: ServerRoute, path: Mapping[str, str], body: bytes) -> dict[str, Any]:
    """Return the keyword arguments that the route's handler declares."""
    hints = route.hints
    arguments = {}
    for name in path.keys() & hints.keys():
        with _wrap_errors(hints[name], name):
            arguments[name] = msgspec.convert(path[name], hints[name])
    if "query" in hints:
        arguments["query"] = from_text(dict(request.query_params), hints["query"])
    if "form" in hints:
        with _wrap_errors(hints["form"]):
            arguments["form"] = dict(parse_qsl(body.decode(), max_num_fields=100))
    if hints.get("body") is bytes:
        arguments["body"] = body
    elif "body" in hints:
        with _wrap_errors(hints["body"]):
            arguments["body"] = msgspec.json.decode(body or b"{}", type=hints["body"])
    return arguments


def from_text(fields: Mapping[str, str], shape: Any) -> Any:
    """Convert a query or a form, where every value is text and an empty one is absent."""
    with _wrap_errors(shape):
        return msgspec.convert({name: value for name, value in fields.items() if value}, shape, strict=False)


@contextmanager
def _wrap_errors(shape: Any, name: str = "") -> Iterator[None]:
    """Turn a validation error into a 422 that says what the field must be, and never shows a pattern."""
    try:
        yield
    except (ValueError, RecursionError) as error:
        cause = _PATTERN.sub("Text of the wrong form", str(error))
        if found := _FIELD.search(cause):
            name = found[1]
            shape = _field_types(shape).get(name)
        expected = _description(shape)
        message = f'"{name}" must be {expected}.' if expected else f"The request is invalid: {cause[:500]}."
        raise ApiError(422, "REQUEST_INVALID", message) from None


def _field_types(shape: Any) -> dict[str, Any]:
    if not hasattr(shape, "__struct_fields__"):
        return {}
    return {field.encode_name: field.type for field in msgspec.structs.fields(shape)}


def _description(hint: Any) -> str | None:
    """Find the outermost description in a hint, such as `Annotated[str, Meta(description=…)] | None`."""
    if isinstance(hint, msgspec.Meta):
        return hint.description
    if getattr(hint, "__origin__", None) in (list, dict):  # it would describe an item
        return None
    return next(filter(None, map(_description, reversed(get_args(hint)))), None)
