"""Word the rates that pool several drills: the cases of one, and the variants of a command."""

from firedrill.model.pooling import PooledRate
from firedrill.model.text import counted
from firedrill.model.wording import percent


def interval_text(rate: PooledRate) -> str:
    return f"{percent(rate.interval95.lower)} to {percent(rate.interval95.upper)}"


def rate_text(rate: PooledRate) -> str:
    """Say how many cases passed, and the rate over all their trials."""
    text = f"{rate.cases_passed:,} of {counted(rate.cases, 'case')} passed"
    if rate.requested > rate.cases:
        text += f", and {rate.passed:,} of {rate.requested:,} trials"
    if rate.requested > 1:
        text += f" ({percent(rate.pass_rate)}; 95% interval {interval_text(rate)})"
    return text


def group_text(rate: PooledRate) -> str:
    return f"{rate.verdict.upper()}  {rate.name}  {rate_text(rate)}"


def variant_rows(variants: list[PooledRate]) -> list[list[str]]:
    """Return the cells of the table of variants, under its heading."""
    rows = [["Variant", "Trials passed", "Rate", "95% interval", f"Against {variants[0].name}"]]
    for rate in variants:
        trials = f"{rate.passed:,}/{rate.requested:,}"
        if rate.inconclusive:
            trials += f", {rate.inconclusive:,} inconclusive"
        comparison = rate.comparison.text if rate.comparison else ""
        rows.append([rate.name, trials, percent(rate.pass_rate), interval_text(rate), comparison])
    return rows


def variants_text(variants: list[PooledRate]) -> str:
    if not variants:
        return ""
    rows = variant_rows(variants)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
