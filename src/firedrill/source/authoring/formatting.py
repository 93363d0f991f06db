"""Formats source files in one way, without changing what they mean or losing a comment."""

import io
import shutil
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from firedrill.model.places import Declared
from firedrill.model.values import Json, brief, decode, encode, equal
from firedrill.source.project import CONFIG_NAME
from firedrill.source.reading.files import SHAPES
from firedrill.source.reading.reader import Reader, typed
from firedrill.source.reading.resources import Outline
from firedrill.source.syntax import yaml_text
from firedrill.source.syntax.errors import ParseError


def reformatted(root: Path) -> dict[str, str]:
    """Return the new text of each file that needs one. Raises SourceError if any has the wrong shape."""
    reader = Reader(root)
    outline = Outline(reader)
    worlds = [outline.world] if outline.world else []
    files = outline.listing.files | {"firedrill": [CONFIG_NAME], "world": worlds}
    loaded = [_load(reader, name, shape) for kind, shape in SHAPES.items() for name in files.get(kind, ())]
    if reader.log.errors:
        raise reader.log.failure()
    texts = {file.at.document.name: file.at.document.text for file in loaded if file}
    formatted = {name: _formatted(name, texts[name]) for name in sorted(texts)}
    return {name: text for name, text in formatted.items() if text != texts[name]}


def _load(reader: Reader, name: str, shape: type) -> Declared[Any] | None:
    """Read a file and check its shape. A drill with cases has a shape only once they are filled in."""
    document = reader.value(name)
    if document is None or (isinstance(document.spec, dict) and "cases" in document.spec):
        return document
    return typed(document, shape)


def extended(name: str, text: str, key: str, addition: Json) -> str | None:
    """Add a key to the top level of a text, or items to a list there. Return None if that would disturb the rest."""
    is_json = name.lower().endswith(".json")
    value = decode(text) if is_json else yaml_text.parse(text)
    extended = value[key] + addition if key in value else addition
    wanted = value | {key: extended}
    if is_json:
        return _formatted(name, encode(wanted).decode())
    heading = "" if key in value else f"\n{key}:"
    edits: list[Callable[[], str]] = [
        lambda: text.rstrip() + heading + _yaml_of(addition) + "\n",
        lambda: _round_trip(text, lambda document: document[key].extend(addition)),
    ]
    for edit in edits:
        with suppress(YAMLError, ParseError, ValueError, KeyError), warnings.catch_warnings(action="ignore"):
            new = edit()
            if equal(yaml_text.parse(new), wanted) and new.count("#") == text.count("#"):
                if "\r\n" not in text:
                    return new
                return new.replace("\r\n", "\n").replace("\n", "\r\n")
    return None


def _yaml_of(value: Json) -> str:
    if isinstance(value, list):
        return "".join(f"\n  - {brief(item, 10_000)}" for item in value)
    return f" {brief(value)}"


def rewrite(path: Path, text: str) -> None:
    """Replace a file by rename, so that a full disk cannot leave half of it."""
    path = path.resolve()
    draft = path.with_name(f".#{path.name}")
    try:
        draft.write_bytes(text.encode())
        shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _formatted(name: str, text: str) -> str:
    unix = text.replace("\r\n", "\n")
    new = msgspec.json.format(unix, indent=2) + "\n" if name.lower().endswith(".json") else _formatted_yaml(unix)
    return new.replace("\n", "\r\n") if "\r\n" in text else new


def _formatted_yaml(text: str) -> str:
    """Format YAML, unless ruamel would read the text differently or drop a comment."""
    with suppress(YAMLError, ParseError, ValueError, NotImplementedError), warnings.catch_warnings(action="ignore"):
        new = _round_trip(text)
        same_meaning = encode(yaml_text.parse(new)) == encode(yaml_text.parse(text))
        if same_meaning and new.count("#") == text.count("#") and _round_trip(new) == new:
            return new
    return text


def _round_trip(text: str, edit: Callable[[Any], object] = lambda document: None) -> str:
    yaml = YAML()
    written = io.StringIO()
    yaml.preserve_quotes = True
    yaml.width = 2**30  # lines are never folded
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.add_representer(type(None), lambda to, _: to.represent_scalar("tag:yaml.org,2002:null", "null"))
    document = yaml.load(text)
    edit(document)
    yaml.dump(document, written)
    return written.getvalue()
