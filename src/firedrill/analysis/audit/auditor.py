"""This module runs an audit."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from firedrill.analysis.audit.asserts import AssertWriter
from firedrill.analysis.audit.final_state import FinalState
from firedrill.analysis.audit.findings import AuditResult, DrillAudit, ListStyle, Survivor
from firedrill.analysis.audit.mutations import Mutant, Mutations
from firedrill.analysis.audit.store_mutations import store_mutants
from firedrill.analysis.audit.suggestions import candidates, valid
from firedrill.analysis.base import AnalysisRun, numbered, redactor_for
from firedrill.analysis.playback import Playback
from firedrill.analysis.python_source import DrillDefinition
from firedrill.analysis.recording import MASKED_BUNDLE, PlannedCall, RecordedRun
from firedrill.analysis.stores import StoreEdits
from firedrill.analysis.writing import short_form, yaml_text
from firedrill.checks.kinds import CheckSpec
from firedrill.model.changes import row_change
from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.redaction import Redactor
from firedrill.model.run import Verdict, worst
from firedrill.model.secrets import has_mask
from firedrill.model.text import counted
from firedrill.model.values import equal
from firedrill.model.wording import fields_text, one_line
from firedrill.reports.bundles.reading import ReportLike
from firedrill.reports.summary.history import History, read_history
from firedrill.runner.context import RunContext
from firedrill.runner.options import require_range
from firedrill.runner.session import Session
from firedrill.source.drill import Drill
from firedrill.source.target import ExternalTarget

# For each drill, unless told otherwise. Every attempt makes all of the run's calls, so a long run gets fewer.
MAX_ATTEMPTS = 2000
MAX_CALLS = 100_000
RUNS_TRIED = 5
MAX_EFFECTS = 3
_IDLE = Mutant("idle", "Connects and does nothing", [])
_PRETENDS = Mutant("pretends", "Does nothing, and replies as if it had", [], edits={})


def audit(session: Session, reports: Sequence[ReportLike], max_attempts: int | None) -> AuditResult:
    """Audit each drill by varying one of `reports`, or else its latest pass. `max_attempts` is for each drill."""
    require_range("max_attempts", max_attempts, 1, 1_000_000)
    context = session.context
    analysis = AnalysisRun("audit", session.signal)
    named = [RecordedRun.load(report, context.storage.runs) for report in reports]
    if others := {recording.run.identity.drill_id for recording in named} - {drill.id for drill in session.drills}:
        raise UsageError(f'One of the reports is of the drill "{min(others)}", which is not being audited.')
    history = read_history(context.storage.reports)
    audits = []
    attempts = 0
    for drill in session.drills:
        auditor = _Auditor(analysis, context, drill)
        recordings = [recording for recording in named if recording.run.identity.drill_id == drill.id]
        found = auditor.run(recordings or _latest_passes(context, history, drill), max_attempts)
        if session.signal.aborted:
            break
        audits.append(found)
        attempts += auditor.attempts
    survivors = sum(len(one.survivors) for one in audits)
    caught = sum(one.caught for one in audits)
    unsure = sum(one.verdict == "inconclusive" for one in audits)
    summary = f"the checks catch {caught:,} of {counted(caught + survivors, 'wrong behaviour')}"
    if unsure:
        summary += f"; {counted(unsure, 'drill')} not fully audited"
    result = AuditResult(
        verdict=worst(one.verdict for one in audits),
        summary=summary,
        build_hash=context.build.hash,
        attempts=attempts,
        drills=audits,
    )
    title = audits[0].drill_id if len(audits) == 1 else counted(len(audits), "drill")
    return analysis.finish(result, title, context.storage.reports)


def _latest_passes(context: RunContext, history: History, drill: Drill) -> Iterator[RecordedRun]:
    test_file = None
    if context.build.test_file:
        test_file = context.build.test_file.path
    passes = [run for run in history.runs if run.drill_id == drill.id and run.outcome == "passed" and not run.purpose]
    for run in reversed(passes[-RUNS_TRIED:]):
        with suppress(FiredrillError):  # a damaged one is as good as gone
            recording = RecordedRun.load(context.storage.reports / run.run_id, context.storage.runs)
            if recording.run.identity.test_file == test_file:  # another file may have a drill of the same name
                yield recording


class _Suggestion(NamedTuple):
    check: CheckSpec  # as a YAML drill would have it
    tried: CheckSpec  # what is played: that check or, for a Python drill, one that runs `python`
    python: str | None = None


class _Auditor:
    """Plays each mutant of one drill's good run, and suggests a check for each that passes."""

    def __init__(self, analysis: AnalysisRun, context: RunContext, drill: Drill) -> None:
        self.attempts = 0
        self._analysis = analysis
        self._context = context
        self._drill = drill
        self._definition = DrillDefinition.of(context.build, drill)
        self._recording: RecordedRun | None = None
        self._good: FinalState | None = None
        self._counts: Counter[str] = Counter()
        self._survivors: dict[bytes, Survivor] = {}  # one for each world
        self._ids: dict[str, str] = {}  # of the suggestions that were chosen

    def run(self, recordings: Iterable[RecordedRun], max_attempts: int | None) -> DrillAudit:
        notes = list(self._find_good_run(recordings))
        idle_passes = self._try(_IDLE)
        verdict: Verdict = "passed" if self._good else "inconclusive"
        if self._good:
            limit = max_attempts or min(MAX_ATTEMPTS, MAX_CALLS // max(1, len(self._good.made)))
            if (self._good.writes or self._good.rows) and not idle_passes:
                self._try(_PRETENDS)
            for mutant in chain(store_mutants(self._good), Mutations(self._context.build, self._good, self._play)):
                if self.attempts >= limit or self._analysis.signal.aborted:
                    verdict = "inconclusive"
                    notes.append(f"Stopped after {counted(self.attempts, 'attempt')}. Raise --max-attempts.")
                    break
                self._try(mutant)
        source_path = self._context.build.source("drill", self._drill.id).source_path
        return DrillAudit(
            drill_id=self._drill.id,
            source_path=source_path,
            list_style=self._list_style(source_path),
            verdict="failed" if self._survivors else verdict,
            run_id=self._recording.run.identity.run_id if self._recording else None,
            idle_passes=idle_passes,
            caught=self._counts["caught"],
            harmless=self._counts["harmless"],
            survivors=list(self._survivors.values()),
            notes=notes,
        )

    def _list_style(self, source_path: str) -> ListStyle:
        if not (definition := self._definition):
            return ListStyle.of(self._context.build.root, source_path)
        lacks_case = "case" in definition.check.arguments and "case" not in definition.parameters
        function = f"{definition.node.name}, with `case` as a parameter," if lacks_case else definition.node.name
        return ListStyle(definition.indent, bracketed=False, function=function)

    def _find_good_run(self, recordings: Iterable[RecordedRun]) -> Iterator[str]:
        """Find a run that passes today's checks, and yield what the reader should know of it."""
        lack = "no passing run is saved"
        for recording in recordings:
            self._recording = recording
            if (final_state := self._play(recording.planned_calls)).passed:
                self._good = final_state
                if recording.masked:
                    yield MASKED_BUNDLE
                return
            lack = "no saved run passes when its calls are made again"
            if recording.masked:
                lack += " from a masked bundle"
        self._recording = None
        is_external = isinstance(self._context.build.targets[self._drill.target_id], ExternalTarget)
        test_file = self._context.build.test_file
        named = f"{test_file.path}::{self._drill.id}" if test_file else self._drill.id
        how = "the test that gives this drill its agent" if is_external else f"`firedrill run {named}`"
        yield f"Only doing nothing was tried: {lack}. Get a pass with {how}."

    def _play(
        self,
        planned_calls: Sequence[PlannedCall] | None,
        extra: Sequence[CheckSpec] = (),
        *,
        reseed: int = 0,
        edits: StoreEdits | None = None,
    ) -> FinalState:
        """Make these calls, under the drill's checks and `extra`. With None, the agent only connects."""
        self.attempts += 1
        context = self._context
        drill = self._drill
        seed = int(self._recording.run.identity.seed if self._recording else context.build.seed)
        job = self._analysis.job(context, drill, (seed + reseed) % 2**64)
        job.drill = replace(drill, assertions=[*drill.assertions, *extra])
        replayed = None if planned_calls is None else self._recording
        playback = Playback(context, job, replayed, self._analysis.signal, planned_calls, edits)
        return FinalState(playback, playback.play().seal())

    def _play_mutant(self, mutant: Mutant, extra: Sequence[CheckSpec] = ()) -> FinalState:
        planned_calls = None if mutant is _IDLE else mutant.planned_calls
        return self._play(planned_calls, extra, edits=mutant.edits)

    def _try(self, mutant: Mutant) -> bool:
        """Play a mutant, and return whether it is wrong and passes."""
        final_state = self._play_mutant(mutant)
        if self._is_harmless(mutant, final_state):
            self._counts["harmless"] += 1
            return False
        if not final_state.passed:
            self._counts["caught"] += 1
        elif final_state.world not in self._survivors:
            self._survivors[final_state.world] = self._survivor(mutant, final_state, self._catching_check(mutant))
        return final_state.passed

    def _is_harmless(self, mutant: Mutant, final_state: FinalState) -> bool:
        good = self._good
        if mutant is _IDLE or not good:
            return False
        if mutant.kind != "reordered" or final_state.statuses != good.statuses:
            return final_state.world == good.world
        not_random = good.contents & self._reseeded.contents
        return not_random <= final_state.contents and final_state.contents.total() == good.contents.total()

    @cached_property
    def _reseeded(self) -> FinalState:
        """Play the good run with the next seed, which shows what is random in it."""
        assert self._recording
        return self._play(self._recording.planned_calls, reseed=1)

    @cached_property
    def _redactor(self) -> Redactor:
        return redactor_for(self._context, self._good.entries if self._good else [])

    @cached_property
    def _usable_checks(self) -> list[_Suggestion]:
        """Find the checks that validate, show no secret, and pass on the good run, whatever its seed."""
        if not (self._recording and self._good):
            return []
        possible = valid(self._context.build, self._drill.id, candidates(self._good))
        checks = [check for check in possible if not has_mask(self._redactor.redact(check))]
        suggestions = list(self._suggestions(checks))
        tried = [one.tried for one in suggestions]
        same_course = self._reseeded.passed and self._reseeded.statuses == self._good.statuses
        repeats = 2 if same_course else 1
        final_states = [self._play(self._recording.planned_calls, tried, reseed=n) for n in range(repeats)]
        return [
            one
            for one in suggestions
            if all(final_state.checks.get(one.tried.id) == "passed" for final_state in final_states)
        ]

    def _suggestions(self, checks: list[CheckSpec]) -> Iterator[_Suggestion]:
        writer = None
        if self._definition:
            writer = AssertWriter(self._context.build, self._definition)
        for number, check in enumerate(checks):
            if writer is None:
                yield _Suggestion(check, replace(check, id=f"{check.id}?{number}", gate=False))
                continue
            for spelling, text in enumerate(writer.spellings(check)):
                yield _Suggestion(check, writer.check_of(f"{check.id}?{number}.{spelling}", text), text)

    def _catching_check(self, mutant: Mutant) -> _Suggestion | None:
        """Find a usable check that fails on a mutant: one that was suggested already, if any will do."""
        chosen = [one for one in self._usable_checks if one.tried.id in self._ids]
        if not (found := self._first_to_fail(mutant, chosen) or self._first_to_fail(mutant, self._usable_checks)):
            return None
        drill = self._drill
        own = (*drill.assertions, *drill.invariants, *drill.full_timeline().invariants)
        taken = {*(one.id for one in own), *self._ids.values()}
        free = next(name for name in numbered(found.check.id) if name not in taken)
        return found._replace(check=replace(found.check, id=self._ids.setdefault(found.tried.id, free)))

    def _first_to_fail(self, mutant: Mutant, suggestions: list[_Suggestion]) -> _Suggestion | None:
        statuses = {}
        if suggestions:
            statuses = self._play_mutant(mutant, [one.tried for one in suggestions]).checks
        return next((one for one in suggestions if statuses.get(one.tried.id) == "failed"), None)

    def _survivor(self, mutant: Mutant, final_state: FinalState, suggested: _Suggestion | None) -> Survivor:
        planned = mutant.planned
        check = short_form(suggested.check) if suggested else None
        call = None
        if planned:
            call = f"{planned.operation} {fields_text(self._redactor.redact(planned.arguments))}"
        yaml = yaml_text([check]) if check else None
        python = suggested.python if suggested else None
        advice = None if check else self._advice(mutant)
        return Survivor(
            kind=mutant.kind,
            description=mutant.description,
            call=call,
            effects=list(islice(self._effects(final_state), MAX_EFFECTS)),
            check=check,
            yaml=yaml,
            python=python,
            advice=advice,
        )

    def _advice(self, mutant: Mutant) -> str:
        if not self._good:
            return "Check something that only a working agent does."
        if mutant is _IDLE and not (self._good.made or self._good.rows):
            return "The passing run makes no call either. If that is right, check the answer with reply.text."
        return "No check that the audit can write tells it from the passing run without a secret or a random value."

    def _effects(self, final_state: FinalState) -> Iterator[str]:
        good = self._good or final_state
        for key in sorted(good.rows.keys() | final_state.rows.keys()):
            if not equal(good.row(key), final_state.row(key)):
                rows = self._redactor.redact([good.row(key), final_state.row(key)])
                name = self._redactor.redact(key[2])
                change = row_change((key[0], key[1], name), *rows)
                fields = [f"{f.path} is {f.after or 'absent'}, not {f.before or 'absent'}" for f in change.fields[:3]]
                how = {"inserted": "is extra", "deleted": "is missing"}.get(change.change)
                detail = f" {how}" if how else f": {'; '.join(fields) or 'differs'}"
                yield one_line(f"{change.table}/{name}{detail}")
        ours, theirs = (Counter(str(entry.event) for entry in one.events) for one in (final_state, good))
        for name in sorted((ours - theirs) | (theirs - ours)):
            yield f"{counted(ours[name], f'{name} event')}, not {theirs[name]:,}"
