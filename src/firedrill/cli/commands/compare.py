"""`firedrill compare` shows how two runs, or two commands, differ."""

import os
from pathlib import Path

import click

from firedrill.cli.console import Console, with_console
from firedrill.model.errors import UsageError
from firedrill.model.text import timestamp
from firedrill.reports.comparison.api import ComparedReports
from firedrill.reports.comparison.page import ComparePage
from firedrill.reports.files import replace_file
from firedrill.reports.render import offline
from firedrill.reports.summary.commands import PageSummary
from firedrill.reports.summary.index import analysis_path, publish_page
from firedrill.reports.summary.lookup import names_a_command
from firedrill.reports.summary.rates import CommandComparison, compare_commands


@click.command("compare")
@click.argument("baseline", type=click.Path(path_type=Path))
@click.argument("candidate", type=click.Path(path_type=Path))
@click.option("--fail-on-change", is_flag=True, help="Exit 1 if a verdict, a check's status or a pass rate differs.")
@click.option("--html", type=click.Path(path_type=Path, dir_okay=False), help="Also write the comparison as a page.")
@with_console
def command(console: Console, baseline: Path, candidate: Path, fail_on_change: bool, html: Path | None) -> int:
    """Show how two runs differ in inputs, checks, calls and state, or two commands in their pass rates.

    A run is its folder or its id. A command is `latest`, `previous`, its id, a reports folder, or a file of
    `firedrill run --json`.
    """
    baseline, candidate = console.find_report(baseline), console.find_report(candidate)
    # A name that is neither is a slip, and gets the error of the other's kind.
    kinds = {names_a_command(path) for path in (baseline, candidate) if path.exists() or names_a_command(path)}
    if len(kinds) == 2:
        raise UsageError("Compare two runs or two whole commands, not one of each.")
    compare = _compare_commands if any(kinds) else _compare_runs
    changed = compare(console, baseline, candidate, html)
    return int(fail_on_change and changed)


def _compare_runs(console: Console, baseline: Path, candidate: Path, html: Path | None) -> bool:
    compared = ComparedReports(baseline, candidate)
    page = ComparePage(compared)
    summary = compared.summary()
    if html:
        replace_file(html, offline().render("compare.html", comparison=page))
    judged = ""
    if compared.judged_differently:
        judged = "; the verdict or a check's status differs"
    console.result(
        "success", f"{page.text()}\n{summary.outcome.replace('_', ' ').upper()}{judged}", **summary.to_dict()
    )
    return compared.judged_differently


def _compare_commands(console: Console, baseline: Path, candidate: Path, html: Path | None) -> bool:
    reports = console.reports_folder()
    comparison = compare_commands(baseline, candidate, report_directory=reports)
    if html:
        replace_file(html, offline().render("rates.html", comparison=comparison))
    if reports.is_dir():
        _list_in_the_index(reports, comparison, f"{baseline} and {candidate}")
    console.result("success", comparison.text(), **comparison.to_dict())
    return any(row.changed for row in comparison.rows)


def _list_in_the_index(reports: Path, comparison: CommandComparison, title: str) -> None:
    listing = PageSummary(
        path=analysis_path("compare", os.urandom(16).hex()),
        kind="compare",
        title=title,
        verdict=comparison.verdict,
        summary=comparison.pooled if comparison.total else comparison.summary,
        started_at=timestamp(),
    )
    publish_page(reports, listing, offline().render("rates.html", comparison=comparison, index_url="../index.html"))
