"""Choose the order of the calls of agents that run at once, so that an order can be tried and reproduced."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from threading import Lock
from typing import Literal, Protocol

from firedrill.bindings.gateway import operation_of
from firedrill.model.evidence import Entry, OperationEntry
from firedrill.model.run import CALL_GIVEN_UP, Remark
from firedrill.model.values import encode_sorted

LOOP_BLOCKED = "framework.LOOP_BLOCKED"
AGENT_WAITED = "framework.AGENT_WAITED"
CALL_LEFT_BEHIND = "framework.CALL_LEFT_BEHIND"

POLL_S = 0.05
BLOCKING_S = 0.25  # how long a held call's code keeps its event loop, before the call is taken to block that loop
MIN_TIMEOUT_S = 0.1  # a client that leaves sooner never meant to wait for the reply
PARALLEL_S = 1.5  # calls that come this close were sent together; the relay for stdio spaces them a second apart


def _ticket() -> Lock:
    """Return a lock that the scheduler releases to wake one waiting thread, and no other."""
    ticket = Lock()
    ticket.acquire()
    return ticket


@dataclass
class _HeldCall:
    ticket: Lock
    since: float
    has_given_up: Callable[[], bool]  # asks whether its client has closed the connection, or left the `await`
    can_leave_silently: bool  # an MCP client that times out keeps its connection, and need not cancel
    was_model_busy: bool  # when the call came
    is_cancelled: bool = False

    @property
    def held_s(self) -> float:
        return time.monotonic() - self.since


class LoopWork(Protocol):
    """Reports on an async agent's work on an event loop, which other agents may share."""

    def has_held_loop_since(self, moment: float) -> bool: ...

    def delay_s(self) -> float: ...


class ScheduledAgent:
    """Tracks one of the agents that a scheduler orders. `wait_s` is how long others wait for its next call."""

    def __init__(self, scheduler: "Scheduler", name: str, wait_s: float) -> None:
        self.name = name
        self.wait_s = wait_s
        self.loop_work: LoopWork | None = None
        self.state: Literal["new", "running", "passed_over", "ended"] = "new"
        self.calls: deque[_HeldCall] = deque()
        self.start_ticket = _ticket()
        self.since = 0.0  # when it last began to run, or to be held
        self.passed_over_at = -1  # the number of the scheduler's turn
        self._is_asking_model: Callable[[], bool] = lambda: False
        self._model_limit_s = 0.0
        self._model_s = 0.0  # how much of this stretch had passed when its model was last seen at work
        self._loop_delay_s = 0.0
        self._excused_s = 0.0
        self._held_writes: dict[bytes, float] = {}  # those whose replies it may have missed, and for how long
        self._scheduler = scheduler

    @property
    def is_awaited(self) -> bool:
        return self.state == "running" and not self.calls

    @contextmanager
    def running(self) -> Iterator[None]:
        """Wait for this agent's turn to start. It has ended when the block has."""
        self._scheduler.start(self)
        try:
            yield
        finally:
            self._scheduler.end(self)

    def in_turn(
        self, make_call: Callable[[], list[Entry]], has_given_up: Callable[[], bool], protocol: str
    ) -> list[Entry]:
        """Hold a call until it is picked, make it, and return its transaction. No other is picked meanwhile."""
        call = _HeldCall(_ticket(), time.monotonic(), has_given_up, protocol == "mcp", self._is_asking_model())
        self._scheduler.hold(self, call)
        held_s = call.held_s
        try:
            transaction = make_call()
            if call.can_leave_silently:
                self._look_for_retry(operation_of(transaction), held_s)
        finally:
            self._scheduler.finish_call(self)
        return transaction

    def cancel_calls(self) -> None:
        """Note that its client has said that it no longer waits for a reply."""
        with self._scheduler.lock:
            for call in self.calls:
                call.is_cancelled = True

    def look_for_model_call(self) -> None:
        """Note if it has gone back to its model without the reply to a call that is held."""
        call = self.calls[0]
        has_asked_since = self._is_asking_model() and not call.was_model_busy
        if call.can_leave_silently and has_asked_since:
            self._scheduler.note_left_behind(self, "asked its model again", call.held_s)

    def held_s(self) -> float:
        """Return the time that does not count against its deadline."""
        with self._scheduler.lock:
            if self.calls or self._scheduler.may_be_blocked(self):
                return self._excused_s + time.monotonic() - self.since
            return self._excused_s

    def begin(self, is_asking: Callable[[], bool], limit_s: float) -> None:
        """Note a start or a restart. Others wait up to `limit_s` longer for it while it `is_asking` its model."""
        self._held_writes.clear()
        self._is_asking_model = is_asking
        self._model_limit_s = limit_s

    def is_overdue(self) -> bool:
        """Say whether it has been silent for `wait_s`, not counting its model's time or others' on its event loop."""
        silent_s = time.monotonic() - self.since - (self._loop_delay() - self._loop_delay_s)
        if self._is_asking_model():
            self._model_s = min(silent_s, self._model_limit_s)
        return silent_s - self._model_s >= self.wait_s

    def mark(self, *, excused: bool) -> None:
        """End a stretch of time, and begin the next."""
        now = time.monotonic()
        if excused:
            self._excused_s += now - self.since
        self.since = now
        self._model_s = 0
        self._loop_delay_s = self._loop_delay()

    def _look_for_retry(self, call: OperationEntry, held_s: float) -> None:
        """Note if it sends a write again that succeeded, but only after it was held."""
        request = encode_sorted([call.invocation.operation, call.invocation.arguments])
        if request in self._held_writes:
            self._scheduler.note_left_behind(self, "sent the same write again", self._held_writes[request])
        elif held_s > MIN_TIMEOUT_S and call.has_effects and call.outcome.status == "ok":
            self._held_writes[request] = held_s

    def _loop_delay(self) -> float:
        return self.loop_work.delay_s() if self.loop_work else 0


class Scheduler:
    """Starts agents one at a time, and holds each call until every running agent has one waiting. Then it picks one.

    It picks by `order`, a list of names, and after that by its seed. An agent that makes no call is passed over in the
    end, since it may be waiting for one that is held.
    """

    def __init__(self, waits_s: dict[str, float], order: Sequence[str], seed: str) -> None:
        self.agents = {name: ScheduledAgent(self, name, wait_s) for name, wait_s in waits_s.items()}
        self.lock = Lock()
        self.notes: dict[str, Remark] = {}  # by code
        self._random = Random(seed)
        self._order = deque(name for name in order if name in self.agents)
        shuffled = sorted(self.agents, key=lambda _: self._random.random())
        self._unstarted = deque(self.agents[name] for name in dict.fromkeys([*self._order, *shuffled]))
        self._calling: ScheduledAgent | None = None
        self._turns = 0
        self._blocker: tuple[LoopWork, float] | None = None  # the work last seen to block the loop, and since when

    def start(self, agent: ScheduledAgent) -> None:
        with self.lock:
            self._advance()
        self._wait_for(agent, agent.start_ticket)

    def hold(self, agent: ScheduledAgent, call: _HeldCall) -> None:
        with self.lock:
            if agent.state == "ended":
                return
            if not agent.calls:
                agent.mark(excused=agent.state == "passed_over")
            elif (last := agent.calls[-1]).can_leave_silently and last.held_s > PARALLEL_S:
                self.note_left_behind(agent, "made another call", last.held_s)
            agent.state = "running"
            agent.calls.append(call)
            self._advance()
        self._wait_for(agent, call.ticket)

    def finish_call(self, agent: ScheduledAgent) -> None:
        with self.lock:
            if self._calling is agent:
                self._calling = None
                self._advance()

    def end(self, agent: ScheduledAgent) -> None:
        with self.lock:
            agent.state = "ended"
            while agent.calls:  # they find its access closed
                self._release_call(agent)
            for other in self.agents.values():
                self._await_again(other)  # it may have been waiting for this one
            if self._calling is agent:  # its handler is stuck
                self._calling = None
            self._advance()

    def may_be_blocked(self, agent: ScheduledAgent) -> bool:
        """Say whether an agent may be waiting for another, which is kept from going on or is still at work."""
        if agent.state == "passed_over":
            return True
        return agent is not self._calling and self._is_anyone_held()

    def note_left_behind(self, agent: ScheduledAgent, sign: str, held_s: float) -> None:
        """Note a sign that an agent's client timed out on a held call without saying so."""
        message = (
            f'"{agent.name}" {sign} after Firedrill had held a call of its own for {held_s:.1f} s, so its MCP client '
            "may have timed out. Raise that client's timeout above the other agent's longest pause."
        )
        self.notes.setdefault(CALL_LEFT_BEHIND, Remark(CALL_LEFT_BEHIND, message))

    def _wait_for(self, agent: ScheduledAgent, ticket: Lock) -> None:
        while not ticket.acquire(timeout=POLL_S):
            with self.lock:
                if agent.calls:
                    agent.look_for_model_call()
                self._advance()  # by now an agent may have been silent for too long

    def _is_anyone_held(self) -> bool:
        return bool(self._unstarted) or any(agent.calls for agent in self.agents.values())

    def _advance(self) -> None:
        """Start an agent or let a call go, unless something has to be waited for."""
        if self._calling or not self._is_anyone_held():
            return
        awaited = [agent for agent in self.agents.values() if agent.is_awaited]
        if any(agent.loop_work for agent in awaited) and self._is_loop_blocked():
            awaited = [agent for agent in awaited if not agent.loop_work]
        overdue = [agent for agent in awaited if agent.is_overdue()]
        if len(overdue) < len(awaited):
            return
        for agent in awaited:
            self._pass_over(agent)
        if self._unstarted:
            agent = self._unstarted.popleft()
            agent.state = "running"
            agent.mark(excused=False)
            agent.start_ticket.release()
        elif picked := self._pick():
            picked.mark(excused=True)
            self._calling = picked
            self._turns += 1
            self._release_call(picked)

    def _release_call(self, agent: ScheduledAgent) -> None:
        call = agent.calls.popleft()
        held_s = call.held_s
        if held_s > MIN_TIMEOUT_S and (agent.state == "ended" or call.is_cancelled or call.has_given_up()):
            message = (
                f'"{agent.name}" gave up on a call that Firedrill held for {held_s:.1f} s while another agent worked, '
                "so this order was not tested. Raise the timeout of its client above the other's longest pause."
            )
            self.notes.setdefault(CALL_GIVEN_UP, Remark(CALL_GIVEN_UP, message))
        call.ticket.release()

    def _pick(self) -> ScheduledAgent | None:
        """Return whose call is next, or None if the order names an agent that has to be waited for again."""
        while self._order:
            named = self.agents[self._order[0]]
            if named.state == "passed_over" and named.passed_over_at < self._turns:
                self._await_again(named)
                return None
            self._order.popleft()
            if named.calls:
                return named
            if named.state != "ended":  # this order cannot happen
                self._order.clear()
        waiting = [agent for agent in self.agents.values() if agent.calls]
        return waiting[int(self._random.random() * len(waiting))]

    def _pass_over(self, agent: ScheduledAgent) -> None:
        agent.state = "passed_over"
        agent.passed_over_at = self._turns
        message = (
            f'"{agent.name}" made no call for {agent.wait_s:g} s while another agent was held, so it was taken to be '
            "waiting for that one. Set overlap.waitMs to wait for less, or for more."
        )
        self.notes.setdefault(AGENT_WAITED, Remark(AGENT_WAITED, message))

    def _await_again(self, agent: ScheduledAgent) -> None:
        if agent.state == "passed_over":
            agent.state = "running"
            agent.mark(excused=True)

    def _is_loop_blocked(self) -> bool:
        """Say whether a held call keeps the event loop, so that no other async agent can get to its next call."""
        if self._blocker and self._blocker[0].has_held_loop_since(self._blocker[1]):
            return any(agent.calls and agent.loop_work is self._blocker[0] for agent in self.agents.values())
        for agent in self.agents.values():
            work = agent.loop_work
            is_held_for_long = agent.calls and time.monotonic() - agent.since > BLOCKING_S
            if work and is_held_for_long and work.has_held_loop_since(agent.since):
                self._blocker = work, agent.since
                message = (
                    f'"{agent.name}" blocked the event loop with a call, so Firedrill could not choose the order. '
                    "Await each call, or make it in a thread."
                )
                self.notes.setdefault(LOOP_BLOCKED, Remark(LOOP_BLOCKED, message))
                return True
        return False
