"""Running a command so that nothing of it outlives its interaction, or the runner."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen
from threading import Thread
from typing import IO, NamedTuple

from firedrill.model.signal import AbortSignal
from firedrill.tools.process import GRACE_S, ProcessGroup

STDERR_BYTES = 1024 * 1024


class HeadAndTail:
    """The start and the end of a stream of any length."""

    def __init__(self) -> None:
        self.total = 0
        self._head, self._tail = bytearray(), bytearray()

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


class ProcessResult(NamedTuple):
    status: int
    stdout: bytes  # past the limit, only its start
    stderr: HeadAndTail


def run_process(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], stdin: bytes, signal: AbortSignal, limit: int
) -> ProcessResult:
    stdout, stderr = bytearray(), HeadAndTail()
    with ProcessGroup() as group:

        def keep(data: bytes) -> None:
            if len(stdout) <= limit:
                stdout.extend(data)
            if len(stdout) > limit:
                group.close()

        process = Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            bufsize=0,
            process_group=group.id,
        )
        forget = signal.on_abort(group.stop)
        _start(_write, process.stdin, stdin)
        readers = [_start(_read, process.stdout, keep), _start(_read, process.stderr, stderr.add)]
        status = process.wait()
        forget()
    for reader in readers:
        reader.join(2 * GRACE_S)  # a child that left the group may hold the pipe open for ever
    return ProcessResult(status, bytes(stdout), stderr)


def _start(work: Callable[..., None], *arguments: object) -> Thread:
    thread = Thread(target=work, args=arguments, name="firedrill-pipe", daemon=True)
    thread.start()
    return thread


def _write(pipe: IO[bytes], data: bytes) -> None:
    with suppress(OSError), pipe:  # the command need not read it
        rest = memoryview(data)
        while rest:
            rest = rest[pipe.write(rest) :]


def _read(pipe: IO[bytes], keep: Callable[[bytes], None]) -> None:
    with pipe:
        while data := pipe.read(65536):
            keep(data)
