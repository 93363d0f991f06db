"""`GraphQL`: the decorators that a Tool's GraphQL API is written with, and the codecs of its route."""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, TypeVar

import graphql as gql

from firedrill.model.errors import did_you_mean
from firedrill.model.record import Data
from firedrill.model.values import Json, JsonObject
from firedrill.tools.context import Context, InvalidArguments
from firedrill.tools.graphql.inputs import InputReader, json_schema
from firedrill.tools.graphql.requests import Operation, RootField, read_document
from firedrill.tools.graphql.selections import ResultBuilder, keywords, parse_selection, stored_value, usual_selection
from firedrill.tools.typed.handler import TypedHandler
from firedrill.tools.typed.hints import to_json
from firedrill.tools.typed.tool import Tool

F = TypeVar("F", bound=Callable[..., Any])

OWN_OPERATION = "graphql"  # answers introspection, and stands for a request that names no other operation

_SELECT = {"type": "string", "description": "Fields to return, in GraphQL, such as `id owner { name }`."}
_SET_NULL = {
    "type": "array",
    "items": {"type": "string"},
    "description": "Fields to clear, such as `input.ownerId`. A null may be taken for a field that was left out.",
}
_TOO_LARGE = {"uncovered": "a query of this size"}


def usual_error(call: Data) -> tuple[int, JsonObject]:
    """Return the HTTP status and the entry of `errors` for a call that failed."""
    outcome = call["outcome"]
    status = {"tool_error": 200, "denied": 403}.get(outcome["status"], 400)
    error = outcome["error"]
    return status, {"message": error["message"], "extensions": {"code": error["code"].partition(".")[2]}}


class GraphQL:
    """Serves a Tool's operations as the query and mutation fields of a schema, which is given as SDL.

    `uncovered` returns what only the real service's schema has, as `Type`, `Type.field` or `Type.field(argument:)`.
    A request with such a name is unproven, where one with any other unknown name is invalid.
    `scalars` has the functions that write values of custom scalars, and `encode_error` is like `usual_error`.
    """

    def __init__(
        self,
        tool: Tool,
        schema: str,
        *,
        path: str = "/graphql",
        auth: Any = None,
        uncovered: Callable[[], Container[str]] = frozenset,
        scalars: Mapping[str, Callable[[Any], Json]] | None = None,
        encode_error: Callable[[Data], tuple[int, JsonObject]] = usual_error,
    ) -> None:
        self.schema = _built(schema)
        self.resolvers: dict[str, Callable[..., Any]] = {}
        self._tool = tool
        self._uncovered = cache(uncovered)
        self._reader = InputReader(self._uncovered)
        self._scalars = scalars or {}
        self._encode_error = encode_error
        self._operations: dict[str, str] = {}  # ids by coordinate

        @tool.route("POST", path, auth=auth, body="json", decode=self._decode, encode=self._encode)
        @tool.operation(OWN_OPERATION, idempotency="none")
        def introspect(ctx: Context, select: str) -> Any:
            """Describe the API's types. `select` is GraphQL, such as `__type(name: "Query") { fields { name } }`."""
            return self._introspect(ctx, select)

    def operation(
        self, id: str, field: str, *, errors: Sequence[str] = (), mcp_name: str | None = None
    ) -> Callable[[F], F]:
        """Declare `function(ctx, **arguments)` as an operation, and as a root field such as `Query.order`.

        The arguments are the field's, in snake_case. The options are as in `Tool.operation`.
        """
        definition = self._field(field)

        def register(function: F) -> F:
            self._tool.operation(id, errors=errors, idempotency="none", mcp_name=mcp_name)(function)
            self._tool.operations[id] = _FieldHandler(function, self, field, definition)
            self._operations[field] = id
            return function

        return register

    def resolver(self, *fields: str) -> Callable[[F], F]:
        """Declare `function(ctx, parent, **arguments)` as the value of fields such as `Order.customer`."""

        def register(function: F) -> F:
            for field in fields:
                self._field(field)
                self.resolvers[field] = function
            return function

        return register

    def value(self, ctx: Context, field: str, parent: Any) -> Any:
        """Return what a field without arguments, such as `Order.total`, is for an object."""
        if field in self.resolvers:
            return self.resolvers[field](ctx, parent)
        return stored_value(parent, field.partition(".")[2])

    def _field(self, coordinate: str) -> gql.GraphQLField:
        type_name, _, name = coordinate.partition(".")
        fields: dict[str, gql.GraphQLField] = getattr(self.schema.get_type(type_name), "fields", {})
        if name not in fields:
            hint = did_you_mean(name, fields) or 'Write a type and its field, as in "Query.order".'
            raise ValueError(f'The schema has no field "{coordinate}". {hint}')
        return fields[name]

    def _result(self, ctx: Context, coordinate: str, kind: Any, value: Any, select: str) -> Json:
        builder = ResultBuilder(ctx, self._reader, self.resolvers, self._scalars)
        return to_json(builder.build(coordinate, kind, value, parse_selection(self.schema, select)))

    def _introspect(self, ctx: Context, select: str) -> Json:
        query = self.schema.query_type
        assert query
        fields = parse_selection(self.schema, select).fields(query, self._reader)
        if not all(field.name.startswith("__") for field in fields):
            raise InvalidArguments("select takes only __schema and __type. Each other field has its own operation.")
        return self._result(ctx, query.name, query, {}, select)

    def _decode(self, request: Data) -> JsonObject:
        body = request["body"]["value"]
        if isinstance(body, list):
            return {"calls": [{"operationId": OWN_OPERATION, "arguments": {}, "uncovered": "a list of requests"}]}
        if not isinstance(body, dict) or not isinstance(query := body.get("query"), str):
            raise ValueError('the body must be a JSON object with the string "query"')
        if not isinstance(variables := body.get("variables") or {}, dict):
            raise ValueError('"variables" must be a JSON object')
        return {"calls": self._calls(query, variables, body.get("operationName") or None)}

    def _calls(self, query: str, variables: JsonObject, operation_name: str | None) -> list[JsonObject]:
        """Return a call for each root field. If the request is at fault anywhere, all of them are refused."""
        document = read_document(self.schema, query)
        refusal: JsonObject = {}
        if document.errors:
            errors, gaps = document.blame(self._uncovered())
            refusal = _invalid(errors) if errors else {"uncovered": ", ".join(gaps)}
        whole = {"operationId": OWN_OPERATION, "arguments": {"query": query, "variables": variables}}
        if document.node is None:
            return [whole | (refusal or _TOO_LARGE)]
        node = gql.get_operation_ast(document.node, operation_name)
        if node is None:
            return [whole | (refusal or {"invalid": "operationName must name one operation of the query."})]
        root = getattr(self.schema, f"{node.operation.value}_type")
        if root is None:
            return [whole | {"uncovered": f"{node.operation.value}s"}]
        operation = Operation(document.node, node, variables)
        try:
            fields = operation.root_fields()
        except (InvalidArguments, RecursionError):
            return [whole | (refusal or _TOO_LARGE)]
        try:
            if not refusal:
                operation.check_variables(self.schema, self._reader)
                return [self._call(root, field) for field in fields]
        except InvalidArguments as error:
            refusal = {"invalid": str(error)}
        except NotImplementedError as gap:
            refusal = {"uncovered": str(gap)}
        attempts = [self._attempt(root, field) for field in fields if f"{root}.{field.name}" in self._operations]
        if len(attempts) < len(fields) or not attempts:
            attempts.append(whole)
        return [attempt | refusal for attempt in attempts]

    def _attempt(self, root: gql.GraphQLObjectType, field: RootField) -> JsonObject:
        arguments = field.arguments
        if field.select:
            arguments = arguments | {"select": field.select}
        return {"operationId": self._operations[f"{root}.{field.name}"], "arguments": arguments}

    def _call(self, root: gql.GraphQLObjectType, field: RootField) -> JsonObject:
        if field.name.startswith("__"):
            note = {"key": field.key, "select": field.text, "isMeta": True}
            if field.name == "__typename":  # the operation would answer for Query, whichever the root is
                note["typeName"] = root.name
            return {"operationId": OWN_OPERATION, "arguments": {"select": field.text}, "note": note}
        coordinate = f"{root}.{field.name}"
        if coordinate not in self._operations:
            raise NotImplementedError(coordinate)
        definition = root.fields[field.name]
        field = field._replace(arguments=self._reader.arguments(coordinate, definition, field.arguments))
        # An error in a field that cannot be null leaves no data, and the fields after it do not run.
        essential = gql.is_non_null_type(definition.type)
        return self._attempt(root, field) | {"essential": essential, "note": {"key": field.key, "select": field.select}}

    def _encode(self, reply: Data) -> JsonObject:
        data: JsonObject = {}
        errors: list[JsonObject] = []
        statuses = [200]
        body: JsonObject = {"data": data}
        for call in reply.get("calls", [reply]):
            note = call.get("note") or {}
            if call["outcome"]["status"] == "ok":
                data[note["key"]] = self._answer(note, call["outcome"]["value"])
                continue
            status, error = self._encode_error(call)
            statuses.append(status)
            if "key" not in note:  # the request as a whole was refused
                body = {}
                errors = [error | own for own in note.get("errors", [{}])]
                break
            errors.append(error | {"path": [note["key"]]})
            data[note["key"]] = None
            if call.get("essential"):
                body["data"] = None
        if errors:
            body = {"errors": errors} | body
        return {"status": max(statuses), "body": {"kind": "json", "value": body}}

    def _answer(self, note: JsonObject, value: Json) -> Json:
        value = parse_selection(self.schema, note["select"]).in_order(value)
        if note.get("isMeta"):
            return note.get("typeName") or value[note["key"]]
        return value


def _invalid(errors: list[gql.GraphQLError]) -> JsonObject:
    message = " ".join(error.message for error in errors)
    return {"invalid": message, "note": {"errors": [dict(error.formatted) for error in errors]}}


@lru_cache(maxsize=64)
def _built(sdl: str) -> gql.GraphQLSchema:
    """Build a schema once for each process, though a project's Tool runs afresh for each world."""
    try:
        schema = gql.build_schema(sdl)
    except gql.GraphQLError as error:
        raise ValueError(f"The schema is not valid SDL. {error}") from None
    gql.assert_valid_schema(schema)
    return schema


class _FieldHandler(TypedHandler):
    """Calls a root field's function. Its arguments come from the schema, and not from its hints."""

    def __init__(self, function: Callable[..., Any], api: GraphQL, coordinate: str, field: gql.GraphQLField) -> None:
        super().__init__(function)
        self._api = api
        self._coordinate = coordinate
        self._field = field

    def __call__(self, arguments: JsonObject, ctx: Context) -> Json:
        api = self._api
        select = arguments.pop("select", None) or self._usual_selection
        for path in arguments.pop("setNull", ()):
            outer, _, name = path.partition(".")
            if not isinstance(arguments.get(outer), dict):
                raise InvalidArguments(
                    f'setNull takes fields of a given input, such as "input.ownerId", not "{path:.80}".'
                )
            arguments[outer][name] = None
        arguments = api._reader.arguments(self._coordinate, self._field, arguments)
        value = self.function(ctx, **keywords(arguments))
        return api._result(ctx, self._coordinate, self._field.type, value, select)

    @cached_property
    def _usual_selection(self) -> str:
        return usual_selection(gql.get_named_type(self._field.type), self._api.resolvers)

    @cached_property
    def input_schema(self) -> JsonObject:
        schema = json_schema(self._field.args)
        if taken := {"select", "setNull"} & schema["properties"].keys():
            raise ValueError(
                f'{self._coordinate} has an argument named "{min(taken)}", which Firedrill keeps for itself.'
            )
        is_mutation = self._coordinate.startswith(f"{self._api.schema.mutation_type}.")
        if is_mutation and any("properties" in argument for argument in schema["properties"].values()):
            schema["properties"]["setNull"] = _SET_NULL  # a model in strict mode sends null for all that it leaves out
        if not gql.is_leaf_type(gql.get_named_type(self._field.type)):
            schema["properties"]["select"] = _SELECT
        return schema

    @property
    def output_schema(self) -> JsonObject:
        return {}
