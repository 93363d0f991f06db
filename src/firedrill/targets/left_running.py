"""Work that an agent leaves running when it replies. It gets a short grace, in which its calls are still judged."""

import os
import resource
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from firedrill.model.errors import ACCESS_LEFT_RUNNING
from firedrill.model.run import Remark
from firedrill.model.signal import AbortSignal

GRACE_S = 2


class RunningWork(NamedTuple):
    what: str  # such as "the thread Thread-1"
    holds_access: bool = False  # whether the agent's own code is known to have kept a way to the world in it


def wait_out(find: Callable[[], list[RunningWork]], signal: AbortSignal) -> list[Remark]:
    """Wait until `find` finds nothing or the grace is over, and return what there is to say of the rest."""
    deadline, pause_s = time.monotonic() + GRACE_S, 0.001
    while (running := find()) and time.monotonic() < deadline and not signal.wait(pause_s):
        pause_s = min(2 * pause_s, 0.05)
    if not running:
        return []
    work = max(running, key=lambda work: work.holds_access)
    seen = f"{GRACE_S} s after the agent replied, {work.what} was still running"
    if work.holds_access:
        message = f"{seen} with its access to the world, so it might yet have called. Wait for it, or end it, first."
        return [Remark(ACCESS_LEFT_RUNNING, message)]
    return [Remark("framework.WORK_LEFT_RUNNING", f"{seen}. No check sees what it would have done later.")]


class NewProcesses:
    """Finds processes that start from now on, and are in a group or were given a token. It needs a /proc.

    Listing processes is slow, so that waits for a sign that this process has had a child, if `unless_childless`.
    """

    def __init__(self, tokens: Collection[str], *, unless_childless: bool = False) -> None:
        self._tokens = [token.encode() for token in tokens]
        self._childless_usage = _childless_usage() if unless_childless else None
        self._others = set() if self._childless_usage else _process_ids()

    def running(self, group_id: int | None = None) -> list[RunningWork]:
        if self._childless_usage and self._childless_usage == _childless_usage():
            return []
        found: list[RunningWork] = []
        # A process may start another and end while it is looked at, so finding none takes another look.
        for _ in range(2):
            new = _process_ids() - self._others - {group_id}
            for pid in new:
                with suppress(OSError):  # it has ended, or is another user's
                    if self._is_the_agents(pid, group_id):
                        found.append(RunningWork(f"the process {Path(f'/proc/{pid}/comm').read_text().strip()}"))
            if found or not new:
                break
        return found

    def _is_the_agents(self, pid: int, group_id: int | None) -> bool:
        state, _, group = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:3]
        if state == b"Z":
            return False
        if int(group) == group_id:
            return True
        given = Path(f"/proc/{pid}/environ").read_bytes() + Path(f"/proc/{pid}/cmdline").read_bytes()
        return any(token in given for token in self._tokens)


def _childless_usage() -> tuple[float, ...] | None:
    """Return what this process's children have used so far, which each one adds to, or None while it has a child."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except (ChildProcessError, AttributeError):  # macOS lacks waitid, and /proc too
        return tuple(resource.getrusage(resource.RUSAGE_CHILDREN))
    return None


def _process_ids() -> set[int]:
    with suppress(FileNotFoundError):
        return {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208 - Paths are slower
    return set()
