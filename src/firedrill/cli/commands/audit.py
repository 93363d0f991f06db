from pathlib import Path
from typing import Any

import click

from firedrill.cli.commands._analyses import analyse
from firedrill.cli.console import Console, with_console
from firedrill.cli.flags import directory_flags, selection_flags


@click.command()
@click.argument("drill", required=False)
@selection_flags
@click.option(
    "--from",
    "reports",
    metavar="REPORT",
    type=click.Path(path_type=Path),
    multiple=True,
    help="The passing run to vary. Default: each drill's latest.",
)
@click.option("--max-attempts", type=int, metavar="N", help="For each drill. Default: 2,000, or fewer for a long run.")
@directory_flags
@with_console
def command(console: Console, reports: tuple[Path, ...], **flags: Any) -> int:
    """Test the checks: list the wrong behaviours that still pass. No agent runs."""
    from firedrill.sdk.analysis import run_audit

    options = flags | {"reports": [console.find_report(name) for name in reports]}
    return analyse(console, lambda signal: run_audit(console.root, options, signal))
