"""Make one pytest run one command in the reports, whichever tests and processes ran its drills.

Each drill that is a test, and each call of `run_drills`, is a part. Parts travel on pytest's reports, so that under
pytest-xdist the controller has them all. Firedrill itself is imported only once there is a part.
"""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from firedrill.model.usage import ModelUsage
    from firedrill.reports.results import RunResult
    from firedrill.reports.summary.commands import CommandSummary
    from firedrill.runner.session import Session

Part = dict[str, Any]  # a CommandSummary as plain data, which can cross to another process


class PytestCommand:
    """Collects the parts of one pytest run, and publishes them as one command in each reports folder."""

    def __init__(self, config: pytest.Config) -> None:
        self._is_worker = hasattr(config, "workerinput")
        self.model: str = config.getoption("firedrill_model")
        self.limits = {name: config.getoption(f"firedrill_{name}") for name in ("max_cost", "max_tokens")}
        self.model_usage: ModelUsage | None = None  # of the drills that were tests in this process
        self._config = config
        self._started = time.monotonic()
        self._ids: dict[Path, str] = {}  # of the whole command, in each reports folder
        self._parts: dict[Path, dict[str, Part]] = defaultdict(dict)
        self._lost_a_worker = False
        self._test: str | None = None
        self._parts_of_test: list[tuple[str, Part]] = []
        self._calls: Counter[str] = Counter()  # in this try of the test
        self._unpassed: dict[tuple[str, int], RunResult] = {}  # of its earlier tries
        self._lock = Lock()
        self._write_summary()

    def begin(self, reports: Path) -> None:
        """Mark a folder's results as out of date. Whatever happens next, CI must not read an old pass."""
        from firedrill.reports.summary.history import note_start

        if not self._is_worker:
            note_start(reports, self._id_in(reports))

    def run_part(
        self, name: str, open_session: Callable[[str], "Session"], run: Callable[["Session"], "RunResult"]
    ) -> "RunResult":
        """Run one part. When a plugin reruns a test, a part that did not pass the last time is retried."""
        from firedrill.runner.job import new_id

        with self._lock:
            self._calls[name] += 1
            call = name, self._calls[name]
        earlier = self._unpassed.get(call)
        command_id = new_id("command") if earlier is None else earlier.command_id
        session = open_session(command_id)
        if earlier is not None:
            session.retry(earlier)
        try:
            result = run(session)
        finally:
            if session.recorded:
                self.add(session.context.storage.reports, session.recorded)
                self._keep_failures(session.context.storage.reports)
        if result.verdict != "passed":
            self._unpassed[call] = result
        return result

    def add(self, reports: Path, part: "CommandSummary") -> None:
        """Add a part, or replace the one of its id."""
        with self._lock:
            plain = part.to_dict()
            self._parts_of_test.append((str(reports), plain))
            self._parts[reports][part.command_id] = plain

    def _keep_failures(self, reports: Path) -> None:
        """Put earlier failures back into the `junit.xml` that a part has just written, in case pytest is killed."""
        from firedrill.reports.summary.index import write_junit

        with self._lock:
            parts = self._parts[reports].values()
            all_passed = all(part["verdict"] == "passed" for part in parts)
            if len(parts) > 1 and not all_passed and (reports / "junit.xml").exists():
                write_junit(reports, self._joined(reports, parts))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._calls.clear()
        if self._test not in (None, item.nodeid):
            self._parts_of_test.clear()
            self._unpassed.clear()
        self._test = item.nodeid

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        report = yield
        if self._parts_of_test:
            report.firedrill_parts = self._parts_of_test.copy()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for reports, part in getattr(report, "firedrill_parts", []):
            self._parts[Path(reports)][part["commandId"]] = part

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        self._lost_a_worker |= bool(error)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        stopped = exitstatus == pytest.ExitCode.INTERRUPTED or bool(session.shouldfail or session.shouldstop)
        for reports in self._folders():
            self._publish(reports, cut_short=stopped or self._lost_a_worker)
        self._write_summary()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for reports in self._project_folders():
            terminalreporter.write_line(f"Firedrill reports  {os.path.relpath(reports / 'index.html')}")
            if usage := self._joined(reports, self._parts[reports].values()).model_usage:
                terminalreporter.write_line(f"Firedrill model    {usage.text}")

    def _folders(self) -> list[Path]:
        if self._is_worker:
            return []
        return [reports for reports in self._parts if reports.is_dir()]

    def _project_folders(self) -> list[Path]:
        """Return the folders of projects, and not those that tests chose for runs of their own."""
        return [reports for reports in self._folders() if reports.parts[-2:] == (".firedrill", "reports")]

    def _write_summary(self) -> None:
        """Write the Markdown summary, if one was asked for. Until there are results, it says that there are none."""
        name = self._config.getoption("firedrill_summary")
        if self._is_worker or not name:
            return
        from firedrill.reports.summary.index import write_no_summary, write_summary

        path = self._config.invocation_params.dir / name
        write_no_summary(path)
        for reports in self._project_folders()[:1]:
            write_summary(reports, self._id_in(reports), path)

    def _publish(self, reports: Path, *, cut_short: bool) -> None:
        from firedrill.model.run import worst
        from firedrill.reports.summary.index import publish

        command = self._joined(reports, self._parts[reports].values())
        if cut_short:
            command.verdict = worst([command.verdict, "inconclusive"])
            command.cancelled = True
            command.selection = None
        publish(reports, command)

    def _joined(self, reports: Path, plain: Iterable[Part]) -> "CommandSummary":
        import msgspec

        from firedrill.reports.summary.commands import EVERY_DRILL, CommandSummary, joined

        parts = msgspec.convert(list(plain), list[CommandSummary])
        command = joined(self._id_in(reports), parts)
        command.duration_ms = round((time.monotonic() - self._started) * 1000, 1)
        if any(part.scope == EVERY_DRILL for part in parts):
            command.selection = EVERY_DRILL
        return command

    def _id_in(self, reports: Path) -> str:
        from firedrill.runner.job import new_id

        return self._ids.setdefault(reports, new_id("command"))
