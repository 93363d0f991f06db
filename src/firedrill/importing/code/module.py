"""This module writes the whole `*_tool.py` file."""

import ast
import inspect
from collections.abc import Iterator, Mapping

from firedrill.importing.code import helpers
from firedrill.importing.code.bodies import Body
from firedrill.importing.code.hints import INPUT, OUTPUT, Hints, described
from firedrill.importing.code.layout import Code, Group, around, call, docstring, lines, literal, quoted, subscript
from firedrill.importing.resources import Endpoint, Plan, Resource, Service
from firedrill.importing.words import Names, plural, snake
from firedrill.model.text import shortened
from firedrill.tools.python.syntax import parse_python

Block = list[str]

_IMPORTS = [
    {
        "datetime": ["UTC", "datetime", "timedelta"],
        "typing": ["Annotated", "Any", "Literal", "Required", "TypedDict", "TypeVar", "Unpack"],
        "uuid": ["UUID"],
    },
    {"msgspec": ["Meta"]},
    {"firedrill": ["Context", "Table", "Tool"]},
]
_ANY_SCRIPT = "# ruff: noqa: E501, RUF001, RUF002, RUF100, UP013 - the names and descriptions are not all ASCII"
_ABOUT = """Written by `firedrill tool import`, and yours to edit.
A call that reaches a NotImplementedError makes its attempt inconclusive."""


class Module:
    """Writes the Python source of an imported Tool."""

    def __init__(self, tool_id: str, service: Service, plans: Mapping[Endpoint, Plan]) -> None:
        self._tool_id = tool_id
        self._service = service
        self._plans = plans
        self._names = Names.of_module(key for endpoint in service.endpoints for key in endpoint.keys)
        self._hints = Hints(self._names)
        resources = dict.fromkeys(plan.resource for plan in plans.values())
        self.tables = {resource: self._names.fresh(plural(resource.noun)) for resource in resources}
        self._rows = {resource: self._hints.of(resource.row, resource.noun, OUTPUT) for resource in resources}
        several = {
            str(one.route.auths): one.route.auths for one in service.endpoints if one.route and one.route.auths[1:]
        }
        self._auths = {key: (self._names.fresh("AUTH"), literal(auths)) for key, auths in several.items()}
        ids = Names()
        self.operation_ids = {one: ids.fresh(snake(one.name, "operation")) for one in service.endpoints}

    def text(self) -> str:
        code = "\n\n\n".join("\n".join(block) for block in self._blocks() if block)
        code = "\n\n\n".join([code, *_helpers_for(code)])
        title = shortened(self._service.title, 200) or self._tool_id
        about = "\n".join(docstring(f"A fake of {title}.\n\n{_ABOUT}", 0))
        text = "\n\n".join([about, *_imports(_names_in(code)), code]) + "\n"
        return text if text.isascii() else f"{_ANY_SCRIPT}\n{text}"

    def _blocks(self) -> Iterator[Block]:
        service = self._service
        places = {"hosts": service.hosts, "base_path": service.base_path, "api_paths": service.api_paths}
        yield lines(call("tool = Tool", quoted(self._tool_id), *_keywords(places | {"partial": True})))
        yield [line for name, auths in self._auths.values() for line in lines(around(f"{name} = ", auths))]
        yield from self._hints.take_classes()
        yield [line for resource in self.tables for line in self._table(resource)]
        for endpoint in sorted(self._service.endpoints, key=lambda endpoint: endpoint not in self._plans):
            function = self._function(endpoint)
            yield from self._hints.take_classes()
            yield function

    def _table(self, resource: Resource) -> Block:
        name = self.tables[resource]
        return lines(call(f"{name} = tool.table", quoted(name), self._rows[resource]))

    def _function(self, endpoint: Endpoint) -> Block:
        plan = self._plans.get(endpoint)
        id = self.operation_ids[endpoint]
        body = Body(plan, self.tables) if plan else None
        statements = body.statements() if body else [_unimplemented(endpoint)]
        parameters = list(self._parameters(endpoint, id))
        result = self._result(endpoint, plan, id, returns_row=bool(body and body.returns_row))
        decorators = [*self._route(endpoint), _operation(endpoint, id, statements if plan else None)]
        signature = Group(f"def {self._names.fresh(id)}(", parameters, f") -> {result}:")
        return [
            *(line for code in (*decorators, signature) for line in lines(code)),
            *docstring(shortened(endpoint.description or endpoint.origin, 16_000), 1),
            *(line for statement in statements for line in lines(statement, 1)),
        ]

    def _route(self, endpoint: Endpoint) -> Iterator[Code]:
        if route := endpoint.route:
            auth = [around("auth=", literal(one)) for one in route.auths]
            if len(auth) > 1:
                auth = [f"auth={self._auths[str(route.auths)][0]}"]
            body = [endpoint.raw_body, "none"] if endpoint.raw_body else None
            status = None if route.status == 200 else route.status
            options = _keywords({"status": status, "body": body})
            yield call("@tool.route", quoted(route.method), literal(route.path), *auth, *options)

    def _parameters(self, endpoint: Endpoint, id: str) -> Iterator[Code]:
        others = {name: field for name, field in endpoint.arguments.items() if name not in endpoint.keys}
        yield "ctx: Context"
        if "ctx" in others:
            yield "/"
        for key in endpoint.keys:
            shape = endpoint.arguments[key].shape  # without its bounds, which a new row's id need not keep
            yield around(f"{key}: ", described(self._hints.of(shape, key, OUTPUT), shape))
        if endpoint.open_ended:
            yield "**args: Any"
        elif others:
            yield f"**args: Unpack[{self._hints.record(others, f'{id} args', INPUT)}]"

    def _result(self, endpoint: Endpoint, plan: Plan | None, id: str, *, returns_row: bool) -> Code:
        if plan and plan.envelope:
            return "dict[str, Any]"
        if plan and plan.verb == "list":  # of whole rows, also where the document lists only a part of each
            return subscript("list", self._rows[plan.resource])
        if plan and returns_row:
            return self._rows[plan.resource]
        hint: Code = "None"
        if endpoint.result:
            hint = self._hints.of(endpoint.result, f"{id} result", OUTPUT)
        return hint if len(str(hint)) <= 90 else "Any"


def _unimplemented(endpoint: Endpoint) -> Code:
    message = literal(f"Write what {endpoint.origin} does and returns, in place of this raise.")
    pieces = message.items if isinstance(message, Group) else [message]
    return Group("raise NotImplementedError(", pieces, ")", "")


def _operation(endpoint: Endpoint, id: str, statements: list[Code] | None) -> Code:
    used = _names_in("def _():\n" + "\n".join(line for code in statements or ["pass"] for line in lines(code, 1)))
    errors = [code for helper, code in (("found", "NOT_FOUND"), ("insert", "CONFLICT")) if helper in used]
    fidelity = None if statements else "contract"
    options = {"errors": errors, "fidelity": fidelity, "mcp_name": endpoint.mcp_name}
    return call("@tool.operation", quoted(id), *_keywords(options))


def _keywords(options: Mapping[str, object]) -> list[Code]:
    return [around(f"{name}=", literal(value)) for name, value in options.items() if value]


def _helpers_for(code: str) -> list[str]:
    used = _names_in(code)
    ours = [one for one in vars(helpers).values() if inspect.isfunction(one) and one.__name__ in used]
    sources = [inspect.getsource(helper).rstrip() for helper in ours]
    if "T" not in _names_in("\n".join(sources)):
        return sources
    return ['T = TypeVar("T")', *sources]


def _names_in(source: str) -> set[str]:
    return {node.id for node in ast.walk(parse_python(source)) if isinstance(node, ast.Name)}


def _imports(used: set[str]) -> Iterator[str]:
    for section in _IMPORTS:
        wanted = {module: [name for name in names if name in used] for module, names in section.items()}
        if statements := [f"from {module} import {', '.join(names)}" for module, names in wanted.items() if names]:
            yield "\n".join(statements)
