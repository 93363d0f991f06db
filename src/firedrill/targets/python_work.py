"""Telling which of this process's threads, tasks and timers are work that a Python agent has left running.

Whatever holds the interaction's access to the world is such work, unless it waits on an empty queue. So is new code of
the user's that is in no loop, since it may reach the world by a way that cannot be seen. The rest are pools, exporters
and servers, which never end.
"""

import dis
import gc
import sys
import sysconfig
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextvars import Context
from logging import Handler, Logger
from pathlib import Path
from queue import SimpleQueue
from threading import Thread, Timer
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from firedrill.targets.agent import Turn
from firedrill.targets.left_running import RunningWork

MAX_OBJECTS = 3000  # searched for each piece of work

_LIBRARIES = (str(Path(__file__).parent.parent), sysconfig.get_path("stdlib"), "<frozen")
# The whole process uses these, so what they lead to is no one thread's.
_SHARED_KINDS = (type, ModuleType, CodeType, Context, Logger, Handler)
# Functions that wait to be given something to do, each with the name of its file.
_IDLING = {
    ("queue.py", "get"), ("queues.py", "get"), ("memory.py", "receive"),
    ("socket.py", "accept"), ("socketserver.py", "serve_forever"), ("base_events.py", "serve_forever"),
    ("signal.py", "wait"), ("signal.py", "wait_for"), ("threads.py", "interruptibly"),
}  # fmt: skip


def running_work(turn: Turn, threads: Iterable[Thread], own_threads: Collection[Thread]) -> Iterator[RunningWork]:
    """Yield the turn's work, among `threads` and on its event loop. It is known to have started `own_threads`."""
    stacks = sys._current_frames()
    for thread in threads:
        frames = _stack(stacks.get(thread.ident or 0))
        if loop := _idle_loop(frames):
            yield from _work_on(turn, loop)
        else:
            yield from _if_left_running(turn, f"the thread {thread.name}", thread, frames, is_own=thread in own_threads)
    if call := turn.loop_call:
        for task in call.tasks():
            frames = _awaits(task.get_coro())
            yield from _if_left_running(
                turn, f"the task {task.get_name()}", task, frames, is_own=call.is_on_shared_loop
            )
        for timer in call.timers():
            yield from _if_left_running(turn, "a timer of the event loop", timer, [], is_own=False)


def _idle_loop(frames: list[FrameType]) -> Any:
    """Return the event loop of a thread that only waits in that loop."""
    if [_name(frame) for frame in frames[-2:]] == [("base_events.py", "_run_once"), ("selectors.py", "select")]:
        loop = frames[-2].f_locals["self"]
        if not loop._ready:  # else it has just been handed work, and is about to wake
            return loop
    return None


def _work_on(turn: Turn, loop: Any) -> Iterator[RunningWork]:
    """Yield the turn's work on a loop that the agent runs itself."""
    for task in sys.modules["asyncio"].all_tasks(loop):
        yield from _if_left_running(turn, f"the task {task.get_name()}", task, _awaits(task.get_coro()), is_own=False)
    for timer in list(loop._scheduled):
        code = getattr(timer._callback, "__code__", None)  # a library's timer only keeps its connections tidy
        if code and _is_users(code):
            yield from _if_left_running(turn, "a timer of an event loop", timer, [], is_own=False)


def _if_left_running(
    turn: Turn, what: str, work: object, frames: list[FrameType], *, is_own: bool
) -> Iterator[RunningWork]:
    """Yield a thread, a task or a timer, if it is work that the turn has left running."""
    if any(map(_is_idling, frames)) or (frames and _waits_on_simple_queue(frames[-1])):
        return
    users = [frame for frame in frames if _is_users(frame.f_code)]
    if users:
        what += f" ({Path(users[-1].f_code.co_filename).name}:{users[-1].f_lineno})"
    is_timer = isinstance(work, Timer) or hasattr(work, "when") or ("sched.py", "run") in map(_name, frames)
    if _holds_access(turn, [work, *frames]):
        yield RunningWork(what, holds_access=bool(users) or is_timer)
    elif is_own and (users or is_timer) and not any(map(_is_in_loop, users)):
        yield RunningWork(what)


def _stack(innermost: FrameType | None) -> list[FrameType]:
    """Return a thread's frames, outermost first."""
    frames = []
    while innermost:
        frames.append(innermost)
        innermost = innermost.f_back
    return frames[::-1]


def _awaits(coroutine: Any) -> list[FrameType]:
    """Return a task's frames, outermost first."""
    frames = []
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append(frame)
        coroutine = coroutine.cr_await
    return frames


def _name(frame: FrameType) -> tuple[str, str]:
    return frame.f_code.co_filename.rpartition("/")[2], frame.f_code.co_name


def _waits_on_simple_queue(frame: FrameType) -> bool:
    """Say whether a frame is in the `get` of an empty SimpleQueue, which is written in C and so has no frame."""
    values = _referents(frame)
    values += getattr(frame.f_locals.get("self"), "__dict__", {}).values()
    queues = [value for value in values if type(value) is SimpleQueue]
    if not queues or not all(queue.empty() for queue in queues):
        return False
    steps = list(dis.get_instructions(frame.f_code))
    return any(step.argval == "get" and step.positions and step.positions.lineno == frame.f_lineno for step in steps)


def _is_idling(frame: FrameType) -> bool:
    if _name(frame) not in _IDLING:
        return False
    waited_on = frame.f_locals.get("self")
    return not hasattr(waited_on, "empty") or bool(waited_on.empty())  # type: ignore[union-attr]


def _is_users(code: CodeType) -> bool:
    return not code.co_filename.startswith(_LIBRARIES) and "-packages/" not in code.co_filename


def _is_in_loop(frame: FrameType) -> bool:
    jumps = (step for step in dis.get_instructions(frame.f_code) if step.opcode in dis.hasjrel)
    # The jump back within an `await` is no loop of the user's.
    return any(step.argval <= frame.f_lasti <= step.offset for step in jumps if "NO_INTERRUPT" not in step.opname)


def _holds_access(turn: Turn, roots: list[object]) -> bool:
    """Search what the roots refer to, nearest first, for the turn's request, world or token."""
    tokens = turn.tokens
    skipped = {id(turn.loop_call.loop)} if turn.loop_call else set()  # through it, every task refers to every other
    queue = deque(roots)
    while queue and len(skipped) < MAX_OBJECTS:
        item = queue.popleft()
        if id(item) in skipped:
            continue
        skipped.add(id(item))
        kind = type(item)
        if kind is Turn or (turn.world and kind is type(turn.world)):
            if item is turn or item is turn.world:
                return True
        elif kind is Context and turn.loop_call and turn.loop_call.is_anothers(item):
            return False
        elif kind in (str, bytes):
            if any(token in str(item[:10_000]) for token in tokens):  # type: ignore[index]
                return True
        else:
            queue += _referents(item)[:MAX_OBJECTS]
    return False


def _referents(item: Any) -> list[object]:
    """Return what an object refers to. Of a module's globals, only those count that the user's code names."""
    if type(item) is FrameType:
        return [*dict(item.f_locals).values(), *_named_globals(item.f_code, item.f_globals)]
    if type(item) is FunctionType:
        return [item.__closure__, item.__defaults__, *_named_globals(item.__code__, item.__globals__)]
    if issubclass(type(item), _SHARED_KINDS):
        return []
    return gc.get_referents(item)


def _named_globals(code: CodeType, scope: dict[str, Any]) -> list[object]:
    if not _is_users(code):
        return []
    named = [scope[name] for name in code.co_names if name in scope]
    modules = [vars(value) for value in named if type(value) is ModuleType]
    return named + [module[name] for module in modules for name in code.co_names if name in module]
