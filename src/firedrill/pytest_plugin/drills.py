"""`pytest --firedrill`: each drill is a test, and the whole session is one command in the reports."""

import time
from collections.abc import Generator, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import pytest

from firedrill.episode.attempt import Job
from firedrill.model.errors import DrillAssertionError, FiredrillError, diagnostic_text, wrap_os_errors
from firedrill.model.run import worst
from firedrill.model.signal import AbortSignal
from firedrill.model.text import printable, timestamp
from firedrill.model.threads import interruptibly
from firedrill.pytest_plugin.fixture import project_root
from firedrill.reports.results import AttemptResult, drill_text
from firedrill.reports.summary.commands import CommandSummary, DrillSummary
from firedrill.reports.summary.index import publish, summarize
from firedrill.reports.text import shortest
from firedrill.runner.context import RunContext
from firedrill.runner.job import new_id
from firedrill.runner.options import RunOptions
from firedrill.runner.selection import select
from firedrill.runner.session import Session, build_for
from firedrill.runner.workers.pool import WorkerPool
from firedrill.runner.workers.process import process_pool
from firedrill.source.build import Build
from firedrill.source.project import CONFIG_NAME


class DrillsPlugin:
    """Under pytest-xdist, workers put how each drill ended on its report, and only the controller writes the index."""

    def __init__(self, config: pytest.Config) -> None:
        self._project_file = _project_file(config)
        self._reports = self._project_file.parent / RunOptions().report_directory
        self._worker: dict[str, Any] = getattr(config, "workerinput", {})
        self._command_id = self._worker.get("firedrill_command") or new_id("command")
        self._started_at, self._started = timestamp(), time.monotonic()
        self._drills: dict[str, DrillSummary] = {}
        self._runs = 0
        if not (self._worker or config.getoption("collectonly")):
            (self._reports / "junit.xml").unlink(missing_ok=True)  # whatever happens, CI must not read an old pass

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["firedrill_command"] = self._command_id

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> "ProjectFile | None":
        if file_path.name != CONFIG_NAME or not file_path.samefile(self._project_file):
            return None
        return ProjectFile.from_parent(parent, path=file_path, command_id=self._command_id)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if isinstance(item, DrillItem):
            report.firedrill = item.summary()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if summary := getattr(report, "firedrill", None):
            drill = msgspec.convert(summary["drill"], DrillSummary)
            self._drills[drill.drill_id] = drill
            self._runs += summary["runs"] if report.when == "call" else 0

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self._worker or not self._drills:
            return
        cut_short = exitstatus == pytest.ExitCode.INTERRUPTED or bool(session.shouldfail or session.shouldstop)
        verdict = worst(
            [*(drill.verdict for drill in self._drills.values()), "inconclusive" if cut_short else "passed"]
        )
        command = CommandSummary(
            command_id=self._command_id,
            verdict=verdict,
            cancelled=cut_short,
            started_at=self._started_at,
            duration_ms=round((time.monotonic() - self._started) * 1000, 1),
            runs=self._runs,
            drills=[self._drills[id] for id in sorted(self._drills)],
        )
        publish(self._reports, command)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._drills:
            terminalreporter.write_line(f"Firedrill reports  {shortest(self._reports / 'index.html')}")


def _project_file(config: pytest.Config) -> Path:
    """It joins the paths to collect, unless it is among them, so that `testpaths` cannot leave the drills out."""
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
    def __init__(self, *, command_id: str, **node: Any) -> None:
        super().__init__(**node)
        self.command_id = command_id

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
            yield DrillItem.from_parent(self, name=drill.id, build=build, workers=workers, command_id=self.command_id)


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


class DrillItem(pytest.Item):
    def __init__(self, *, build: Build, workers: SharedWorkers, command_id: str, **node: Any) -> None:
        super().__init__(**node)
        self._build = build
        self._workers = workers
        self._command_id = command_id
        self._ended: CommandSummary | None = None
        self.add_marker("firedrill")
        self.extra_keyword_matches.update(build.drills[self.name].tags)

    def runtest(self) -> None:
        signal = AbortSignal()
        with wrap_os_errors():
            session = Session(self._build, RunOptions(drill=self.name), signal)
            session.id = self._command_id
            result, interrupt = interruptibly(lambda: session.run(lambda _: self._workers, indexed=False), signal)
        self._ended = summarize(result)
        if interrupt:
            raise interrupt
        if result.verdict != "passed":
            raise DrillAssertionError(drill_text(result.drills[0]), result)

    def summary(self) -> dict[str, Any]:
        """Plain data, which can cross to another process. A drill that has not ended is inconclusive."""
        drill = self._ended.drills[0] if self._ended else DrillSummary(self.name, "inconclusive", 1)
        return {"drill": drill.to_dict(), "runs": self._ended.runs if self._ended else 0}

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, DrillAssertionError | FiredrillError):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self._build.root / self._build.source("drill", self.name).source_path, 0, f"drill {self.name}"
