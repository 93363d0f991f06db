"""Routes' path templates, such as `/orders/{id}`, `/Messages/{sid}.json` and `/contents/{path:path}`."""

import re
from functools import cached_property, lru_cache

PARAMETER = re.compile(r"\{([A-Za-z_][A-Za-z0-9_]*)(:path)?\}")
SEPARATOR = "\0"  # joins a request's decoded segments, which may hold slashes

_LITERAL, _PARTLY_LITERAL, _ONE_SEGMENT, _MANY_SEGMENTS, _END = range(5)


class PathTemplate:
    """Matches paths whose slashes are `SEPARATOR`. Of two that match, the one with the lower `rank` is meant."""

    def __init__(self, template: str) -> None:
        self._template = template.replace("/", SEPARATOR)
        self._start = self._template.partition("{")[0]

    def parameters(self, path: str) -> dict[str, str] | None:
        found = path.startswith(self._start) and self._pattern.fullmatch(path)  # most are never compiled
        if not found:
            return None
        return {name: value.replace(SEPARATOR, "/") for name, value in found.groupdict().items()}

    @cached_property
    def rank(self) -> list[int]:
        return [*map(_rank, self._template.split(SEPARATOR)), _END]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        start, *rest = PARAMETER.split(self._template)
        pattern = re.escape(start)
        for name, spans_segments, literal in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            character = "." if spans_segments else f"[^{SEPARATOR}]"
            pattern += f"(?P<{name}>{character}+){re.escape(literal)}"
        return re.compile(pattern, re.DOTALL)


path_template = lru_cache(maxsize=4096)(PathTemplate)


def _rank(segment: str) -> int:
    found = PARAMETER.search(segment)
    if not found:
        return _LITERAL
    if found[2]:
        return _MANY_SEGMENTS
    return _ONE_SEGMENT if found[0] == segment else _PARTLY_LITERAL
