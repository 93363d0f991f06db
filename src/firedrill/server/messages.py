"""These are the records that a runner and the server exchange. No request has room for a verdict or for evidence."""

from datetime import datetime
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from firedrill.bindings.http.messages import Request, Response
from firedrill.episode.script import Prompt
from firedrill.model.attachments import CapturePolicies, CaptureRecord
from firedrill.model.errors import FiredrillError, Problem
from firedrill.model.evidence import Entry, FaultEntry, ModelCall, OutboundRequest
from firedrill.model.git import Checkout
from firedrill.model.manifest import Manifest
from firedrill.model.names import DrillId, Id, OperationRef, Text
from firedrill.model.record import Record, Spec, shown
from firedrill.model.run import Identity, TargetResult, Verdict
from firedrill.model.values import JsonObject
from firedrill.reports.attempt.causes import RunSummary
from firedrill.source.drill import MAX_RETRIES, TrialCount
from firedrill.world.outbox import CallbackReply, OutgoingCallback
from firedrill.world.state import StoreChanges

DAY_S = 86_400
MAX_WORDS = 500
TOKEN_DAYS = 90
CLOSED_TOKEN = "fdw_closed"  # stands for any token of the agent's whose interaction is over
ACCESS_HEADER = "firedrill-access"

RunId: TypeAlias = Annotated[str, Meta(pattern=r"^(run|upload)_[0-9a-f]{32}$(?!\n)", description="a run's whole id")]
Name: TypeAlias = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,128}$(?!\n)")]
Hash: TypeAlias = Annotated[str, Meta(pattern=r"^sha256:[0-9a-f]{64}$(?!\n)", description="sha256: and 64 hex digits")]
Words: TypeAlias = Annotated[
    str, Meta(max_length=MAX_WORDS, pattern=r"^[^\x00]*$", description=f"text of at most {MAX_WORDS} characters")
]
AttemptNumber: TypeAlias = Annotated[int, Meta(ge=1, le=MAX_RETRIES + 1)]
Role: TypeAlias = Literal["viewer", "member", "manager"]
Origin: TypeAlias = Literal["hosted", "user-produced"]
UnreadableCode: TypeAlias = Literal["framework.INVALID_OPERATION_INPUT", "framework.BINDING_INVALID_REQUEST"]
Status: TypeAlias = Literal[
    "queued", "awaiting_agent", "running", "awaiting_callbacks", "awaiting_captures",
    "sealed", "cancelled", "expired", "timed_out", "runner_failed", "uploaded",
]  # fmt: skip


class ApiError(FiredrillError):
    """The server refused a request, with this HTTP status."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(code if "." in code else f"control.{code}", message)
        self.status = status


class ErrorReply(Record):
    code: str
    message: str
    correlation_id: str


class Done(Record):
    """A mutation with nothing to return replies with this."""


class BuildView(Record):
    hash: str
    world_id: str
    drills: list[str]
    published_by: str
    created_at: datetime


class NewCommand(Spec, kw_only=True):
    command_id: Name | None = None
    build_hash: Hash
    drills: dict[DrillId, TrialCount]  # the trials that each is to have
    checkout: Checkout | None = None
    saved_build: bool = False  # the build was named by its hash, and not made from the source
    selection: Words | None = None  # commands with the same run the same drills
    shard: tuple[TrialCount, TrialCount] | None = None  # its number from 1, and of how many


class BegunCommand(Record):
    id: str
    url: str


class CommandEnd(Spec):
    cancelled: bool = False
    broken: bool = False  # the runner stopped on an error of its own


class NewSession(Spec):
    build_hash: Hash
    drill_id: DrillId
    environment: Id = "default"
    lease_s: Annotated[int, Meta(ge=1, le=7 * DAY_S)] = 3600


class SessionView(Record):
    id: Name
    project: str
    environment: str
    build_hash: str
    drill_id: str
    lease_s: int
    lease_until: datetime


class NewRun(Spec):
    session_id: Name
    run_id: Annotated[str, Meta(pattern=r"^run_[0-9a-f]{32}$(?!\n)")] | None = None
    origin_run_id: RunId | None = None  # of a retry, the attempt before it
    world_instance_id: Name | None = None
    command_id: Name | None = None
    seed: Annotated[str, Meta(pattern=r"^(0|[1-9][0-9]{0,19})$(?!\n)")] | None = None
    trial: TrialCount = 1
    trial_count: TrialCount = 1
    attempt: AttemptNumber = 1
    attempt_limit: AttemptNumber = 1
    timeout_ms: Annotated[int, Meta(ge=1, le=7 * DAY_S * 1000)] = DAY_S * 1000
    capture: CapturePolicies | None = None
    receivers: Annotated[dict[Id, bool], Meta(max_length=100)] = {}  # whether the runner has each one's secret
    reserved: bool = False  # for this token alone; otherwise any runner may take it from the queue


class Pins(Record, kw_only=True):
    """Holds the inputs that a run was started with, which never change."""

    identity: Identity
    reproduce: str = ""
    target_ids: list[str] = []  # the agent's, and the simulated user's
    timeout_ms: int = 0
    capture: CapturePolicies | None = None
    receivers: dict[str, bool] = {}
    rerun_of: str | None = None


class RunView(Record, kw_only=True):
    """Shows a run as it stands. Its `status` says what its runner posts next.

    - `queued`: a rerun that has not begun.
    - `awaiting_agent`: post `claim` with the `revision`. The first token to claim a run holds all its interactions.
    - `running`: post `complete`, or `fail` if a call may not have reached the server.
    - `awaiting_callbacks`: post `callbacks/next` and `callbacks/reply`, until there are none.
    - `awaiting_captures`: post `captures`. If they never come, it is sealed without them.
    - `sealed` has a verdict. `cancelled`, `expired`, `timed_out` and `runner_failed` ended without one.
    - `uploaded`: a local report, whose verdict is its author's word.
    """

    id: RunId
    project: str
    environment: str | None
    origin: Origin
    attested: bool
    status: Status
    verdict: Verdict | None  # only once it is sealed; an upload's is its author's word
    revision: int
    session_id: Name | None
    pins: Pins
    prompt: Prompt | None = None
    keeps_failure_captures: bool = False  # while it awaits captures: whether `retain-on-failure` admits any
    summary: RunSummary | None = None
    created_by: str
    played_by: str | None = None
    created_at: datetime
    ended_at: datetime | None
    expires_at: datetime | None


class RunnerOffer(Spec):
    """Lists the targets and callback receivers that a runner has."""

    target_ids: Annotated[list[Id], Meta(max_length=1000)]
    environment: Id = "default"
    receivers: dict[Id, bool] = {}


class TakenRun(Record):
    run: RunView | None
    session: SessionView | None
    ask_again: bool = False  # a run that it could play was being worked on, and may be free in a moment


class NewClaim(Spec):
    revision: int


class Claim(Record):
    claim_id: str
    token: str | None  # none for the simulated user, who gets no world
    world_path: str
    deadline: datetime
    run: RunView


class ServerWait(Spec):
    """Says how long a runner's requests waited for the server during an interaction, not counting Tools' own time."""

    total_ms: float = 0
    longest_ms: float = 0


class Completion(Spec):
    """Reports the agent's result. `masked` says that the runner replaced a secret in it.

    `serverWait` has the runner's waits in this interaction, less each answer's `toolMs`. Without it, the server
    excuses a failure only if it restarted, paused or lost its database meanwhile.
    """

    claim_id: Name
    revision: int
    result: TargetResult
    masked: bool = False  # whether the runner replaced a secret in the output
    server_wait: ServerWait | None = None
    stores: list[StoreChanges] = []  # what the runner saw the agent do to its workspace and its database
    stores_masked: bool = False  # whether the runner replaced a secret in those


class CaptureUpload(Spec):
    revision: int
    capture: CaptureRecord | None = None
    files: dict[str, bytes] = {}  # by attachment id


class Cancellation(Spec):
    reason: Text = "The run was cancelled."


class RunnerFailure(Spec):
    error: Problem


class CallbackDispatch(Record):
    """Gives a callback to send, and the token with which its receiver may call Tools meanwhile."""

    run: RunView
    callback: OutgoingCallback | None = None
    token: str | None = None


class CallbackResult(Spec):
    token: Name
    reply: CallbackReply
    server_wait: ServerWait | None = None


class BaseCall(Spec, kw_only=True):
    masked: Literal["headers", "content"] | None = None  # where the runner replaced a secret


class HttpCall(BaseCall, tag="http"):
    request: Request


class DirectCall(BaseCall, tag="direct"):
    operation: OperationRef
    arguments: JsonObject
    key: str | None = None
    unreadable: tuple[UnreadableCode, str] | None = None


class ListTools(BaseCall, tag="list"):
    pass


class RejectedRequest(BaseCall, tag="foreign_host"):
    """Reports a request that the runner's listener turned away, or failed to serve."""

    request: str
    code: Literal[
        "framework.HTTP_FOREIGN_HOST", "framework.HTTP_MALFORMED", "framework.HTTP_CLOSED", "framework.RUNNER_FAILED"
    ] = "framework.HTTP_FOREIGN_HOST"
    reason: str = "The runner turned it away."
    harmless: bool = False  # it cannot have been a write


class EdgeReport(BaseCall, tag="edge"):
    """Reports what the runner's edge did with something that the agent sent elsewhere than to the world."""

    request: OutboundRequest


class ModelReport(BaseCall, tag="model"):
    """Reports a call of a model, as the runner's edge saw it."""

    request: ModelCall

    def __post_init__(self) -> None:
        call = self.request
        tokens = (call.usage.input_tokens, call.usage.output_tokens) if call.usage else ()
        amounts = (*tokens, call.cost_usd or 0, call.duration_ms, call.first_chunk_ms or 0)
        if not all(0 <= amount <= 10**12 for amount in amounts):  # they go into a whole project's totals
            raise ValueError("a model call's tokens, cost and times must be from 0 to 10^12")


WorldCall: TypeAlias = HttpCall | DirectCall | ListTools | RejectedRequest | EdgeReport | ModelReport


class Answer(Record):
    response: Response | None = None
    entries: list[Entry] = []
    tools: list[Manifest] = []
    no_reply: FaultEntry | None = None
    closed: bool = False
    budget_error: Problem | None = None
    callbacks_due: bool = False
    tool_ms: float = 0
    schema_version: int = shown(1)


class NewToken(Spec):
    name: Annotated[str, Meta(min_length=1, max_length=100, pattern=r"^[^\x00]*$", description="1 to 100 characters")]
    project: Id | None = None
    role: Role | None = None
    days: Annotated[float, Meta(gt=0, le=3650, description="a number above 0, up to 3,650")] = TOKEN_DAYS


class IssuedToken(Record):
    id: str
    token: str


class PublicKey(Record):
    id: str
    public_key: str  # PEM
    created_at: datetime
    retired_at: datetime | None


class PublicKeys(Record):
    public_keys: list[PublicKey]
