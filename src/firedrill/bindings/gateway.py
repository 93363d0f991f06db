"""The gateway, which decides who may reach a world and when. Every protocol goes through it."""

import os
from base64 import urlsafe_b64encode
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from hmac import compare_digest
from threading import Event
from typing import Protocol

from firedrill.model.errors import FiredrillError, Problem
from firedrill.model.evidence import (
    Entry,
    FaultEntry,
    ListingEntry,
    ModelCall,
    ModelEntry,
    OperationEntry,
    OutboundRequest,
    RejectedEntry,
    RequestEntry,
)
from firedrill.model.manifest import SILENT_TIMINGS
from firedrill.model.names import OperationRef
from firedrill.model.secrets import Secrets
from firedrill.model.text import shortened
from firedrill.model.values import JsonObject
from firedrill.tools.tracebacks import summary
from firedrill.world.pipeline import make_call
from firedrill.world.world import SimulatedWorld

MAX_REJECTIONS = 1000  # recorded of each kind; they spend no budget, so nothing else would bound them
MAX_KEY_LENGTH = 255

# Asks whether the client, whose call this thread makes, has stopped waiting for the reply.
has_given_up: ContextVar[Callable[[], bool]] = ContextVar("has_given_up", default=lambda: False)


class AccessClosed(FiredrillError):
    """The agent called the world after its interaction had ended."""

    def __init__(self) -> None:
        super().__init__("framework.BINDING_CLOSED", "The interaction is over, and its access to the world with it.")


class Scheduled(Protocol):
    """An agent whose calls take turns with those of others."""

    @property
    def is_awaited(self) -> bool: ...

    def in_turn(
        self, make_call: Callable[[], list[Entry]], has_given_up: Callable[[], bool], protocol: str
    ) -> list[Entry]: ...

    def cancel_calls(self) -> None: ...


class Access:
    """One actor's token. It works only while something holds it open: an interaction, a callback or a listener."""

    def __init__(self, actor_id: str, token: str) -> None:
        self.actor_id = actor_id
        self.token = token
        self.holds: list[Hold] = []
        self.interaction_id: str | None = None  # while its interaction overlaps others
        self.scheduled: Scheduled | None = None
        self.restarted_by: FaultEntry | None = None  # after which its agent counts as dead

    @property
    def is_heard(self) -> bool:
        """Whether a request with it goes on to the gateway, which drops a dead agent's without recording them."""
        return bool(self.holds or self.restarted_by)


class Hold:
    """Keeps an access open until it is released."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self.released = Event()
        access.holds.append(self)

    def release(self) -> None:
        """End the hold, if it has not ended. This takes no lock, so it works while a handler is running."""
        try:
            self.access.holds.remove(self)
        except ValueError:
            return
        self.released.set()


class NoReply(ConnectionResetError):
    """Tells a binding that a fault leaves the caller with no answer."""

    def __init__(self, fault: FaultEntry, access: Access) -> None:
        super().__init__(f"{fault.operation} gave no reply (the fault {fault.package_id}.{fault.fault_id}).")
        self.holds = list(access.holds) if fault.timing in ("hang", "restart") else []
        self.ends_agent = access.restarted_by is not None

    def wait(self) -> None:
        """Wait out a hang or a restart, which lasts as long as the access that it was met with."""
        for hold in self.holds:
            hold.released.wait()


class AccessList:
    """The tokens that have been issued for a world."""

    def __init__(self, secrets: Secrets) -> None:
        self.issued: list[Access] = []
        self._secrets = secrets
        self._current: dict[tuple[str, int], Access] = {}

    def open(self, actor_id: str, *, token: str | None = None, slot: int = 0) -> Hold:
        """Open the actor's access. It keeps its token, unless that was retired or `token` is another.

        Interactions that overlap each have a `slot`, and so a token, of their own.
        """
        access = self._current.get((actor_id, slot))
        if access is None or token not in (None, access.token):
            access = self._current[actor_id, slot] = Access(actor_id, token or new_token())
            self._secrets.add(access.token)
            self.issued.append(access)
        return Hold(access)

    def open_all(self, actor_id: str, *, token: str | None = None) -> list[Hold]:
        """Open each of the actor's tokens, for a receiver that may have been given any."""
        others = [access for (actor, slot), access in list(self._current.items()) if actor == actor_id and slot]
        return [self.open(actor_id, token=token), *map(Hold, others)]

    def retire(self, actor_id: str, slot: int = 0) -> None:
        """Retire the actor's token for good, since an agent that was abandoned may still be using it."""
        self._current.pop((actor_id, slot), None)

    def release_all(self) -> None:
        for access in self.issued:
            for hold in list(access.holds):
                hold.release()

    def find(self, token: str | None) -> Access | None:
        """Return the access that this token is or was for."""
        given = (token or "").encode(errors="replace")
        for access in reversed(self.issued):
            if compare_digest(access.token.encode(), given):
                return access
        return None

    def anyone(self) -> Access | None:
        """Return the active actor's access, for routes without authentication. Of several, one is not being held."""
        active = [access for access in reversed(self.issued) if access.holds]
        running = (access for access in active if access.scheduled and access.scheduled.is_awaited)
        return next(running, active[0] if active else None)


class Gateway(AccessList):
    """Lets calls with an open access into a world, and records the requests that are turned away."""

    def __init__(self, world: SimulatedWorld, secrets: Secrets) -> None:
        super().__init__(secrets)
        self.world = world
        self.on_budget_spent: Callable[[], None] | None = None
        self.on_restart: Callable[[Access], None] | None = None  # without it, a restart only loses the connection
        self.on_error: Callable[[str], None] | None = None  # told of what the journal may have missed
        self._listed: set[tuple[str, str, str | None]] = set()
        self._rejections: Counter[tuple[str, bool]] = Counter()

    def call(
        self,
        access: Access,
        protocol: str,
        operation: OperationRef,
        arguments: JsonObject,
        key: str | None = None,
        *,
        unreadable: Problem | None = None,
    ) -> list[Entry]:
        """Make a call, and return its transaction. Raises AccessClosed or NoReply."""
        if scheduled := access.scheduled:
            make = partial(self._call, access, protocol, operation, arguments, key, unreadable)
            return scheduled.in_turn(make, has_given_up.get(), protocol)
        return self._call(access, protocol, operation, arguments, key, unreadable)

    def _call(
        self,
        access: Access,
        protocol: str,
        operation: OperationRef,
        arguments: JsonObject,
        key: str | None,
        unreadable: Problem | None,
    ) -> list[Entry]:
        world = self.world
        with world.lock:
            if access.restarted_by:
                raise NoReply(access.restarted_by, access)
            if not access.holds:
                closed = AccessClosed()
                self._reject(protocol, str(operation), closed.code, closed.message)
                raise closed
            try:
                entries = make_call(
                    world, access.actor_id, operation, arguments, key, unreadable, access.interaction_id
                )
            except Exception as error:
                self._report_error(operation, error)
                raise
            if world.calls > world.max_tool_calls and self.on_budget_spent:
                self.on_budget_spent()
            if isinstance(last := entries[-1], FaultEntry) and last.timing in SILENT_TIMINGS:
                if last.timing == "restart" and self.on_restart:
                    access.restarted_by = last
                    self.on_restart(access)
                raise NoReply(last, access)
        return entries

    def note_listing(self, access: Access, protocol: str) -> None:
        with self.world.lock:
            occasion = (access.actor_id, protocol, access.interaction_id or self.world.interaction_id)
            if access.holds and occasion not in self._listed:
                self._listed.add(occasion)
                self.world.record(ListingEntry(*occasion))

    def reject(self, protocol: str, request: str, code: str, reason: str, *, harmless: bool = False) -> None:
        """Record a request that never became a call. A `harmless` one cannot have been a write."""
        with self.world.lock:
            self._reject(protocol, request, code, reason, harmless)

    def record_request(self, request: OutboundRequest | ModelCall, interaction_id: str | None = None) -> None:
        """Record what became of something that the agent sent elsewhere than to the world."""
        with self.world.lock:
            if isinstance(request, ModelCall):
                if not self.world.journal.closed:
                    self._record(
                        ModelEntry(request, interaction_id or self.world.interaction_id), f"a call of {request.host}"
                    )
            elif self._has_room(request.outcome, False):
                self._record(RequestEntry(request, interaction_id or self.world.interaction_id), request)

    def _reject(self, protocol: str, request: str, code: str, reason: str, harmless: bool = False) -> None:
        if self._has_room(code, harmless):
            request = shortened(request, 300)
            entry = RejectedEntry(protocol, request, code, shortened(reason, 1000), harmless, self.world.interaction_id)
            self._record(entry, request)

    def _has_room(self, kind: str, harmless: bool) -> bool:
        # Counted by kind, so that a flood of one never hides the first of another, which may be a doubt.
        self._rejections[kind, harmless] += 1
        return self._rejections[kind, harmless] <= MAX_REJECTIONS and not self.world.journal.closed

    def _record(self, entry: Entry, request: object) -> None:
        try:
            self.world.record(entry)
        except Exception as error:
            self._report_error(request, error)

    def _report_error(self, request: object, error: Exception) -> None:
        if self.on_error:
            self.on_error(f"Firedrill broke on {request}: {summary(error)}")


def new_token() -> str:
    return urlsafe_b64encode(os.urandom(32)).decode().rstrip("=")


def is_key(value: object) -> bool:
    return isinstance(value, str) and 1 <= len(value) <= MAX_KEY_LENGTH


def key_if_required(world: SimulatedWorld, operation: OperationRef) -> str | None:
    """Make up a key if the operation needs one, for a protocol that has none. No key is made twice."""
    found = world.operation(operation)
    if not found or found.declared.idempotency != "required":
        return None
    return f"auto_{world.id}_{next(world.spare_numbers)}"


def operation_of(entries: list[Entry]) -> OperationEntry:
    entry = entries[0]
    assert isinstance(entry, OperationEntry)
    return entry
