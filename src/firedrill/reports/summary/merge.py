"""Join the report folders of CI shards into one index and one JUnit file."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from firedrill.model.errors import UsageError
from firedrill.model.record import Record
from firedrill.model.run import Verdict, worst
from firedrill.reports.bundles.verify import verify_report
from firedrill.reports.files import staged
from firedrill.reports.summary.history import CommandSummary, DrillSummary, read_history, remember
from firedrill.reports.summary.index import publish, save_page
from firedrill.reports.summary.overview import CommandView, DrillView, Overview


class Merged(Record):
    verdict: Verdict
    drills: list[DrillSummary]
    runs: int
    gaps: list[str]  # why it cannot pass, whatever the drills did
    report_index: str
    junit_report: str


def merge_reports(folders: Sequence[Path], output: Path) -> Merged:
    """Join the latest command of each folder into one. Older runs and analyses are copied too."""
    overviews = {folder: _overview(folder) for folder in folders}
    command = _joined([*{view.command_id: view for o in overviews.values() if (view := o.latest)}.values()])
    for folder, overview in overviews.items():
        for run in overview.runs:
            verify_report(folder / run.run_id)
    output.mkdir(parents=True, exist_ok=True)
    for folder, overview in overviews.items():
        _copy(folder, overview, output)
    index = publish(output, command)
    junit = str(index.with_name("junit.xml"))
    return Merged(command.verdict, command.drills, command.runs, list(command.gaps), str(index), junit)


def _copy(folder: Path, overview: Overview, output: Path) -> None:
    for run in overview.runs:
        if not (output / run.run_id).exists():
            with staged(output / run.run_id) as copy:
                shutil.copytree(folder / run.run_id, copy)
    for page in overview.pages:
        save_page(output, page, (folder / page.path).read_bytes())
    remember(output, *(view.summary for view in overview.commands if view.summary))


def _overview(folder: Path) -> Overview:
    history = read_history(folder)
    # An older command must not stand in for the last one, even if none of that one's bundles arrived.
    if history.commands and not any(run.command_id == history.commands[-1].command_id for run in history.runs):
        history.commands[-1].runs = 0
    overview = Overview(history)
    if overview.latest is None:
        cause = "holds no run of the agent" if folder.is_dir() else "is not a folder"
        raise UsageError(f"{folder} {cause}. Name each shard's copy of .firedrill/reports.")
    return overview


def _joined(commands: list[CommandView]) -> CommandSummary:
    drills = [drill for command in commands for drill in command.drills]
    if twice := [name for name, count in Counter(drill.drill_id for drill in drills).items() if count > 1]:
        raise UsageError(f'The drill "{twice[0]}" ran in several of these folders, so they are not shards of one run.')
    summaries = [command.summary for command in commands if command.summary]
    gaps = [*_gaps(commands), *(gap for summary in summaries for gap in summary.gaps)]
    judged = [_with_its_evidence(drill) for drill in drills]
    verdicts = [*(command.verdict for command in commands), *(drill.verdict for drill in judged)]
    return CommandSummary(
        command_id=f"merge_{os.urandom(16).hex()}",
        verdict=worst([*verdicts, "inconclusive" if gaps else "passed"]),
        cancelled=any(summary.cancelled for summary in summaries),
        started_at=max(command.started_at for command in commands),
        duration_ms=max(command.duration_ms for command in commands),
        runs=sum(len(command.runs) for command in commands),
        drills=judged,
        parts=(*(c.command_id for c in commands), *(part for summary in summaries for part in summary.parts)),
        gaps=tuple(gaps),
    )


def _with_its_evidence(drill: DrillView) -> DrillSummary:
    """Summarize a drill. One whose bundles did not all arrive cannot be shown to have passed."""
    return (
        replace(drill.summary, verdict="inconclusive") if drill.not_run and drill.verdict == "passed" else drill.summary
    )


def _gaps(commands: list[CommandView]) -> Iterator[str]:
    for command in commands:
        if command.summary is None:
            yield f"The command that ran {command.runs[0].drill_id} has no closing record in history.jsonl."
    shards = {command.summary.shard for command in commands if command.summary and command.summary.shard}
    for total in sorted({total for _, total in shards}):
        if missing := [str(number) for number in range(1, total + 1) if (number, total) not in shards]:
            yield f"Missing shards: {', '.join(missing)} of {total}."
