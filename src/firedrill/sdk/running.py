"""`run_drills`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from typing import TYPE_CHECKING, Any

from firedrill.model.errors import FiredrillError
from firedrill.model.signal import AbortSignal
from firedrill.reports.results import RunResult
from firedrill.runner.context import RunContext
from firedrill.runner.hooks import Hook
from firedrill.runner.job import Executor
from firedrill.runner.local import LocalExecutor
from firedrill.runner.options import RunOptions
from firedrill.runner.pool import interruptibly, tuned_for
from firedrill.runner.session import Session, build_for
from firedrill.source.project import find_root
from firedrill.targets.python import AgentFunction

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Root = str | PathLike[str]


def run_drills(
    root: Root = ".",
    *,
    drill: str | None = None,
    agent: AgentFunction | None = None,
    hooks: Mapping[str, Hook | None] | None = None,
    signal: AbortSignal | None = None,
    **options: Any,
) -> RunResult:
    """Run drills and save their reports. A drill that fails is a result, not an exception: see `assert_passed`."""
    with following(signal) as own, wrap_os_errors(), tuned_for(threads=1):
        session = open_session(root, options | {"drill": drill, "agent": agent, "hooks": hooks}, own)
        result, interrupt = interruptibly(lambda: session.run(executor_for), own)
    if interrupt:
        raise interrupt
    return result


async def run_drills_async(
    root: Root = ".",
    *,
    drill: str | None = None,
    agent: AgentFunction | None = None,
    hooks: Mapping[str, Hook | None] | None = None,
    signal: AbortSignal | None = None,
    **options: Any,
) -> RunResult:
    """`run_drills`, with async agents and hooks run on the caller's loop."""
    import asyncio

    from firedrill.sdk.awaitables import off_the_loop

    given, loop = options | {"drill": drill, "agent": agent, "hooks": hooks}, asyncio.get_running_loop()
    with following(signal) as own, wrap_os_errors():
        return await off_the_loop(lambda: open_session(root, given, own, loop).run(executor_for), own)


def open_session(
    root: Root | None, given: Mapping[str, Any], signal: AbortSignal, loop: "AbstractEventLoop | None" = None
) -> Session:
    options = RunOptions.of(given)
    signal.throw_if_aborted()
    folder = find_root(None if root is None else str(root))
    # If this command never gets to write its own, CI must not read an earlier one's pass.
    (folder / options.report_directory / "junit.xml").unlink(missing_ok=True)
    return Session(build_for(folder, options), options, signal, loop)


def executor_for(context: RunContext) -> Executor:
    """Where attempts run. The extras are imported only when asked for."""
    make: Callable[[RunContext], Executor] = LocalExecutor
    if context.options.server:
        from firedrill.server.client.executor import HostedExecutor

        make = HostedExecutor
    elif context.options.engine == "ray":
        from firedrill.runner.ray.executor import RayExecutor

        make = RayExecutor
    return make(context)


@contextmanager
def following(signal: AbortSignal | None) -> Iterator[AbortSignal]:
    """A signal that fires with the caller's, and that Ctrl-C can fire without touching the caller's."""
    own = AbortSignal()
    forget = signal.on_abort(lambda: own.abort(signal.reason)) if signal else lambda: None
    try:
        yield own
    finally:
        forget()


@contextmanager
def wrap_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FiredrillError.of_file_error(error) from error
