"""The parts of a world. `pipeline`, `clock` and `outbox` make calls, move time and send callbacks on it."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count

from firedrill.model.baseline import Baseline
from firedrill.model.errors import Problem, problem
from firedrill.model.evidence import Entry, EventEntry, FaultControlEntry, LifecycleEntry
from firedrill.model.manifest import Manifest
from firedrill.model.names import OperationRef
from firedrill.model.scenario import ActiveFault, Redelivery, Start
from firedrill.tools.contract import OperationContract, Toolset
from firedrill.world.faults import Faults
from firedrill.world.journal import Journal, Listener
from firedrill.world.overrides import Overrides
from firedrill.world.receipts import Receipts
from firedrill.world.schedule import Delivery, DueQueue, ScheduledEvent
from firedrill.world.state import WorldState, state_change
from firedrill.world.tool_host import RunningHandler, ToolHost, WorldLock


class SimulatedWorld:
    """Holds a world's state, clock and journal. Threads that share one hold `lock` around whatever they do."""

    def __init__(
        self,
        id: str,
        tools: Toolset,
        start: Start,
        baseline: Baseline,
        *,
        seed: int,
        max_tool_calls: int,
        wall_ms: Callable[[], float | None] = lambda: None,
        listeners: Iterable[Listener] = (),
    ) -> None:
        self.id = id
        self.tools = tools
        self.start = start
        self.baseline = baseline
        self.seed = seed
        self.max_tool_calls = max_tool_calls
        self.wall_ms = wall_ms
        self.actors = {actor.id: actor for actor in start.actors}
        self.lock = WorldLock()
        self.tool_host = ToolHost(lambda package_id: tools[package_id].program)
        self.journal = Journal()
        self.journal.listeners += listeners
        self.interaction_id: str | None = None  # calls are recorded as part of it
        self.redeliveries: Sequence[Redelivery] = ()
        self.spare_numbers = count(1)  # for made-up names that must come out the same when a run is repeated
        self.abort_call: Callable[[Problem], object] | None = None  # records the call under way as failed
        self._begin()

    def _begin(self) -> None:
        start = self.start
        self.state = WorldState(self.baseline)
        self.now_us = start.virtual_time_us
        self.calls = self.draws = self.fired_events = 0
        self.faults = Faults(self.tools, start.faults)
        self.overrides = Overrides(start.overrides)
        self.receipts = Receipts(self.tools)
        self.events: DueQueue[ScheduledEvent] = DueQueue()
        self.deliveries: DueQueue[Delivery] = DueQueue()
        details = {
            "baselineHash": self.baseline.hash,
            "activeFaultCount": len(start.faults),
            "actorCount": len(start.actors),
            "scheduledEventCount": len(start.initial_events),
            "stateRecordCount": len(self.baseline),
        }
        scheduled = self._schedule_initial_events(self.tools.keys())
        entries = [EventEntry(item.event, "scheduled", item.payload, item.id, item.due_us) for item in scheduled]
        self.record(LifecycleEntry("world_created", self.id, details), *entries)

    def _schedule_initial_events(self, packages: Iterable[str]) -> list[ScheduledEvent]:
        items = [
            ScheduledEvent(
                number=n, event=e.event, payload=e.payload, due_us=e.at_us, actor_id=e.actor_id, cause_sequence=n + 1
            )
            for n, e in enumerate(self.start.initial_events, 1)
            if e.event.package_id in packages
        ]
        for item in items:
            self.events.add(item)
        return items

    def operation(self, ref: OperationRef) -> OperationContract | None:
        tool = self.tools.get(ref.package_id)
        return tool.operations.get(ref.operation_id) if tool else None

    def offered(self, actor_id: str) -> list[Manifest]:
        """Return the Tools with the operations that are listed for an actor. Only its grants limit what it may call."""
        names = self.actors[actor_id].offered_names
        return self.tools.manifests if names is None else self.tools.offering(names)

    def record(self, *entries: Entry) -> list[Entry]:
        self.journal.commit(entries, self.now_us)
        return list(entries)

    def set_fault(self, package_id: str, fault_id: str, *, active: bool) -> FaultControlEntry:
        entry = FaultControlEntry(package_id, fault_id, (package_id, fault_id) in self.faults.armed, active)
        if not active:
            self.faults.armed.pop((package_id, fault_id), None)
        elif not entry.previously_active:
            self.faults.arm(ActiveFault(package_id, fault_id))
        self.record(entry)
        return entry

    def reset(self) -> None:
        self.tool_host.close()
        self.journal.clear()
        self._begin()
        self.record(LifecycleEntry("world_reset", self.id, {"scope": "world"}))

    def reset_packages(self, packages: set[str]) -> list[Entry]:
        """Put these Tools back to the start. The clock, randomness, counters and journal go on."""
        self.tool_host.close(packages)
        changes = []
        for row in self.state.changes():
            if row.package_id in packages:
                table = (row.package_id, row.namespace)
                changes.append(state_change(table, row.row_id, row.value, self.baseline.rows(table).get(row.row_id)))
                self.state.apply(changes[-1])
        self.receipts.forget(packages)
        self.faults.reset(packages, self.start.faults)
        self.overrides.reset(packages)
        self.deliveries.forget(packages)
        self.events.forget(packages)
        self._schedule_initial_events(packages)
        details = {"scope": "packages", "packages": sorted(packages)}
        return self.record(LifecycleEntry("world_reset", self.id, details), *changes)

    def evict(self, running: RunningHandler) -> Problem | None:
        """End a stuck handler from another thread, so that its transaction can never commit.

        Returns the error that names it, or None if it has just returned.
        """
        if not self.tool_host.claim(running):
            return None
        message = f"{running.name} was still running at the deadline. Look for an endless loop or a blocking call."
        error = problem("world.TOOL_HANDLER_TIMEOUT", message)
        self.lock.take_over()
        try:
            self.tool_host.interrupt(running)
            if self.abort_call:
                self.abort_call(error)
                self.abort_call = None
        finally:
            self.lock.release()
        return error

    def close(self) -> None:
        self.journal.close()
        self.tool_host.close()
