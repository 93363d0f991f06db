"""Feeding a drill's checks from the journal."""

from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from firedrill.checks.check import Check, CheckContext
from firedrill.checks.invariants import Invariants
from firedrill.checks.journal_index import JournalIndex
from firedrill.model import evidence as e
from firedrill.model.run import CheckResult
from firedrill.model.values import brief


class Judge:
    """Holds one attempt's checks, and shows each the entries that it subscribes to.

    `at_checkpoints` are a timeline's invariants. The other `invariants` are judged after each change.
    """

    def __init__(
        self,
        context: CheckContext,
        at_checkpoints: Sequence[Check],
        assertions: Sequence[Check],
        invariants: Sequence[Check],
    ) -> None:
        self.context = context
        repeated = replace(context, repeated=True)
        self.at_checkpoints = [check.for_attempt(repeated) for check in at_checkpoints]
        self._assertions = [check.for_attempt(context) for check in assertions]
        throughout = [check.for_attempt(repeated) for check in invariants]
        self.invariants = Invariants(throughout)
        checks = [*self.at_checkpoints, *self._assertions, *throughout]
        self.gates = [check for check in checks if check.gate]
        self._watchers: dict[Hashable, list[Check]] = {}
        for check in checks:
            for subject in check.subjects():
                self._watchers.setdefault(subject, []).append(check)
        self._failures: dict[str, dict[str, CheckResult]] = {}  # the first of each result, by its check's id
        self.contacts = 0  # calls and listings: proof that the agent reached this world

    def see(self, transaction: Sequence[e.Entry]) -> None:
        watchers = self._watchers
        for entry in transaction:
            for check in watchers.get(entry.subject(), ()):
                check.see(entry)
            for check in watchers.get(type(entry), ()):
                check.see(entry)
        self.contacts += transaction[0].shows_contact
        if self.invariants.each:
            self.invariants.see(transaction)

    def checkpoint_results(self) -> list[CheckResult]:
        return self._results_of(self.at_checkpoints)

    def final_results(self) -> list[CheckResult]:
        held_throughout = [result for invariant in self.invariants.each for result in invariant.results()]
        return self._results_of(self._assertions) + held_throughout

    def harm(self) -> list[CheckResult]:
        """Return the failures that are the agent's doing, and not only work that it left undone.

        They are of a broken invariant, or of a gating check or an assert that holds on the starting world.
        """
        found = [result for invariant in self.invariants.each for result in invariant.results()]
        for check in [*self.at_checkpoints, *self._assertions]:
            if check.id in self._failures:
                found += self._held_at_start(check)
        return [result for result in found if result.gate and result.status == "failed"]

    def results_after(self, entries: Sequence[e.Entry]) -> dict[str, CheckResult]:
        """Judge the world as the first entries of a journal left it, with each assert by itself.

        A result is named by its check and by what it expects, which moving an assert to another line does not change.
        """
        context = replace(self.context, journal=JournalIndex(entries), replies=[])
        judge = Judge(context, [], [check for check in self._assertions if check.gate and check.reads_world], [])
        for entry in entries:
            judge.see([entry])
        results: dict[str, CheckResult] = {}
        for check in judge.gates:
            check.results()  # what a Python check reads is known only once it has run
            if check.has_read_replies or e.ModelEntry in check.watched():
                continue
            every, _ = check.every_result()
            for result in sorted(every, key=lambda result: result.status != "passed"):  # a failure prevails
                results[f"{check.id}: {brief(result.expected, 200)}"] = result
        return results

    @property
    def hung_invariant(self) -> Check | None:
        """An invariant that never returned, and so kept the agent's call waiting."""
        return next((invariant.check for invariant in self.invariants.each if invariant.held_up_a_call), None)

    def looks_at(self, subject: Hashable) -> bool:
        """Return whether some check has a subject, or has asked for it."""
        return subject in self._watchers or self.context.journal.was_asked_about(subject)

    def accepts(self, subject: Hashable) -> bool:
        """Return whether some check is about this subject, and holds."""
        return any(check.result().status == "passed" for check in self._watchers.get(subject, ()))

    def _results_of(self, checks: Sequence[Check]) -> list[CheckResult]:
        results = [(check, result) for check in checks for result in check.results()]
        for check, result in results:
            if result.status == "failed":
                self._failures.setdefault(check.id, {}).setdefault(result.assertion_id, result)
        return [result for _, result in results]

    def _held_at_start(self, check: Check) -> list[CheckResult]:
        """Return those of a check's results that hold before anything has happened."""
        now, _ = check.every_result()
        results = {result.assertion_id: result for result in now} | self._failures[check.id]
        start = replace(self.context, journal=JournalIndex(), replies=[])
        at_start, is_whole = check.for_attempt(start).every_result()
        held = {result.assertion_id: result.diff.matched for result in at_start}
        # An assert that had nothing to judge at the start, as in a loop over no rows, held.
        return [result for id, result in results.items() if held.get(id, is_whole)]
