"""Replay a saved run's calls on today's source, and grade them without the agent."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from firedrill.analysis.base import Analysis, AnalysisRun, prepare_to_save, redactor_for
from firedrill.analysis.playback import Playback
from firedrill.analysis.recording import MASKED_BUNDLE, RecordedRun
from firedrill.analysis.stores import why_unfaithful
from firedrill.episode.doubts import UNFINISHED_RECORDING
from firedrill.model.changes import FieldChange, field_changes
from firedrill.model.errors import RUNNER_FAILED, WORKER_LOST, UsageError, not_found
from firedrill.model.evidence import OperationEntry
from firedrill.model.record import Judged, Record, shown
from firedrill.model.run import Run, Verdict, worst
from firedrill.model.secrets import has_mask
from firedrill.model.signal import AbortSignal
from firedrill.model.text import counted
from firedrill.model.values import JsonObject, equal
from firedrill.model.wording import fields_text, one_line
from firedrill.reports.attempt.causes import cause
from firedrill.reports.bundles.reading import ReportLike, bundle_directory, read_run
from firedrill.reports.comparison.differences import call_fields
from firedrill.reports.text import shortest
from firedrill.runner.context import RunContext
from firedrill.runner.options import RunOptions
from firedrill.runner.selection import require_runnable
from firedrill.source.compiler import compile_project

MAX_FIELDS = 6

_NOT_IN_THE_JOURNAL = (RUNNER_FAILED, WORKER_LOST, "control.SECRET_WITHHELD")  # doubts that a replay cannot find again


class Difference(Record):
    """Describes a call that did not end as it had. `replayed` is absent if today's drill ended before it."""

    call: int
    operation: str
    arguments: JsonObject
    recorded: JsonObject
    replayed: JsonObject | None = None

    @property
    def fields(self) -> list[FieldChange]:
        if not self.replayed:
            return []
        return field_changes(self.recorded, self.replayed)[:MAX_FIELDS]


class Replayed(Judged, kw_only=True):
    """Reports how one saved run ended when it was replayed."""

    drill_id: str
    recorded_run_id: str
    recorded_verdict: Verdict
    run_id: str
    verdict: Verdict
    checks_verdict: Verdict  # before doubts about whether the recording still stands for the agent
    cause: str
    calls: int
    differing_calls: int
    first_difference: Difference | None = None
    notes: list[str] = shown([])
    report_directory: str

    def lines(self) -> Iterator[str]:
        yield f"{self.verdict.upper()}  {self.drill_id}  (replay of {self.recorded_run_id}, {self.recorded_verdict})"
        if first := self.first_difference:
            yield f"  {self.differing_calls:,} of {counted(self.calls, 'call')} ended differently. The first:"
            never = "" if first.replayed else "   never made"
            yield f"    #{first.call}  {first.operation} {fields_text(first.arguments)}{never}"
            for field in first.fields:
                yield "      " + one_line(f"{field.path}: was {field.before or 'absent'}, is {field.after or 'absent'}")
        else:
            yield f"  {counted(self.calls, 'call')}, and none ended differently."
        if self.verdict != "passed":
            yield f"  {self.cause}"
        yield from (f"  Note: {note}" for note in self.notes)
        yield f"  Report  {shortest(Path(self.report_directory, 'index.html'))}"


class ReplayResult(Analysis, kw_only=True):
    """Reports a replay of one or more saved runs."""

    replays: list[Replayed]
    skipped: list[str] = shown([])  # runs that were themselves part of an analysis

    def lines(self) -> list[str]:
        lines = [line for one in self.replays for line in one.lines()]
        if self.skipped:
            lines.append(f"Left out {counted(len(self.skipped), 'run')} that a sweep or a replay made.")
        return lines


def replay_all(root: Path, reports: Sequence[ReportLike], options: RunOptions, signal: AbortSignal) -> ReplayResult:
    analysis = AnalysisRun("replay", signal)
    contexts = _Contexts(root, options)
    replays: list[Replayed] = []
    skipped: list[str] = []
    for report in reports:
        if signal.aborted:
            break
        recording = RecordedRun.load(report, root / options.run_directory)
        if recording.run.identity.purpose:
            skipped.append(recording.run.identity.run_id)
        else:
            replays.append(_replayed(analysis, contexts.of(recording.run), recording, bundle_directory(report)))
    if not replays and not signal.aborted:
        raise UsageError("Name a report of the agent's own run. A sweep's cell becomes a drill with `sweep --save`.")
    passed = sum(one.verdict == "passed" for one in replays)
    differing = sum(one.differing_calls > 0 for one in replays)
    summary = (
        f"{passed} of {counted(len(replays), 'replay')} passed, {differing} with a call that differs; no agent ran"
    )
    verdict = worst(one.verdict for one in replays)
    result = ReplayResult(verdict=verdict, summary=summary, replays=replays, skipped=skipped)
    names = {one.drill_id for one in replays}
    title = names.pop() if len(names) == 1 else counted(len(names), "drill")
    return analysis.finish(result, title, root / options.report_directory)


class _Contexts:
    """Compiles today's source once, and once more for each setup that a run had."""

    def __init__(self, root: Path, options: RunOptions) -> None:
        self._root = root
        self._options = options
        self._made: dict[tuple[str | None, ...], RunContext] = {}

    def of(self, run: Run) -> RunContext:
        drill_id = setup = None
        if run.setup:
            drill_id = run.identity.drill_id
            setup = run.setup["setup"]
        key = (drill_id, run.identity.setup_hash, run.identity.test_file)
        if key not in self._made:
            build = compile_project(
                self._root, file=run.identity.test_file, drill_id=drill_id, setup=setup, needs_agent=False
            )
            self._made[key] = RunContext(build, self._options)
            prepare_to_save(self._made[key])
        return self._made[key]


def _replayed(analysis: AnalysisRun, context: RunContext, recording: RecordedRun, directory: Path) -> Replayed:
    recorded = recording.run.identity
    drills = context.build.drills
    drill_id = recorded.drill_id
    while drill_id not in drills and "@" in drill_id:  # no agent runs, so what was varied makes no difference
        drill_id = drill_id.rpartition("@")[0]
    if drill_id not in drills:
        raise not_found("drill", drill_id, drills)
    require_runnable(context.build, [drills[drill_id]], context.options)
    job = analysis.job(context, drills[drill_id], int(recorded.seed))
    job.identity.origin_run_id = recorded.run_id
    job.reproduce = f"firedrill replay {shlex.quote(str(shortest(directory)))}"
    job.doubts = [doubt for doubt in recording.run.doubts if doubt.code in _NOT_IN_THE_JOURNAL]
    playback = Playback(context, job, recording, analysis.signal)
    attempt = playback.play().attempt
    graded = attempt.snapshot()
    differences = _differences(context, recording, playback)
    doubts = list(_doubts(recording, playback, graded, differences))
    if doubt := why_unfaithful(recording.entries, attempt.world.start, attempt.world.baseline):
        doubts.append(doubt)
        attempt.doubts.excuse("framework.REPLAY_UNFAITHFUL", doubt)
    for doubt in doubts:
        attempt.doubts.add("framework.REPLAY_UNFAITHFUL", doubt)
    if recording.run.status != "sealed":
        attempt.doubts.add(UNFINISHED_RECORDING, "The recorded run did not reach its end.")
    sealed = playback.episode.seal()
    run = sealed.run
    saved = context.storage.save(sealed, context.tools, {}).report.directory
    reason = cause(read_run(saved))
    notes = [doubt for doubt in doubts if doubt != reason]
    if recording.masked:
        notes.insert(0, MASKED_BUNDLE)
    return Replayed(
        drill_id=recorded.drill_id,
        recorded_run_id=recorded.run_id,
        recorded_verdict=recording.run.outcome,
        run_id=run.identity.run_id,
        verdict=run.outcome,
        checks_verdict=graded.outcome,
        cause=reason,
        calls=len(recording.calls),
        differing_calls=len(differences),
        first_difference=differences[0] if differences else None,
        notes=notes,
        report_directory=saved,
    )


def _differences(context: RunContext, recording: RecordedRun, playback: Playback) -> list[Difference]:
    replayed = playback.attempt.transcript.entries
    redact = redactor_for(context, recording.entries, replayed).redact
    today = {planned.number: entries[0] for planned, entries in playback.transactions(replayed)}
    found = []
    for number, call in enumerate(recording.calls, 1):
        entry = today.get(number)
        was = call_fields(call)["outcome"]
        now = None
        if isinstance(entry, OperationEntry):
            now = call_fields(entry)["outcome"]
        if not equal(was, redact(now) if recording.masked else now):
            request = call.invocation
            found.append(
                Difference(number, str(request.operation), redact(request.arguments), redact(was), redact(now))
            )
    return found


def _doubts(recording: RecordedRun, playback: Playback, run: Run, differences: list[Difference]) -> Iterator[str]:
    """Yield each reason why the recording may not be what the agent would do today."""
    if differences:
        yield f"Call #{differences[0].call} ends differently now, so the agent might go on differently. Run the drill."
    if planned := recording.first_masked_call:
        yield f"Call #{planned.number} holds a masked secret, so it was not made as the agent made it."
    given = {turn.interaction_id: turn for turn in recording.run.interactions}
    replies = [turn.target_result.get("output") for turn in given.values()]
    if playback.attempt.reads_replies and has_mask(replies):
        yield "The agent's reply holds a masked secret, which a check on the reply cannot see."
    for turn in run.interactions:
        earlier = given.get(turn.interaction_id)
        if earlier and not has_mask(earlier.task) and (earlier.task, earlier.actor_id) != (turn.task, turn.actor_id):
            yield f'The task or the actor of "{turn.interaction_id}" has changed since the agent was given it.'
            break
    if playback.guessed:
        yield f'The receiver "{playback.guessed[0]}" is sent a callback that it was not sent then.'
