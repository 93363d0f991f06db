"""This module writes what a service fills in: the fields of a new row, and those of a reply around its rows."""

import re

from firedrill.importing.code.layout import Code, call, literal, mapping, quoted
from firedrill.importing.resources import Plan, fits, is_read_only
from firedrill.importing.words import words
from firedrill.tools.shapes import Field, Shape

_PAGE_NOTES = "meta(data)?|pag(ing|ination)"
_BLANKS = {"string": '""', "integer": "0", "number": "0", "boolean": "False", "array": "[]", "object": "{}"}
_NOW = {"date-time": "now(ctx)", "date-time-rfc-2822": 'now(ctx, "%a, %d %b %Y %H:%M:%S +0000")'}
_FIRST_STATUSES = {"new", "open", "opened", "created", "active", "queued", "triggered", "todo"}
_OPTIONAL_STATUSES = {"draft", "pending", "incomplete"}  # a service may start a row in one of these, or skip it


def new_row(plan: Plan) -> dict[str, Code]:
    """Return a value for every field that the description promises, and that the caller need not send."""
    resource = plan.resource
    arguments = plan.arguments
    values: dict[str, Code] = {}
    for name, (shape, required) in resource.row.fields.items():
        sent = arguments[name] if name in plan.fields else None
        place = next((key for key in plan.endpoint.keys if words(key) == words(name)), None)
        if sent and sent.required:
            continue
        if name == resource.key or (name == "id" and required):
            values[name] = _new_id(shape)
        elif place and fits(arguments[place].shape, shape):
            values[name] = place
        elif sent and sent.shape.default is not None:
            values[name] = literal(sent.shape.default)
        elif {"created", "updated"} & set(words(name)) and _format(shape) in _NOW:
            values[name] = _NOW[_format(shape)]
        elif _is_chosen_by_service(name, resource.row.fields[name]):
            values[name] = _first_choice(name, shape)
        elif required or shape.default is not None or _is_worked_out(resource.row.fields[name]):
            values[name] = starting_value(name, shape)
    return values


def _is_chosen_by_service(name: str, one: Field) -> bool:
    """Say whether a new row gets a status, or one of several values, for which the description has no default."""
    shape = one.shape
    if shape.default is not None:
        return False
    is_promised = one.required and not shape.admits(None)
    if _is_status(name):
        return bool(shape.choices) or (is_promised and "string" in shape.kinds)
    return is_promised and len(shape.choices) > 1


def _is_status(name: str) -> bool:
    return words(name) in (["state"], ["status"])


def _first_choice(name: str, shape: Shape) -> Code:
    """Return the one value that a new row can have, or else code that makes the attempt inconclusive."""
    choices = shape.choices
    if _is_status(name) and len(choices) != 1:
        named = choices or [shape.keywords.get("example")]
        choices = [choice for choice in named if str(choice).lower() in _FIRST_STATUSES | _OPTIONAL_STATUSES]
        if any(choice.lower() in _OPTIONAL_STATUSES for choice in choices):
            choices = []
    if len(choices) == 1:
        return literal(choices[0])
    return _as_sent(name)


def _as_sent(name: str) -> Code:
    return call("as_sent", "args", quoted(name))


def unknown_fields(plan: Plan) -> list[str]:
    """Return the fields of a new row whose value the description leaves open."""
    return [name for name, value in new_row(plan).items() if value == _as_sent(name)]


def _is_worked_out(one: Field) -> bool:
    """Say whether a field is one that clients look up in a new row, such as its link, and a blank is no guess at it."""
    is_plain = bool(one.shape.kinds) and one.shape.kinds.keys() <= {"string", "integer", "number", "null"}
    return is_read_only(one) and is_plain and not (one.shape.choices or _format(one.shape).startswith("date"))


def _format(shape: Shape) -> str:
    return str(shape.kinds.get("string", {}).get("format"))


def _new_id(shape: Shape) -> str:
    if "string" not in shape.kinds:
        return "new_number(ctx)"
    if shape.kinds["string"].get("format") == "uuid":
        return "new_uuid(ctx)"
    pattern = str(shape.kinds["string"].get("pattern"))
    if prefixed := re.fullmatch(r"\^\(?([A-Za-z]+)[\w|)]*\[0-9a-f(A-F)?\]\{([1-9][0-9])\}\$", pattern):
        return f'f"{prefixed[1]}{{new_number(ctx):0{prefixed[3]}x}}"'
    return "str(new_number(ctx))"  # digits, since a path may call an integer what a row calls a string


def starting_value(name: str, shape: Shape) -> Code:
    if shape.default is not None:
        return literal(shape.default)
    if shape.admits(None):
        return "None"
    if shape.choices:
        return literal(shape.choices[0])
    if _format(shape) in _NOW:
        return _NOW[_format(shape)]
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
    if fitting:
        return literal(fitting[0])
    return starting_value(name, shape)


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
        spelling = "_".join(words(name))
        is_number = shape.admits(2)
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
    if 0 in (shape.default, shape.kinds["integer"].get("minimum")):
        return 0
    return 1


def points_to_next_page(plan: Plan) -> bool:
    names: list[str] = []
    for name, (shape, _) in _envelope_fields(plan).items():
        if shape.fields and re.fullmatch(_PAGE_NOTES, name):
            names += shape.fields
        else:
            names.append(name)
    return plan.endpoint.links_pages or any(
        re.search(f"^next|cursor|token|links|{_PAGE_NOTES}", name.lower()) for name in names
    )


def acknowledgement(plan: Plan) -> Code:
    """Return what a delete answers when that is not the row."""
    result = plan.result
    key = plan.resource.key
    argument = plan.endpoint.keys[-1]
    assert result
    if not result.fields:
        return _success_value("", result)
    said = dict(_success_fields(result.fields))
    if key in said and fits(plan.arguments[argument].shape, result.fields[key].shape):
        said[key] = argument
    return mapping(said.items())
