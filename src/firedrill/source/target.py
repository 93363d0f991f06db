"""A target says how an agent is started, and an invocation is what the agent is told."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

from msgspec import UNSET, Meta, field

from firedrill.bindings.kinds import BINDINGS, LISTENING, VARIABLES, DirectBinding
from firedrill.model.names import EnvName, HeaderName, Host, Id, RelativePath
from firedrill.model.record import Record, Spec, shown
from firedrill.model.run import Protection
from firedrill.model.scenario import Task
from firedrill.model.values import Json, JsonObject

if TYPE_CHECKING:
    BindingName: TypeAlias = str
    BindingVariable: TypeAlias = str
else:
    BindingName = Literal[*BINDINGS]
    BindingVariable = Literal[*VARIABLES]

HttpUrl: TypeAlias = Annotated[
    str, Meta(pattern=r"^[Hh][Tt][Tt][Pp][Ss]?://[^\s/]\S*$", description="an http or https URL")
]

Variables: TypeAlias = dict[EnvName, Annotated[str, Meta(pattern=r"^[^\x00]*$", description="text without NUL")]]


class BaseTarget(Spec, tag_field="kind", kw_only=True):
    id: Id
    bindings: Annotated[list[BindingName], Meta(min_length=1)]
    timeout_ms: Annotated[int, Meta(ge=1, le=86_400_000)]
    binding_environment: dict[EnvName, BindingVariable] = {}
    allow_hosts: list[Host] = []

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def protection(self) -> Protection:
        return "hooks"

    @property
    def listens(self) -> bool:
        """Whether one of its bindings needs a port."""
        return any(BINDINGS[name].listens for name in self.bindings)

    @property
    def is_direct(self) -> bool:
        """Whether the agent gets a handle on the world in its own process."""
        return DirectBinding.name in self.bindings

    @property
    def is_in_process(self) -> bool:
        """Whether the agent is a Python function."""
        if isinstance(self, ModuleTarget):
            return self.is_python
        return isinstance(self, ExternalTarget)

    @property
    def keeps_memory(self) -> bool:
        """Whether the agent's process outlives a restart."""
        return self.is_in_process or isinstance(self, HttpTarget)

    def environment(self, base_url: str, token: str) -> dict[str, str]:
        """Return the variables of its bindings, and their aliases."""
        variables: dict[str, str] = {}
        for name in self.bindings:
            variables |= BINDINGS[name].variables(base_url, token)
        return variables | {alias: variables[name] for alias, name in self.binding_environment.items()}


class McpServers(Spec):
    """Says what goes into the `mcpServers` file that a command is handed.

    `swap` lists the servers of `file` that become the world, or maps each to the Tools that it is to list. The
    command gets the new file's path for `{mcp_config}`, and in FIREDRILL_MCP_CONFIG.
    """

    file: RelativePath | None = None  # the command's own
    swap: list[str] | dict[str, list[Id]] = []  # the servers that become ours, and perhaps the Tools that each lists

    @property
    def tools_by_server(self) -> dict[str, list[str]]:
        if isinstance(self.swap, dict):
            return self.swap
        return {name: [] for name in self.swap}


class CommandTarget(BaseTarget, tag="command", kw_only=True):
    executable: Annotated[str, Meta(min_length=1, max_length=1024)]
    arguments: list[Annotated[str, Meta(max_length=4096)]] = []
    working_directory: RelativePath = "."
    variables: Variables = field(name="environment", default_factory=dict)
    environment_from_host: dict[EnvName, EnvName] = {}
    inherit_environment: bool = False
    input: Literal["json", "text"] = "json"
    output: Literal["json", "text"] = "json"
    mcp_servers: McpServers | None = None
    isolate: bool = False

    @property
    def protection(self) -> Protection:
        if self.isolate:
            return "isolated"
        return super().protection

    @property
    def mcp_config(self) -> McpServers | None:
        """Return what its `mcpServers` file is to hold, if it asks for one in either way."""
        if self.mcp_servers is None and any("{mcp_config}" in argument for argument in self.arguments):
            return McpServers()
        return self.mcp_servers


class HttpTarget(BaseTarget, tag="http", kw_only=True):
    url: HttpUrl
    method: Literal["POST", "PUT"]
    headers_from_environment: dict[HeaderName, EnvName] = {}

    @property
    def protection(self) -> Protection:
        return "none"


class ModuleTarget(BaseTarget, tag="module", kw_only=True):
    module: RelativePath
    export: Annotated[str, Meta(min_length=1, max_length=128)] | None = None  # `run` in Python, else `default`
    variables: Variables = field(name="environment", default_factory=dict)

    @property
    def is_python(self) -> bool:
        return self.module.lower().endswith(".py")


class ExternalTarget(BaseTarget, tag="external", kw_only=True):
    pass


Target: TypeAlias = CommandTarget | HttpTarget | ModuleTarget | ExternalTarget


def ordinary_program(words: Sequence[str]) -> JsonObject:
    """Return the fields of a target for a program that knows nothing of Firedrill."""
    return {
        "kind": "command",
        "bindings": list(LISTENING),
        "executable": words[0],
        "arguments": list(words[1:]),
        "inheritEnvironment": True,
        "input": "text",
        "output": "text",
    }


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
