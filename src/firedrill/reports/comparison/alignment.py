"""Line up two sequences as a diff does, so that one extra item is one difference."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import TypeAlias

# Past this many insertions and removals the search gives up, and what is left is paired by position.
MAX_EDITS = 1000

Pair: TypeAlias = tuple[int | None, int | None]  # an index on each side, or None where there is no partner


def align(left: Sequence[Sequence[Hashable]], right: Sequence[Sequence[Hashable]], level: int = 0) -> list[Pair]:
    """Pair up items, each given as its keys from strictest to loosest. A key matches what those before it left."""
    if not left or not right or level == len(left[0]):
        return [*((n, None) for n in range(len(left))), *((None, n) for n in range(len(right)))]
    matches = _matches([item[level] for item in left], [item[level] for item in right])
    if matches is None:
        if level + 1 < len(left[0]):
            return align(left, right, level + 1)
        return _by_position(len(left), len(right))
    pairs: list[Pair] = []
    x = y = 0
    for next_x, next_y in [*matches, (len(left), len(right))]:
        if x < next_x or y < next_y:
            between = align(left[x:next_x], right[y:next_y], level + 1)
            for a, b in between:
                left_index = None if a is None else a + x
                right_index = None if b is None else b + y
                pairs.append((left_index, right_index))
        pairs.append((next_x, next_y))
        x, y = next_x + 1, next_y + 1
    return pairs[:-1]


def _by_position(left: int, right: int) -> list[Pair]:
    return list(zip_longest(range(left), range(right)))


def _matches(left: list[Hashable], right: list[Hashable]) -> list[tuple[int, int]] | None:
    """Find a longest common subsequence, by Myers's algorithm. `difflib` is quadratic on calls that repeat."""
    rounds: list[dict[int, int]] = [{1: 0}]  # after each number of edits, how far along `left` each diagonal gets
    for edits in range(MAX_EDITS + 1):
        reach = {}
        for diagonal in range(-edits, edits + 1, 2):
            x = _entry(rounds[-1], diagonal)[1]
            while x < len(left) and x - diagonal < len(right) and left[x] == right[x - diagonal]:
                x += 1
            reach[diagonal] = x
            if x >= len(left) and x - diagonal >= len(right):
                return sorted(_retraced([*rounds, reach], diagonal))
        rounds.append(reach)
    return None


def _entry(reach: dict[int, int], diagonal: int) -> tuple[int, int]:
    """Return the neighbouring diagonal from which one more edit gets furthest, and where it lands."""
    inserted = reach.get(diagonal + 1, -1)
    removed = reach.get(diagonal - 1, -2) + 1
    if inserted >= removed:
        return diagonal + 1, inserted
    return diagonal - 1, removed


def _retraced(rounds: list[dict[int, int]], diagonal: int) -> Iterator[tuple[int, int]]:
    while len(rounds) > 1:
        end = rounds.pop()[diagonal]
        previous, start = _entry(rounds[-1], diagonal)
        yield from ((x, x - diagonal) for x in range(start, end))
        diagonal = previous
