"""This module writes source as a person would have typed it."""

import io
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from firedrill.model.record import Record
from firedrill.model.values import Json
from firedrill.source.reading.shorthand import REFERENCES


def short_form(value: Any) -> Json:
    """Return records as JSON, with `id` first, references as one string, and no defaults."""
    if isinstance(value, list):
        return [short_form(item) for item in value]
    if not isinstance(value, Record):
        return value
    if type(value) in REFERENCES and "faultId" not in value:
        return str(value)
    names = dict(zip(value.__struct_encode_fields__, value.__struct_fields__, strict=True))
    plain = value.to_dict()
    keys = sorted(plain, key=lambda key: key != "id")
    return {key: short_form(getattr(value, names[key])) if key in names else plain[key] for key in keys}


def yaml_text(document: Json) -> str:
    """Lay a document out as `firedrill format` would. A list comes indented, ready to go under a key."""
    yaml = YAML()
    written = io.StringIO()
    yaml.default_flow_style = None
    yaml.width = 2**30
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.add_representer(type(None), lambda to, _: to.represent_scalar("tag:yaml.org,2002:null", "null"))
    yaml.dump(_styled(document), written)
    return written.getvalue()


def _styled(value: Json) -> Json:
    """Copy a value with its strings styled. Copying keeps one that occurs twice from being written as an alias."""
    if isinstance(value, dict):
        return {_text(key, may_be_block=False): _styled(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_styled(item) for item in value]
    if isinstance(value, str):
        return _text(value, may_be_block=True)
    return value


def _text(text: str, *, may_be_block: bool) -> Json:
    if text[:1].isalpha() and text.isprintable() and not set(text) & set(":?"):
        return text
    is_prose = "\n" in text.rstrip() and text[:1].isalnum() and text.replace("\n", "").isprintable()
    if may_be_block and is_prose:
        return LiteralScalarString(text)
    return DoubleQuotedScalarString(text)
