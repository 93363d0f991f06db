"""Note what each call of overlapping interactions reads and writes, from which a sweep finds the calls that race."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from firedrill.checks.calls import OperationArguments, OperationOrder
from firedrill.checks.invariants import is_among
from firedrill.checks.judge import Judge
from firedrill.checks.python.check import PythonCheck
from firedrill.model.baseline import Baseline
from firedrill.model.evidence import CallbackEntry, Entry, EventEntry, FaultEntry, OperationEntry, StateEntry
from firedrill.model.names import Table
from firedrill.model.run import RacingCall, Remark
from firedrill.model.values import JsonObject
from firedrill.source.drill import Drill
from firedrill.tools.context import Group, IndexKeys, Position, Span
from firedrill.world.state import WorldState
from firedrill.world.world import SimulatedWorld

ORDER_UNWATCHED = "framework.ORDER_UNWATCHED"


class _Touches:
    """Collects what one call touched. It conflicts with each call that `marks` one of its `hazards`."""

    def __init__(self) -> None:
        self.marks: set[Hashable] = set()
        self.hazards: set[Hashable] = set()

    def read(self, thing: Hashable) -> None:
        self.marks.add(("read", thing))
        self.hazards.add(("written", thing))

    def write_part(self, thing: Hashable) -> None:
        self.marks.add(("written", thing))
        self.hazards.add(("read", thing))

    def write(self, thing: Hashable) -> None:
        self.read(thing)
        self.write_part(thing)

    def use(self, thing: Hashable, *, writes: bool) -> None:
        self.read(thing)
        if writes:
            self.write_part(thing)


class _WatchedState(WorldState):
    """Notes each read. A list or a search reads a whole table, and so conflicts with any write to it."""

    def __init__(self, baseline: Baseline) -> None:
        super().__init__(baseline)
        self.touches = _Touches()

    def get(self, table: Table, row_id: str) -> JsonObject | None:
        self.touches.read((table, row_id))
        return super().get(table, row_id)

    def count(self, table: Table) -> int:
        self.touches.read(table)
        return super().count(table)

    def rows(self, table: Table, after: str | None = None) -> Iterator[tuple[str, JsonObject]]:
        self.touches.read(table)
        return super().rows(table, after)

    def positions(self, table: Table, keys: IndexKeys, span: Span) -> Iterator[Position]:
        self.touches.read(table)
        return super().positions(table, keys, span)

    def count_group(self, table: Table, keys: IndexKeys, group: Group) -> int:
        self.touches.read(table)
        return super().count_group(table, keys, group)


class Footprints:
    """Watches a world from its start. Random draws do not count, so rows with generated ids never conflict."""

    def __init__(self, world: SimulatedWorld, drill: Drill, judge: Judge, *, has_receivers: bool) -> None:
        self._world = world
        self._judge = judge
        self._has_receivers = has_receivers
        self._state = world.state = _WatchedState(world.baseline)
        groups = enumerate(drill.groups())
        self._groups = {one.id: number for number, group in groups if len(group) > 1 for one in group}
        checks = (*drill.assertions, *drill.invariants, *drill.full_timeline().invariants)
        steps = (step for check in checks if isinstance(check, OperationOrder) for step in check.sequence)
        ordered = [ref for step in steps for ref in step.any_of]
        ordered += [check.operation for check in checks if isinstance(check, OperationArguments)]  # of the nth call
        self._watched = judge.invariants.watched | {
            (OperationEntry, ref.package_id, ref.operation_id) for ref in ordered
        }
        self._calls: list[tuple[OperationEntry, Sequence[Entry], _Touches]] = []
        world.journal.listeners.append(self._see)

    def racing_calls(self) -> list[RacingCall]:
        last_marked: dict[Hashable, dict[str, int]] = defaultdict(dict)  # the place of each interaction's last call
        found = []
        for place, (call, transaction, touches) in enumerate(self._calls):
            if self._watched and any(is_among(entry, self._watched) for entry in transaction):
                touches.write("checked on the way")  # an invariant or a check on order tells apart runs that end alike
            name = str(call.interaction_id)
            group = self._groups[name]
            conflicts: dict[str, int] = {}
            for hazard in touches.hazards & last_marked.keys():
                for other, earlier in last_marked[hazard].items():
                    if other != name and self._groups[other] == group:
                        conflicts[other] = max(earlier, conflicts.get(other, 0))
            for mark in touches.marks:
                last_marked[mark][name] = place
            found.append(RacingCall(name, str(call.invocation.operation), group, sorted(conflicts.values())))
        return found

    def notes(self) -> Iterator[Remark]:
        """Yield a note if a final check got a list of calls or events, whose order no conflict stands for."""
        judge = self._judge
        invariants = {invariant.check.id for invariant in judge.invariants.each}
        for check in judge.gates:
            kinds = {subject[0] if isinstance(subject, tuple) else subject for subject in check.watched()}
            if isinstance(check, PythonCheck) and check.id not in invariants and kinds & {OperationEntry, EventEntry}:
                message = f"{check.id} reads calls or events. If it minds their order, make it an invariant."
                yield Remark(ORDER_UNWATCHED, message)
                return

    def _see(self, transaction: Sequence[Entry]) -> None:
        touches, self._state.touches = self._state.touches, _Touches()
        self._watched |= self._judge.invariants.watched
        if isinstance(call := transaction[0], OperationEntry) and call.interaction_id in self._groups:
            _note_effects(touches, transaction, has_receivers=self._has_receivers)
            _note_counters(touches, call, transaction, self._world)
            self._calls.append((call, transaction, touches))


def _note_effects(touches: _Touches, transaction: Sequence[Entry], *, has_receivers: bool) -> None:
    for entry in transaction:
        if isinstance(entry, StateEntry):
            table = (entry.package_id, entry.namespace)
            touches.write((table, entry.row_id))
            touches.write_part(table)
        elif isinstance(entry, EventEntry) and entry.phase == "scheduled":
            touches.write(("events due", entry.scheduled_for_us))
        elif isinstance(entry, CallbackEntry) and has_receivers:
            touches.write(("callbacks for", entry.receiver_id))


def _note_counters(
    touches: _Touches, call: OperationEntry, transaction: Sequence[Entry], world: SimulatedWorld
) -> None:
    """Note what goes to whoever comes first: an idempotency key, and the turns of a fault or an override."""
    operation = call.invocation.operation
    if key := call.invocation.idempotency_key:
        touches.use(("key", str(operation), call.actor_id, key), writes=call.idempotency == "recorded")
    has_fired = isinstance(transaction[-1], FaultEntry)
    for name, fault in world.faults.armed.items():
        if fault.limit and fault.package_id == operation.package_id and operation.operation_id in fault.operation_ids:
            touches.use(("fault", name), writes=has_fired or fault.fired < fault.limit)
    for rule in (scoped.rule for scoped in world.start.overrides):
        if rule.times and rule.operation == operation:
            touches.use(("override", rule.id), writes=call.tool_override is not None)
