"""`pytest --firedrill` makes each drill of the project a test."""

from collections.abc import Callable, Generator, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pytest

from firedrill.edge.models.placeholders import placeholder_keys
from firedrill.episode.attempt import Job
from firedrill.model.errors import DrillAssertionError, FiredrillError, diagnostic_text
from firedrill.model.signal import AbortSignal
from firedrill.model.text import printable, timestamp
from firedrill.model.threads import run_cancellable
from firedrill.pytest_plugin.command import PytestCommand
from firedrill.pytest_plugin.fixture import project_root
from firedrill.reports.results import AttemptResult, RunResult, drill_text
from firedrill.reports.summary.commands import EVERY_DRILL, CommandSummary, DrillSummary
from firedrill.runner.context import RunContext
from firedrill.runner.job import Executor, new_id
from firedrill.runner.options import RunOptions
from firedrill.runner.selection import build_for, select
from firedrill.runner.session import Session
from firedrill.runner.workers.pool import WorkerPool
from firedrill.runner.workers.process import process_pool
from firedrill.source.build import Build
from firedrill.source.project import CONFIG_NAME


class DrillsPlugin:
    """Collects the project's drills, and refuses a run that has none."""

    def __init__(self, config: pytest.Config, command: PytestCommand) -> None:
        self._project_file = _project_file(config)
        self._command = command
        if not config.getoption("collectonly"):
            command.begin(self._project_file.parent / RunOptions().report_directory)

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> "ProjectFile | None":
        if file_path.name != CONFIG_NAME or not file_path.samefile(self._project_file):
            return None
        return ProjectFile.from_parent(parent, path=file_path, command=self._command)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        collected = any(isinstance(item, DrillItem) for item in items)
        yield
        drills = [item for item in items if isinstance(item, DrillItem)]
        for item in drills:
            item.drill.is_one_of_all = len(drills) == len(item.build.drills)
        if not (drills or session.testsfailed) and (cause := _why_no_drill(config, collected=collected)):
            report = pytest.CollectReport(CONFIG_NAME, "failed", f"--firedrill would run no drill: {cause}", [])
            config.hook.pytest_collectreport(report=report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        if isinstance(item, DrillItem) and call.when == "teardown":
            item.drill.record_if_not_run()


def _why_no_drill(config: pytest.Config, *, collected: bool) -> str | None:
    """Return what is wrong with a run that has no drill, or None if that is plainly what was asked for."""
    if config.getoption("lf", False):
        return None
    if not collected:
        return f"pytest did not collect {CONFIG_NAME}. Check --ignore, --ignore-glob and conftest.py's collect_ignore."
    is_narrowed = any(config.getoption(name) for name in ("keyword", "markexpr", "deselect"))
    if is_narrowed and "--firedrill" in config.invocation_params.args:
        return "-k, -m or --deselect left none. Correct it, or leave --firedrill out."
    return None


def _project_file(config: pytest.Config) -> Path:
    """Find firedrill.json and add it to the paths to collect, so that `testpaths` cannot leave the drills out."""
    here = config.invocation_params.dir
    paths = [here / argument.partition("::")[0] for argument in config.args]
    if named := {path.resolve() for path in paths if path.name == CONFIG_NAME}:
        if len(named) > 1:
            raise pytest.UsageError("--firedrill runs one project at a time.")
        return named.pop()
    try:
        file = project_root(config, here) / CONFIG_NAME
    except FiredrillError as error:
        raise pytest.UsageError(f"--firedrill: {error} Or name one with --firedrill-root.") from None
    config.args.append(str(file))
    return file


class ProjectFile(pytest.File):
    """Collects a project's drills as pytest items."""

    def __init__(self, *, command: PytestCommand, **node: Any) -> None:
        super().__init__(**node)
        self._command = command

    def collect(self) -> Iterator["DrillItem"]:
        try:
            build = build_for(self.path.parent, RunOptions())
            drills = select(build, RunOptions())
        except FiredrillError as error:
            raise self.CollectError(printable(error.message)) from None
        for warning in build.diagnostics:
            self.warn(pytest.PytestCollectionWarning(printable(diagnostic_text(warning))))
        workers = SharedWorkers(build, self.config)
        for drill in drills:
            yield DrillItem.from_parent(self, name=drill.id, build=build, workers=workers, command=self._command)


class SharedWorkers:
    """Keeps the workers from one drill to the next, so that the agent is imported once."""

    def __init__(self, build: Build, config: pytest.Config) -> None:
        self._context = RunContext(build, RunOptions())
        self._config = config

    @cached_property
    def _pool(self) -> WorkerPool:
        pool = process_pool(self._context)
        self._config.add_cleanup(pool.close)
        return pool

    def execute(self, job: Job, cancel: AbortSignal) -> AttemptResult:
        return self._pool.execute(job, cancel)

    def close(self) -> None:
        pass


class DrillPart:
    """Runs one drill as a part of pytest's command."""

    def __init__(self, build: Build, drill_id: str, command: PytestCommand) -> None:
        self.build = build
        self.is_one_of_all = False  # every drill of the project is in this pytest run
        self._drill_id = drill_id
        self._command = command
        self._is_recorded = False

    def run(self, executor_of: Callable[[RunContext], Executor], options: Mapping[str, Any]) -> RunResult:
        given = {"model": self._command.model, **self._command.limits, **options, "drill": self._drill_id}

        def open_session(signal: AbortSignal, command_id: str) -> Session:
            session = Session(self.build, RunOptions.of(given), signal)
            session.id = command_id
            for limit in (session.context.command_limit, session.context.process_limit):
                limit.add(self._command.model_usage, session.signal)
            return session

        def run(session: Session) -> RunResult:
            try:
                return session.run(executor_of, indexed=False)
            finally:
                self._command.model_usage = session.context.command_limit.usage
                self._is_recorded = session.recorded is not None
                if self.is_one_of_all and session.recorded:
                    session.recorded.selection = EVERY_DRILL

        with placeholder_keys(given["model"]):
            return run_cancellable(
                lambda signal, _: self._command.run_part(self._drill_id, partial(open_session, signal), run), None
            )

    def record_if_not_run(self) -> None:
        """Count a drill that was skipped, or that could not start, as inconclusive."""
        if not self._is_recorded:
            part = CommandSummary.begun(new_id("command"), timestamp())
            part.drills = [DrillSummary(self._drill_id, "inconclusive", 1)]
            self._command.add(self.build.root / RunOptions().report_directory, part)


class DrillItem(pytest.Item):
    """Runs one drill as a pytest item."""

    def __init__(self, *, build: Build, workers: SharedWorkers, command: PytestCommand, **node: Any) -> None:
        super().__init__(**node)
        self.build = build
        self.drill = DrillPart(build, self.name, command)
        self._workers = workers
        self.add_marker("firedrill")
        self.extra_keyword_matches.update(build.drills[self.name].tags)

    def runtest(self) -> None:
        result = self.drill.run(lambda _: self._workers, {})
        if result.verdict != "passed":
            raise DrillAssertionError(drill_text(result.drills[0]), result)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, DrillAssertionError | FiredrillError):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.build.root / self.build.source("drill", self.name).source_path, 0, f"drill {self.name}"
