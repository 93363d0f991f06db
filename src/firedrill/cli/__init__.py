"""Start the command line. A module of `commands/` is imported only when one of its commands is run."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from threading import Timer
from typing import NoReturn

THREADS_GRACE_S = 2


def main() -> NoReturn:
    # Start-up makes many objects and no garbage, so collecting young ones every 700 allocations is wasted work.
    gc.set_threshold(200_000)
    statuses: list[int] = []  # stays empty in a forked worker
    atexit.register(_skip_teardown, statuses)  # the first to be registered runs last
    from firedrill.cli.dispatch import dispatch

    statuses.append(dispatch(sys.argv[1:]))
    # Python waits for thread pools before it exits, and a Tool or its test suite may have left one stuck.
    timer = Timer(THREADS_GRACE_S, _skip_teardown, [statuses])
    timer.daemon = True
    timer.start()
    sys.exit(statuses[0])


def _skip_teardown(statuses: list[int]) -> None:
    """Exit without freeing every object first, which would be a twentieth of a short command."""
    if statuses:
        with suppress(OSError, AttributeError):  # it may be closed
            sys.stdout.flush()
        os._exit(statuses[0])
