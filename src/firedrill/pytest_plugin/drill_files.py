"""Compiles a test file's drills for pytest, and runs each in pytest's process with its fixtures."""

import inspect
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import pytest

from firedrill.model.errors import FiredrillError, diagnostic_text, require_known
from firedrill.model.names import DrillName
from firedrill.model.text import printable
from firedrill.pytest_plugin.command import PytestCommand
from firedrill.pytest_plugin.drills import DrillPart
from firedrill.reports.results import drill_text
from firedrill.runner.local import LocalExecutor
from firedrill.runner.options import RunOptions
from firedrill.runner.selection import build_for
from firedrill.sdk.running import callers_executor_for
from firedrill.source.python.translation import fixture_names
from firedrill.tools.python.imports import adopt

_OPTIONS_FIXTURE = "firedrill_options"
_OPTIONS = (
    "trials",
    "retries",
    "concurrency",
    "seed",
    "hooks",
    "callback_receivers",
    "capture",
    "model",
    "host_environment",
)
_DRILL_PARAMETER = "firedrill_drill"  # tells the cases of one function apart


class DrillTest(NamedTuple):
    """One of pytest's tests, and the drill that it runs."""

    item: pytest.Function
    drill: DrillPart
    reference: str  # of its function, as its check names it

    def run(self) -> None:
        function = self.item.function
        fixtures = {name: self.item.funcargs[name] for name in fixture_names(function)}
        self.drill.build.functions.bind(self.reference, function, fixtures)
        given: Any = self.item.funcargs[_OPTIONS_FIXTURE]
        try:
            require_known(f"{_OPTIONS_FIXTURE} key", given, _OPTIONS)
            executor_of = LocalExecutor if fixtures else callers_executor_for  # fixtures exist only in this process
            result = self.drill.run(executor_of, {**given, "has_fixtures": True})
        except FiredrillError as error:
            message = printable(error.message)
        else:
            if result.verdict == "passed":
                return
            message = drill_text(result.drills[0])
        pytest.fail(message, pytrace=False)


class FileOfDrills:
    """Compiles the file that defines `function`, and makes its tests. A mistake in it is an error of collection."""

    def __init__(self, function: Callable[..., Any], collector: pytest.Module, command: PytestCommand) -> None:
        self._command = command
        module = sys.modules.get(function.__module__, collector.obj)
        config = collector.config
        adopt(module)
        self._options = RunOptions(file=module.__file__)
        root = self._options.locate(config.invocation_params.dir)
        if not config.getoption("collectonly"):
            command.begin(root / self._options.report_directory)
        try:
            self._build = build_for(root, self._options)
        except FiredrillError as error:
            raise collector.CollectError(printable(error.message)) from None
        for warning in self._build.diagnostics:
            collector.warn(pytest.PytestCollectionWarning(printable(diagnostic_text(warning))))
        self._drill_ids = defaultdict(list)
        for drill_id in self._build.drills:
            self._drill_ids[DrillName.of(drill_id).name].append(drill_id)

    def tests_of(self, function: Callable[..., Any], collector: pytest.Module, name: str) -> list[DrillTest]:
        """Return a test for each of the function's drills, and for each of its sets of parameters."""
        drill_ids = self._drill_ids[function.__name__]
        if not drill_ids:
            raise collector.CollectError(f"{name} is no drill of its file. Define it with `def`, under that name.")
        stand_in = _stand_in(function, drill_ids)
        items = collector.ihook.pytest_pycollect_makeitem(collector=collector, name=name, obj=stand_in)
        return [self._test(item, drill_ids[0], function) for item in items]

    def _test(self, item: pytest.Function, drill_id: str, function: Callable[..., Any]) -> DrillTest:
        if hasattr(item, "callspec"):
            drill_id = str(item.callspec.params.get(_DRILL_PARAMETER, drill_id))
        item.add_marker("firedrill")
        item.extra_keyword_matches.update(self._build.drills[drill_id].tags)
        drill = DrillPart(self._build, drill_id, self._command)
        return DrillTest(item, drill, f"{self._options.file}:{function.__name__}")


def _stand_in(function: Callable[..., Any], drill_ids: list[str]) -> Callable[..., None]:
    """Return what pytest collects in the function's place: it has the marks, and takes only the fixtures."""

    def stand_in() -> None:
        raise AssertionError("pytest calls the drill instead")

    names = list(dict.fromkeys([*fixture_names(function), _OPTIONS_FIXTURE]))
    marks = list(getattr(function, "pytestmark", []))
    if drill_ids != [function.__name__]:
        names.append(_DRILL_PARAMETER)
        labels = [drill_id.removeprefix(function.__name__)[1:] for drill_id in drill_ids]
        marks.append(pytest.mark.parametrize(_DRILL_PARAMETER, drill_ids, ids=labels).mark)
    signature = inspect.Signature([inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names])
    stand_in.__name__ = function.__name__
    vars(stand_in).update(__test__=True, __signature__=signature, pytestmark=marks)
    return stand_in
