from pathlib import Path
from typing import Any

import click

from firedrill.cli.commands._analyses import analyse
from firedrill.cli.console import Console, with_console
from firedrill.cli.flags import directory_flags


@click.command()
@click.argument("reports", metavar="REPORT...", type=click.Path(path_type=Path), nargs=-1, required=True)
@directory_flags
@with_console
def command(console: Console, reports: tuple[Path, ...], **flags: Any) -> int:
    """Make saved runs' calls again on today's source, and grade them. No agent runs.

    Each is a run's folder, or its id.
    """
    from firedrill.sdk.analysis import run_replay

    named = [console.find_report(name) for name in reports]
    return analyse(console, lambda signal: run_replay(console.root, named, flags, signal))
