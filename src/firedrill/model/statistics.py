"""Compute pass rates, and how far to trust them."""

from collections import Counter
from collections.abc import Sequence
from math import comb, exp, hypot, lgamma, log, sqrt

from firedrill.model.names import Classification
from firedrill.model.record import Record
from firedrill.model.run import Verdict, worst

Z_95 = 1.959963984540054

_INTERPRETATIONS = {
    "contract": "fixed_contract_trials",
    "safety": "all_trials_safety_gate",
    "quality": "sampled_estimate",
}


class Interval(Record):
    lower: float
    upper: float


class Statistics(Record, kw_only=True):
    """A drill's rates, over every trial that was requested: one that crashed or never ran is not a pass."""

    classification: Classification
    interpretation: str
    requested: int
    observed: int
    excluded: int
    passed: int
    failed: int
    pass_rate: float
    interval95: Interval
    pass_at_k: dict[str, float]
    pass_hat_k: dict[str, float]
    flaky: bool
    min_pass_rate: float | None = None


def wilson(passes: float, trials: float) -> Interval:
    rate = passes / trials
    spread = Z_95**2 / trials
    centre = (rate + spread / 2) / (1 + spread)
    half = Z_95 * sqrt(rate * (1 - rate) / trials + spread / (4 * trials)) / (1 + spread)
    lower = 0.0 if passes == 0 else centre - half
    upper = 1.0 if passes == trials else centre + half
    return Interval(lower, upper)


def clustered_interval(cases: Sequence[tuple[int, int]]) -> Interval:
    """Return the 95% interval of a rate that is pooled over cases, each given as passes and trials.

    Trials of one case tend to end alike, so this is Wilson's interval for as many independent trials as would vary as
    much. That number is at least the number of cases, and at most the number of trials.
    """
    passes = sum(passed for passed, _ in cases)
    trials = sum(requested for _, requested in cases)
    if not trials:
        return Interval(0.0, 1.0)
    if len(cases) == 1:
        return wilson(passes, trials)
    rate = passes / trials
    variance = sum((passed - rate * requested) ** 2 for passed, requested in cases) / trials**2
    effective: float = len(cases)
    if 0 < passes < trials:
        effective = min(max(rate * (1 - rate) / max(variance, 1e-12), len(cases)), trials)
    return wilson(rate * effective, effective)


def sign_test_p(better: int, worse: int) -> float:
    """Return the chance of so uneven a split if each pair is as likely to go either way: the exact test, two-sided."""
    pairs = better + worse
    tail = sum(exp(_log_comb(pairs, k) - pairs * log(2)) for k in range(min(better, worse) + 1))
    return min(1.0, 2 * tail)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method, so that more comparisons do not bring more false findings."""
    adjusted = list(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, p_values[index] * (len(p_values) - rank))
        adjusted[index] = min(1.0, highest)
    return adjusted


def difference_interval(before: tuple[int, int], after: tuple[int, int]) -> Interval:
    """Return Newcombe's 95% interval for the second rate minus the first. Each is given as passes and trials."""
    old, new = before[0] / before[1], after[0] / after[1]
    a = wilson(*before)
    b = wilson(*after)
    return Interval(new - old - hypot(new - b.lower, a.upper - old), new - old + hypot(b.upper - new, old - a.lower))


def fisher_p(before: tuple[int, int], after: tuple[int, int]) -> float:
    """Return the chance of so uneven a split of the passes at equal rates: Fisher's exact test, two-sided."""
    passes = before[0] + after[0]
    left = before[1]
    right = after[1]

    def chance(on_the_left: int) -> float:
        return exp(
            _log_comb(left, on_the_left) + _log_comb(right, passes - on_the_left) - _log_comb(left + right, passes)
        )

    seen = chance(before[0]) * (1 + 1e-7)  # so that rounding does not drop an equally likely split
    splits = map(chance, range(max(0, passes - right), min(left, passes) + 1))
    return min(1.0, sum(split for split in splits if split <= seen))


def _log_comb(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def pass_at_k(passes: int, trials: int, k: int) -> float:
    """Return the chance that at least one of k trials passes."""
    return 1 - comb(trials - passes, k) / comb(trials, k)


def pass_hat_k(passes: int, trials: int, k: int) -> float:
    """Return the chance that all of k trials pass."""
    return comb(passes, k) / comb(trials, k)


def drill_verdict(
    verdicts: Sequence[Verdict], requested: int, min_pass_rate: float | None, *, cut_short: bool
) -> Verdict:
    """Judge a drill by its trials. `cut_short` says that one of them was stopped before it could be judged."""
    is_whole = len(verdicts) >= requested and not cut_short
    if min_pass_rate is None:
        if not is_whole:
            return worst([*verdicts, "inconclusive"])
        return worst(verdicts)
    if not is_whole:
        return "inconclusive"
    if verdicts.count("passed") / requested >= min_pass_rate:
        return "passed"
    return "failed"


def statistics(
    verdicts: Sequence[Verdict], requested: int, classification: Classification, min_pass_rate: float | None = None
) -> Statistics:
    """Compute a drill's rates. `verdicts` leaves out cancelled trials, which say nothing of whether it is flaky."""
    counts = Counter(verdicts)
    passed = counts["passed"]
    failed = counts["failed"]
    ks = range(1, min(requested, 10) + 1)
    return Statistics(
        classification=classification,
        interpretation=_INTERPRETATIONS[classification],
        requested=requested,
        observed=passed + failed,
        excluded=requested - passed - failed,
        passed=passed,
        failed=failed,
        pass_rate=passed / requested,
        interval95=wilson(passed, requested),
        pass_at_k={str(k): pass_at_k(passed, requested, k) for k in ks},
        pass_hat_k={str(k): pass_hat_k(passed, requested, k) for k in ks},
        flaky=0 < passed < len(verdicts),
        min_pass_rate=min_pass_rate,
    )
