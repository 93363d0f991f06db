"""Explain an attempt in plain text, from its masked bundle, for terminals, logs and assertion errors."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from firedrill.model.evidence import CallbackEntry, Entry
from firedrill.model.run import Run
from firedrill.model.text import counted, printable, shortened
from firedrill.model.wording import one_line
from firedrill.reports.attempt.causes import label, miss_text, misses, notes
from firedrill.reports.attempt.findings import MAX_NEARBY_CALLS, positions_behind, troubles
from firedrill.reports.attempt.steps import Step, StepIndex
from firedrill.reports.bundles.reading import read_entries, read_run
from firedrill.reports.check_values import explanation, message, mismatch_text, mismatches

MAX_CHECKS = 10
MAX_FIELDS = 6
MAX_STEPS = 8
TAIL_LINES = 12


def attempt_text(directory: Path, *, verdict: str | None = None, preface: str = "") -> str:
    """Explain an attempt. `verdict` and `preface` are those of its trial, where that had other attempts."""
    run = read_run(directory)
    identity = run.identity
    facts: list[str] = [identity.purpose] if identity.purpose else []
    if run.model_usage and run.model_usage.has_replays:
        facts.append("model replayed")
    if identity.trial_count > 1:
        facts.append(f"trial {identity.trial} of {identity.trial_count}")
    facts.append(f"seed {identity.seed}")
    heading = f"{(verdict or label(run)).upper()}  {identity.drill_id}  ({', '.join(facts)})"
    lines = [heading, preface, *reason_lines(run, read_entries(directory))]
    if run.model_usage:
        lines.append(f"  Model      {run.model_usage.text}")
    lines.append(f"  Report     {shortest(directory / 'index.html')}")
    if run.reproduce:
        lines.append(f"  Reproduce  {run.reproduce}")
    return printable("\n".join(filter(None, lines)))


def table_lines(rows: Sequence[Sequence[str]], gap: str) -> list[str]:
    """Lay cells out in columns, with `gap` between them."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [gap.join(map(str.ljust, row, widths)).rstrip() for row in rows]


def shortest(path: Path) -> Path:
    if not path.is_relative_to(Path.cwd()):
        return path
    return path.relative_to(Path.cwd())


def reason_lines(run: Run, entries: Sequence[Entry]) -> Iterator[str]:
    """Yield the lines that say what went wrong in an attempt, which must already be masked."""
    if run.provider_failed or run.replay_broke_off:  # all else that went wrong follows from that
        yield from (f"  {one_line(doubt.message, 1000)}" for doubt in run.doubts)
        return
    timeline = StepIndex(entries)
    for trouble in troubles(run, timeline):
        yield f"  {one_line(trouble.text, 1000)}"
        for name, text in trouble.outputs.items():
            yield from _tail(name, text)
    yield from _check_lines(run, timeline)
    yield from (f"  {note}" for note in notes(run))


def _tail(name: str, text: str) -> Iterator[str]:
    lines = text.splitlines()
    if len(lines) > TAIL_LINES:
        yield f"    {name} (last {TAIL_LINES} of {len(lines):,} lines):"
    else:
        yield f"    {name}:"
    yield from (f"    | {shortened(line, 300)}" for line in lines[-TAIL_LINES:])


def _check_lines(run: Run, timeline: StepIndex) -> Iterator[str]:
    missed = misses(run)
    shown = set()
    for miss in missed[:MAX_CHECKS]:
        yield f"  {one_line(miss_text(run, miss), 1000)}"
        if message(miss.check) != miss.check.message:
            yield from (f"    {mismatch_text(field)}" for field in mismatches(miss.check)[1:MAX_FIELDS])
        yield from (f"    {shortened(line, 500)}" for line in explanation(miss.check)[-2 * TAIL_LINES :])
        positions = tuple(positions_behind(miss.check, timeline))
        if positions and positions not in shown:
            shown.add(positions)
            yield from _step_lines(timeline.steps(timeline.with_model_steps(positions)))
    if len(missed) > MAX_CHECKS:
        yield f"  … and {counted(len(missed) - MAX_CHECKS, 'more check')}"
    if not shown and len(timeline):
        made = "no calls"
        if timeline.calls:
            made = counted(len(timeline.calls), "call")
        yield f"  The agent made {made}. The last steps:"
        yield from _step_lines(timeline.steps(_last_positions(timeline)))
    elif not shown and missed:
        yield "  The agent made no calls."


def _last_positions(timeline: StepIndex) -> list[int]:
    """Return the positions of the last steps. Webhooks that nobody receives would crowd out the agent's calls."""
    firsts = enumerate(group[0] for group in timeline.groups)
    positions = [at for at, entry in firsts if not (isinstance(entry, CallbackEntry) and entry.has_no_receiver)]
    return positions[-MAX_NEARBY_CALLS:]


def _step_lines(steps: list[Step]) -> Iterator[str]:
    left_out = len(steps) - MAX_STEPS
    if left_out > 0:
        steps = steps[: MAX_STEPS // 2] + steps[-MAX_STEPS // 2 :]
    texts = []
    for step in steps:
        heading = f"#{step.number}" if step.call else step.head.kind
        texts.append(f"{heading}  {step.head.name} {step.head.text}")
    width = min(80, max((len(text) for text, step in zip(texts, steps, strict=True) if step.call), default=0))
    for index, (text, step) in enumerate(zip(texts, steps, strict=True)):
        if left_out > 0 and index == MAX_STEPS // 2:
            yield "    …"
        yield f"    {text:<{width}}   {step.how}".replace("\n", " ").rstrip()
