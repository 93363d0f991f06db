"""Run a sweep, an audit or a replay for the command line."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from firedrill.cli.console import Console, interrupted_status
from firedrill.model.signal import AbortSignal
from firedrill.model.threads import interruptibly

if TYPE_CHECKING:
    from firedrill.analysis.base import Analysis


def analyse(console: Console, work: Callable[[AbortSignal], "Analysis"]) -> int:
    """Do the work, print its result, and return the exit code."""
    signal = AbortSignal()
    console.divert_stray_output()
    result, interrupt = interruptibly(lambda: work(signal), signal)
    if console.json:
        console.result("completed", **result.to_dict())
    else:
        console.say_verdicts(result.text())
    return interrupted_status(interrupt) if interrupt else int(result.verdict != "passed")
