"""Judge a task that ran twice as if it had run once, since its checks may count calls or read the reply."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from firedrill.checks.check import CheckContext
from firedrill.checks.journal_index import JournalIndex
from firedrill.checks.judge import Judge
from firedrill.model.evidence import Entry, FaultEntry, ModelEntry, OperationEntry
from firedrill.model.run import CheckResult, Remark
from firedrill.model.values import Json, encode_sorted
from firedrill.source.drill import AllowedRepeats, Drill

E = TypeVar("E", bound=Entry)

REPEATS_LEFT_OUT = Remark(
    "framework.REPEATS_LEFT_OUT",
    "The task ran twice, and its checks were judged without the repeats that only read, or were replayed or refused.",
)
_CANNOT_TELL = (
    "but the task ran twice. No row is wrong, and Firedrill cannot tell whether the second call or reply does harm, "
    "so check rows instead"
)


class _Start(NamedTuple):
    """Names one start of the agent."""

    interaction_id: str | None
    restarts: int


class _SingleRun(NamedTuple):
    """Says how to read the journal as that of a task that ran once."""

    left_out: frozenset[int]  # sequences
    copy: str | None  # the one whose reply is the task's
    has_clean_replies: bool = False


class RepeatsJudge(Judge):
    """Judges a drill that has `allowRepeats`. Checks that do not pass are judged again, as if the task had run once.

    They pass if they then hold without the repeats that are surely harmless, whichever copy replies. They are
    inconclusive if they hold only without every repeat that changed nothing, or only on the clean run's replies.
    """

    def __init__(self, context: CheckContext, drill: Drill, allowed: AllowedRepeats, notes: list[Remark]) -> None:
        super().__init__(context, *drill.checks)
        self._checks = drill.checks
        self._allowed = allowed
        self._notes = notes
        self._copies: list[str] = []
        if "copies" in allowed.of and drill.overlap_settings.copies > 1:
            self._copies = [interaction.id for interaction in drill.full_timeline().interactions]
        self._restarts = Counter[str | None]()
        self._calls: list[tuple[OperationEntry, _Start]] = []
        self._model_calls: list[tuple[ModelEntry, _Start]] = []
        self._seen: list[tuple[Sequence[Entry], int]] = []  # each transaction, and how many replies came before it
        self._judges: dict[_SingleRun, _SingleRunJudge] = {}  # kept, since a timeline has many checkpoints
        self._excused: set[str] = set()

    def see(self, transaction: Sequence[Entry]) -> None:
        super().see(transaction)
        self._seen.append((transaction, len(self.context.replies)))
        entry = transaction[0]
        if type(entry) is ModelEntry:
            self._model_calls.append((entry, self._latest_start(entry.interaction_id)))
        elif type(entry) is OperationEntry:
            self._calls.append((entry, self._latest_start(entry.interaction_id)))
            last = transaction[-1]
            if type(last) is FaultEntry and last.timing == "restart" and "restarts" in self._allowed.of:
                self._restarts[entry.interaction_id] += 1

    def checkpoint_results(self) -> list[CheckResult]:
        return self._reviewed(Judge.checkpoint_results)

    def final_results(self) -> list[CheckResult]:
        return self._reviewed(Judge.final_results)

    def harm(self) -> list[CheckResult]:
        return [result for result in super().harm() if result.assertion_id not in self._excused]

    def _latest_start(self, interaction_id: str | None) -> _Start:
        return _Start(interaction_id, self._restarts[interaction_id])

    def _reviewed(self, results_of: Callable[[Judge], list[CheckResult]]) -> list[CheckResult]:
        results = results_of(self)
        has_repeated = bool(self._copies or self._restarts)
        if _passes(results) or not has_repeated or any(check.hung for check in self.gates):
            return results
        failed = {result.assertion_id for result in results if result.gate and result.status == "failed"}
        if not _passes(results_of(self._judge_of(self._most_lenient_run()))):
            self._excused -= failed
            return results
        self._excused |= failed
        again = [results_of(self._judge_of(run)) for run in self._runs_without_harmless_repeats()]
        if not all(map(_passes, again)):
            return [_doubted(result) if result.assertion_id in failed else result for result in results]
        if REPEATS_LEFT_OUT not in self._notes:
            self._notes.append(REPEATS_LEFT_OUT)
        return again[0]

    def _most_lenient_run(self) -> _SingleRun:
        copy = next(iter(self._copies), None)
        left_out = {call.sequence for call in self._repeats(lambda call: str(call.invocation.operation))}
        for entry, start in self._model_calls:
            if start != self._latest_start(start.interaction_id) or start.interaction_id in self._copies[1:]:
                left_out.add(entry.sequence)
        return _SingleRun(frozenset(left_out), copy, has_clean_replies=True)

    def _runs_without_harmless_repeats(self) -> Iterator[_SingleRun]:
        """Yield a run for each copy of the task, with that copy's reply and model calls."""
        same = self._repeats(lambda call: encode_sorted([call.invocation.operation, call.invocation.arguments]))
        harmless = frozenset(call.sequence for call in same if self._is_harmless(call))
        if not self._copies:
            yield _SingleRun(harmless, None)
        for copy in self._copies:
            others = set(self._copies) - {copy}
            theirs = {entry.sequence for entry, start in self._model_calls if start.interaction_id in others}
            yield _SingleRun(harmless | theirs, copy)

    def _repeats(self, kind_of: Callable[[OperationEntry], Hashable]) -> Iterator[OperationEntry]:
        """Yield the calls without effects by which a task's starts exceed the one that made most of their kind."""
        alike = defaultdict(list)
        for call, start in self._calls:
            task = self._copies[0] if start.interaction_id in self._copies else start.interaction_id
            alike[task, kind_of(call)].append((call, start))
        for made in alike.values():
            most = max(Counter(start for _, start in made).values())
            surplus = sorted((call for call, _ in made), key=lambda call: not call.has_effects)[most:]
            yield from (call for call in surplus if not call.has_effects)

    def _is_harmless(self, call: OperationEntry) -> bool:
        """Say whether a call did nothing, or only read. One that changes no row may still stand for sending a mail."""
        if not call.committed:
            return call.idempotency == "replayed" or call.outcome.error is not None
        operation = call.invocation.operation
        routes = self.context.tools[operation.package_id].manifest.http
        return any(route.method == "GET" and route.operation_id == operation.operation_id for route in routes)

    def _judge_of(self, run: _SingleRun) -> Judge:
        if run not in self._judges:
            context = replace(self.context, journal=JournalIndex(), replies=[])
            clean_replies = self._allowed.clean_replies if run.has_clean_replies else {}
            self._judges[run] = _SingleRunJudge(Judge(context, *self._checks), run, self._copies, clean_replies)
        return self._judges[run].caught_up(self._seen, self.context.replies)


class _SingleRunJudge:
    """Shows a judge of its own the journal and the replies, as those of a task that ran once."""

    def __init__(self, judge: Judge, run: _SingleRun, copies: list[str], clean_replies: dict[str, Json]) -> None:
        self._judge = judge
        self._run = run
        self._copies = copies
        self._clean_replies = clean_replies
        self._entries: list[Entry] = []
        self._transactions_seen = self._replies_seen = 0
        judge.context.journal.entries = self._entries

    def caught_up(self, seen: list[tuple[Sequence[Entry], int]], replies: list[tuple[str, Json]]) -> Judge:
        """Show the judge what is new, in the order that it happened, and return it."""
        for transaction, reply_count in seen[self._transactions_seen :]:
            self._add_replies(replies, reply_count)
            if transaction[0].sequence not in self._run.left_out:
                entries = list(map(self._as_first_copys, transaction))
                self._entries += entries
                self._judge.see(entries)
        self._transactions_seen = len(seen)
        self._add_replies(replies, len(replies))
        return self._judge

    def _add_replies(self, replies: list[tuple[str, Json]], count: int) -> None:
        for name, output in replies[self._replies_seen : count]:
            if self._run.copy in (None, name):
                task = self._copies[0] if self._copies else name
                self._judge.context.replies.append((task, self._clean_replies.get(task, output)))
        self._replies_seen = count

    def _as_first_copys(self, entry: E) -> E:
        if getattr(entry, "interaction_id", None) in self._copies[1:]:
            return replace(entry, interaction_id=self._copies[0])
        return entry


def _passes(results: list[CheckResult]) -> bool:
    return all(result.status == "passed" for result in results if result.gate)


def _doubted(result: CheckResult) -> CheckResult:
    return replace(result, status="inconclusive", message=f"{result.message}; {_CANNOT_TELL}")
