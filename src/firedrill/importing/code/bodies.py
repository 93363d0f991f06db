"""This module writes the statements of a stateful handler."""

from collections.abc import Iterator, Mapping, Sequence

from firedrill.importing.code import values
from firedrill.importing.code.layout import INDENT, Code, around, call, literal, mapping, quoted
from firedrill.importing.resources import Plan, Resource, shows_row

_NEXT_PAGE = "Write how the reply points to the next page of rows."


class Body:
    def __init__(self, plan: Plan, tables: Mapping[Resource, str]) -> None:
        self._plan = plan
        self._tables = tables
        self._table = tables[plan.resource]
        self._keys = plan.endpoint.keys
        self._arguments = plan.arguments

    @property
    def returns_row(self) -> bool:
        verb, result, resource = self._plan.verb, self._plan.result, self._plan.resource
        if verb == "list" or result is None or not shows_row(result, resource):
            return False
        return verb != "delete" or result.fields.keys() <= resource.row.fields.keys()

    def statements(self) -> list[Code]:
        verbs = {"create": self._create, "read": self._read, "delete": self._delete, "list": self._list}
        return [*self._preamble(), *verbs.get(self._plan.verb, self._update)()]

    def _preamble(self) -> Iterator[Code]:
        plan, parent = self._plan, self._plan.resource.parent
        if plan.holder:
            yield call("args = unwrapped", "args", quoted(plan.holder))
        if plan.unhandled:
            yield call("not_implemented", "args", *map(quoted, plan.unhandled))
        nullable = [name for name in (*plan.fields, *plan.paging.values()) if self._arguments[name].shape.admits(None)]
        kept = [name for name in nullable if self._stores_null(name)]
        if kept != nullable:
            yield call("args = given", "args", *map(quoted, kept))
        if parent in self._tables and parent:
            yield call("found", "ctx", self._tables[parent], self._row_id(self._keys[: parent.depth + 1]))

    def _stores_null(self, name: str) -> bool:
        shape, row = self._arguments[name].shape, self._plan.resource.row
        means_left_out = self._plan.verb == "list" or shape.keywords.get("default", ...) is None
        return not means_left_out and row.fields[name].shape.admits(None)

    def _row_id(self, keys: Sequence[str], last: str = "") -> str:
        if len(keys) == 1 and not last and list(self._arguments[keys[0]].shape.kinds) == ["string"]:
            return keys[0]
        parts = [*keys, last] if last else keys
        return f"str({parts[0]})" if len(parts) == 1 else 'f"' + "/".join(f"{{{key}}}" for key in parts) + '"'

    def _return(self, row: Code) -> Code:
        return around("return ", values.wrapped_row(self._plan, row))

    def _create(self) -> Iterator[Code]:
        row = mapping(values.new_row(self._plan).items(), "**args")
        yield "# The document does not say what the service fills in, so check these values."
        yield around("row: Any = ", row)
        yield f"row_id = str(row[{quoted(self._plan.resource.key)}])"
        yield call("insert", "ctx", self._table, self._row_id(self._keys, "row_id") if self._keys else "row_id", "row")
        if self.returns_row:
            yield self._return("row")

    def _read(self) -> Iterator[Code]:
        yield self._return(call("found", "ctx", self._table, self._row_id(self._keys)))

    def _update(self) -> Iterator[Code]:
        plan, key = self._plan, self._plan.resource.key
        yield f"row_id = {self._row_id(self._keys)}"
        yield call("row: Any = found", "ctx", self._table, "row_id")
        if fixed := [name for name in plan.fields if name in (key, *plan.endpoint.read_only)]:
            yield call("unchanged", "args", "row", *map(quoted, fixed))
        optional = [name for name in plan.fields if name not in fixed and not self._arguments[name].required]
        if plan.verb == "replace" and optional:
            yield "# PUT replaces: what the caller leaves out is lost."
            yield call("row = without", "row", *map(quoted, optional))
            if fresh := {name: value for name, value in values.new_row(plan).items() if name in optional}:
                yield around("row |= ", mapping(fresh.items()))
        yield "row |= args"
        yield call(f"{self._table}.put", "ctx", "row_id", "row")
        if self.returns_row:
            yield self._return("row")

    def _delete(self) -> Iterator[Code]:
        yield f"row_id = {self._row_id(self._keys)}"
        yield call("row = found" if self.returns_row else "found", "ctx", self._table, "row_id")
        yield call(f"{self._table}.delete", "ctx", "row_id")
        if self._plan.endpoint.result:
            yield self._return("row" if self.returns_row else values.acknowledgement(self._plan))

    def _list(self) -> Iterator[Code]:
        plan = self._plan
        yield from self._list_defaults()
        prefix = ['f"' + "".join(f"{{{key}}}/" for key in self._keys) + '"'] if self._keys else []
        rows = call("under", "ctx", self._table, *prefix)
        rows = call("matching", rows, "args", *map(quoted, plan.fields)) if plan.fields else rows
        if not (plan.paging or plan.envelope):
            yield around("return ", rows)
            return
        yield around("rows = ", rows)
        page, more = "rows", "False"
        if plan.paging:
            yield from self._page()
            page = "rows[start:]"
        if "size" in plan.paging:
            page, more = "rows[start : start + size]", "start + size < len(rows)"
            if values.points_to_next_page(plan):
                yield f"if {more}:"
                yield f"{INDENT}raise NotImplementedError({quoted(_NEXT_PAGE)})"
        yield around("return ", mapping(values.wrapped_page(plan, page, more).items()) if plan.envelope else page)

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
            first = values.first_page(self._plan)
            yield f"start = max(args.get({named['number']}, {first}){' - 1' if first else ''}, 0) * size"
        else:
            yield f"start = max(args.get({named['offset']}, 0), 0)" if "offset" in named else "start = 0"
