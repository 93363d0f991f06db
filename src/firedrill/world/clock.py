"""Moving virtual time, and firing the events that fall due on the way."""

from collections.abc import Iterator
from typing import Literal

from firedrill.model.errors import FiredrillError
from firedrill.model.evidence import ClockEntry, EventEntry
from firedrill.model.names import EventRef
from firedrill.model.scenario import Actor
from firedrill.model.values import MAX_SAFE_INTEGER
from firedrill.world.dispatch import ToolDefect, dispatch
from firedrill.world.transaction import Transaction
from firedrill.world.world import SimulatedWorld

EVENT_BUDGET_EXCEEDED = "world.EVENT_BUDGET_EXCEEDED"
MOVING = "clock.moving"  # a Tool that declares this event is told before each move, and may schedule work on the way
_NEVER = MAX_SAFE_INTEGER + 1


class TimeStopped(FiredrillError):
    """A scheduled event failed, or one too many fell due."""


def advance(
    world: SimulatedWorld, to_us: int, *, max_events: int, sending: bool = True
) -> Iterator[Literal["deliver", "fired"]]:
    """Move to `to_us`, inclusive. The caller holds the world's lock for each step, and not between them.

    It pauses with "deliver" when callbacks are due, which the caller must send before going on, and with "fired" after
    each event. `max_events` bounds `world.fired_events`. Unless `sending`, callbacks are left in their queue.
    """
    while True:
        if sending and world.deliveries.is_due(world.now_us):
            yield "deliver"
        due_us = _next_due_us(world, sending)
        _announce(world, min(due_us, to_us))
        due_us = _next_due_us(world, sending)
        if due_us > to_us:
            return _move(world, to_us, "explicit")
        if world.events.is_due(due_us) and world.fired_events >= max_events:
            message = f"More than {max_events:,} scheduled events fell due. Raise maxEvents, or shorten the horizon."
            raise TimeStopped(EVENT_BUDGET_EXCEEDED, message)
        _move(world, due_us, "scheduled_work")
        if world.events.is_due(due_us):
            _fire(world)
            yield "fired"


def _next_due_us(world: SimulatedWorld, sending: bool) -> int:
    times = (world.events.next_due_us, world.deliveries.next_due_us if sending else None)
    return min((time for time in times if time is not None), default=_NEVER)


def clock_watchers(world: SimulatedWorld) -> Iterator[tuple[EventRef, Actor]]:
    """Yield each Tool's `clock.moving` event, with the first actor that may call that Tool."""
    for id in world.tools:
        if f"{id}.{MOVING}" in world.tools.subscribers:
            actors = (actor for actor in world.actors.values() if id in actor.granted_tools)
            if actor := next(actors, None):
                yield EventRef(id, MOVING), actor


def _announce(world: SimulatedWorld, to_us: int) -> None:
    """Tell the Tools that watch the clock how far it is about to move. Only one that acts on it leaves evidence."""
    if to_us <= world.now_us:
        return
    for event, actor in clock_watchers(world):
        transaction = Transaction(world, actor)
        entry = EventEntry(event, "emitted", {"toUs": to_us})
        _dispatch(transaction, entry)
        if len(transaction.effects) > 1:  # more than that it was handled
            transaction.commit(entry)


def _move(world: SimulatedWorld, to_us: int, reason: Literal["explicit", "scheduled_work"]) -> None:
    if to_us > world.now_us:
        from_us, world.now_us = world.now_us, to_us
        world.record(ClockEntry(from_us, to_us, reason))


def _fire(world: SimulatedWorld) -> None:
    item = world.events.take()
    world.fired_events += 1
    transaction = Transaction(world, world.actors[item.actor_id])
    entry = EventEntry(item.event, "emitted", item.payload, item.id, item.due_us, cause_sequence=item.cause_sequence)
    try:
        _dispatch(transaction, entry)
    except TimeStopped as stop:
        item.status = "failed"
        stop.details["scheduledEventId"] = item.id
        raise
    item.status = "fired"
    transaction.commit(entry)


def _dispatch(transaction: Transaction, entry: EventEntry) -> None:
    """Hand an event to its subscribers. If one fails, record that and stop the clock."""
    world = transaction.world
    transaction.events = 1
    transaction.undispatched.append((entry.event, entry.payload, world.journal.next_sequence))
    try:
        dispatch(transaction)
    except ToolDefect as defect:
        entry.phase = "failed"
        if defect.entry:
            entry.handler_package_id = defect.entry.handler_package_id
            entry.subscription_id = defect.entry.subscription_id
        world.record(entry)
        raise TimeStopped(defect.error.code, defect.error.message, details={"traceback": defect.trace}) from None
