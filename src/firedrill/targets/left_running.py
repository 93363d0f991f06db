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

_INERT_PROGRAMS = ("sleep", "tail", "cat", "tee")  # a shell that would go on after one is found too
_TCP_LISTEN = "0A"


class RunningWork(NamedTuple):
    """Describes work that an agent left running when it replied."""

    what: str  # such as "the thread Thread-1"
    holds_access: bool = False  # whether the agent's own code is known to have kept a way to the world in it


def wait_out(find: Callable[[], list[RunningWork]], signal: AbortSignal) -> list[Remark]:
    """Wait until `find` finds nothing or the grace is over, and return what there is to say of the rest."""
    deadline = time.monotonic() + GRACE_S
    pause_s = 0.001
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
        is_serving = False
        # A process may start another and end while it is looked at, so finding none takes another look.
        for _ in range(2):
            new = _process_ids() - self._others - {group_id}
            for pid in sorted(new, reverse=True):  # the youngest is named, and not a wrapper around it
                with suppress(OSError):  # it has ended, or is another user's
                    if work := self._work_of(Path(f"/proc/{pid}"), group_id):
                        found.append(work)
                        is_serving = is_serving or _listens(Path(f"/proc/{pid}"))
            if found or not new:
                break
        if is_serving:  # the others are likely to be its launcher and its helpers
            return [RunningWork(work.what) for work in found]
        return found

    def _work_of(self, process: Path, group_id: int | None) -> RunningWork | None:
        state, _, group = (process / "stat").read_bytes().rpartition(b")")[2].split()[:3]
        if state == b"Z":
            return None
        given = b""
        with suppress(PermissionError):
            given = (process / "environ").read_bytes() + (process / "cmdline").read_bytes()
        has_token = any(token in given for token in self._tokens)
        if not has_token and int(group) != group_id:
            return None
        name = (process / "comm").read_text(errors="replace").strip()
        may_call = has_token and name not in _INERT_PROGRAMS and not _awaits_input(process)
        return RunningWork(f"the process {name}", holds_access=may_call)


def _awaits_input(process: Path) -> bool:
    """Say whether a process is blocked on a pipe, as an idle stdio server is."""
    with suppress(FileNotFoundError):  # not every kernel tells
        return "pipe_read" in (process / "wchan").read_text()
    return False


def _listens(process: Path) -> bool:
    """Say whether a process has a listening TCP socket."""
    files = {str(link.readlink()) for link in (process / "fd").iterdir()}
    if not any(name.startswith("socket:") for name in files):
        return False
    rows = (line.split() for table in process.glob("net/tcp*") for line in table.read_text().splitlines())
    return any(row[3] == _TCP_LISTEN and f"socket:[{row[9]}]" in files for row in rows)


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
