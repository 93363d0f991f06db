"""What `sweep`, `audit` and `replay` share."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from firedrill.cli.console import Console, interrupted_status
from firedrill.model.signal import AbortSignal

if TYPE_CHECKING:
    from firedrill.analysis.base import Analysis

_COLOURS = {"PASSED": "green", "FAILED": "red", "INCONCLUSIVE": "yellow", "CANCELLED": "cyan"}


def analyse(console: Console, work: Callable[[AbortSignal], "Analysis"]) -> int:
    """Do the work, print its result, and return the exit code."""
    from firedrill.model.threads import interruptibly

    signal = AbortSignal()
    console.divert_stray_output()
    result, interrupt = interruptibly(lambda: work(signal), signal)
    if console.json:
        console.result("completed", **result.to_dict())
    else:
        for line in result.text().split("\n"):
            console.say(line, colour=_COLOURS.get(line.partition(" ")[0]))
    return interrupted_status(interrupt) if interrupt else int(result.verdict != "passed")
