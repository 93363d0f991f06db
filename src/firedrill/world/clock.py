"""Moving virtual time, and firing the events that fall due on the way."""

from collections.abc import Iterator
from typing import Literal

from firedrill.model.errors import FiredrillError
from firedrill.model.evidence import ClockEntry, EventEntry
from firedrill.world.dispatch import ToolDefect, dispatch
from firedrill.world.transaction import Transaction
from firedrill.world.world import SimulatedWorld

EVENT_BUDGET_EXCEEDED = "world.EVENT_BUDGET_EXCEEDED"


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
        next_delivery_us = world.deliveries.next_due_us if sending else None
        times = (world.events.next_due_us, next_delivery_us)
        due_us = min((time for time in times if time is not None and time <= to_us), default=None)
        if due_us is None:
            return _move(world, to_us, "explicit")
        if world.events.is_due(due_us) and world.fired_events >= max_events:
            message = f"More than {max_events:,} scheduled events fell due. Raise maxEvents, or shorten the horizon."
            raise TimeStopped(EVENT_BUDGET_EXCEEDED, message)
        _move(world, due_us, "scheduled_work")
        if world.events.is_due(due_us):
            _fire(world)
            yield "fired"


def _move(world: SimulatedWorld, to_us: int, reason: Literal["explicit", "scheduled_work"]) -> None:
    if to_us > world.now_us:
        from_us, world.now_us = world.now_us, to_us
        world.record(ClockEntry(from_us, to_us, reason))


def _fire(world: SimulatedWorld) -> None:
    item = world.events.take()
    world.fired_events += 1
    transaction = Transaction(world, world.actors[item.actor_id])
    transaction.events = 1
    transaction.undispatched.append((item.event, item.payload, world.journal.next_sequence))
    entry = EventEntry(item.event, "emitted", item.payload, item.id, item.due_us, cause_sequence=item.cause_sequence)
    try:
        dispatch(transaction)
    except ToolDefect as defect:
        item.status = entry.phase = "failed"
        if defect.entry:
            entry.handler_package_id = defect.entry.handler_package_id
            entry.subscription_id = defect.entry.subscription_id
        world.record(entry)
        details = {"traceback": defect.trace, "scheduledEventId": item.id}
        raise TimeStopped(defect.error.code, defect.error.message, details=details) from None
    item.status = "fired"
    transaction.commit(entry)
