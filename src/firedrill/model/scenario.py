"""How a world starts: the layers that users write, the start that they resolve to, and the agent's task."""

from functools import cached_property
from typing import Annotated, Literal, TypeAlias

from msgspec import UNSET, Meta

from firedrill.model.manifest import FaultError, FaultTiming
from firedrill.model.names import (
    CallbackRef,
    Code,
    EnvName,
    EventRef,
    Id,
    Instruction,
    OperationRef,
    Positive,
    RelativePath,
    RowId,
    Text,
    Us,
)
from firedrill.model.record import ReadOnlyData, Record, Spec, shown
from firedrill.model.values import Json, JsonObject

# What checks call the two stores, in place of a Tool's id.
WORKSPACE = "workspace"
DATABASE = "database"
SCHEMA_TABLE = "schema"
POSTGRES_VARIABLE = "FIREDRILL_POSTGRES_URL"


class Actor(Spec, dict=True):
    """Someone whom the agent acts as. `grants` and `offered` take operations, `shop.orders.*` or `shop.*`."""

    id: Id
    description: Annotated[str, Meta(min_length=1, max_length=500)] | None = None
    attributes: JsonObject = shown({})
    grants: list[OperationRef] = shown([])
    offered: list[OperationRef] | None = None  # the operations that are listed for it, if not all

    @cached_property
    def granted_names(self) -> frozenset[str]:
        return frozenset(map(str, self.grants))

    @cached_property
    def granted_tools(self) -> frozenset[str]:
        return frozenset(grant.package_id for grant in self.grants)

    @cached_property
    def offered_names(self) -> frozenset[str] | None:
        return None if self.offered is None else frozenset(map(str, self.offered))

    @cached_property
    def shown_grants(self) -> list[ReadOnlyData]:
        """The grants as handlers see them. There may be hundreds, so every call shares them."""
        ordered = sorted(self.grants, key=lambda grant: (grant.package_id, grant.operation_id))
        return [ReadOnlyData(grant.to_dict()) for grant in ordered]


class Task(Spec):
    instruction: Instruction
    input: Json = UNSET


class Upsert(Spec, tag_field="action", tag="upsert"):
    package_id: Id
    namespace: Id
    row_id: RowId
    value: JsonObject


class Delete(Spec, tag_field="action", tag="delete"):
    package_id: Id
    namespace: Id
    row_id: RowId


class DataFile(Spec):
    """Rows from a file, which is named from the declaring file's folder.

    `pointer` is a JSON Pointer to part of it. A list of rows, or a CSV, needs the `idField` that holds each row's
    id. Without one, the file is a mapping by row id.
    """

    package_id: Id
    namespace: Id
    file: RelativePath
    pointer: str | None = None
    id_field: str | None = None


class ActiveFault(Spec):
    """A declared fault switched on or, given `operation` and `timing`, one made up on the spot."""

    package_id: Id
    fault_id: Id
    on_call: Positive | None = None
    times: Positive | None = None
    operation: OperationRef | None = None
    timing: FaultTiming | None = None
    error: FaultError | None = None


class Redelivery(Spec):
    """A webhook that is sent twice, or late: after the next one for its receiver."""

    callback: CallbackRef
    how: Literal["twice", "late"]
    on_delivery: Positive = 1


class InitialEvent(Spec):
    """An event that is scheduled from the start. `atUs` is absolute, and not before the world's clock."""

    event: EventRef
    payload: JsonObject
    at_us: Us
    actor_id: Id


class When(Spec):
    """The calls that an override answers: those of this actor, whose listed arguments are wholly equal."""

    actor_id: Id | None = None
    arguments: JsonObject | None = None


class ReturnValue(Spec, tag_field="kind", tag="return"):
    value: Json


class ReturnError(Spec, tag_field="kind", tag="error"):
    code: Code
    message: Text
    retryable: bool = False


class RunOriginal(Spec, tag_field="kind", tag="original"):
    pass


class Override(Spec):
    id: Id
    operation: OperationRef
    outcome: ReturnValue | ReturnError | RunOriginal
    when: When | None = None
    times: Positive | None = None


Overrides: TypeAlias = Annotated[list[Override], Meta(max_length=1000)]


Engine: TypeAlias = Literal["sqlite", "postgresql"]
SqlFiles: TypeAlias = RelativePath | Annotated[list[RelativePath], Meta(min_length=1)]
UrlScheme: TypeAlias = Annotated[
    str, Meta(pattern=r"^[a-z][a-z0-9+]*$(?!\n)", description="a URL's scheme, such as postgresql+psycopg")
]


class Database(Spec):
    """A real database that each attempt gets a copy of."""

    files: SqlFiles
    engine: Engine = "sqlite"
    variable: EnvName = "DATABASE_URL"
    scheme: UrlScheme | None = None
    migrates: list[Id] = []  # tables that the agent may create or alter, so that checks may name any column


DatabaseSpec: TypeAlias = SqlFiles | Database


class Layer(Spec, kw_only=True):
    """What a world file, a scenario, an inline scenario and a run's setup have in common."""

    virtual_time_us: Us | None = None
    actors: list[Actor] = []
    data: list[DataFile] = []
    state: list[Upsert | Delete] = []
    faults: list[ActiveFault] = []
    initial_events: list[InitialEvent] = []
    tool_overrides: Overrides = []
    workspace: RelativePath | None = None
    database: DatabaseSpec | None = None


class Scope(Record):
    """Names the layer that an override came from."""

    kind: Literal["baseline", "scenario", "drill", "run"]
    scenario_id: str | None = None
    drill_id: str | None = None


class ScopedOverride(Record):
    rule: Override
    scope: Scope


class Store(Record):
    """A workspace or a database, as a build pins it. Its rows are in the baseline."""

    name: str
    variable: str  # which tells the agent where its copy is
    content_hash: str
    source_hash: str  # which stays the same when SQL that calls `now()` is run again
    schemas: dict[str, JsonObject]  # by namespace
    engine: Engine | None = None
    scheme: str | None = None


class Start(Record, kw_only=True):
    """All the layers laid over one another, with wildcard grants expanded and every JSON value canonical."""

    baseline_hash: str
    virtual_time_us: int
    actors: list[Actor]
    faults: list[ActiveFault]
    initial_events: list[InitialEvent]
    overrides: list[ScopedOverride]
    scenario_id: str | None = None
    stores: list[Store] = []

    @property
    def actor_ids(self) -> list[str]:
        return [actor.id for actor in self.actors]
