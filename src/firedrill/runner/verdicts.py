"""From attempts' verdicts to a trial's, and from those to a drill's."""

from firedrill.model.errors import WORKER_LOST
from firedrill.model.run import Run, Verdict, worst
from firedrill.model.statistics import statistics
from firedrill.reports.results import AttemptResult, DrillResult, TrialResult
from firedrill.source.drill import Drill, Trials


def trial_result(attempts: list[AttemptResult]) -> TrialResult:
    """Attempts that disagree prove nothing, so a pass on retry is no pass."""
    identity, verdicts = attempts[0].run.identity, {attempt.run.outcome for attempt in attempts}
    return TrialResult(
        identity.trial, identity.seed, verdicts.pop() if len(verdicts) == 1 else "inconclusive", attempts
    )


def drill_result(drill: Drill, trials: list[TrialResult], requested: int) -> DrillResult:
    policy = drill.trials or Trials()
    verdicts: list[Verdict] = [trial.verdict for trial in trials]
    rates = statistics(verdicts, requested, policy.classification, policy.min_pass_rate)
    cut_short = len(trials) < requested or any(_was_cut_short(trial.attempts[-1].run) for trial in trials)
    if policy.min_pass_rate is None:
        verdict = worst([*verdicts, "inconclusive" if cut_short else "passed"])
    else:
        verdict = "inconclusive" if cut_short else "passed" if rates.pass_rate >= policy.min_pass_rate else "failed"
    return DrillResult(
        drill_id=drill.id,
        title=drill.title,
        verdict=verdict,
        passed=rates.passed,
        failed=rates.failed,
        inconclusive=rates.excluded,
        statistics=rates,
        trials=sorted(trials, key=lambda trial: trial.trial),
    )


def _was_cut_short(run: Run) -> bool:
    return run.status == "cancelled" or bool(run.error and run.error.code == WORKER_LOST)
