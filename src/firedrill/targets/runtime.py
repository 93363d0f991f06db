"""Where an attempt's Python code runs."""

from typing import TYPE_CHECKING

from firedrill.targets.agent_thread import AgentThread
from firedrill.targets.awaiting import Awaiter

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


class AgentRuntime:
    """A thread and an event loop, which one attempt has to itself, so that blocking spends no other's deadline."""

    def __init__(self, callers_loop: "AbstractEventLoop | None") -> None:
        self.awaiter = Awaiter(callers_loop)
        self._lane = AgentThread()

    @property
    def lane(self) -> AgentThread:
        if not self._lane.idle:  # an earlier turn was abandoned on it
            self._lane = AgentThread()
        return self._lane

    def close(self) -> None:
        self._lane.close()
        self.awaiter.close()


class AgentRuntimes:
    """They are used again, last first, since clients that are tied to a thread or a loop often outlive a trial."""

    def __init__(self, callers_loop: "AbstractEventLoop | None") -> None:
        self.first = AgentRuntime(callers_loop)
        self._callers_loop = callers_loop
        self._free = [self.first]

    def take(self) -> AgentRuntime:
        try:
            return self._free.pop()
        except IndexError:
            return AgentRuntime(self._callers_loop)

    def give_back(self, seat: AgentRuntime) -> None:
        self._free.append(seat)

    def close(self) -> None:
        for seat in self._free:
            seat.close()
