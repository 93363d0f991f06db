"""Agents that are Python functions: the SDK's `agent` callback, and `module` targets."""

import sys
from collections.abc import Awaitable, Callable
from functools import lru_cache
from inspect import iscoroutinefunction
from itertools import count
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from firedrill.model.values import Json, canonical, plain_scalar
from firedrill.source.target import ModuleTarget
from firedrill.targets.agent import TargetHost, Turn
from firedrill.targets.errors import TargetError
from firedrill.targets.imports import make_importable
from firedrill.targets.request import AgentInvocation, AsyncAgentInvocation
from firedrill.tools.dumping import dump

AgentFunction = Callable[[Any], Any]

_instances = count(1)


def _call(function: AgentFunction, turn: Turn, host: TargetHost) -> Json:
    """Call the agent, await what it returns if need be, and return that as JSON."""
    output = function(AsyncAgentInvocation(turn) if iscoroutinefunction(function) else AgentInvocation(turn))
    if isinstance(output, Awaitable):
        from firedrill.targets.event_loop import LoopCall

        turn.loop_call = LoopCall(output, host.callers_loop)
        output = turn.loop_call.result(turn.signal)
    try:
        return canonical(dump(output, _plain))
    except (ValueError, TypeError, RecursionError) as error:
        message = f"What the agent returned is not JSON: {error}. Return text, or a dict or list of plain values."
        raise TargetError("EXECUTION_FAILED", message, errorName="TypeError") from None


def _plain(value: Any) -> Json:
    """Convert what else agents hand back: a call's result, or a model of their framework."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return value.to_dict() if hasattr(value, "to_dict") else plain_scalar(value)


class CallbackAgent:
    """Calls the `agent` that was passed to `run_drills`."""

    stoppable = False

    def __init__(self, function: AgentFunction | None, host: TargetHost) -> None:
        self._function = function
        self._host = host

    def act(self, turn: Turn) -> Json:
        if self._function is None:
            raise TargetError(
                "EXTERNAL_HANDLER_REQUIRED",
                f'The target "{turn.target_id}" is external, so its agent must come from your test: call '
                f'run_drills(drill="{turn.drill_id}", agent=...). To run it from the command line, make it a '
                "module, command or http target.",
            )
        return _call(self._function, turn, self._host)

    def close(self) -> None:
        pass


class ModuleAgent:
    """Calls a function of a Python file. The file runs afresh for each attempt; what it imports is imported once."""

    stoppable = False

    def __init__(self, target: ModuleTarget, host: TargetHost) -> None:
        self._target = target
        self._host = host
        self._module = ModuleType(f"firedrill_agent_{next(_instances)}")
        self._function: AgentFunction | None = None

    def act(self, turn: Turn) -> Json:
        self._function = self._function or self._load()  # Python 3.11's cached_property has one lock for all instances
        return _call(self._function, turn, self._host)

    def close(self) -> None:
        sys.modules.pop(self._module.__name__, None)

    def _load(self) -> AgentFunction:
        path, module, export = self._host.path(self._target.module), self._module, self._target.export or "run"
        module.__file__, module.__package__ = str(path), make_importable(self._host.root, path)
        sys.modules[module.__name__] = module
        exec(_compiled(path, path.read_bytes()), vars(module))
        if not callable(function := getattr(module, export, None)):
            message = f"{self._target.module} has no function `{export}`. Define it, or name another with `export`."
            raise TargetError("EXPORT_NOT_CALLABLE", message)
        return function  # type: ignore[no-any-return]


@lru_cache(maxsize=32)
def _compiled(path: Path, source: bytes) -> CodeType:
    return compile(source, path, "exec", dont_inherit=True)
