"""Running Tools' code in a world, one thread at a time, and getting past code that is stuck."""

from collections.abc import Callable
from threading import Lock, get_ident
from typing import Any

from msgspec import Struct

from firedrill.tools.behavior import Behavior, HandlerCrash, Program
from firedrill.tools.tracebacks import summary, user_traceback
from firedrill.tools.watchdog import Interrupted, break_now


class WorldLock:
    """A lock that can be taken from a thread that is stuck while holding it."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._holder: int | None = None

    def __enter__(self) -> None:
        self._lock.acquire()
        self._holder = get_ident()

    def __exit__(self, *_: object) -> None:
        if self._holder == get_ident():  # else it was taken from this thread
            self.release()

    def take_over(self) -> None:
        self._holder = get_ident()

    def release(self) -> None:
        self._holder = None
        self._lock.release()

    def is_free_within(self, seconds: float) -> bool:
        if free := self._lock.acquire(timeout=seconds):
            self._lock.release()
        return free


class RunningHandler(Struct, eq=False):
    """A Tool's code that has been entered."""

    package_id: str
    name: str
    thread_id: int
    has_returned_late: bool = False


class ToolHost:
    """Holds one world's instances of its Tools. Their code runs only here, under the world's lock."""

    def __init__(self, programs: Callable[[str], Program]) -> None:
        self._programs = programs
        self._behaviors: dict[str, Behavior] = {}
        self._running: list[RunningHandler] = []

    @property
    def running(self) -> RunningHandler | None:
        return next(iter(self._running), None)

    def run(self, package_id: str, handler_name: str, method: str, *arguments: Any) -> Any:
        """Call a method of a Tool's instance, which is made on first use."""
        running = RunningHandler(package_id, handler_name, get_ident())
        self._running.append(running)
        try:
            if package_id not in self._behaviors:
                self._behaviors[package_id] = self._programs(package_id).instantiate(self)
            return getattr(self._behaviors[package_id], method)(*arguments)
        except BaseException as error:
            if isinstance(error, Exception | Interrupted | KeyboardInterrupt):
                raise
            raise HandlerCrash(summary(error), user_traceback(error)) from None  # such as exit(), or pytest.fail
        finally:
            if not self.claim(running):
                running.has_returned_late = True
                raise Interrupted

    def claim(self, running: RunningHandler) -> bool:
        """Mark a handler as ended, and return whether this call did so.

        The handler's thread and the watchdog race for it. Removing from a list is atomic, so one wins.
        """
        try:
            self._running.remove(running)
        except ValueError:
            return False
        return True

    def interrupt(self, running: RunningHandler) -> None:
        """Break a handler that has been claimed. Its Tool may still be loading, and have no instance."""
        behavior = self._behaviors.get(running.package_id)
        interrupt = behavior.interrupt if behavior else break_now
        interrupt(running.thread_id, lambda: running.has_returned_late)

    def close(self, package_ids: set[str] | None = None) -> None:
        """Drop the instances of these Tools, or of all, with whatever their code keeps."""
        for package_id in [name for name in self._behaviors if package_ids is None or name in package_ids]:
            self._behaviors.pop(package_id).close()
