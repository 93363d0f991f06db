"""A Node process, and the socket on which it and the runner exchange lines of JSON."""

import re
import select
import shutil
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from firedrill.model.errors import RuntimeUnavailableError
from firedrill.model.values import decode, encode
from firedrill.tools.process import ProcessGroup

OLDEST_NODE = 20
_INSTALL = f"Install Node {OLDEST_NODE} or later (https://nodejs.org) and put `node` on PATH."
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[-+.\deE]+')


class NodeEnded(Exception):
    """The process is gone."""


class UnsafeIntegerError(ValueError):
    """JavaScript would silently turn this integer into another."""


def line_of(message: Any) -> bytes:
    """Encode a message for Node. Raises UnsafeIntegerError."""
    text = encode(message)
    if b"0" * 16 in text.translate(_DIGITS_AS_ZERO):
        for token in _STRING_OR_NUMBER.findall(text):
            if len(token) > 15 and token.lstrip(b"-").isdigit() and Decimal(repr(float(token))) != int(token):
                raise UnsafeIntegerError(f"JavaScript cannot hold the integer {token.decode()}. Use a string for it.")
    return text + b"\n"


class Node:
    """Runs `script`, whose first argument is the socket's descriptor. Raises RuntimeUnavailableError."""

    def __init__(
        self, script: Path, *, needed_by: str, flags: Sequence[str] = (), share: Sequence[int] = (), **options: Any
    ) -> None:
        executable = shutil.which("node")
        if executable is None:
            raise RuntimeUnavailableError(f"{needed_by} runs on Node, which was not found. {_INSTALL}")
        self._executable = executable
        self._needed_by = needed_by
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(True)  # whatever the user's socket.setdefaulttimeout
        with theirs:
            theirs.setblocking(True)
            descriptors = [theirs.fileno(), *share]
            command = [executable, *flags, str(script), *map(str, descriptors)]
            self._group = ProcessGroup()
            self.child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=descriptors, process_group=self._group.id, **options
            )
        self._lines = self._socket.makefile("rb")
        self._has_spoken = False
        self.ended = ""  # why, once it has

    def send(self, line: bytes) -> None:
        with suppress(OSError):  # the next `receive` tells
            self._socket.sendall(line)

    def receive(self, timeout_s: float | None = None) -> Any:
        """Return the next message, or raise NodeEnded. Passing the timeout ends the process."""
        if timeout_s and not self.ended and not self._speaks_within(timeout_s):
            self.end(f"Node was stopped after {timeout_s} s.")
        try:
            line = self._lines.readline()
        except (OSError, ValueError):
            line = b""
        if not line.endswith(b"\n"):
            raise self._ending()
        self._has_spoken = True
        return decode(line)

    def end(self, why: str = "Node was stopped.") -> int:
        """End the process and return its exit code. Any thread may call it, any number of times."""
        self.ended = self.ended or why
        self._group.close()
        code = self.child.wait()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._lines.close()
        self._socket.close()
        return code

    def _speaks_within(self, timeout_s: float) -> bool:
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(timeout_s * 1000))

    def _ending(self) -> Exception:
        if self.ended:
            return NodeEnded(self.ended)
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(1)  # for its own exit code
        code = self.end("Node exited during an earlier call.")
        if not self._has_spoken:
            version = subprocess.run([self._executable, "--version"], capture_output=True, text=True).stdout.strip()
            major = re.match(r"v(\d+)", version)
            if not major or int(major[1]) < OLDEST_NODE:
                found = f"{self._executable} is {version or 'not working'}"
                return RuntimeUnavailableError(f"{self._needed_by} runs on Node, and {found}. {_INSTALL}")
        return NodeEnded(f"Node exited with code {code}.")
