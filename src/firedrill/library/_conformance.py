"""The agent of each built-in Tool's conformance suite works through a table of calls."""

from collections.abc import Callable
from typing import Any, TypeAlias

from firedrill import AgentInvocation
from firedrill.library._vendor import Object

# An operation, arguments that work, and for each declared error the changes to them that provoke it.
Call: TypeAlias = tuple[str, Object, dict[str, Object]]


def working_through(tool_id: str, calls: list[Call]) -> Callable[[AgentInvocation], None]:
    """Return an agent that makes the calls. A task's `input` is the code of the fault that is on, if any."""

    def run(request: AgentInvocation) -> None:
        def expect(operation: str, arguments: Object, *endings: Any) -> None:
            outcome = request.binding.world.invoke(f"{tool_id}.{operation}", arguments).outcome
            ending = "ok"
            if outcome.error:
                ending = outcome.error.code.removeprefix("tool.")
            if ending not in endings:
                raise AssertionError(f"{operation} with {arguments} should end in {endings[-1]}, and gave {outcome}")

        fault = request.task.get("input")
        for operation, arguments, errors in calls:
            if not fault:  # no error can be provoked past one
                for code, changes in errors.items():
                    expect(operation, arguments | changes, code)
            expect(operation, arguments, fault, "ok")

    return run
