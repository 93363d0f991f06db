"""Reads unquoted YAML scalars. Each function raises ValueError for one that would be misread."""

import math
import re
from functools import lru_cache

import yaml

from firedrill.model.values import INTEGERS, Json
from firedrill.source.syntax.errors import fits_64_bits

_WORDS = {
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
    **dict.fromkeys(["null", "Null", "NULL", "~", ""]),
}
_NUMBER = re.compile(
    r"(?P<padded>[-+]?0[0-9]+)|(?P<whole>[-+]?[0-9]+)|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<real>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<endless>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)
_TAGGED = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
CORE_TAG = "tag:yaml.org,2002:"


@lru_cache(maxsize=4096)
def core(text: str) -> Json:
    """Read a scalar by YAML 1.2's core schema."""
    if text in _WORDS:
        return _WORDS[text]
    number = _NUMBER.fullmatch(text)
    if not number:
        return text
    if number.lastgroup == "padded":
        raise ValueError(f"{text[:40]} would lose its leading zero as a number")
    if number.lastgroup == "whole" and fits_64_bits(text):
        return int(text)
    if number.lastgroup == "based" and int(text, 0) in INTEGERS:
        return int(text, 0)
    if number.lastgroup == "real" and math.isfinite(float(text)):
        return float(text)
    raise ValueError(f"{text[:40]} is not a number that 64 bits can hold")


def legacy(text: str) -> Json:
    """Read a scalar by YAML 1.1, for a file that asks for it. Dates stay text."""
    if text in ("y", "Y", "n", "N"):
        return text in "yY"
    loader = yaml.SafeLoader("")
    tag = loader.resolve(yaml.ScalarNode, text, (True, False))
    if tag.removeprefix(CORE_TAG) not in _TAGGED:
        return text
    value = loader.construct_object(yaml.ScalarNode(tag, text))
    if (isinstance(value, int) and value not in INTEGERS) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError(f"{text[:40]} is not a number that 64 bits can hold")
    return value


def tagged(text: str, tag: str) -> Json:
    name = tag.removeprefix(CORE_TAG)
    if name in ("str", "!"):
        return text
    if name not in _TAGGED:
        raise ValueError(unknown_tag(tag))
    if type(value := core(text)) not in _TAGGED[name]:
        raise ValueError(f'"{text[:40]}" is not what its tag !!{name} says')
    return value


def unknown_tag(tag: str) -> str:
    return f"the tag {tag.replace(CORE_TAG, '!!')} means nothing here"


def key_text(text: str, value: Json) -> str:
    """Turn a scalar into a JSON key, which is text. A number stays as it was typed."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else text
