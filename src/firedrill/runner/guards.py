"""What a process needs while agents run in it: their output is masked, and no proxy takes their calls to the world.

The process may be the caller's, so all of it is undone when the last command ends.
"""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from threading import Lock, RLock
from typing import Any

from firedrill.model.secrets import Secrets
from firedrill.model.threads import start_thread
from firedrill.runner.stray_output import StrayOutput
from firedrill.targets.proxies import no_proxy_variables

DRAIN_S = 0.2  # for a pipe's last output, when a child process keeps it open


class ProcessGuards:
    """Counts the commands that run agents in this process, and guards it while there are any."""

    def __init__(self) -> None:
        self._commands: set[object] = set()
        self._undo = ExitStack()
        self._secrets = Secrets()
        self._lock = Lock()

    def enter(self, command: object, secrets: Secrets) -> None:
        with self._lock:
            if not self._commands:
                self._secrets = Secrets.of_environment({})
                self._install()
            self._commands.add(command)
            self._secrets.add(*secrets.values)

    def leave(self, command: object) -> None:
        with self._lock:
            self._commands.discard(command)
            if not self._commands:
                self._undo.close()

    def _install(self) -> None:
        self._undo.enter_context(_without_proxy())
        if isinstance(getattr(sys.stderr, "buffer", None), StrayOutput):  # the process is ours, and masked already
            return
        for descriptor in (1, 2):
            self._undo.enter_context(_masking_descriptor(descriptor, self._secrets))
        for name in ("stdout", "stderr"):
            self._undo.enter_context(_masking_stream(name, self._secrets))
        for handler in _log_handlers():  # such as pytest's, which write to neither, or one that took stderr earlier
            handler.addFilter(self._mask_record)
            self._undo.callback(handler.removeFilter, self._mask_record)

    def _mask_record(self, record: logging.LogRecord) -> bool:
        with suppress(TypeError, ValueError):  # its arguments do not fit, which logging reports itself
            message = record.getMessage()
            if (masked := self._secrets.mask_text(message)) != message:
                record.msg = masked
                record.args = None
        if record.exc_info:
            trace = record.exc_text or logging.Formatter().formatException(record.exc_info)
            if (masked := self._secrets.mask_text(trace)) != trace:
                record.exc_info = None
                record.exc_text = masked
        return True


guards = ProcessGuards()


def _log_handlers() -> set[logging.Handler]:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {handler for logger in loggers if isinstance(logger, logging.Logger) for handler in logger.handlers}


@contextmanager
def _without_proxy() -> Iterator[None]:
    exempting = no_proxy_variables(os.environ)
    before = {name: os.environ[name] for name in exempting if name in os.environ}
    os.environ.update(exempting)
    yield
    for name in exempting:
        os.environ.pop(name, None)
    os.environ.update(before)


class _MaskedStream:
    """Stands for a text or binary stream, and masks what is written to it."""

    def __init__(self, stream: Any, secrets: Secrets) -> None:
        self._stream = stream
        self._secrets = secrets
        self._held = ""  # what may be the start of a secret, which a model's reply streams in pieces
        self._lock = RLock()

    @property
    def buffer(self) -> "_MaskedStream":
        return _MaskedStream(self._stream.buffer, self._secrets)

    def write(self, data: Any) -> int:
        if not isinstance(data, str):
            self._stream.write(self._secrets.mask_bytes(bytes(data)))
            return len(data)
        with self._lock:
            text = self._secrets.mask_text(self._held + data)
            end = self._secrets.unfinished_at(text)
            self._held = text[end:]
            self._stream.write(text[:end])
        return len(data)

    def write_held(self) -> None:
        with self._lock, suppress(OSError, ValueError):  # the stream has been closed
            if self._held:
                self._stream.write(self._held)
            self._held = ""

    def writelines(self, lines: Iterable[Any]) -> None:
        for line in lines:
            self.write(line)

    def close(self) -> None:
        """Leave the stream open, since it is the caller's."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _masking_stream(name: str, secrets: Secrets) -> Iterator[None]:
    stream = getattr(sys, name)
    masked = _MaskedStream(stream, secrets)
    if stream is not None:
        setattr(sys, name, masked)
    yield
    masked.write_held()
    if getattr(sys, name) is masked:  # else someone has replaced it since
        setattr(sys, name, stream)


@contextmanager
def _masking_descriptor(descriptor: int, secrets: Secrets) -> Iterator[None]:
    """Mask what subprocesses and C code write. A terminal is left as it is, so that a debugger works there."""
    try:
        is_wanted = os.get_inheritable(descriptor) and not os.isatty(descriptor)
    except OSError:  # it is closed
        is_wanted = False
    if not is_wanted:
        yield
        return
    original = os.dup(descriptor)
    reader, writer = os.pipe()
    pipe = os.fstat(writer)
    os.dup2(writer, descriptor)
    os.close(writer)
    pumping = start_thread(partial(_pump, reader, os.dup(original), secrets))
    yield
    if os.path.samestat(os.fstat(descriptor), pipe):  # else someone has replaced it since
        os.dup2(original, descriptor)
    os.close(original)
    wait([pumping], DRAIN_S)


def _pump(source: int, sink: int, secrets: Secrets) -> None:
    with os.fdopen(source, "rb") as lines, os.fdopen(sink, "wb", buffering=0) as output:
        while line := lines.readline(1 << 20):
            with suppress(OSError):  # nobody is reading any more
                output.write(secrets.mask_bytes(line))
