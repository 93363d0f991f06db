"""Agents that are Python functions: the SDK's `agent` callback, and `module` targets."""

import os
import re
import sys
import threading
from collections.abc import Awaitable, Callable
from functools import lru_cache
from inspect import iscoroutinefunction
from itertools import count
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, ClassVar, Self

from firedrill.model.values import Json, canonical, plain_scalar
from firedrill.source.target import ModuleTarget
from firedrill.targets.agent import TargetHost, Turn
from firedrill.targets.errors import TargetError
from firedrill.targets.left_running import NewProcesses, RunningWork
from firedrill.targets.messages import well_formed
from firedrill.targets.request import AgentInvocation, AsyncAgentInvocation
from firedrill.tools.dumping import dump
from firedrill.tools.python.imports import attribute_at, import_file, make_importable

AgentFunction = Callable[[Any], Any]

_POOL_PROCESS = re.compile(r"(PoolWorker|Manager|LokyProcess)-\d")
_instances = count(1)


def _call(function: AgentFunction, turn: Turn, host: TargetHost) -> Json:
    """Call the agent, await what it returns if need be, wait out what it leaves running, and return JSON."""
    with _WorkTracker(turn) as tracker:
        invocation = AsyncAgentInvocation(turn) if iscoroutinefunction(function) else AgentInvocation(turn)
        output = function(invocation)
        if isinstance(output, Awaitable):
            from firedrill.targets.event_loop import LoopCall

            turn.loop_call = LoopCall(output, host.callers_loop)
            if turn.scheduled:
                turn.scheduled.loop_work = turn.loop_call
            output = turn.loop_call.result(turn.signal)
        reply = _as_json(output)
        turn.wait_out(tracker.running_work)
    return reply


class _WorkTracker:
    """Remembers what ran before a Python agent was called, to find what the agent has left running."""

    _under_way: ClassVar[set["_WorkTracker"]] = set()

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._processes = None
        if turn.tokens:
            self._processes = NewProcesses(turn.tokens, unless_childless=True)
        self._is_alone = True  # else a new thread may be another agent's

    def __enter__(self) -> Self:
        for other in list(self._under_way):
            if not other._turn.signal.aborted:  # one that was given up on may never return
                self._is_alone = other._is_alone = False
        self._under_way.add(self)
        self._before = _others_threads() | _forks() if self._is_alone else set()
        return self

    def __exit__(self, *_: object) -> None:
        self._under_way.remove(self)

    def running_work(self) -> list[RunningWork]:
        found = self._processes.running() if self._processes else []
        if self._is_alone:
            found += [_work_of(fork) for fork in _forks() - self._before]
        if self._turn.loop_call or _others_threads():
            # Work may pass from one thread or task to another while it is looked for, so finding none takes two looks.
            found += self._work_in_process() or self._work_in_process()
        return found

    def _work_in_process(self) -> list[RunningWork]:
        from firedrill.targets.python_work import running_work

        threads = _others_threads()
        return list(running_work(self._turn, threads, threads - self._before if self._is_alone else ()))


def _others_threads() -> set[threading.Thread]:
    return {thread for thread in threading.enumerate() if not thread.name.startswith(("firedrill", "MainThread"))}


def _forks() -> set[Any]:
    """Return the live children of `multiprocessing` that belong to no pool."""
    module = sys.modules.get("multiprocessing")
    list_children = getattr(module, "active_children", None)  # another thread may still be importing it
    if not (list_children and (children := list_children())):
        return set()
    # The thread that manages a ProcessPoolExecutor has its processes by id.
    pooled = {pid for thread in threading.enumerate() for pid in _pool_processes(thread)}
    return {child for child in children if child.pid not in pooled and not _POOL_PROCESS.search(child.name)}


def _pool_processes(thread: threading.Thread) -> list[int]:
    if not type(thread).__module__.startswith("concurrent."):
        return []
    return list(vars(thread).get("processes", ()))


def _work_of(fork: Any) -> RunningWork:
    """Describe a child of `multiprocessing`. A daemon is meant to be cut off."""
    return RunningWork(f"the process {fork.name}", holds_access=not fork.daemon)


def _as_json(output: Any) -> Json:
    try:
        return canonical(well_formed(dump(output, _plain)))
    except (ValueError, TypeError, RecursionError) as error:
        message = f"What the agent returned is not JSON: {error}. Return text, or a dict or list of plain values."
        raise TargetError("EXECUTION_FAILED", message, errorName="TypeError") from None


def _plain(value: Any) -> Json:
    """Convert what else agents hand back: a call's result, or a model of their framework."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "to_dict"):
        return value.to_dict()
    return plain_scalar(value)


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
        with turn.inside_edge():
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
        self._loading = threading.Lock()  # interactions that overlap share the module

    def act(self, turn: Turn) -> Json:
        with turn.inside_edge():
            with self._loading:
                self._function = self._function or self._load()
            return _call(self._function, turn, self._host)

    def close(self) -> None:
        sys.modules.pop(self._module.__name__, None)

    def _load(self) -> AgentFunction:
        path = self._host.path(self._target.module)
        module = self._module
        export = self._target.export or "run"
        if unset := [name for name, value in self._target.variables.items() if os.environ.get(name) != value]:
            message = f"The agent needs {unset[0]} set as its process starts, as `firedrill run` does."
            raise TargetError("MISSING_ENVIRONMENT", message, hostName=unset[0], targetName=unset[0])
        if "." in export:  # the function that a test file gave to `@drill`
            return attribute_at(import_file(self._host.root, self._target.module), export)  # type: ignore[no-any-return]
        module.__file__ = str(path)
        module.__package__ = make_importable(self._host.root, path)
        sys.modules[module.__name__] = module
        exec(_compiled(path, path.read_bytes()), vars(module))
        if not callable(function := getattr(module, export, None)):
            message = f"{self._target.module} has no function `{export}`. Define it, or name another with `export`."
            raise TargetError("EXPORT_NOT_CALLABLE", message)
        return function  # type: ignore[no-any-return]


@lru_cache(maxsize=32)
def _compiled(path: Path, source: bytes) -> CodeType:
    return compile(source, path, "exec", dont_inherit=True)
