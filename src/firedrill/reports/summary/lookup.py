"""Find the command that a user names: in a result, a reports folder, or a file that `run --json` printed."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import msgspec

from firedrill.model.errors import UsageError
from firedrill.model.record import Record
from firedrill.model.run import Run, Verdict
from firedrill.model.statistics import Statistics
from firedrill.reports.attempt.causes import summarize
from firedrill.reports.results import DrillResult, RunResult
from firedrill.reports.summary.commands import CommandSummary, DrillSummary
from firedrill.reports.summary.history import HISTORY, read_history
from firedrill.reports.summary.overview import CommandView
from firedrill.reports.summary.tally import tally_of, trials_of

CommandLike: TypeAlias = str | os.PathLike[str] | RunResult

_RECENT = {"latest": 0, "previous": 1}


def names_a_command(path: Path) -> bool:
    """Say whether a path is meant as a command, and not as one attempt's report."""
    if not path.exists():
        return str(path) in _RECENT or str(path).startswith(("command_", "merge_"))
    folder = path if path.is_dir() else path.parent
    return not (folder / "manifest.json").exists()


def find_command(command: CommandLike, reports: Path) -> CommandView:
    if isinstance(command, RunResult):
        drills = [(drill, [one.run for trial in drill.trials for one in trial.attempts]) for drill in command.drills]
        return _view(command.command_id, drills)
    path = Path(command)
    if not path.exists():
        return _saved(reports, str(path))
    if path.is_dir():
        return _saved(path, "latest")
    if path.name in ("index.html", HISTORY):
        return _saved(path.parent, "latest")
    return _printed(path)


def _saved(folder: Path, name: str) -> CommandView:
    commands = read_history(folder).overview.of_the_agent
    for position, command in enumerate(commands):
        if position == _RECENT.get(name) or command.command_id == name:
            return command
    message = (
        f'There is no command "{name}" among the {len(commands):,} saved in {folder}. '
        "Name a reports folder, or run first."
    )
    raise UsageError(message, code="framework.COMMAND_NOT_FOUND")


class _PrintedAttempt(Record):
    result: Run


class _PrintedTrial(Record):
    attempts: list[_PrintedAttempt]


class _PrintedDrill(Record):
    drill_id: str
    verdict: Verdict
    statistics: Statistics
    trials: list[_PrintedTrial] = []


class _Printed(Record):
    drills: list[_PrintedDrill]


def _printed(path: Path) -> CommandView:
    try:
        drills = msgspec.json.decode(path.read_bytes(), type=_Printed).drills
    except ValueError as error:
        raise UsageError(f"{path} is not what `firedrill run --json` prints: {error}.") from None
    if not all(0 <= d.statistics.passed <= d.statistics.requested > 0 for d in drills):
        raise UsageError(f"{path} counts more passes than trials, or no trials.")
    return _view(str(path), [(d, [one.result for trial in d.trials for one in trial.attempts]) for d in drills])


def _view(name: str, drills: Sequence[tuple[DrillResult | _PrintedDrill, list[Run]]]) -> CommandView:
    """Make a command of results and their runs, without a history."""
    command = CommandSummary.begun(name, "")
    for drill, runs in drills:
        rates = drill.statistics
        tally = tally_of(trials_of(map(summarize, runs)))
        if not runs:  # its statistics are all that there is
            tally.passed = rates.passed
            tally.failed = rates.failed
        command.drills.append(DrillSummary(drill.drill_id, drill.verdict, rates.requested, tally=tally))
    return CommandView(command)
