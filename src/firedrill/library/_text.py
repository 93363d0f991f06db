"""These helpers give the text of a file or of HTML, for a check to read, and its words, for a search."""

import re
from base64 import b64decode, b64encode
from html import unescape
from typing import Literal, TypeAlias

from firedrill import InvalidArguments

Encoding: TypeAlias = Literal["utf-8", "base64"]


def as_text(data: bytes) -> tuple[str, Encoding]:
    """Return the text that the bytes spell or, if they are not text, their base64."""
    try:
        if b"\0" not in data:
            return data.decode(), "utf-8"
    except UnicodeError:
        pass
    return b64encode(data).decode(), "base64"


def as_bytes(content: str, encoding: Encoding) -> bytes:
    if encoding == "utf-8":
        return content.encode()
    try:
        return b64decode("".join(content.split()), validate=True)
    except ValueError:
        raise InvalidArguments("content is not valid Base64") from None


def text_of(html: str) -> str:
    """Return the words of some HTML, with those that its styles hide."""
    spaced = re.sub(r"(?i)</?(br|div|h\d|li|p|td|title|tr)\b[^<>]*>", "\n", html)
    return unescape(re.sub(r"<[^<>]*>", "", spaced)).strip()


def words(text: str) -> str:
    """Return a text's words in lower case, each between spaces, so that `in` finds a word or a phrase."""
    return " ".join(["", *re.findall(r"\w+", text.lower()), ""])


def stems(text: str) -> str:
    """Return a text's `words` without their usual English endings."""
    return re.sub(r"(?<=\w{3})(e[sd]?|ing|(?<!s)s) ", " ", words(text))
