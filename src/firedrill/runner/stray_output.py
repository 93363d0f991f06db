"""Masking and bounding what Tools and Python agents print, in a process that is ours."""

import atexit
import io
import os
import sys
import threading
from contextlib import suppress
from select import select
from typing import Any, TextIO

from firedrill.model.secrets import Secrets
from firedrill.model.text import printable

MAX_BYTES = 4 * 1024 * 1024
MAX_LINE_BYTES = 64 * 1024


class StrayOutput(io.BufferedIOBase):
    """Passes what is written to it on to `stderr` in whole lines, masked and harmless, up to a limit."""

    name = "<stderr>"

    def __init__(self, stderr: TextIO, secrets: Secrets) -> None:
        self._stderr = stderr
        self._secrets = secrets
        self._partial = b""
        self._room = MAX_BYTES
        self._lock = threading.RLock()

    def take_over(self) -> None:
        """Replace stdout and stderr until this process exits. A pipe catches what subprocesses and C code write."""
        self._reader, writer = os.pipe()
        os.set_blocking(self._reader, False)
        for descriptor in (1, 2):
            os.dup2(writer, descriptor)
        os.close(writer)
        sys.stdout = sys.stderr = io.TextIOWrapper(self, "utf-8", "backslashreplace", write_through=True)
        threading.Thread(target=self._pump, name="firedrill-output", daemon=True).start()
        atexit.register(self.drain)

    def drain(self) -> None:
        """Pass on all that was written so far."""
        self._read_pipe()
        self._end_line()

    def _pump(self) -> None:
        while select([self._reader], [], []) and self._read_pipe():
            pass

    def _read_pipe(self) -> bool:
        """Pass on what the pipe holds, and return whether there may be more."""
        with self._lock, suppress(BlockingIOError):
            return self.write(os.read(self._reader, 1 << 20)) > 0
        return True

    def write(self, data: Any) -> int:
        with self._lock:
            lines, newline, self._partial = (self._partial + data).rpartition(b"\n")
            self._emit(lines + newline)
            if len(self._partial) > MAX_LINE_BYTES:
                self._end_line()
        return len(data)

    def _end_line(self) -> None:
        with self._lock:
            partial, self._partial = self._partial, b""
            if partial:
                self._emit(partial + "…\n".encode())

    def _emit(self, data: bytes) -> None:
        if data and self._room > 0:
            self._room -= len(data)
            text = "[further output left out]\n"
            if self._room > 0:
                text = data.decode(errors="replace")
            with suppress(OSError, ValueError):  # nobody is reading any more
                self._stderr.write(printable(self._secrets.mask_text(text)))
                self._stderr.flush()

    def close(self) -> None:
        """Do nothing, since one agent that closes stdout must not break every later `print`."""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2  # so that a subprocess can be given it


def duplicate(stream: TextIO) -> TextIO:
    """Return a stream that goes on writing to the same place once the original is taken over."""
    stream.flush()
    return os.fdopen(os.dup(stream.fileno()), "w", encoding=stream.encoding, errors="backslashreplace")
