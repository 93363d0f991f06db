"""These are the records that the methods of `World` return."""

from typing import Literal

from firedrill.model.errors import Problem
from firedrill.model.evidence import Entry
from firedrill.model.manifest import Manifest, Namespace, Operation
from firedrill.model.names import CallbackRef, EventRef, OperationRef
from firedrill.model.record import Record, shown
from firedrill.model.values import JsonObject
from firedrill.source.build import Build
from firedrill.world.schedule import Delivery, DueQueue, P, ScheduledEvent
from firedrill.world.transaction import state_after
from firedrill.world.world import SimulatedWorld


def in_order(queue: DueQueue[P], status: str | None) -> list[P]:
    """Return the items with this status, or all of them, in the order that they fall due."""
    wanted = (item for item in queue.items.values() if status in (None, item.status))
    return sorted(wanted, key=lambda item: (item.due_us, item.number))


class ActorView(Record):
    """Describes an actor and what it may call."""

    actor_id: str
    attributes: JsonObject
    grants: list[OperationRef]


class ToolView(Record, kw_only=True):
    """Describes a Tool of the world."""

    package_id: str
    version: str
    operations: list[str]
    operation_contracts: list[Operation]
    state_namespaces: list[str]
    state_contracts: list[Namespace]
    events: list[str]
    faults: list[str]

    @classmethod
    def of(cls, tool: Manifest) -> "ToolView":
        return cls(
            package_id=tool.id,
            version=tool.version,
            operations=sorted(operation.id for operation in tool.operations),
            operation_contracts=sorted(tool.operations, key=lambda operation: operation.id),
            state_namespaces=sorted(table.namespace for table in tool.state),
            state_contracts=sorted(tool.state, key=lambda table: table.namespace),
            events=sorted(event.id for event in tool.events),
            faults=sorted(fault.id for fault in tool.faults),
        )


class WorldDescription(Record, kw_only=True):
    """Describes a world, with its actors and Tools."""

    schema_version: int = shown(1)
    generation: int  # resets so far
    world_id: str
    drill_id: str | None = None
    scenario_id: str | None = None
    build_hash: str
    package_lock_hash: str
    actors: list[ActorView]
    tools: list[ToolView]

    @classmethod
    def of(cls, build: Build, world: SimulatedWorld, drill_id: str | None, generation: int) -> "WorldDescription":
        return cls(
            generation=generation,
            world_id=build.world_id,
            drill_id=drill_id,
            scenario_id=world.start.scenario_id,
            build_hash=build.hash,
            package_lock_hash=build.package_lock_hash,
            actors=[ActorView(id, actor.attributes, actor.grants) for id, actor in sorted(world.actors.items())],
            tools=list(map(ToolView.of, build.manifests.values())),
        )


class Metadata(Record, kw_only=True):
    """Identifies a world and the build that it was made from."""

    schema_version: int = shown(1)
    world_instance_id: str
    build_hash: str
    package_lock_hash: str
    seed: str
    virtual_time_us: int
    random_state: str
    random_draws: int

    @classmethod
    def of(cls, build: Build, world: SimulatedWorld) -> "Metadata":
        return cls(
            world_instance_id=world.id,
            build_hash=build.hash,
            package_lock_hash=build.package_lock_hash,
            seed=str(world.seed),
            virtual_time_us=world.now_us,
            random_state=str(state_after(world.seed, world.draws)),
            random_draws=world.draws,
        )


class StateRow(Record):
    """Holds one row, with the table that it is in."""

    package_id: str
    namespace: str
    row_id: str
    value: JsonObject


class EventView(Record):
    """Describes a scheduled event."""

    id: str
    event: EventRef
    payload: JsonObject
    due_us: int
    status: str

    @classmethod
    def of(cls, item: ScheduledEvent) -> "EventView":
        return cls(item.id, item.event, item.payload, item.due_us, item.status)


class CallbackView(Record):
    """Describes the delivery of a callback."""

    id: str
    callback: CallbackRef
    receiver_id: str
    event: EventRef
    payload: JsonObject
    due_us: int
    status: str
    attempt_count: int

    @classmethod
    def of(cls, item: Delivery) -> "CallbackView":
        receiver_id = item.callback.receiver_id
        return cls(item.id, item.ref, receiver_id, item.event, item.payload, item.due_us, item.status, item.attempts)


class FaultView(Record):
    """Names a fault."""

    package_id: str
    fault_id: str


class FaultChange(FaultView):
    """Reports that a fault was switched on or off."""

    active: bool
    previously_active: bool
    changed: bool
    evidence: list[Entry]


class EventFailure(Record):
    """Reports a scheduled event whose handling failed."""

    scheduled_event_id: str
    error: Problem


class Advance(Record):
    """Reports what happened while virtual time advanced."""

    requested_us: int
    reached_us: int
    scheduled_events_processed: int
    failures: list[EventFailure]
    evidence: list[Entry]
    stopped_early: bool = shown(False)  # by an invariant, which only a drill has


class Reset(Record):
    """Reports what a reset restored."""

    scope: Literal["world", "packages"]
    metadata: Metadata
    packages: list[str] | None = None
    state_changes: int | None = None
