"""Word the rates that pool several drills: the cases of one, and the variants of a command."""

from firedrill.model.pooling import PooledRate
from firedrill.model.text import counted
from firedrill.model.wording import percent
from firedrill.reports.text import table_lines


def interval_text(rate: PooledRate) -> str:
    return f"{percent(rate.interval95.lower)} to {percent(rate.interval95.upper)}"


def rate_text(rate: PooledRate) -> str:
    """Say how many cases passed, and the rate over all their trials."""
    text = f"{rate.cases_passed:,} of {counted(rate.cases, 'case')} passed"
    if rate.requested > rate.cases:
        text += f", and {rate.passed:,} of {rate.requested:,} trials"
    if rate.requested > 1 and rate.pass_rate is not None:
        text += f" ({percent(rate.pass_rate)}; 95% interval {interval_text(rate)})"
    if rate.set_aside:
        text += f"; not in the rate: {rate.set_aside.text}"
    return text


def group_text(rate: PooledRate) -> str:
    return f"{rate.verdict.upper()}  {rate.name}  {rate_text(rate)}"


def variant_rows(variants: list[PooledRate]) -> list[list[str]]:
    """Return the cells of the table of variants, under its heading."""
    rows = [["Variant", "Trials passed", "Rate", "95% interval", f"Against {variants[0].name}"]]
    for rate in variants:
        trials = f"{rate.passed:,}/{rate.requested:,}"
        aside = rate.set_aside
        if inconclusive := rate.inconclusive - (aside.inconclusive if aside else 0):
            trials += f", {inconclusive:,} inconclusive"
        if aside:
            trials += f", {aside.text} set aside"
        estimate = ["-", "-"] if rate.pass_rate is None else [percent(rate.pass_rate), interval_text(rate)]
        rows.append([rate.name, trials, *estimate, rate.comparison.text if rate.comparison else ""])
    means = [rate.mean_text for rate in variants]
    if any(means):
        return [[*row, mean] for row, mean in zip(rows, ["Model, each run", *means], strict=True)]
    return rows


def variants_text(variants: list[PooledRate]) -> str:
    if not variants:
        return ""
    return "\n".join(table_lines(variant_rows(variants), "  "))
