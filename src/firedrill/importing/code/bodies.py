"""This module writes the statements of a stateful handler."""

from collections.abc import Iterator, Mapping, Sequence

from firedrill.importing.code.layout import INDENT, Code, around, call, literal, mapping, quoted
from firedrill.importing.code.values import (
    acknowledgement,
    first_page,
    new_row,
    points_to_next_page,
    wrapped_page,
    wrapped_row,
)
from firedrill.importing.resources import Plan, Resource, is_read_only, is_tag, shows_row
from firedrill.tools.shapes import Field

_NEXT_PAGE = "Write how the reply points to the next page of rows."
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
        elif "offset" in named:
            yield f"start = max(args.get({named['offset']}, 0), 0)"
        else:
            yield "start = 0"
