"""From attempts' verdicts to a trial's, and from those to a drill's."""

from firedrill.model.statistics import drill_verdict, statistics
from firedrill.reports.attempt.causes import was_cut_short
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
    ended = [trial.verdict for trial in trials if trial.attempts[0].run.status != "cancelled"]
    rates = statistics(ended, requested, policy.classification, policy.min_pass_rate)
    cut_short = any(was_cut_short(trial.attempts[-1].run) for trial in trials)
    verdict = drill_verdict([trial.verdict for trial in trials], requested, policy.min_pass_rate, cut_short=cut_short)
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
