"""These classes describe a service, whether an OpenAPI document or an MCP server told of it."""

from dataclasses import dataclass, field
from typing import Literal

from firedrill.model.values import JsonObject
from firedrill.tools.shapes import Field, Shape

Verb = Literal["create", "read", "update", "replace", "delete", "list"]


@dataclass
class HttpRoute:
    method: str
    path: str
    status: int
    auth: JsonObject | None  # None: a bearer token


@dataclass(eq=False)
class Endpoint:
    name: str
    origin: str  # `POST /pets`, or the MCP tool's name
    description: str
    arguments: dict[str, Field]
    result: Shape | None  # None: it returns nothing
    keys: list[str] = field(default_factory=list)  # the arguments that say which row, outermost first
    read_only: list[str] = field(default_factory=list)  # arguments that a caller only sends back as they were
    open_ended: bool = False  # it takes arguments that it does not name
    raw_body: bool = False  # its body is no object, and arrives as the text `body`
    links_pages: bool = False  # a header says where the next page is
    route: HttpRoute | None = None
    mcp_name: str | None = None


@dataclass(eq=False)
class Family:
    """Groups the endpoints that, by their paths or names, are about one kind of thing."""

    noun: str
    members: list[tuple[Verb, Endpoint]]
    key: str  # what the argument that picks one of them is called
    parent: "Family | None" = None


@dataclass
class Service:
    title: str
    endpoints: list[Endpoint]
    families: list[Family]  # a parent before its children
    notes: list[str] = field(default_factory=list)  # what could not be carried over
    api_paths: str | None = None  # a regular expression for all its paths, also those that were not chosen
