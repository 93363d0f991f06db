from pathlib import Path

import click

from firedrill.cli.console import Console, with_console
from firedrill.model.text import counted
from firedrill.reports.summary.merge import merge_reports


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--output", type=click.Path(path_type=Path), help="Where to put them. Default: .firedrill/reports.")
@with_console
def command(console: Console, folders: tuple[Path, ...], output: Path | None) -> int:
    """Join the report folders of CI shards into one index and one JUnit file.

    Exits 0 only if every shard is there and passed.
    """
    merged = merge_reports(folders, output or console.reports_folder())
    passed = sum(drill.verdict == "passed" for drill in merged.drills)
    lines = [
        *(f"{drill.verdict.upper()}  {drill.drill_id}" for drill in merged.drills if drill.verdict != "passed"),
        *merged.gaps,
        f"Index  {merged.report_index}",
        f"JUnit  {merged.junit_report}",
        f"{merged.verdict.upper()}  {passed} of {counted(len(merged.drills), 'drill')} passed",
    ]
    console.result("merged", "\n".join(lines), **merged.to_dict())
    return 0 if merged.verdict == "passed" else 1
