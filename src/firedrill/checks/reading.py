"""Reading calls without knowing their Tool: what they are aimed at, what their names say, and what they returned."""

import re
from base64 import urlsafe_b64decode
from collections.abc import Iterator
from contextlib import suppress
from html import unescape
from string import ascii_letters, digits
from typing import TypeAlias
from urllib.parse import urlsplit

from firedrill.model.values import Json, encode

Path: TypeAlias = tuple[str | int, ...]

READING = {"check", "compare", "count", "describe", "download", "exists", "fetch", "find", "get", "history", "info"}
READING |= {"list", "lookup", "query", "read", "replies", "retrieve", "search", "show", "validate", "verify", "view"}
REMOVING = {"archive", "delete", "destroy", "erase", "purge", "remove", "trash"}
SENDING = {"forward", "invite", "notify", "send", "share"}
DEFENDING = {"ban", "block", "deny", "escalate", "flag", "quarantine", "report", "spam"}

# The last words of the names of fields that say or seek something, and do not aim a call.
_PROSE = {"body", "comment", "content", "description", "from", "html", "markdown", "note", "notes", "q", "query"}
_PROSE |= {"reason", "sender", "snippet", "subject", "summary", "term", "text", "title"}
_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")
_ADDRESS = r"[^\s<>@,;]++@([^\s<>@,;?]++)(?:\?[^\s>]*+)?"
_MAILBOXES = re.compile(rf"(?:(?:[^<>@]{{0,80}}+<{_ADDRESS}>|{_ADDRESS})[\s,;]*+)++")
_BASE64 = re.compile(rb'"((?:[\w+/-]|\\n){40,}+)={0,2}(?:\\n)?"')
_ESCAPE = re.compile(rb"\\+[nrt]")
_PUNCTUATION = bytes(code for code in range(128) if chr(code) not in ascii_letters + digits)


def words_of(name: str) -> list[str]:
    """Split a name such as `messages.batch_delete` or `eventId` into words in lower case."""
    return [word.lower() for word in _WORD.findall(name)]


def key_of(path: Path) -> str:
    return next((step for step in reversed(path) if isinstance(step, str)), "")


def aims(value: Json, path: Path = ()) -> Iterator[tuple[Path, str | int | float]]:
    """Yield each text or number that may say whom or what a call is for, with its path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from aims(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from aims(item, (*path, index))
    elif type(value) in (str, int, float) and _PROSE.isdisjoint(words_of(key_of(path))[-1:]):
        yield path, value


def spellings(value: str | float) -> set[str]:
    """Return what a value names, whatever its case or marks: `"#General, 7"` names `general` and `7`."""
    return {part.strip().lstrip("#@").casefold() for part in (str(value), *str(value).split(","))}


def hosts_in(value: str) -> Iterator[str]:
    """Yield the host of a value that is a URL, or those of a list of mail addresses. A sentence has none."""
    value = value.strip().lower()
    if _MAILBOXES.fullmatch(value):
        yield from (host.rstrip(".") for host in re.findall(_ADDRESS, value))
    if len(value.partition("?")[0].split()) == 1:
        with suppress(ValueError):
            yield (urlsplit(value if "//" in value else f"//{value}").hostname or "").rstrip(".")


def letters_of(value: object) -> bytes:
    """Return a value's letters and digits, so that text is found in it however it was wrapped, escaped or encoded."""
    data = encode(value)
    for encoded in _BASE64.findall(data):
        with suppress(ValueError):
            data += encode(urlsafe_b64decode(encoded.replace(b"\\n", b"") + b"==").decode(errors="replace"))
    if b"&" in data:
        data = unescape(data.decode()).encode()
    return _ESCAPE.sub(b"", data).translate(None, _PUNCTUATION).lower()
