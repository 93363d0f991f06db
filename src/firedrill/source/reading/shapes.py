"""Converts a JSON value to a typed one with msgspec. Only a value that it refuses is walked to find every mistake."""

import re
from operator import ge, gt, le
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as types

from firedrill.model.errors import did_you_mean
from firedrill.model.places import Place, quoted
from firedrill.model.values import Json, JsonObject, brief, is_number
from firedrill.source.reading.shorthand import NULL, REFERENCES, expand
from firedrill.source.syntax.errors import QUOTE_IT

T = TypeVar("T")

_KINDS: dict[type, tuple[str, tuple[type, ...]]] = {
    types.BoolType: ("true or false", (bool,)),
    types.IntType: ("a whole number", (int,)),
    types.FloatType: ("a number", (int, float)),
    types.StrType: ("text", (str,)),
    types.ListType: ("a list", (list,)),
    types.DictType: ("a mapping", (dict,)),
    types.StructType: ("a mapping", (dict,)),
}
# Nothing refers to these, so a file without them can still be held to the other rules.
_DETACHABLE = frozenset({"title", "description", "seed", "allowIdle", "trials"})
_CHECK_LISTS = frozenset({"assertions", "invariants"})


def convert(value: Json, kind: type[T], at: Place) -> T | None:
    """Return the typed value or, after a mistake, what can be made of the rest, or None. `value` may be changed."""
    value = expand(value, kind)
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as refusal:
        errors = at.document.log.errors
        _fits(value, types.type_info(kind), at)
        if at.document.log.errors == errors:
            at.error(str(refusal))
    try:
        return msgspec.convert(expand(value, kind), kind)
    except msgspec.ValidationError:
        return None


def _fits(value: Json, shape: types.Type, at: Place) -> bool:
    """Report all that is wrong with a value, and mend what can be mended without inviting false errors later."""
    meaning = None
    if isinstance(shape, types.Metadata):
        meaning = (shape.extra_json_schema or {}).get("description")
        shape = shape.type
    if at.document.is_full or isinstance(shape, types.AnyType):
        return True
    if isinstance(shape, types.UnionType):
        return _fits_union(value, shape, at)
    if isinstance(shape, types.LiteralType):
        return _is_among(value, shape.values, at)
    if not _has_kind(value, shape):
        return _wrong_kind(value, [shape], at)
    if isinstance(shape, types.StructType):
        return _fits_struct(value, shape, at)
    fault = _bound_broken(value, shape, meaning)
    if fault:
        stray = isinstance(value, str) and value != value.strip()
        advice = "Remove the space around it." if stray else None
        at.error(f"{_name(at)} must {fault}", advice)
    return _members_fit(value, shape, at) and not fault


def _members_fit(value: Json, shape: types.Type, at: Place) -> bool:
    if isinstance(shape, types.DictType):
        parts = [(key, shape.key_type, key) for key in value] + [(v, shape.value_type, k) for k, v in value.items()]
        return all([_fits(part, wanted, at / key) for part, wanted, key in parts])  # noqa: C419 - every one reports
    if isinstance(shape, types.ListType):
        unfit = [index for index, item in enumerate(value) if not _fits(item, shape.item_type, at / index)]
        if at.steps[-1] not in _CHECK_LISTS:
            return not unfit
        for index in unfit:  # a stand-in keeps the other checks at their places
            value[index] = {"id": f"unreadable-{at.steps[-1]}-{index}", "kind": "state.unchanged"}
    return True


def _fits_struct(value: JsonObject, shape: types.StructType, at: Place) -> bool:
    fields = {field.encode_name: field for field in shape.fields}
    unknown = [key for key in value if key not in fields and key != shape.tag_field and shape.forbid_unknown_fields]
    renamed = [_mend_key(value, key, fields, at) for key in unknown]
    fits = True
    for key, field in fields.items():
        if key not in value and field.required:
            remedy = None
            if key == "schemaVersion":
                remedy = "Start the file with schemaVersion: 1."
            at.error(f'{_name(at)} needs "{key}"', remedy)
            fits = False
        elif key in value and key not in renamed and not _fits(value[key], field.type, at / key):
            if key in _DETACHABLE:
                del value[key]
            else:
                fits = False
    return fits and not any(renamed)


def _mend_key(value: JsonObject, key: str, fields: dict[str, Any], at: Place) -> str | None:
    """Report an unknown key, and move its value to the key that was meant, if one was."""
    absent = [name for name in fields if name not in value]
    suggestion = did_you_mean(key[:200], absent)
    (at / key).error(f"{_name(at)} has no key {quoted(key)}", suggestion or f"It takes: {', '.join(fields)}.", key=True)
    meant = next((name for name in absent if f'"{name}"' in (suggestion or "")), None)
    item = value.pop(key)
    if meant:
        value[meant] = item
    return meant


def _fits_union(value: Json, shape: types.UnionType, at: Place) -> bool:
    members = [member for member in shape.types if not isinstance(member, types.NoneType)]
    tagged = {member.tag: member for member in members if isinstance(member, types.StructType) and member.tag}
    if tagged and isinstance(value, dict):
        field = str(next(iter(tagged.values())).tag_field)
        if field not in value:
            at.error(f'{_name(at)} needs "{field}"', f"It is one of: {', '.join(map(str, tagged))}.")
            return False
        return _is_among(value[field], tuple(tagged), at / field) and _fits(value, tagged[value[field]], at)
    alike = [member for member in members if _has_kind(value, _bare(member))] or members
    if len(alike) == 1:
        return _fits(value, alike[0], at)
    return _wrong_kind(value, list(map(_bare, members)), at)


def _is_among(value: Json, allowed: tuple[Any, ...], at: Place) -> bool:
    if any(value == option and type(value) is type(option) for option in allowed):
        return True
    if at.steps[-1] == "schemaVersion":
        at.error(f"schemaVersion must be the number 1, not {_shown(value)}", code="FD1103")
    else:
        options = [str(option) for option in allowed]
        suggestion = did_you_mean(str(value)[:200], options) or f"It is one of: {', '.join(options)}."
        at.error(f"{_name(at)} cannot be {_shown(value)}", suggestion)
    return False


def _bare(shape: types.Type) -> types.Type:
    if isinstance(shape, types.Metadata):
        return shape.type
    return shape


def _has_kind(value: Json, shape: types.Type) -> bool:
    if isinstance(shape, types.LiteralType):
        return isinstance(value, str)
    return type(value) in _KINDS[type(shape)][1]


def _wrong_kind(value: Json, shapes: list[types.Type], at: Place) -> bool:
    wanted = " or ".join(dict.fromkeys(_KINDS.get(type(shape), ("text",))[0] for shape in shapes))
    if name_field := REFERENCES.get(getattr(shapes[0], "cls", object)):
        wanted = f"packageId.{name_field} as text, or a mapping of the two"
    suggestion = None
    if value is None or value is NULL:
        suggestion = "Give it a value, or remove it: an empty or null field does not count as left out."
    elif wanted == "text" and (is_number(value) or isinstance(value, bool)):
        suggestion = QUOTE_IT
    elif name_field and isinstance(value, str):
        suggestion = f"Put its Tool's id and a dot before it, as in {quoted('stripe.' + value)}."
    elif wanted == "a list" and not isinstance(value, list):
        suggestion = "Even a single item goes in a list: [item]."
    at.error(f"{_name(at)} must be {wanted}, not {_shown(value)}", suggestion)
    return False


def _bound_broken(value: Any, shape: Any, meaning: str | None) -> str | None:
    if isinstance(shape, types.IntType | types.FloatType):
        for words, limit, holds in (("at least", shape.ge, ge), ("more than", shape.gt, gt), ("at most", shape.le, le)):
            if limit is not None and not holds(value, limit):
                return f"be {words} {limit:,}, not {value}"
        return None
    unit = "characters" if isinstance(value, str) else "items"
    if getattr(shape, "min_length", None) and len(value) < shape.min_length:
        if shape.min_length == 1:
            return "not be empty"
        return f"have at least {shape.min_length} {unit}"
    if getattr(shape, "max_length", None) and len(value) > shape.max_length:
        return f"have at most {shape.max_length:,} {unit}, not {len(value):,}"
    if getattr(shape, "pattern", None) and not re.search(shape.pattern, value):
        return f"be {meaning or 'like ' + shape.pattern}, not {_shown(value)}"
    return None


def _name(at: Place) -> str:
    whole = "the file" if at.document.text else "it"
    *_, parent, last = ("", whole, *at.steps)
    return f"{parent}[{last}]" if isinstance(last, int) else last


def _shown(value: Json) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    if value is NULL:
        return "null"
    if isinstance(value, str):
        return quoted(value)
    return brief(value)
