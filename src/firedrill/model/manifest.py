"""What a Tool declares: its state, operations, events, faults, routes and callbacks."""

from functools import cached_property
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from firedrill.model.names import Code, DottedId, EnvName, EventRef, HeaderName, Host, Id, Text, Title, Us
from firedrill.model.record import Spec, shown
from firedrill.model.values import JsonObject, encode

Capability: TypeAlias = Literal[
    "state.read", "state.write", "clock.read", "clock.schedule", "random.draw", "event.emit"
]
Idempotency: TypeAlias = Literal["none", "optional", "required"]
Fidelity: TypeAlias = Literal["contract", "stateful", "behavioral", "validated"]
ToolTiming: TypeAlias = Literal["before", "after_commit", "lost_reply", "lost_connection", "hang", "disconnect"]
FaultTiming: TypeAlias = Literal[ToolTiming, "restart"]  # a restart is the agent's, so no Tool declares one

COMMITTING_TIMINGS = "after_commit", "lost_reply", "lost_connection", "restart"
SILENT_TIMINGS = "lost_connection", "hang", "disconnect", "restart"  # the caller gets no answer at all
Method: TypeAlias = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
BodyKind: TypeAlias = Literal["none", "json", "form", "text", "multipart", "bytes"]
RoutePath: TypeAlias = Annotated[str, Meta(min_length=1, max_length=512)]
BasePath: TypeAlias = Annotated[str, Meta(pattern=r"^(/[A-Za-z0-9._~:@-]+)*$(?!\n)", description="a path like /api/v2")]

MAX_BODY_BYTES = 2**20  # of a request or a reply, unless a Tool has its own limit


class Namespace(Spec):
    namespace: Id
    schema: JsonObject
    description: Text | None = None


class McpAlias(Spec):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{1,128}$(?!\n)", description="a name such as get_order")]
    description: Text | None = None


class Operation(Spec, dict=True):
    id: DottedId
    input_schema: JsonObject
    output_schema: JsonObject
    idempotency: Idempotency
    fidelity: Fidelity
    description: Annotated[str, Meta(min_length=1, max_length=20_000)] | None = None
    declared_errors: list[Code] = shown([])
    mcp: McpAlias | None = None

    @cached_property
    def input_json(self) -> bytes:
        return encode(self.input_schema)


class EventType(Spec):
    id: DottedId
    payload_schema: JsonObject


class Subscription(Spec):
    id: Id
    event: EventRef


class FaultError(Spec):
    code: Code
    message: Text
    retryable: bool


class Fault(Spec):
    id: Id
    applies_to: Annotated[list[DottedId], Meta(min_length=1)]
    timing: ToolTiming
    error: FaultError | None = None  # only `hang` and `disconnect` can do without


class Auth(Spec, tag_field="kind"):
    """Where in a request the world's token travels."""


class BearerAuth(Auth, tag="bearer"):
    schemes: Annotated[list[Annotated[str, Meta(min_length=1, max_length=64)]], Meta(min_length=1)] = shown(["Bearer"])


class HeaderAuth(Auth, tag="header"):
    name: HeaderName
    prefix: Annotated[str, Meta(max_length=64)] = ""  # before the token, such as "Token token="


class QueryAuth(Auth, tag="query"):
    name: HeaderName


class BasicAuth(Auth, tag="basic"):
    token: Literal["username", "password"]
    username: Annotated[str, Meta(min_length=1, max_length=128)] | None = None  # left out, any


class NoAuth(Auth, tag="none"):
    pass


RouteAuth: TypeAlias = BearerAuth | HeaderAuth | QueryAuth | BasicAuth | NoAuth


class ErrorStatus(Spec):
    code: Code
    status: Annotated[int, Meta(ge=400, le=599)]


class RouteResponse(Spec):
    success_status: Annotated[int, Meta(ge=200, le=299)]
    errors: list[ErrorStatus] = shown([])


class Route(Spec):
    """Serves an operation over HTTP. `response` needs a status for each error that the operation declares."""

    id: Id
    operation_id: DottedId
    method: Method
    path: RoutePath
    auth: RouteAuth | Annotated[list[RouteAuth], Meta(min_length=1)]  # any one of a list will do
    request_body: BodyKind | Annotated[list[BodyKind], Meta(min_length=1)]
    response: RouteResponse

    @property
    def auths(self) -> list[RouteAuth]:
        return self.auth if isinstance(self.auth, list) else [self.auth]


class Signature(Spec):
    """How a callback is signed. `stripe` and `standard-webhooks` are timestamped, and name their own headers."""

    kind: Literal["none", "hmac-sha256", "stripe", "standard-webhooks"]
    header: HeaderName | None = None
    prefix: Annotated[str, Meta(max_length=32)] = "sha256="


class Retry(Spec):
    delays_us: Annotated[list[Us], Meta(max_length=9)] = shown([])


class Callback(Spec):
    id: Id
    event_id: DottedId
    receiver_id: Id
    method: Literal["POST", "PUT"]
    path: RoutePath
    idempotency_header: HeaderName
    signature: Signature = shown(Signature("none"))
    retry: Retry = shown(Retry())
    timeout_ms: Annotated[int, Meta(ge=100, le=30_000)] = shown(5000)


class Connection(Spec):
    """A hint for people on how to point a client at the world."""

    id: Id
    title: Title
    protocol: Literal["http", "mcp", "cli"]
    environment: Annotated[dict[EnvName, str], Meta(min_length=1, max_length=32)]
    instructions: Annotated[str, Meta(min_length=1, max_length=2000)] | None = None


class IdempotencyKeys(Spec):
    """How a Tool remembers keys. With the scope `tool`, all its operations and actors share them."""

    scope: Literal["operation", "tool"] = "operation"
    remembered_errors: list[Code] = []  # a repeat gets these again, as it does a success
    expire_after_us: Us | None = None


class Manifest(Spec):
    """What a Tool declares. `engine` is an npm range that admits 0.1.0.

    Its schemas are JSON Schema draft-07, unless `$schema` says otherwise. Formats are asserted, patterns are
    JavaScript's, and defaults are not filled in for handlers. `connections` and `compatibility` are only shown.
    """

    schema_version: Literal[1]
    id: Id
    version: str
    engine: Annotated[str, Meta(min_length=1, max_length=128)]
    capabilities: list[Capability]
    operations: Annotated[list[Operation], Meta(min_length=1)]
    state: list[Namespace] = shown([])
    events: list[EventType] = shown([])
    subscriptions: list[Subscription] = shown([])
    faults: list[Fault] = shown([])
    http: list[Route] = shown([])
    callbacks: list[Callback] = shown([])
    compatibility: list[JsonObject] = shown([])  # claims for people, shown as they are
    connections: Annotated[list[Connection], Meta(max_length=32)] = shown([])
    # A regular expression for every path of the API that `http` imitates part of. Its routes word all refusals there.
    api_paths: Annotated[str, Meta(min_length=1, max_length=2000)] | None = None
    idempotency_keys: IdempotencyKeys | None = None
    base_path: BasePath = ""  # before every route at the real hosts. At the world's own address it may be left out
    hosts: list[Host] = []  # of the real service; what an agent sends there reaches `http` instead
    hosts_from: Id | None = None  # a table; the host of each starting row's `url` is one of `hosts` too
    max_body_bytes: Annotated[int, Meta(ge=1)] = MAX_BODY_BYTES  # of its routes' requests and replies
