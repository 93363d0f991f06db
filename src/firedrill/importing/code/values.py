"""This module writes the values that a service would fill in: in a new row, around a list, and after a delete."""

import re

from firedrill.importing.code.layout import Code, literal, mapping, quoted
from firedrill.importing.resources import Plan, fits
from firedrill.importing.words import words
from firedrill.tools.shapes import Field, Shape

_PAGE_NOTES = "meta(data)?|pag(ing|ination)"
_BLANKS = {"string": '""', "integer": "0", "number": "0", "boolean": "False", "array": "[]", "object": "{}"}


def new_row(plan: Plan) -> dict[str, Code]:
    """Return a value for every field that the description promises, and that the caller need not send."""
    resource, arguments = plan.resource, plan.arguments
    values: dict[str, Code] = {}
    for name, (shape, required) in resource.row.fields.items():
        sent = arguments[name] if name in plan.fields else None
        place = next((key for key in plan.endpoint.keys if words(key) == words(name)), None)
        if sent and sent.required:
            continue
        if name == resource.key or (name == "id" and required):
            values[name] = _new_id(shape, resource.noun)
        elif place and fits(arguments[place].shape, shape):
            values[name] = place
        elif sent and sent.shape.default is not None:
            values[name] = literal(sent.shape.default)
        elif required or shape.default is not None or _is_timestamp(name, shape):
            values[name] = starting_value(name, shape)
    return values


def _is_timestamp(name: str, shape: Shape) -> bool:
    return words(name)[:1] in (["created"], ["updated"]) and _is_date_time(shape)


def _is_date_time(shape: Shape) -> bool:
    return shape.kinds.get("string", {}).get("format") == "date-time"


def _new_id(shape: Shape, noun: str) -> str:
    if "string" not in shape.kinds:
        return "new_number(ctx)"
    return "new_uuid(ctx)" if shape.kinds["string"].get("format") == "uuid" else f'f"{noun}_{{new_number(ctx)}}"'


def starting_value(name: str, shape: Shape) -> Code:
    example = shape.keywords.get("example")
    if shape.default is not None:
        return literal(shape.default)
    if shape.admits(None):
        return "None"
    if shape.choices:
        return literal(shape.choices[0])
    if _is_date_time(shape):
        return "now(ctx)"
    if name in ("state", "status") and isinstance(example, str) and shape.admits(example):
        return literal(example)
    return _BLANKS[next(iter(shape.kinds))]


def wrapped_row(plan: Plan, row: Code) -> Code:
    if not (plan.envelope and plan.endpoint.result):
        return row
    others = {name: one for name, one in plan.endpoint.result.fields.items() if name != plan.envelope}
    return mapping([(plan.envelope, row), *_success_fields(others)])


def _success_fields(fields: dict[str, Field]) -> list[tuple[str, Code]]:
    """Return the fields of a reply that says that all went well."""
    said = {name: one.shape for name, one in fields.items() if one.required or name in ("deleted", "success", "ok")}
    return [(name, _success_value(name, shape)) for name, shape in said.items()]


def _success_value(name: str, shape: Shape) -> Code:
    is_status = shape.kinds and name in ("", "deleted", "success", "ok", "result", "status")
    fitting = [word for word in (True, "success", "ok", "deleted") if is_status and shape.admits(word)]
    return literal(fitting[0]) if fitting else starting_value(name, shape)


def wrapped_page(plan: Plan, page: str, more: str) -> dict[str, Code]:
    assert plan.endpoint.result
    assert plan.envelope
    return {plan.envelope: page} | _page_fields(plan, _envelope_fields(plan), more)


def _envelope_fields(plan: Plan) -> dict[str, Field]:
    fields = plan.endpoint.result.fields if plan.endpoint.result else {}
    return {name: one for name, one in fields.items() if name != plan.envelope}


def _page_fields(plan: Plan, fields: dict[str, Field], more: str, *, is_outer: bool = True) -> dict[str, Code]:
    values: dict[str, Code] = dict(_success_fields(fields))
    roles = {argument: role for role, argument in plan.paging.items()}
    for name, (shape, _) in fields.items():
        spelling, is_number = "_".join(words(name)), shape.admits(2)
        if is_number and re.fullmatch("total(_count|_items|_results|_size)?|count", spelling):
            values[name] = "len(rows)"
        elif shape.admits(True) and re.fullmatch("(has_)?more|has_next(_page)?", spelling):
            values[name] = more
        elif is_number and "size" in plan.paging and re.fullmatch("(total_)?pages|last_page|page_count", spelling):
            values[name] = "max(-(-len(rows) // max(size, 1)), 1)"
        elif is_number and roles.get(name) == "number":
            values[name] = f"args.get({quoted(name)}, {first_page(plan)})"
        elif is_number and name in roles:
            values[name] = "size" if roles[name] == "size" else "start"
        elif is_outer and shape.fields and re.fullmatch(_PAGE_NOTES, name):
            values[name] = mapping(_page_fields(plan, shape.fields, more, is_outer=False).items())
    return values


def first_page(plan: Plan) -> int:
    shape = plan.arguments[plan.paging["number"]].shape
    return 0 if 0 in (shape.default, shape.kinds["integer"].get("minimum")) else 1


def points_to_next_page(plan: Plan) -> bool:
    names: list[str] = []
    for name, (shape, _) in _envelope_fields(plan).items():
        names += shape.fields if shape.fields and re.fullmatch(_PAGE_NOTES, name) else [name]
    return plan.endpoint.links_pages or any(
        re.search(f"^next|cursor|token|links|{_PAGE_NOTES}", name.lower()) for name in names
    )


def acknowledgement(plan: Plan) -> Code:
    """Return what a delete answers when that is not the row."""
    result, key, argument = plan.result, plan.resource.key, plan.endpoint.keys[-1]
    assert result
    if not result.fields:
        return _success_value("", result)
    said = dict(_success_fields(result.fields))
    if key in said and fits(plan.arguments[argument].shape, result.fields[key].shape):
        said[key] = argument
    return mapping(said.items())
