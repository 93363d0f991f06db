"""Parses YAML 1.2, straight from the events of PyYAML's parser."""

import re
from collections.abc import Callable
from typing import Any

import yaml
from yaml.events import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from firedrill.model.errors import did_you_mean
from firedrill.model.places import Extent, TextNode
from firedrill.model.values import MAX_DEPTH, Json, JsonObject, NotJsonError, canonical
from firedrill.source.syntax import yaml_scalars
from firedrill.source.syntax.errors import (
    MAX_MISTAKES,
    QUOTE_IT,
    TOO_DEEP,
    ParseError,
    SyntaxMistake,
    code_fence,
    repeated_key,
)

MAX_ALIAS_USES = 99
MAX_EXPANSION = 16 * 2**20  # characters that a file's aliases may stand for

_RESAVE = 'Save the file as UTF-8. To mean that character, write it as "\\uXXXX" between double quotes.'
_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_ESCAPED_PAIR = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD]")  # an emoji, as JSON writers spell it


def parse(text: str) -> Json:
    reader = _ValueBuilder()
    try:
        value = canonical(reader.document(text))
    except yaml.MarkedYAMLError as error:
        reader.mistakes.append(_explained(text, error))
    except yaml.reader.ReaderError as error:
        at = max(text.find(chr(error.character)), 0)
        reader.mistakes.append(
            SyntaxMistake((at, at + 1), f"YAML does not allow the character U+{error.character:04X}", _RESAVE)
        )
    except NotJsonError as error:
        reader.mistakes.append(SyntaxMistake((0, 0), f"once its aliases are expanded, {error}"))
    if reader.mistakes:
        raise ParseError(*reader.mistakes[:MAX_MISTAKES])
    return value


def _events(text: str) -> Callable[[], Any]:
    """Return the function that gives a text's next event. The fast C parser refuses an escaped surrogate pair."""
    if not _ESCAPED_PAIR.search(text):
        return _Parser(text).get_event
    parser: Any = yaml.BaseLoader(text)

    def next_event() -> Any:
        if type(event := parser.get_event()) is ScalarEvent:
            event.value = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return event

    return next_event


class _ValueBuilder:
    """Builds a document's value from events, and collects its mistakes."""

    def __init__(self) -> None:
        self.plain: Any = yaml_scalars.core
        self.mistakes: list[SyntaxMistake] = []
        self.anchors: dict[str, tuple[Json, int]] = {}  # each value, and its characters with aliases expanded
        self.uses: dict[str, int] = {}
        self.expansion = 0

    def document(self, text: str) -> Json:
        self.next = _events(text)
        self.next()
        start = self.next()
        if isinstance(start, yaml.StreamEndEvent):
            raise ParseError(SyntaxMistake((0, 0), "the file is empty"))
        if start.version == (1, 1):
            self.plain = yaml_scalars.legacy
        value = self.value(self.next(), 0)
        self.next()
        if not isinstance(second := self.next(), yaml.StreamEndEvent):
            self.mistake(second, "a second document starts here", "Give each document a file of its own.")
        return value

    def value(self, event: Any, depth: int) -> Json:
        kind = type(event)
        if kind is AliasEvent:
            return self.alias(event)
        expansion = self.expansion
        end = event
        if kind is ScalarEvent:
            value = self.scalar(event)
        elif depth == MAX_DEPTH:
            raise ParseError(SyntaxMistake(_extent(event), TOO_DEEP))
        else:
            if event.tag and event.tag.removeprefix(yaml_scalars.CORE_TAG) not in ("map", "seq", "!"):
                self.mistake(event, yaml_scalars.unknown_tag(event.tag), "Remove the tag.")
            if kind is MappingStartEvent:
                value, end = self.mapping(depth + 1)
            else:
                value, end = self.sequence(depth + 1)
        if event.anchor:
            size = end.end_mark.index - event.start_mark.index + self.expansion - expansion
            self.anchors[event.anchor] = (value, size)
        return value

    def scalar(self, event: Any) -> Json:
        try:
            if event.tag:
                return yaml_scalars.tagged(event.value, event.tag)
            return event.value if event.style else self.plain(event.value)
        except ValueError as error:
            remedy = "Remove the tag, or put it all in quotes." if event.tag else QUOTE_IT
            self.mistake(event, str(error), remedy)
            return event.value

    def sequence(self, depth: int) -> tuple[list[Json], Any]:
        items = []
        while type(event := self.next()) is not SequenceEndEvent:
            items.append(self.value(event, depth))
        return items, event

    def mapping(self, depth: int) -> tuple[JsonObject, Any]:
        members: JsonObject = {}
        merged = None
        while type(event := self.next()) is not MappingEndEvent:
            key = self.value(event, depth)
            if type(key) is not str:
                key = self.key_text(event, key)
            value = self.value(self.next(), depth)
            if key == "<<" and type(event) is ScalarEvent and not (event.style or event.tag):
                if merged is not None:
                    self.mistake(event, 'the key "<<" is repeated', "Merge several at once: <<: [*first, *second]")
                merged = self.merged(event, value)
            elif key in members:
                self.mistakes.append(repeated_key(_extent(event), key))
            else:
                members[key] = value
        if merged:
            return merged | members, event
        return members, event

    def key_text(self, event: Any, key: Json) -> str:
        if isinstance(key, list | dict):
            self.mistake(event, "a key must be text", "If this is text that starts with { or [, put it in quotes.")
        return yaml_scalars.key_text(getattr(event, "value", str(key)[:100]), key)

    def merged(self, event: Any, value: Json) -> JsonObject:
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            self.mistake(event, '"<<" merges a mapping, or a list of them', 'To use it as a key, write "<<" in quotes.')
            return {}
        return {key: item for source in reversed(sources) for key, item in source.items()}

    def alias(self, event: Any) -> Json:
        name = event.anchor
        if name not in self.anchors:
            remedy = did_you_mean(name, self.anchors) or f"Define &{name} first; if this is text, put it in quotes."
            raise ParseError(
                SyntaxMistake(_extent(event), f"*{name} names no anchor that is complete by this point", remedy)
            )
        self.uses[name] = self.uses.get(name, 0) + 1
        value, size = self.anchors[name]
        self.expansion += size
        if self.uses[name] > MAX_ALIAS_USES or self.expansion > MAX_EXPANSION:
            limits = f"An anchor may be used {MAX_ALIAS_USES} times, and aliases may add {MAX_EXPANSION >> 20} MiB."
            raise ParseError(
                SyntaxMistake(_extent(event), f"*{name} is used too much", f"{limits} Put rows in a data file.")
            )
        return value

    def mistake(self, event: Any, message: str, suggestion: str) -> None:
        self.mistakes.append(SyntaxMistake(_extent(event), message, suggestion))


def _extent(marked: Any) -> Extent:
    return marked.start_mark.index, marked.end_mark.index


def _explained(text: str, error: yaml.MarkedYAMLError) -> SyntaxMistake:
    context = error.context or ""
    mark = error.problem_mark
    at = mark.index if mark else 0
    line = text[text.rfind("\n", 0, at) + 1 : at + 1]
    if "nesting depth" in str(error.problem):  # the parser's own limit, which it meets as it looks ahead
        return SyntaxMistake((at, at + 1), TOO_DEEP)
    if text.startswith("```", at):
        return code_fence(at)
    if "\t" in line and not line.strip():
        return SyntaxMistake((at, at + 1), "YAML cannot be indented with tabs", "Indent with spaces.")
    # Such a space is noticed only when the line after it makes no sense.
    space = text.find("\xa0", text.rfind("\n", 0, max(at - len(line), 0)) + 1, at + 1)
    if space >= 0:
        return SyntaxMistake((space, space + 1), "this is a no-break space (U+00A0)", "Type an ordinary space instead.")
    opened = error.context_mark
    if opened and ("flow" in context or "quoted" in context or "simple key" in context):
        where = "" if opened.line == getattr(mark, "line", 0) else f" by line {getattr(mark, 'line', 0) + 1}"
        message = f"this is not YAML: {context}, {error.problem}{where}"
        return SyntaxMistake(
            (opened.index, opened.index + 1), message, "Look for a missing bracket, quote, comma or colon."
        )
    remedy = 'Check the indentation, and put quotes around text that holds ": " or starts with a symbol.'
    return SyntaxMistake((at, at + 1), f"this is not YAML: {error.problem}", remedy)


def outline(text: str) -> TextNode:
    """Return the root node of a text that `parse` accepted. What an alias stands for is found at its anchor."""
    next_event = _events(text)
    anchors: dict[str, TextNode] = {}

    def node(event: Any, key: Extent | None) -> TextNode:
        kind = type(event)
        if kind is AliasEvent:
            return TextNode(_extent(event), key, anchors[event.anchor].children)
        end = event
        members = {}
        if kind is not ScalarEvent:
            while not isinstance(end := next_event(), yaml.CollectionEndEvent):
                if kind is MappingStartEvent:
                    name = node(end, None)
                    members[getattr(end, "value", "")] = node(next_event(), name.extent)
                else:
                    members[len(members)] = node(end, None)
        found = TextNode((event.start_mark.index, end.end_mark.index), key, lambda: _with_merged(members))
        if event.anchor:
            anchors[event.anchor] = found
        return found

    next_event()  # the stream's start
    next_event()  # the document's
    return node(next_event(), None)


def _with_merged(members: dict[str | int, TextNode]) -> dict[str | int, TextNode]:
    if "<<" not in members:
        return members
    return {**members["<<"].children(), **members}
