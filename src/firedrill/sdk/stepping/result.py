"""The result of a stepped episode: its verdict, its reward and its evidence."""

from collections.abc import Callable
from functools import cached_property
from textwrap import dedent
from typing import TYPE_CHECKING, Any

from firedrill.episode.attempt import Sealed
from firedrill.model.errors import wrap_os_errors
from firedrill.model.record import exposed
from firedrill.model.run import CheckResult, Run, Verdict
from firedrill.model.text import printable
from firedrill.reports.bundles.writing import Recording, masked
from firedrill.reports.results import AttemptResult, world_of
from firedrill.reports.text import reason_lines
from firedrill.runner.context import RunContext
from firedrill.sdk.stepping import builds

if TYPE_CHECKING:
    from firedrill.checks.python.view import WorldView


class EpisodeResult:
    """The verdict on an episode, with its evidence in memory. It is true only if the episode passed."""

    def __init__(self, verdict: Verdict, seal: Callable[[], Sealed], context: RunContext | None = None) -> None:
        self.verdict = verdict
        self._seal = seal
        self._own_context = context
        self._saved: AttemptResult | None = None

    @property
    def reward(self) -> float:
        """1.0 for a pass and 0.0 for anything else, so that breaking a Tool or leaving a doubt never pays."""
        return float(self.verdict == "passed")

    @cached_property
    def run(self) -> Run:
        return exposed(self._sealed.run)

    @property
    def checks(self) -> list[CheckResult]:
        """The result of each check at the end. In Python, each `assert` that ran is one."""
        return self.run.assertion_results

    @cached_property
    def world(self) -> "WorldView":
        """What a Python check would be given."""
        return world_of(self._context.build, self._sealed.run, self._sealed.entries)

    @cached_property
    def feedback(self) -> str:
        """The verdict and its reasons as a terminal shows them, masked like a report, so fit to show to a model."""
        if self:
            return "PASSED"
        run, entries, evidence, _ = self._sealed
        lines = reason_lines(*masked(Recording(run, entries, evidence, self._context.tools, {})))
        return printable(f"{self.verdict.upper()}\n" + dedent("\n".join(lines)))

    def save(self) -> AttemptResult:
        """Write the report and the retained world, as a run does, and list them in the index."""
        from firedrill.sdk.stepping.saving import save_episode

        if self._saved is None:
            with wrap_os_errors():
                self._saved = save_episode(self._context, self._sealed)
        return self._saved

    def __bool__(self) -> bool:
        return self.verdict == "passed"

    def __repr__(self) -> str:
        return f"<EpisodeResult of {self._sealed.run.identity.drill_id}: {self.verdict}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._sealed,)

    @cached_property
    def _sealed(self) -> Sealed:
        return self._seal()

    @property
    def _context(self) -> RunContext:
        return self._own_context or builds.find(self._sealed.run.identity.build_hash)


def _unpickled(sealed: Sealed) -> EpisodeResult:
    return EpisodeResult(sealed.run.outcome, lambda: sealed)
