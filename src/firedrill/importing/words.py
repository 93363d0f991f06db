"""These functions make Python names from the names in a description."""

import builtins
import keyword
import re
from collections.abc import Iterable

from firedrill.importing.code import helpers

MAX_NAME = 60

# What the generated module itself binds or uses.
RESERVED = {*keyword.kwlist, "tool", "ctx", "args", "row", "rows", "row_id", "start", "size", "str", "len", "max"}
RESERVED |= {"int", "float", "bool", "list", "dict", "l", "I", "O"}
RESERVED |= {"Annotated", "Literal", "Meta", "Required", "Tool", "TypedDict", "Unpack", *vars(helpers)}


def words(name: str) -> list[str]:
    """Split a name: `listHTTPHooks`, `list-http-hooks` and `list_http_hooks` give the same three words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z0-9]+", name)]


def snake(name: str, fallback: str) -> str:
    text = "_".join(words(name))[:MAX_NAME].rstrip("_")
    if text[:1].isalpha():
        return text
    return f"{fallback}_{text}".rstrip("_")


def pascal(name: str) -> str:
    return "".join(word.capitalize() for word in snake(name, "object").split("_"))


def singular(noun: str) -> str:
    for ending, replacement in (("ies$", "y"), ("(ss|x|ch|sh|tus)es$", r"\1"), ("(?<![su])s$", "")):
        if re.search(ending, noun):
            return re.sub(ending, replacement, noun)
    return noun


def plural(noun: str) -> str:
    noun = singular(noun)
    suffix = "es" if re.search("(s|x|ch|sh)$", noun) else "s"
    return re.sub(r"(?<=[^aeiou])y$", "ie", noun) + suffix


def is_spellable(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)) and name not in RESERVED


class Names:
    """Hands out each name once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    @classmethod
    def of_module(cls, parameters: Iterable[str]) -> "Names":
        return cls([*RESERVED, *dir(builtins), *parameters])

    def fresh(self, wanted: str) -> str:
        name = wanted
        number = 1
        while name in self._taken:
            number += 1
            name = f"{wanted}_{number}" if wanted.islower() else f"{wanted}{number}"
        self._taken.add(name)
        return name
