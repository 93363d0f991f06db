from typing import TYPE_CHECKING, Any

import click

from firedrill.cli.commands._analyses import analyse
from firedrill.cli.console import Console, with_console
from firedrill.cli.flags import callback_flags, directory_flags, engine_flags, with_receivers
from firedrill.model.signal import AbortSignal

if TYPE_CHECKING:
    from firedrill.analysis.base import Analysis


@click.command()
@click.argument("drill")
@click.option(
    "--fault",
    "faults",
    metavar="NAME",
    multiple=True,
    help="Only this way to fail: refused, lost-reply, disconnect, hang, or a declared fault such as shop.busy.",
)
@click.option("--cell", "cells", metavar="ID", multiple=True, help="Only this cell, such as shop.pay:1:lost-reply.")
@click.option("--max-attempts", type=int, metavar="N", help="Counting the clean run. Default: 200.")
@click.option("--concurrency", type=int, metavar="N", help="How many attempts to run at once.")
@click.option("--save", is_flag=True, help="Write each failing cell as a drill, beside this one.")
@click.option("--seed", metavar="N", help="Default: the world's.")
@click.option("--build-hash", metavar="HASH", help="Sweep a saved build instead of the source.")
@directory_flags
@callback_flags
@engine_flags
@with_console
def command(console: Console, **flags: Any) -> int:
    """Make each of the agent's calls fail in turn, and see which failures it survives."""
    from firedrill.sdk.analysis import open_sweep
    from firedrill.sdk.running import executor_for

    def work(signal: AbortSignal) -> "Analysis":
        sweeper = open_sweep(console.root, with_receivers(flags), signal)
        console.divert_stray_output().add(*sweeper.context.secrets.values)
        return sweeper.run(executor_for, console.say)

    return analyse(console, work)
