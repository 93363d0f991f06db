"""Rewrites what Firedrill's schemas add to draft-07 in terms that a plain draft-07 validator has."""

import re
from collections.abc import Callable
from datetime import datetime
from operator import ge, gt, le, lt

import jsonschema_rs

from firedrill.model.values import Json, JsonObject, encode
from firedrill.tools.formats import moment

Format = Callable[[str], bool]

_WORDS = re.compile(rb'"(nullable|\$ref|format|pattern|patternProperties|contentEncoding|contentMediaType)":')
_NOTES = ("contentEncoding", "contentMediaType")  # they describe a string; the validator would enforce them
SCHEMA_MAPS = {"properties", "patternProperties", "dependencies", "definitions", "$defs"}
SUBSCHEMAS = {"items", "additionalItems", "additionalProperties", "contains", "propertyNames"}
SUBSCHEMAS |= {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
_BOUNDS = {"formatMinimum": ge, "formatMaximum": le, "formatExclusiveMinimum": gt, "formatExclusiveMaximum": lt}
_INTEGERS: dict[str, JsonObject] = {
    "int32": {"multipleOf": 1, "minimum": -(2**31), "maximum": 2**31 - 1},
    "int64": {"multipleOf": 1},
}
_TIME = r"([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?([Zz]|[+-]\d\d(:?\d\d)?)?"
_PATTERNS = {
    "byte": r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?",
    "iso-time": _TIME,
    "iso-date-time": rf"\d{{4}}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])[Tt ]{_TIME}",
    "json-pointer-uri-fragment": r"#(/([\w.!$&'()*+,;:=@-]|%[0-9A-Fa-f]{2}|~[01])*)*",
    "url": r"(?i:https?|ftp)://[^\s/.]+\.[^\s/]+(/\S*)?",
}


def as_draft7(schema: JsonObject) -> tuple[JsonObject, dict[str, Format]]:
    """Return the schema to compile, and the formats that it needs besides the validator's own."""
    formats: dict[str, Format] = {}
    if _WORDS.search(encode(schema)):
        schema = _rewritten(schema, formats)
    return schema, formats


def _rewritten(node: Json, formats: dict[str, Format]) -> Json:
    if isinstance(node, list):
        return [_rewritten(item, formats) for item in node]
    if not isinstance(node, dict):
        return node
    result = {key: _rewritten(item, formats) if key in SUBSCHEMAS else item for key, item in node.items()}
    for key in _NOTES:
        result.pop(key, None)
    for key in node.keys() & SCHEMA_MAPS:
        if isinstance(node[key], dict):
            result[key] = {name: _rewritten(item, formats) for name, item in node[key].items()}
    if "pattern" in node or "patternProperties" in node:
        _respell_patterns(result)
    if node.get("nullable") is True and "type" in node:
        types = node["type"] if isinstance(node["type"], list) else [node["type"]]
        result["type"] = types if "null" in types else [*types, "null"]
    also = []
    if isinstance(node.get("format"), str):
        also = _format_rules(node, formats)
    if isinstance(node.get("$ref"), str) and len(node) > 1:  # beside a `$ref`, draft-07 ignores everything
        also.append({"$ref": result.pop("$ref")})
    if also and isinstance(result.setdefault("allOf", []), list):
        result["allOf"] = [*result["allOf"], *also]
    return result


def _respell_patterns(node: JsonObject) -> None:
    if isinstance(node.get("pattern"), str):
        node["pattern"] = _respelt(node["pattern"])
    if isinstance(node.get("patternProperties"), dict):
        node["patternProperties"] = {_respelt(key): schema for key, schema in node["patternProperties"].items()}


def _format_rules(node: JsonObject, formats: dict[str, Format]) -> list[JsonObject]:
    name = node["format"]
    if name in _PATTERNS:
        formats[name] = lambda text: re.fullmatch(_PATTERNS[name], text, re.ASCII) is not None
    elif name in ("uuid", "duration"):  # later drafts have these
        formats[name] = jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True).is_valid
    bounds = {f"{name} with {key} {node[key]}": _bounded(_BOUNDS[key], node[key]) for key in _BOUNDS if key in node}
    formats |= bounds
    rules: list[JsonObject] = [{"format": bound} for bound in bounds]
    if name in _INTEGERS:
        rules.append(_INTEGERS[name])
    return rules


def _bounded(holds: Callable[[datetime, datetime], bool], bound: Json) -> Format:
    def check(text: str) -> bool:
        try:
            return holds(moment(text), moment(str(bound)))
        except ValueError:
            return False

    return check


_LAST = 0x10FFFF
_CLASSES = {
    "d": [(0x30, 0x39)],
    "w": [(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)],
    "s": [
        (0x09, 0x0D), (0x20, 0x20), (0xA0, 0xA0), (0x1680, 0x1680), (0x2000, 0x200A), (0x2028, 0x2029),
        (0x202F, 0x202F), (0x205F, 0x205F), (0x3000, 0x3000), (0xFEFF, 0xFEFF),
    ],
}  # fmt: skip
_PAIR = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_HALF = r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}"
_TOKEN = re.compile(rf"\[(?:\\.|[^\]\\])*\]|{_PAIR}|\\.", re.DOTALL)
_IN_BRACKETS = re.compile(rf"{_PAIR}|{_HALF}-{_HALF}|\\.|\[", re.DOTALL)
_BACKTRACKS = re.compile(r"\(\?<?[=!]|\\[1-9]")  # for these, the validator takes \d, \w and \s to be Unicode's


def _respelt(pattern: str) -> str:
    """Respell an ECMAScript pattern that the validator would refuse or misread. Most come back as they are."""
    classes = "dDwWsS" if _BACKTRACKS.search(pattern) else ""

    def outside(match: re.Match[str]) -> str:
        token = match[0]
        if token == "[^]":
            return f"[{_range(0, _LAST)}]"
        if token[0] == "[":
            return "[" + _IN_BRACKETS.sub(lambda inner: _escape(inner[0], classes), token[1:])
        if token == r"\b" or (new := _escape(token, classes)) == token:
            return token
        return f"[{new}]"

    return _TOKEN.sub(outside, pattern)


def _escape(token: str, classes: str) -> str:
    """Respell one token as it would stand between brackets."""
    if token == "[":  # the validator would open a nested class
        return r"\["
    if token[1] in classes:
        ranges = _CLASSES[token[1].lower()]
        if not token[1].islower():
            ranges = _all_but(ranges)
        return "".join(_range(*pair) for pair in ranges)
    if token[1] == "u" and "-" in token:  # no text holds half a pair; nor, in practice, the last code point
        return _character(_LAST)
    if len(token) == len(r"\ud83d\ude00"):
        return bytes.fromhex(token.replace(r"\u", "")).decode("utf-16-be")
    return {r"\0": _character(0), r"\b": _character(8)}.get(token, token)


def _all_but(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    starts = [0, *(last + 1 for _, last in ranges)]
    ends = [*(first - 1 for first, _ in ranges), _LAST]
    return list(zip(starts, ends, strict=True))


def _range(first: int, last: int) -> str:
    if first == last:
        return _character(first)
    return f"{_character(first)}-{_character(last)}"


def _character(code: int) -> str:
    if code < 0x80 and chr(code).isalnum():
        return chr(code)
    return f"\\u{{{code:x}}}"
