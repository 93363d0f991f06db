"""Show how a run is going, with a live line on a terminal, and plain lines anywhere."""

import os
import time
from collections import Counter, defaultdict
from pathlib import Path
from threading import Event, RLock, Thread
from typing import Self

from firedrill.cli.console import Console
from firedrill.model.names import DrillName
from firedrill.model.text import counted
from firedrill.model.wording import percent
from firedrill.reports.pooled import group_text, variants_text
from firedrill.reports.results import DrillResult, RunResult, TrialResult, drill_text
from firedrill.reports.text import shortest
from firedrill.runner.session import Progress
from firedrill.source.drill import Drill

MAX_NOTES = 5
MAX_EXPLAINED_CASES = 5
MAX_NAMED_CASES = 20
QUIET_S = 30  # the longest that a log goes without a line while trials end


class ConsoleProgress(Progress):
    """Prints each drill as it ends, and a summary of them all."""

    def __init__(self, console: Console, trial_count: int) -> None:
        self._console = console
        self._trial_count = trial_count
        self._verdicts: Counter[str] = Counter()
        self._reported: set[str] = set()
        self._unpassed_cases: dict[str, list[str]] = defaultdict(list)  # by their group
        self._started = self._last_line = time.monotonic()
        self._lock = RLock()
        self._over = Event()
        self._live = console.interactive

    def __enter__(self) -> Self:
        if self._live:
            Thread(target=self._animate, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._over.set()
            self._draw("")

    def trial_ended(self, drill: Drill, trial: TrialResult) -> None:
        with self._lock:
            self._verdicts[trial.verdict] += 1
            if not self._live and time.monotonic() - self._last_line > QUIET_S:
                self._say(self._status())

    def drill_ended(self, drill: DrillResult) -> None:
        self._reported.add(drill.drill_id)
        if not self._console.json and self._is_worth_showing(drill):
            self._say(_drill_block(drill))

    def _is_worth_showing(self, drill: DrillResult) -> bool:
        """Say whether a drill gets lines of its own. Of cases, only the first few that did not pass do."""
        name = DrillName.of(drill.drill_id)
        if not name.case:
            return True
        if drill.verdict == "passed":
            return False
        with self._lock:
            self._unpassed_cases[name.group].append(name.case)
            return len(self._unpassed_cases[name.group]) <= MAX_EXPLAINED_CASES

    def _say_pooled(self, result: RunResult) -> None:
        passes: dict[str, list[DrillResult]] = defaultdict(list)
        for drill in result.drills:
            if drill.verdict == "passed":
                passes[DrillName.of(drill.drill_id).group].append(drill)
        lines = []
        for group in result.groups:
            if group.cases == 1:  # its own id says more than a rate over one case
                lines += [_drill_block(drill) for drill in passes[group.name]]
                continue
            lines.append(group_text(group))
            if unpassed := self._unpassed_cases[group.name]:
                more = ""
                if unpassed[MAX_NAMED_CASES:]:
                    more = f", and {len(unpassed) - MAX_NAMED_CASES:,} more"
                lines.append(f"  Not passed: {', '.join(unpassed[:MAX_NAMED_CASES])}{more}")
            lines += _note_lines(passes[group.name])
        for text in filter(None, ["\n".join(lines), variants_text(result.variants)]):
            self._say(f"\n{text}")

    def summarise(self, result: RunResult) -> None:
        """Print the drills that were cut short, and a last line that agrees with the exit code."""
        for drill in result.drills:
            if drill.trials and drill.drill_id not in self._reported:
                self.drill_ended(drill)
        self._say_pooled(result)
        if not result.drills:
            self._say("This shard has none of the selected drills.")
        counts = Counter(drill.verdict for drill in result.drills)
        tally = ", ".join(
            f"{counts[verdict]} {verdict}" for verdict in ("passed", "failed", "inconclusive") if counts[verdict]
        )
        self._say(f"\nReports  {shortest(Path(result.report_index))}")
        if result.command_url:
            self._say(f"Server   {result.command_url}")
        if result.model_usage:
            self._say(f"Model    {result.model_usage.text}")
        if result.over_limit:
            self._say(result.over_limit)
        word = "CANCELLED" if result.cancelled else result.verdict.upper()
        drills = counted(len(result.drills), "drill")
        seconds = result.duration_ms / 1000
        self._say(f"{word}  {drills}: {tally or 'nothing to run'}  ({seconds:.2f} s)")

    def _say(self, text: str) -> None:
        with self._lock:
            self._draw("")
            self._last_line = time.monotonic()
            self._console.say_verdicts(text)

    def _status(self) -> str:
        unpassed = "".join(f", {count} {verdict}" for verdict, count in self._verdicts.items() if verdict != "passed")
        elapsed = time.monotonic() - self._started
        return f"{self._verdicts.total()} of {counted(self._trial_count, 'trial')} done{unpassed} ({elapsed:.0f} s)"

    def _animate(self) -> None:
        while not self._over.wait(0.1):
            with self._lock:
                spinner = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"[int(time.monotonic() * 10) % 10]
                self._draw("" if self._over.is_set() else f"{spinner} {self._status()}")

    def _draw(self, line: str) -> None:
        if self._live:
            columns = os.get_terminal_size(self._console.stdout.fileno()).columns or 80
            self._console.stdout.write(f"\r\x1b[K{line[: columns - 1]}\r")
            self._console.stdout.flush()


def _note_lines(drills: list[DrillResult]) -> list[str]:
    runs = (trial.attempts[-1].run for drill in drills for trial in drill.trials)
    notes = dict.fromkeys(note.message for run in runs for note in run.leftovers)
    return [f"  Note: {note}" for note in list(notes)[:MAX_NOTES]]


def _drill_block(drill: DrillResult) -> str:
    rates = drill.statistics
    lines = []
    if drill.passed < rates.requested:
        lines.append(drill_text(drill))
    if drill.verdict == "passed":
        lines += [f"PASSED  {drill.drill_id}", *_note_lines([drill])]
    sample = rates.sample
    if rates.requested > 1 and sample.trials:
        interval = f"95% interval {percent(rates.interval95.lower)} to {percent(rates.interval95.upper)}"
        lines.append(f"  {sample.passed} of {counted(sample.trials, 'trial')} passed ({interval})")
        if rates.flaky:
            k = str(min(sample.trials, 3))
            lines[-1] += f"; flaky: pass@{k} {rates.pass_at_k[k]:.2f}, pass^{k} {rates.pass_hat_k[k]:.2f}"
    if aside := rates.set_aside:
        lines.append(f"  Not in the rate: {aside.text}")
    if drill.model_usage and (drill.verdict == "passed" or rates.requested > 1):  # else its one run has said it
        lines.append(f"  Model: {drill.model_usage.text}")
    return "\n".join(lines)
