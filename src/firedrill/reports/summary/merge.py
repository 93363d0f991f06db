"""Join the report folders of CI shards into one index and one JUnit file."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from firedrill.model.errors import UsageError
from firedrill.model.record import Judged
from firedrill.model.run import Verdict, worst
from firedrill.reports.bundles.verify import verify_report
from firedrill.reports.files import staged
from firedrill.reports.summary.commands import CommandSummary, DrillSummary, joined
from firedrill.reports.summary.history import History, read_history, remember
from firedrill.reports.summary.index import publish, save_page
from firedrill.reports.summary.overview import CommandView

Fact = Callable[[CommandSummary], object]

# What the jobs of one run have in common. A folder that does not record a fact is not held to it.
_OF_EVERY_JOB: dict[str, Fact] = {
    "builds": lambda command: command.build_hash,
    "git commits": lambda command: command.checkout.commit if command.checkout else None,
    "CI runs": lambda command: command.checkout.ci_run if command.checkout else None,
}
_OF_SHARDS: dict[str, Fact] = {
    "numbers of shards": lambda command: command.shard[1] if command.shard else "not sharded",
    "selections": lambda command: command.selection,
    "flags": lambda command: (command.settings or "no flags") if command.selection else None,
}


class Merged(Judged):
    """Describes the command that several jobs' reports were merged into."""

    command_id: str
    verdict: Verdict
    drills: list[DrillSummary]
    runs: int
    gaps: list[str]  # why it cannot pass, whatever the drills did
    report_index: str
    junit_report: str


def merge_reports(folders: Sequence[Path], output: Path) -> Merged:
    """Join the latest command of each folder into one. Older runs and analyses are copied too."""
    (output / "junit.xml").unlink(missing_ok=True)  # if this merge is refused, CI must not read an earlier one's pass
    histories = {folder: read_history(folder) for folder in folders}
    latest = {folder: _latest(folder, history) for folder, history in histories.items()}
    parts = {folder: _with_its_evidence(view) for folder, view in latest.items()}
    _require_one_run(parts)
    command = _merged(list({part.command_id: part for part in parts.values()}.values()))
    for folder, history in histories.items():
        for run in history.runs:
            verify_report(folder / run.run_id)
    output.mkdir(parents=True, exist_ok=True)
    for folder, history in histories.items():
        _copy(folder, history, output)
    index = publish(output, command)
    junit = str(index.with_name("junit.xml"))
    drills = [replace(drill, tally=None) for drill in command.drills]
    return Merged(command.command_id, command.verdict, drills, command.runs, list(command.gaps), str(index), junit)


def _latest(folder: Path, history: History) -> CommandView:
    if history.false_start:
        raise UsageError(
            f"{folder} is stale: its last command, at {history.false_start.started_at}, stopped before it saved a run, "
            "so the reports there are an earlier command's. See that job's log, and run it again."
        )
    if history.overview.latest is None:
        cause = "is not a folder"
        if folder.is_dir():
            cause = "holds no run of the agent"
        raise UsageError(f"{folder} {cause}. Name each shard's copy of .firedrill/reports.")
    return history.overview.latest


def _with_its_evidence(command: CommandView) -> CommandSummary:
    """Summarize a job. A drill whose bundles did not all arrive cannot be shown to have passed."""
    summary = command.counted()
    for drill, view in zip(summary.drills, command.drills, strict=True):
        if view.deleted or view.not_run:
            drill.verdict = worst([drill.verdict, "inconclusive"])
    summary.verdict = worst([summary.verdict, *(drill.verdict for drill in summary.drills)])
    summary.build_hash = command.build_hash
    return summary


def _require_one_run(parts: dict[Path, CommandSummary]) -> None:
    is_sharded = any(part.shard for part in parts.values())
    facts = _OF_EVERY_JOB | _OF_SHARDS if is_sharded else _OF_EVERY_JOB
    for name, fact in facts.items():
        holders = {fact(part): folder for folder, part in parts.items() if fact(part) is not None}
        if len(holders) > 1:
            found = "; ".join(f"{folder} has {value}" for value, folder in holders.items())
            raise UsageError(
                f"These folders are of different {name}, so they are not shards of one run: {found}. "
                "One may be left from an earlier run. Run every job on the same source, with the same flags."
            )
    distinct = {part.command_id: part for part in parts.values()}.values()
    counts = Counter(drill.drill_id for part in distinct for drill in part.drills)
    if twice := [name for name, count in counts.items() if count > 1]:
        raise UsageError(f'The drill "{twice[0]}" ran in several of these folders, so they are not shards of one run.')


def _merged(parts: list[CommandSummary]) -> CommandSummary:
    command = joined(f"merge_{os.urandom(16).hex()}", parts)
    command.gaps += tuple(_gaps(parts))
    if command.gaps:
        command.verdict = worst([command.verdict, "inconclusive"])
    elif all(part.shard for part in parts):
        command.selection = parts[0].selection
    return command


def _gaps(parts: list[CommandSummary]) -> Iterator[str]:
    for part in parts:
        if not part.finished:
            yield f"The command that ran {part.drills[0].drill_id} never ended: it has no closing record."
    shards = {part.shard for part in parts if part.shard}
    for total in {total for _, total in shards}:
        if missing := [str(number) for number in range(1, total + 1) if (number, total) not in shards]:
            yield f"Missing shards: {', '.join(missing)} of {total}."


def _copy(folder: Path, history: History, output: Path) -> None:
    for run in history.runs:
        if not (output / run.run_id).exists():
            with staged(output / run.run_id) as copy:
                shutil.copytree(folder / run.run_id, copy)
    for page in history.pages:
        save_page(output, page.path, (folder / page.path).read_bytes())
    remember(output, *history.lines())
