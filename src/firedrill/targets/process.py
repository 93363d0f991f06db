"""Running a command so that nothing of it outlives its interaction, or the runner."""

import os
import selectors
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen
from threading import Lock
from typing import Any, NamedTuple

from firedrill.model.threads import start_thread
from firedrill.targets.agent import Turn
from firedrill.targets.left_running import NewProcesses, RunningWork
from firedrill.targets.messages import MAX_MESSAGE_BYTES
from firedrill.tools.process import ProcessGroup

STDERR_BYTES = 1024 * 1024


class HeadAndTail:
    """Keeps the start and the end of a stream of any length."""

    def __init__(self) -> None:
        self.total = 0
        self._head = bytearray()
        self._tail = bytearray()

    @property
    def kept(self) -> int:
        return len(self._head) + len(self._tail)

    def add(self, data: bytes) -> None:
        room = STDERR_BYTES // 2 - len(self._head)
        self.total += len(data)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -STDERR_BYTES // 2]

    def text(self) -> str:
        if self.kept == self.total:
            return (self._head + self._tail).decode(errors="replace")
        tail = self._tail[self._tail.find(b"\n", 0, 4096) + 1 or 4096 :]  # the cut may have split a secret
        gap = f"…\n[{self.total - len(self._head) - len(tail):,} bytes left out]\n"
        return self._head.decode(errors="replace") + gap + tail.decode(errors="replace")


class Launch(NamedTuple):
    """Everything that a process is started with."""

    command: Sequence[str]
    folder: Path
    environment: Mapping[str, str]
    stdin: bytes
    shared_descriptors: Sequence[int] = ()


class ProcessResult(NamedTuple):
    """Holds a command's exit status and output."""

    status: int
    stdout: bytes  # past the limit, only its start
    stderr: HeadAndTail


def run_process(launch: Launch, turn: Turn) -> ProcessResult:
    """Run a command. If it exits with 0, its children get their grace."""
    stdout = bytearray()
    stderr = HeadAndTail()
    new_processes = NewProcesses(turn.tokens)
    with ProcessGroup() as group:

        def keep(data: bytes) -> None:
            if len(stdout) <= MAX_MESSAGE_BYTES and not turn.has_replied:
                stdout.extend(data)
            if len(stdout) > MAX_MESSAGE_BYTES:
                group.close()

        def running_work() -> list[RunningWork]:
            # Where there is no /proc, a child is known only by the pipe that it holds open.
            holders = [RunningWork("a child process") for reader in readers if reader.drain()]
            return new_processes.running(group.id) or holders

        pipes: dict[str, Any] = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "bufsize": 0}
        pipes["pass_fds"] = launch.shared_descriptors
        process = Popen(launch.command, cwd=launch.folder, env=launch.environment, process_group=group.id, **pipes)
        forget = turn.signal.on_abort(group.stop)
        start_thread(lambda: _write(process.stdin, launch.stdin))
        readers = [_Reader(process.stdout, keep), _Reader(process.stderr, stderr.add)]
        status = process.wait()
        readers[0].drain()
        if status == 0:
            turn.wait_out(running_work)
        forget()
    readers[1].drain()
    return ProcessResult(status, bytes(stdout), stderr)


class _Reader:
    """Passes what a pipe holds to `keep`, on a thread. A child that left the group may hold the pipe open for ever."""

    def __init__(self, pipe: Any, keep: Callable[[bytes], None]) -> None:
        os.set_blocking(pipe.fileno(), False)
        self._pipe = pipe
        self._keep = keep
        self._lock = Lock()
        self._is_open = True
        start_thread(self._pump)

    def drain(self) -> bool:
        """Read all that is there now, and return whether any process could write more."""
        with self._lock:
            if self._is_open and (data := self._pipe.read(1 << 20)) is not None:  # more than a pipe holds
                self._keep(data)
                self._is_open = bool(data)
            return self._is_open

    def _pump(self) -> None:
        with self._pipe, selectors.PollSelector() as selector:
            selector.register(self._pipe, selectors.EVENT_READ)
            while selector.select() and self.drain():
                pass


def _write(pipe: Any, data: bytes) -> None:
    with suppress(OSError), pipe:  # the command need not read it
        rest = memoryview(data)
        while rest:
            rest = rest[pipe.write(rest) :]
