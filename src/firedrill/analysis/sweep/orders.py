"""Find the orders of overlapping agents' calls that can end differently, from the runs that were made so far.

This is dynamic partial-order reduction: each pair of conflicting calls that only the scheduler put in order is tried
the other way round, unless some run already began in a way that differs from that only by swaps of independent calls.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from firedrill.model.run import RacingCall


class Reversal(NamedTuple):
    """Holds the beginning of an order in which `later` overtakes `earlier`."""

    order: list[str]
    earlier: RacingCall
    later: RacingCall
    key: Hashable  # equal for beginnings that differ only by swaps of independent calls


class Trace:
    """Holds the calls of one run, and which had to come before which."""

    def __init__(self, calls: Sequence[RacingCall]) -> None:
        self.calls = calls
        self.order = [call.interaction_id for call in calls]
        self._pasts: list[dict[str, int]] = []  # how many calls of each agent lead to a call, counting itself
        self._places: dict[str, list[int]] = defaultdict(list)  # of each agent's calls
        self._races: list[tuple[int, int]] = []
        for place, call in enumerate(calls):
            self._add(place, [*self._places[call.interaction_id][-1:], *call.conflicts])

    def can_begin_with(self, order: Sequence[str]) -> bool:
        """Say whether swapping independent calls can make this run begin with an order."""
        made = Counter[str]()
        for agent in order:
            places = self._places[agent]
            made[agent] += 1
            if made[agent] > len(places) or not self._is_ready(places[made[agent] - 1], made):
                return False
        return True

    def reversals(self) -> Iterator[Reversal]:
        for earlier, later in self._races:
            call = self.calls[later]
            kept = [
                place
                for place, other in enumerate(self.calls)
                if other.group <= call.group and not self._leads_to(earlier, place)
            ]
            pasts = frozenset((self.order[place], frozenset(self._pasts[place].items())) for place in kept)
            order = [*self._with_few_switches(kept), call.interaction_id]
            yield Reversal(order, self.calls[earlier], call, (pasts, call.interaction_id))

    def _with_few_switches(self, kept: list[int]) -> Iterator[str]:
        """Yield the agents of some calls, letting each go on while it can. Such an order is easier to read."""
        made = Counter[str]()
        left = set(kept)
        for first in kept:
            agent = self.order[first]
            for place in self._places[agent][made[agent] :] if first in left else ():
                if place not in left or not self._is_ready(place, made):
                    break
                left.remove(place)
                made[agent] += 1
                yield agent

    def _add(self, place: int, causes: list[int]) -> None:
        agent = self.order[place]
        past: dict[str, int] = {}
        for cause in causes:
            past |= {name: max(count, past.get(name, 0)) for name, count in self._pasts[cause].items()}
            is_direct = not any(self._leads_to(cause, other) for other in causes if other != cause)
            if is_direct and self.order[cause] != agent:
                self._races.append((cause, place))
        past[agent] = len(self._places[agent]) + 1
        self._pasts.append(past)
        self._places[agent].append(place)

    def _is_ready(self, place: int, made: Counter[str]) -> bool:
        """Say whether the other agents have made all their calls that lead to one."""
        return all(count <= made[name] for name, count in self._pasts[place].items() if name != self.order[place])

    def _leads_to(self, first: int, second: int) -> bool:
        agent = self.order[first]
        return self._pasts[first][agent] <= self._pasts[second].get(agent, 0)


class OrderSearch:
    """Remembers the runs that were made and the orders that were asked for, of which there are at most `limit`."""

    def __init__(self, limit: int) -> None:
        self.traces: list[Trace] = []
        self._asked: set[Hashable] = set()
        self._limit = limit

    def new_reversals(self, trace: Trace) -> Iterator[Reversal]:
        for reversal in trace.reversals():
            if len(self._asked) >= self._limit:
                return
            is_covered = any(known.can_begin_with(reversal.order) for known in self.traces)
            if not is_covered and self.is_new(reversal.key):
                yield reversal

    def is_new(self, key: Hashable) -> bool:
        """Note that an order is asked for, and return whether that is the first time."""
        is_new = key not in self._asked
        self._asked.add(key)
        return is_new
