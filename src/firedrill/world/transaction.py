"""The effects of one call or one scheduled event, held back until all of it has worked."""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import partial
from heapq import merge
from operator import itemgetter

from firedrill.model.evidence import CallbackEntry, Entry, EventEntry, RandomEntry, StateEntry
from firedrill.model.names import EventRef, Table
from firedrill.model.scenario import Actor
from firedrill.model.values import JsonObject, equal
from firedrill.tools.context import ContextError, Group, IndexKeys, Position, Span
from firedrill.world.indexes import Writes
from firedrill.world.schedule import Delivery, ScheduledEvent
from firedrill.world.state import state_change
from firedrill.world.world import SimulatedWorld

BUDGET = 100_000
RANDOM_RANGE = 2**64


class Transaction:
    """Collects writes, events and draws, which reach the world only on `commit`."""

    def __init__(self, world: SimulatedWorld, actor: Actor) -> None:
        self.world = world
        self.actor = actor
        self.effects: list[Entry] = []
        self.undispatched: deque[tuple[EventRef, JsonObject, int]] = deque()  # each with its entry's sequence
        self._writes: dict[Table, Writes] = defaultdict(Writes)
        self._scheduled: list[ScheduledEvent] = []
        self._deliveries: list[Delivery] = []
        self.mutations = self.events = self.draws = 0

    def get(self, table: Table, row_id: str) -> JsonObject | None:
        mine = self._writes.get(table)
        if mine and row_id in mine.rows:
            return mine.rows[row_id]
        return self.world.state.get(table, row_id)

    def rows(self, table: Table, after: str | None) -> Iterator[tuple[str, JsonObject]]:
        mine = self._writes.get(table)
        committed = self.world.state.rows(table, after)
        if not mine:
            return committed
        kept = [(row_id, row) for row_id, row in mine.rows.items() if row is not None and row_id > (after or "")]
        return merge((item for item in committed if item[0] not in mine.rows), sorted(kept), key=itemgetter(0))

    def count(self, table: Table) -> int:
        mine = self._writes.get(table)
        return self.world.state.count(table) + (mine.growth if mine else 0)

    def positions(self, table: Table, keys: IndexKeys, span: Span) -> Iterator[Position]:
        state = self.world.state
        committed = state.positions(table, keys, span)
        mine = self._writes.get(table)
        return mine.over(committed, keys, span, partial(state.get, table)) if mine else committed

    def count_group(self, table: Table, keys: IndexKeys, group: Group) -> int:
        state = self.world.state
        mine = self._writes.get(table)
        growth = mine.growth_of(keys, group, partial(state.get, table)) if mine else 0
        return state.count_group(table, keys, group) + growth

    def write(self, table: Table, row_id: str, row: JsonObject | None) -> bool:
        """Put a row, or with None delete it. Returns whether one was there."""
        self.mutations = _spent(self.mutations, "STATE_MUTATION", "puts and deletes")
        before = self.get(table, row_id)
        if not equal(before, row):
            self._writes[table].put(row_id, before, row)
            self.effects.append(state_change(table, row_id, before, row))
        return before is not None

    def draw(self, package_id: str) -> int:
        self.draws = _spent(self.draws, "RANDOM_DRAW", "random draws")
        number = self.world.draws + self.draws
        value = _random_value(self.world.seed, number)
        self.effects.append(RandomEntry(package_id, number, str(value)))
        return value

    def emit(self, event: EventRef, payload: JsonObject) -> None:
        self.events = _spent(self.events, "EVENT", "events")
        self.undispatched.append((event, payload, self._next_sequence))
        self.effects.append(EventEntry(event, "emitted", payload))

    def schedule(self, event: EventRef, payload: JsonObject, due_us: int) -> None:
        self.events = _spent(self.events, "EVENT", "events")
        number = self.world.events.created + len(self._scheduled) + 1
        item = ScheduledEvent(
            number=number,
            event=event,
            payload=payload,
            due_us=due_us,
            actor_id=self.actor.id,
            cause_sequence=self._next_sequence,
        )
        self._scheduled.append(item)
        self.effects.append(EventEntry(event, "scheduled", payload, item.id, due_us))

    def queue_callbacks(self, event: EventRef, payload: JsonObject, cause_sequence: int) -> None:
        for callback in self.world.tools.callbacks.get(str(event), ()):
            delivery = Delivery(
                number=self.world.deliveries.created + len(self._deliveries) + 1,
                event=event,
                payload=payload,
                due_us=self.world.now_us,
                actor_id=self.actor.id,
                cause_sequence=cause_sequence,
                callback=callback,
            )
            self._deliveries.append(delivery)
            entry = callback_entry(delivery)
            entry.scheduled_for_us = delivery.due_us
            self.effects.append(entry)

    def commit(self, main: Entry) -> list[Entry]:
        world = self.world
        if self._writes:
            for effect in self.effects:
                if isinstance(effect, StateEntry):
                    world.state.apply(effect)
        for item in self._scheduled:
            world.events.add(item)
        for delivery in self._deliveries:
            world.deliveries.add(delivery)
        world.draws += self.draws
        return world.record(main, *self.effects)

    @property
    def _next_sequence(self) -> int:
        return self.world.journal.next_sequence + 1 + len(self.effects)  # the main entry goes first


def _spent(count: int, code: str, what: str) -> int:
    if count >= BUDGET:
        raise ContextError(f"world.{code}_BUDGET_EXCEEDED", f"One call may make at most {BUDGET:,} {what}.")
    return count + 1


def callback_entry(delivery: Delivery) -> CallbackEntry:
    return CallbackEntry(
        delivery.ref,
        delivery.id,
        delivery.callback.receiver_id,
        delivery.event,
        "queued",
        delivery.id,
        cause_sequence=delivery.cause_sequence,
    )


def state_after(seed: int, draws: int) -> int:
    """Return the state of SplitMix64. It follows from a count, so undoing draws is only forgetting to count them."""
    return (seed + draws * 0x9E3779B97F4A7C15) % RANDOM_RANGE


def _random_value(seed: int, number: int) -> int:
    value = state_after(seed, number)
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9 % RANDOM_RANGE
    value = (value ^ (value >> 27)) * 0x94D049BB133111EB % RANDOM_RANGE
    return value ^ (value >> 31)
