"""Decide what is secret: by a field's or a variable's name, by a mark in a schema, or by its place in a URL."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from firedrill.model.values import Json

_WORDS = re.compile(r"[A-Z]+[a-z0-9]*|[a-z0-9]+")
_SENSITIVE = frozenset({"authorization", "cookie", "credential", "passwd", "password", "secret", "token"})
_PLAIN_NAME = re.compile(
    r"HOME|LANG|LANGUAGE|LC_\w+|TZ|TERM|USER|SHELL|PWD|TMPDIR|VIRTUAL_ENV|\w*PATH"
    r"|(\w+_)?(MODEL|REGION|DIR|ENV|ENVIRONMENT|LEVEL|MODE|VERSION)"
)
_URL_PASSWORD = re.compile(r"[\w+]+://[^:/@]*:([^@/]+)@")
_URL_NAME = re.compile(r"(\w+_)?(URL|URI|ENDPOINT|BASE|HOST|PROXY)")

# Every sensitive name has one of these in it, or "key" and one of the kinds.
_HINTS = (b"authorization", b"cookie", b"credential", b"passw", b"secret", b"token")
_KEY_KINDS = (b"api", b"access", b"private")


@lru_cache(maxsize=4096)
def is_sensitive_name(name: str) -> bool:
    words = {word.lower() for word in _WORDS.findall(name)}
    return bool(words & _SENSITIVE) or ("key" in words and bool(words & {"api", "access", "private"}))


def is_plain_variable(name: str, value: str) -> bool:
    """Say whether a variable that was mapped for an agent is plainly no secret."""
    if is_sensitive_name(name):
        return False
    name = name.upper()
    return bool(_PLAIN_NAME.fullmatch(name) or (_URL_NAME.fullmatch(name) and not set(value) & set("@?")))


def secrets_in(environment: Mapping[str, str]) -> Iterator[str]:
    for name, value in environment.items():
        if is_sensitive_name(name) or (name.upper().endswith("KEY") and len(value) >= 16):
            yield value
        elif "@" in value and (url := _URL_PASSWORD.match(value)):
            yield url[1]


def may_have_sensitive_name(json_text: bytes) -> bool:
    """Rule out most JSON at a glance, which is far quicker than reading its keys."""
    has = json_text.lower().__contains__
    return any(map(has, _HINTS)) or (has(b"key") and any(map(has, _KEY_KINDS)))


def is_marked(schema: Json) -> bool:
    """Say whether a property's schema says that it is sensitive."""
    if not isinstance(schema, dict):
        return False
    marked = schema.get("writeOnly") is True or schema.get("x-firedrill-sensitive") is True
    # An optional field of a typed Tool carries its marks on one branch.
    branches = [branch for key in ("anyOf", "oneOf", "allOf") for branch in schema.get(key, ())]
    return marked or schema.get("format") == "password" or any(map(is_marked, branches))
