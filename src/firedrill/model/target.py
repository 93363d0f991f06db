"""Targets: how an agent is started, and what it is told."""

from typing import Annotated, Literal, TypeAlias

from msgspec import UNSET, Meta

from firedrill.model.names import EnvName, HeaderName, Id, RelativePath
from firedrill.model.record import Record, Spec, shown
from firedrill.model.scenario import Task
from firedrill.model.values import Json

Protocol: TypeAlias = Literal["direct", "http", "mcp", "cli"]
BindingVariable: TypeAlias = Literal[
    "FIREDRILL_HTTP_URL", "FIREDRILL_HTTP_TOKEN",
    "FIREDRILL_MCP_URL", "FIREDRILL_MCP_TOKEN",
    "FIREDRILL_CLI_URL", "FIREDRILL_CLI_TOKEN",
]  # fmt: skip


class BaseTarget(Spec, tag_field="kind", kw_only=True):
    id: Id
    bindings: Annotated[list[Protocol], Meta(min_length=1)]
    timeout_ms: Annotated[int, Meta(ge=1, le=86_400_000)]
    binding_environment: dict[EnvName, BindingVariable] = {}

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class CommandTarget(BaseTarget, tag="command", kw_only=True):
    executable: Annotated[str, Meta(min_length=1, max_length=1024)]
    arguments: list[Annotated[str, Meta(max_length=4096)]] = []
    working_directory: RelativePath = "."
    environment_from_host: dict[EnvName, EnvName] = {}
    output: Literal["json", "text"] = "json"


class HttpTarget(BaseTarget, tag="http", kw_only=True):
    url: Annotated[str, Meta(pattern=r"^[Hh][Tt][Tt][Pp][Ss]?://[^\s/]\S*$", description="an http or https URL")]
    method: Literal["POST", "PUT"]
    headers_from_environment: dict[HeaderName, EnvName] = {}


class ModuleTarget(BaseTarget, tag="module", kw_only=True):
    module: RelativePath
    export: Annotated[str, Meta(min_length=1, max_length=128)] | None = None  # `run` in Python, else `default`


class ExternalTarget(BaseTarget, tag="external", kw_only=True):
    pass


Target: TypeAlias = CommandTarget | HttpTarget | ModuleTarget | ExternalTarget


class Message(Record):
    role: Literal["user", "assistant"]
    content: str


class Invocation(Record, kw_only=True):
    """What a target is told. The task is there twice, flat and nested, because agents read both."""

    schema_version: int = shown(1)
    run_id: str
    interaction_id: str
    actor_id: str
    instruction: str
    input: Json = UNSET
    task: Task
    history: list[Message] | None = None
    binding_environment: dict[str, str]
