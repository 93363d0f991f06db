"""Makes a test of each function that `@drill` decorates. Firedrill itself is imported only once there is one."""

from typing import TYPE_CHECKING, Any

import pytest

from firedrill.pytest_plugin.command import PytestCommand
from firedrill.source.python.declaration import declaration_of

if TYPE_CHECKING:
    from firedrill.pytest_plugin.drill_files import DrillTest, FileOfDrills

_DRILL: "pytest.StashKey[DrillTest]" = pytest.StashKey()


class DecoratedPlugin:
    """Collects such a function whatever its name, and runs its drill in place of calling it."""

    def __init__(self, config: pytest.Config, command: PytestCommand) -> None:
        self._config = config
        self._command = command
        self._files: dict[str, FileOfDrills] = {}
        self._first_files: dict[str, str] = {}  # by the name of a drill

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Module, name: str, obj: Any) -> list[pytest.Function] | None:
        declaration = declaration_of(obj)
        if declaration is None:
            return None
        from firedrill.pytest_plugin.drill_files import FileOfDrills

        if declaration.filename not in self._files:
            self._files[declaration.filename] = FileOfDrills(obj, collector, self._command)
        if self._first_files.setdefault(obj.__name__, declaration.filename) != declaration.filename:
            message = f"{self._first_files[obj.__name__]} has a drill {obj.__name__} too. Reports count the two as one."
            collector.warn(pytest.PytestCollectionWarning(message))
        tests = self._files[declaration.filename].tests_of(obj, collector, name)
        for test in tests:
            test.item.stash[_DRILL] = test
        return [test.item for test in tests]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """Withdraw the last results if a file of drills cannot be collected, even for an import or in a worker."""
        path = self._config.rootpath / report.fspath
        if report.failed and path.suffix == ".py" and path.is_file() and b"drill(" in path.read_bytes():
            from firedrill.runner.options import RunOptions

            options = RunOptions(file=str(path))
            self._command.begin(options.locate(self._config.invocation_params.dir) / options.report_directory)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        if _DRILL not in pyfuncitem.stash:
            return None
        pyfuncitem.stash[_DRILL].run()
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        if call.when == "teardown" and _DRILL in item.stash:
            item.stash[_DRILL].drill.record_if_not_run()
