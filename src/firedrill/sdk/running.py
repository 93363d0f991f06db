"""Running drills from Python: `run_drills`, and what the other front ends share with it."""

from collections.abc import Mapping
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firedrill.edge.models.placeholders import placeholder_keys
from firedrill.episode.attempt import Job
from firedrill.model.errors import UsageError
from firedrill.model.signal import AbortSignal
from firedrill.model.threads import awaitable, run_cancellable
from firedrill.reports.results import AttemptResult, RunResult
from firedrill.reports.summary.history import note_start
from firedrill.runner.context import RunContext
from firedrill.runner.hooks import Hook
from firedrill.runner.job import Executor, new_id
from firedrill.runner.local import LocalExecutor
from firedrill.runner.options import RunOptions
from firedrill.runner.selection import build_for
from firedrill.runner.session import Session
from firedrill.sdk import enclosing
from firedrill.targets.python import AgentFunction

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Root = str | PathLike[str]


def run_drills(
    root: Root = ".",
    *,
    drill: str | None = None,
    agent: AgentFunction | Mapping[str, AgentFunction] | None = None,
    hooks: Mapping[str, Hook | None] | None = None,
    signal: AbortSignal | None = None,
    **options: Any,
) -> RunResult:
    """Run drills and save their reports. A drill that fails is a result, not an exception: see `assert_passed`.

    The options are the flags of `firedrill run` in snake_case, with `tags`, `run_directory`, `report_directory`,
    `vary={"MODEL": ["a", "b"]}`, `shard={"index": 0, "total": 4}` and `command=[...]`. There are also:

    - `setup` changes one drill for this run, and makes a build of its own. `scenario` is laid over its start,
      `tools.packages` adds Tools, each of `tools.behaviorOverrides` gives a `packageId` another `module` and
      `exportName`, and `bindings.environment` is laid over the target's `bindingEnvironment`.
    - `callback_receivers` is `{id: {"base_url", "secret", "path"}}`, where `path` replaces the Tool's.
    - `capture` has a policy for each kind of file: see `Capture`.
    - `host_environment` stands in for this process's variables, PATH included, when targets are started.
    - `allow_remote_http` lets an `http` target be on another machine.
    - `signal` cancels the run. What has run is kept, and the result is inconclusive.
    - `hooks` names functions, plain or async: `before_all`, `before_drill`, `before_trial`, `attempt_started`,
      `attempt_finished`, `after_trial`, `after_drill` and `after_all`. One that raises stops the command.

    A hook gets one object, with `repository_root`, `build_hash`, `drill_ids` and `signal`. As far as they apply, it
    also has `drill_id`; `trial`, `trial_count` and `seed`; and `attempt`, `attempt_limit`, `run_id`,
    `world_instance_id` and `world_file_path`. `attempt_started` gets `capture`. Afterwards there is the `result`, or
    for a trial or an attempt the `execution`.

    The agent runs on another thread, in a copy of the caller's context variables. With `server`, the result has
    `command_url`.
    """
    given = options | {"drill": drill, "agent": agent, "hooks": hooks}
    if enclosing.command:
        given.setdefault("model", enclosing.command.model)

    def work(own: AbortSignal, loop: "AbstractEventLoop | None") -> RunResult:
        opening = partial(open_session, root, given, own, loop)
        if enclosing.command is None:
            return opening().run(callers_executor_for)
        return enclosing.command.run_part(str(drill), opening, lambda session: session.run(callers_executor_for))

    with placeholder_keys(given.get("model")):
        return run_cancellable(work, signal)


run_drills_async = awaitable(run_drills)


def open_session(
    root: Root | None,
    given: Mapping[str, Any],
    signal: AbortSignal,
    loop: "AbstractEventLoop | None" = None,
    command_id: str | None = None,
) -> Session:
    """Check a caller's options, build the project, and return the command that is ready to run."""
    options = RunOptions.of(given)
    signal.throw_if_aborted()
    folder = options.locate(root)
    command_id = command_id or new_id("command")
    note_start(folder / options.report_directory, command_id)
    fetch = None
    if options.server:
        fetch = partial(_fetch_build, options.server)
    session = Session(build_for(folder, options, fetch), options, signal, loop)
    session.id = command_id
    if options.server:
        from firedrill.server.client.command import RemoteCommand

        session.mirror = RemoteCommand(options.server, session.context.build)
    return session


def _fetch_build(server: str, root: Path, build_hash: str) -> None:
    from firedrill.server.client.project import RemoteProject

    project = RemoteProject(server)
    with closing(project.server):
        project.fetch_build(root, build_hash)


def executor_for(context: RunContext) -> Executor:
    """Return the executor that the options ask for, which runs agents in this process unless it is Ray's."""
    if context.options.server:
        from firedrill.server.client.executor import HostedExecutor

        return HostedExecutor(context)
    if context.options.engine == "ray":
        from firedrill.runner.ray.executor import RayExecutor

        return RayExecutor(context)
    return LocalExecutor(context)


def callers_executor_for(context: RunContext) -> Executor:
    """Return the executor for a caller in Python, whose process runs the agents that need no variables set."""
    if context.options.engine == "ray" or not context.build.has_process_variables:
        return executor_for(context)
    return _SplitExecutor(context)


class _SplitExecutor:
    """Runs a Python module that needs variables in a worker, since it may read them as it is imported."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._here = executor_for(context)
        self._workers = supervised_executor_for(context)

    def execute(self, job: Job, cancel: AbortSignal) -> AttemptResult:
        if not self._context.build.process_variables(job.identity.drill_id):
            return self._here.execute(job, cancel)
        if "attempt_started" in self._context.hooks:
            raise UsageError(
                "The hook attempt_started must run beside its attempt, and an agent with variables of its own runs "
                "in another process. Do that work in the agent, or use before_trial."
            )
        return self._workers.execute(job, cancel)

    def close(self) -> None:
        self._here.close()
        self._workers.close()


def supervised_executor_for(context: RunContext) -> Executor:
    """Return the executor that the options ask for, which runs no agent in this process."""
    from firedrill.runner.workers.process import process_pool

    if context.options.engine == "ray":
        return executor_for(context)
    return process_pool(context, executor_for)
