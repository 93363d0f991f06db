"""Work that waits for a virtual time: scheduled events and callback deliveries."""

from heapq import heapify, heappop, heappush
from typing import Generic, TypeVar

from msgspec import Struct

from firedrill.model.manifest import Callback
from firedrill.model.names import CallbackRef, EventRef
from firedrill.model.values import JsonObject

_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"


class Pending(Struct, kw_only=True):
    """Holds what scheduled events and callback deliveries have in common."""

    number: int  # order of creation, from 1
    event: EventRef
    payload: JsonObject
    due_us: int
    actor_id: str
    cause_sequence: int
    status: str = "pending"

    def _serial(self) -> str:
        """Return the number as 13 digits in base 36."""
        digits = ""
        rest = self.number
        while rest:
            rest, digit = divmod(rest, 36)
            digits = _DIGITS[digit] + digits
        return digits.zfill(13)


class ScheduledEvent(Pending, kw_only=True):
    """An event that waits for its time. Its status becomes `fired` or `failed`."""

    @property
    def id(self) -> str:
        return f"pending_world_{self._serial()}"


class Delivery(Pending, kw_only=True):
    """A callback to send. It goes through `in_flight` to `delivered` or `failed`, or back to `pending` for a retry."""

    callback: Callback
    attempts: int = 0
    was_held_back: bool = False
    is_repeat: bool = False

    @property
    def id(self) -> str:
        return f"delivery_world_{self._serial()}"

    @property
    def ref(self) -> CallbackRef:
        return CallbackRef(self.event.package_id, self.callback.id)


P = TypeVar("P", bound=Pending)


class DueQueue(Generic[P]):
    """Gives out its items by due time, then by order of creation."""

    def __init__(self) -> None:
        self.items: dict[int, P] = {}
        self.created = 0
        self._waiting: list[tuple[int, int]] = []

    def add(self, item: P) -> None:
        """Add an item, or put one back."""
        self.items[item.number] = item
        self.created = max(self.created, item.number)
        heappush(self._waiting, (item.due_us, item.number))

    @property
    def next_due_us(self) -> int | None:
        return self._waiting[0][0] if self._waiting else None

    def is_due(self, now_us: int) -> bool:
        return bool(self._waiting) and self._waiting[0][0] <= now_us

    def take(self) -> P:
        return self.items[heappop(self._waiting)[1]]

    def forget(self, packages: set[str]) -> None:
        self.items = {n: item for n, item in self.items.items() if item.event.package_id not in packages}
        self._waiting = [place for place in self._waiting if place[1] in self.items]
        heapify(self._waiting)
