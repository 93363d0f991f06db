"""This module writes the statements of a stateful handler, with the values that the service would fill in."""

import re
from collections.abc import Iterator, Mapping, Sequence

from firedrill.importing.code.layout import INDENT, Code, around, call, literal, mapping, quoted
from firedrill.importing.resources import Plan, Resource, fits, is_read_only, is_tag, shows_row
from firedrill.importing.words import words
from firedrill.tools.shapes import Field, Shape

_NEXT_PAGE = "Write how the reply points to the next page of rows."
_PAGE_NOTES = "meta(data)?|pag(ing|ination)"
_BLANKS = {"string": '""', "integer": "0", "number": "0", "boolean": "False", "array": "[]", "object": "{}"}
_NOW = {"date-time": "now(ctx)", "date-time-rfc-2822": 'now(ctx, "%a, %d %b %Y %H:%M:%S +0000")'}
_FIRST_STATUSES = {"new", "open", "opened", "created", "active", "queued", "triggered", "todo"}
_OPTIONAL_STATUSES = {"draft", "pending", "incomplete"}  # a service may start a row in one of these, or skip it
_CLASSES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "array": "list", "object": "dict"}


class Body:
    """Writes the statements of one operation's function, from its plan."""

    def __init__(self, plan: Plan, tables: Mapping[Resource, str]) -> None:
        self._plan = plan
        self._tables = tables
        self._table = tables[plan.resource]
        self._keys = plan.endpoint.keys
        self._arguments = plan.arguments

    @property
    def returns_row(self) -> bool:
        verb = self._plan.verb
        result = self._plan.result
        resource = self._plan.resource
        if verb == "list" or result is None or not shows_row(result, resource):
            return False
        return verb != "delete" or result.fields.keys() <= resource.row.fields.keys()

    def statements(self) -> list[Code]:
        verbs = {"create": self._create, "read": self._read, "delete": self._delete, "list": self._list}
        return [*self._preamble(), *verbs.get(self._plan.verb, self._update)()]

    def _preamble(self) -> Iterator[Code]:
        plan = self._plan
        parent = self._plan.resource.parent
        if plan.holder:
            yield call("args = unwrapped", "args", quoted(plan.holder))
        if plan.renames:
            yield call("args = renamed", "args", literal(plan.renames))
        if plan.unhandled:
            yield call("not_implemented", "args", *map(quoted, plan.unhandled))
        nullable = [name for name in (*plan.fields, *plan.paging.values()) if self._arguments[name].shape.admits(None)]
        kept = [name for name in nullable if self._stores_null(name)]
        if kept != nullable:
            yield call("args = given", "args", *map(quoted, kept))
        if plan.verb != "list":
            yield from self._conversions()
        if parent in self._tables and parent:
            lookup: Code = call("found", "ctx", self._tables[parent], self._row_id(self._keys[: parent.depth + 1]))
            if parent.noun == "account":
                yield f"if {self._tables[parent]}.count(ctx):  # else it is the caller's own account"
                lookup = around(INDENT, lookup)
            yield lookup

    def _conversions(self) -> Iterator[Code]:
        """Deal with the arguments that may be of a type which their field does not hold."""
        for name in self._plan.fields:
            sent = self._arguments[name].shape
            stored = self._plan.resource.row.fields[name].shape
            others = [kind for kind in sent.kinds if kind != "null" and not stored.admits_kind(kind)]
            if "string" in others and "array" in stored.kinds and stored.items.admits_kind("string"):
                others.remove("string")
                yield call("listed", "args", quoted(name))
            if others:
                yield call("not_of_type", "args", quoted(name), *(_CLASSES[kind] for kind in others))

    def _stores_null(self, name: str) -> bool:
        shape = self._arguments[name].shape
        row = self._plan.resource.row
        means_left_out = self._plan.verb == "list" or shape.keywords.get("default", ...) is None
        return not means_left_out and row.fields[name].shape.admits(None)

    def _row_id(self, keys: Sequence[str], last: str = "") -> str:
        if len(keys) == 1 and not last and list(self._arguments[keys[0]].shape.kinds) == ["string"]:
            return keys[0]
        parts = [*keys, last] if last else keys
        if len(parts) == 1:
            return f"str({parts[0]})"
        return 'f"' + "/".join(f"{{{key}}}" for key in parts) + '"'

    def _return(self, row: Code) -> Code:
        return around("return ", wrapped_row(self._plan, row))

    def _create(self) -> Iterator[Code]:
        row = mapping(new_row(self._plan).items(), "**args")
        yield "# The document does not say what the service fills in, so check these values."
        yield around("row: Any = ", row)
        yield f"row_id = str(row[{quoted(self._plan.resource.key)}])"
        stored_id = self._row_id(self._keys, "row_id") if self._keys else "row_id"
        yield call("insert", "ctx", self._table, stored_id, "row")
        if self.returns_row:
            yield self._return("row")

    def _read(self) -> Iterator[Code]:
        yield self._return(call("found", "ctx", self._table, self._row_id(self._keys)))

    def _update(self) -> Iterator[Code]:
        plan = self._plan
        key = self._plan.resource.key
        yield f"row_id = {self._row_id(self._keys)}"
        yield call("row: Any = found", "ctx", self._table, "row_id")
        tags = [name for name in plan.fields if name != key and is_tag(name, plan.resource)]
        if tags:
            yield call("args = without", "args", *map(quoted, tags))
        sent = {name: self._arguments[name] for name in plan.fields if name not in tags}
        if fixed := [name for name, one in sent.items() if name == key or is_read_only(one)]:
            yield call("unchanged", "args", "row", *map(quoted, fixed))
        yield from self._left_out({name: one for name, one in sent.items() if name not in fixed})
        yield "row |= args"
        yield call(f"{self._table}.put", "ctx", "row_id", "row")
        if self.returns_row:
            yield self._return("row")

    def _left_out(self, writable: dict[str, Field]) -> Iterator[Code]:
        """Deal with the fields, and the parts of fields, that an update does not send."""
        verb = self._plan.verb
        optional = [name for name, one in writable.items() if not one.required]
        objects = [name for name, one in writable.items() if "object" in one.shape.kinds]
        if verb == "replace" and optional:
            yield "# PUT replaces: what the caller leaves out is lost."
            yield call("row = without", "row", *map(quoted, optional))
            if fresh := {name: value for name, value in new_row(self._plan).items() if name in optional}:
                yield around("row |= ", mapping(fresh.items()))
        if verb == "put" and optional:
            yield "# Remove this if the service keeps the fields that a PUT leaves out."
            yield call("none_left_out", "args", "row", *map(quoted, optional))
        if verb != "replace" and objects:
            yield call("sent_whole", "args", "row", *map(quoted, objects))

    def _delete(self) -> Iterator[Code]:
        yield f"row_id = {self._row_id(self._keys)}"
        lookup = "row = found" if self.returns_row else "found"
        yield call(lookup, "ctx", self._table, "row_id")
        yield call(f"{self._table}.delete", "ctx", "row_id")
        if self._plan.endpoint.result:
            yield self._return("row" if self.returns_row else acknowledgement(self._plan))

    def _list(self) -> Iterator[Code]:
        plan = self._plan
        yield from self._list_defaults()
        prefix = []
        if self._keys:
            prefix = ['f"' + "".join(f"{{{key}}}/" for key in self._keys) + '"']
        rows = call("under", "ctx", self._table, *prefix)
        if plan.fields:
            rows = call("matching", rows, "args", *map(quoted, plan.fields))
        if not (plan.paging or plan.envelope):
            yield around("return ", rows)
            return
        yield around("rows = ", rows)
        page = "rows"
        more = "False"
        if plan.paging:
            yield from self._page()
            page = "rows[start:]"
        if "size" in plan.paging:
            page = "rows[start : start + size]"
            more = "start + size < len(rows)"
            if points_to_next_page(plan):
                yield f"if {more}:"
                yield f"{INDENT}raise NotImplementedError({quoted(_NEXT_PAGE)})"
        returned = mapping(wrapped_page(plan, page, more).items()) if plan.envelope else page
        yield around("return ", returned)

    def _list_defaults(self) -> Iterator[Code]:
        plan = self._plan
        shapes = {name: self._arguments[name].shape for name in (*plan.fields, *plan.paging.values())}
        if defaults := [(name, literal(shape.default)) for name, shape in shapes.items() if shape.default is not None]:
            yield around("args = ", mapping(defaults, "**args"))
        for name in plan.fields:
            no_filter = {"all", "any"} & {*shapes[name].choices} - {*plan.resource.row.fields[name].shape.choices}
            for word in sorted(no_filter):
                yield f"if args.get({quoted(name)}) == {quoted(word)}:"
                yield f"{INDENT}del args[{quoted(name)}]"

    def _page(self) -> Iterator[Code]:
        named = {role: quoted(name) for role, name in self._plan.paging.items()}
        if "size" in named:
            yield f"size = max(args.get({named['size']}, len(rows)), 0)"
        if "number" in named:
            first = first_page(self._plan)
            offset = " - 1" if first else ""
            yield f"start = max(args.get({named['number']}, {first}){offset}, 0) * size"
        else:
            if "offset" in named:
                yield f"start = max(args.get({named['offset']}, 0), 0)"
            else:
                yield "start = 0"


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
