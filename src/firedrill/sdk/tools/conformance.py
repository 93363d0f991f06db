"""`test_tool` runs a Tool's suite twice, and compares what happened with its manifest."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import replace

from firedrill.bindings.http.listener import Listener
from firedrill.bindings.http.messages import Request, Response
from firedrill.model.manifest import MAX_BODY_BYTES
from firedrill.model.record import Record, exposed, shown
from firedrill.model.signal import AbortSignal
from firedrill.model.spellings import respell
from firedrill.model.threads import awaitable, run_cancellable
from firedrill.reports.results import AttemptResult, RunResult
from firedrill.runner.context import RunContext
from firedrill.runner.job import Executor
from firedrill.runner.local import LocalExecutor
from firedrill.runner.options import RunOptions
from firedrill.runner.session import Session
from firedrill.sdk.running import Root
from firedrill.sdk.tools.coverage import Coverage, Violation
from firedrill.sdk.tools.inspection import ToolReport
from firedrill.sdk.tools.suites import ChosenSuite, find_suite
from firedrill.source.authoring.tool_setup import project_or_folder

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

SECRET = "whsec_ZmlyZWRyaWxsIHRvb2wgdGVzdCBzZWNyZXQ="  # of a form that every kind of signature can use


class ToolTest(Record, kw_only=True):
    """Reports how a Tool did in its conformance suite."""

    schema_version: int = shown(1)
    status: Literal["passed", "failed"]
    tool: ToolReport
    suite_id: str
    suite_source: Literal["repository", "package"]
    coverage: Coverage
    deterministic: bool
    violations: list[Violation]
    runs: list[RunResult]

    def __bool__(self) -> bool:
        return self.status == "passed"


def test_tool(tool_id: str, *, root: Root = ".", signal: AbortSignal | None = None, **options: Any) -> ToolTest:
    """Test a Tool with its suite. Options are `suite`, `test_directory`, and those of `run_drills`."""
    return run_cancellable(lambda own, loop: run_tool_test(tool_id, root, options, LocalExecutor, own, loop), signal)


test_tool_async = awaitable(test_tool)

# pytest would collect these from any test file that imports them.
vars(test_tool)["__test__"] = vars(test_tool_async)["__test__"] = False


def run_tool_test(
    tool_id: str,
    root: Root,
    given: Mapping[str, Any],
    executor_of: Callable[[RunContext], Executor],
    signal: AbortSignal,
    loop: "AbstractEventLoop | None",
) -> ToolTest:
    home = project_or_folder(Path(root))
    given = respell(given, ["test_directory"])
    folder = home / given.pop("test_directory", f".firedrill/tool-tests/{tool_id}")
    options = RunOptions.of(given)
    suite = find_suite(home, tool_id, options.suite, folder)
    with closing(Listener(_AcceptingReceiver())) as listener:
        receiver = {"base_url": listener.url, "secret": SECRET}
        declared = {
            callback.receiver_id: receiver for tool in suite.build.manifests.values() for callback in tool.callbacks
        }
        options = replace(
            options,
            suite=suite.id,
            callback_receivers=declared | dict(options.callback_receivers or {}),
            run_directory=folder / "runs",
            report_directory=folder / "reports",
        )
        runs = [Session(suite.build, options, signal, loop).run(executor_of) for _ in range(2)]
    return _judged(suite, runs)


def _judged(suite: ChosenSuite, runs: list[RunResult]) -> ToolTest:
    first, second = runs
    coverage = Coverage.of(suite.tool.manifest, (entry for attempt in _attempts(first) for entry in attempt.evidence))
    unpassed = sorted({drill.drill_id for run in runs for drill in run.drills if drill.verdict != "passed"})
    violations = [Violation("DRILL_RUN_FAILED", f"The drill {id} did not pass.", id) for id in unpassed]
    deterministic = _hashes(first) == _hashes(second)
    if not deterministic:
        message = "Two runs with one seed differ. Take time and randomness from the context, in the agent too."
        violations.append(Violation("NONDETERMINISTIC_RESULT", message))
    violations += coverage.gaps()
    return ToolTest(
        status="failed" if violations else "passed",
        tool=suite.tool,
        suite_id=suite.id,
        suite_source=suite.source,
        coverage=exposed(coverage),
        deterministic=deterministic,
        violations=violations,
        runs=runs,
    )


def _attempts(run: RunResult) -> Iterator[AttemptResult]:
    return (attempt for drill in run.drills for trial in drill.trials for attempt in trial.attempts)


def _hashes(run: RunResult) -> list[tuple[str | None, str | None]]:
    return [(attempt.result.state_hash, attempt.result.trajectory_hash) for attempt in _attempts(run)]


class _AcceptingReceiver:
    """Takes every callback of the Tool under test."""

    max_body_bytes = MAX_BODY_BYTES

    def answer(self, request: Request) -> Response:
        return Response(204, {}, b"")

    def reject(self, protocol: str, request: str, code: str, reason: str, *, harmless: bool = False) -> None:
        pass
