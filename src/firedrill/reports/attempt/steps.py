"""Group a journal into the steps that people follow, each with the effects that it had."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from firedrill.model.evidence import Description, Entry, ModelCall, ModelEntry, OperationEntry, StateEntry
from firedrill.model.secrets import has_mask
from firedrill.model.values import encode

MAX_EFFECTS = 20

_SEQUENCE = attrgetter("sequence")


class Step(Struct, gc=False):
    """Describes a call, or something that happened between calls."""

    position: int
    sequence: int
    virtual_time_us: int
    entry: Entry  # the first of its transaction, which caused the others
    head: Description  # of that entry; for a call, `text` is its arguments
    effects: list[Description]
    more_effects: int
    call: OperationEntry | None = None
    model: ModelCall | None = None
    number: int = 0  # among the calls, from 1
    how: str = ""  # how the call ended: "committed, reply lost"
    repeats: int = 0  # the number of an earlier call that made the same write
    begins_turn: str | None = None  # the step's interaction, where that is not the one of the steps before it

    @property
    def panes(self) -> list[tuple[str, str]]:
        return list(self.entry.panes().items())


class StepIndex:
    """Finds a journal's steps in one pass, and describes only those that are asked for."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.groups: list[list[Entry]] = []  # the entries of each step
        self.calls = [entry for entry in entries if type(entry) is OperationEntry]
        self._starts: list[int] = []
        transaction = None
        for entry in entries:
            if not entry.is_shown():
                continue
            if entry.transaction_id == transaction:
                self.groups[-1].append(entry)
            else:
                transaction = entry.transaction_id
                self.groups.append([entry])
                self._starts.append(entry.sequence)

    def __len__(self) -> int:
        return len(self.groups)

    def positions(self, sequences: Iterable[int]) -> list[int]:
        """Return the positions of the steps that hold these entries."""
        found = ((bisect_right(self._starts, sequence) - 1, sequence) for sequence in sequences)
        return sorted({at for at, sequence in found if at >= 0 and sequence <= self.groups[at][-1].sequence})

    def with_model_steps(self, positions: Sequence[int]) -> list[int]:
        """Add to the positions of calls those of the model's replies that came last before them, and so say why."""
        found = set(positions)
        for at in positions:
            call = self.groups[at][0]
            earlier = bisect_left(self._replies, at, key=lambda reply: reply[0])
            if earlier and isinstance(call, OperationEntry):
                position, reply = self._replies[earlier - 1]
                if reply.interaction_id == call.interaction_id:
                    found.add(position)
        return sorted(found)

    @cached_property
    def _replies(self) -> list[tuple[int, ModelEntry]]:
        firsts = enumerate(group[0] for group in self.groups)
        return [(at, entry) for at, entry in firsts if isinstance(entry, ModelEntry) and entry.call.reply]

    def number(self, sequence: int) -> int:
        """Return the number, from 1, of the call with this sequence."""
        return bisect_right(self.calls, sequence, key=_SEQUENCE)

    def steps(self, positions: Iterable[int]) -> list[Step]:
        return self.described((position, self.groups[position]) for position in positions)

    def described(self, groups: Iterable[tuple[int, list[Entry]]]) -> list[Step]:
        """Describe steps from their positions and entries, which a caller may have masked first."""
        writes: dict[bytes, int] = {}
        steps = [self._step(position, group, writes) for position, group in groups]
        turn = None
        for step in steps:
            own = getattr(step.entry, "interaction_id", None)
            if own not in (None, turn):
                step.begins_turn = turn = own
        return steps

    def search_rows(self, shown: Container[int]) -> Iterator[bytes]:
        """Yield the JSON that page.js searches of each step not shown: position, number, is it trouble, and terms."""
        calls = 0
        for position, group in enumerate(self.groups):
            number = 0
            if type(group[0]) is OperationEntry:
                number = calls = calls + 1
            if position not in shown:
                terms = [entry.search_terms() for entry in group]
                yield encode((position, number, group[0].is_trouble(), terms))

    def _step(self, position: int, group: list[Entry], writes: dict[bytes, int]) -> Step:
        """Describe one step. `writes` has the number of the first call that made each write."""
        first, *others = group
        effects = [entry.describe() for entry in others[:MAX_EFFECTS]]
        left_out = len(others) - len(effects)
        step = Step(position, first.sequence, first.virtual_time_us, first, first.describe(), effects, left_out)
        if isinstance(first, ModelEntry):
            step.model = first.call
        elif isinstance(first, OperationEntry):
            step.call = first
            step.number = self.number(first.sequence)
            if StateEntry in map(type, others):
                earlier = writes.setdefault(encode((step.head.name, first.invocation.arguments)), step.number)
                if earlier != step.number and not has_mask(first.invocation.arguments):
                    step.repeats = earlier
                    step.head.tone = "warn"
            step.how = self._how(first, repeated=bool(step.repeats))
        return step

    @cached_property
    def _is_interleaved(self) -> bool:
        """Whether interactions overlapped, so that a call's place does not say whose it is."""
        names = [name for name, _ in groupby(call.interaction_id for call in self.calls if call.interaction_id)]
        return len(names) > len(set(names))

    def _how(self, call: OperationEntry, *, repeated: bool) -> str:
        parts = [call.ending()]
        if self._is_interleaved and call.interaction_id:
            parts.append(f"by {call.interaction_id}")
        if call.replayed_from_sequence:
            parts.append(f"replayed from #{self.number(call.replayed_from_sequence)}")
        if call.tool_override and call.tool_override.outcome != "original":
            parts.append(f"answered by override {call.tool_override.id}")
        if repeated and call.outcome.status == "ok":
            if call.idempotency == "not_requested":
                parts.append("no idempotency key")
            else:
                parts.append("a new idempotency key")
        return ", ".join(parts)
