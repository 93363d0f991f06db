"""Saving attempts in a second process, so that writing one's report does not hold up the next."""

import os
import pickle
import subprocess
import sys
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from firedrill.episode.attempt import Sealed
from firedrill.model.evidence import decode_journal
from firedrill.model.manifest import Manifest
from firedrill.model.run import Run
from firedrill.model.values import encode
from firedrill.reports.results import AttemptResult
from firedrill.runner.storage import Storage
from firedrill.tools.process import python_command
from firedrill.world.state import ChangedRow

QUICK_ATTEMPT_S = 0.02  # beside a slower one, the time that saving takes does not show
MAX_WAITING = 3  # what a pipe holds of usual attempts


class BackgroundSaver:
    """Saves as `Storage` does, but an attempt's files may not exist until `finish`. It is for one thread at a time.

    Whatever the other process has no time for, or fails to save, is saved here.
    """

    def __init__(self, storage: Storage, tools: Sequence[Manifest]) -> None:
        self._storage = storage
        self._tools = tools
        self._waiting: deque[Sealed] = deque()
        self._last_saved_at = 0.0
        self._process: subprocess.Popen[bytes] | None = None  # started by the first attempt that is handed over

    def save(self, sealed: Sealed, tools: Sequence[Manifest], files: Mapping[str, Path]) -> AttemptResult:
        is_quick = time.monotonic() - self._last_saved_at < QUICK_ATTEMPT_S
        if is_quick and not files and self._hand_over(sealed):
            result = self._storage.result_of(sealed.run)
        else:
            result = self._storage.save(sealed, tools, files)
        self._last_saved_at = time.monotonic()
        return result

    def finish(self) -> None:
        """Wait until every attempt is saved."""
        if self._process is None:
            return
        with suppress(OSError):
            self._send(None)  # a process that the agent forked may keep the pipe open
        if not self._waiting:
            self._process.kill()
        self._process.communicate()
        for sealed in self._waiting:
            if self._storage.find(sealed.run.identity.run_id) is None:
                self._storage.save(sealed, self._tools, {})

    def _hand_over(self, sealed: Sealed) -> bool:
        try:
            self._process = self._process or self._start()
            self._forget_saved()
            if len(self._waiting) == MAX_WAITING:
                return False
            self._send((encode(sealed.run), sealed.evidence, encode(sealed.rows)))
        except OSError:
            return False
        self._waiting.append(sealed)
        return True

    def _forget_saved(self) -> None:
        assert self._process and self._process.stdout
        for _ in self._process.stdout.read() or b"":
            self._waiting.popleft()

    def _send(self, message: object) -> None:
        assert self._process and self._process.stdin
        self._process.stdin.write(pickle.dumps(message))
        self._process.stdin.flush()

    def _start(self) -> subprocess.Popen[bytes]:
        # In a session of its own, so that Ctrl-C leaves it to finish. Its errors show when we try the same here.
        pipe = subprocess.PIPE
        command = python_command(__name__)
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True)
        assert process.stdin and process.stdout
        os.set_blocking(process.stdout.fileno(), False)
        process.stdin.write(pickle.dumps((self._storage.runs, self._storage.reports, encode(self._tools))))
        return process


def main() -> None:
    """Save each attempt that arrives on stdin, and write a byte for each."""
    runs, reports, manifests = pickle.load(sys.stdin.buffer)
    storage = Storage(runs, reports)
    tools = msgspec.json.decode(manifests, type=list[Manifest])
    decode_run = msgspec.json.Decoder(Run).decode
    decode_rows = msgspec.json.Decoder(list[ChangedRow]).decode
    while message := pickle.load(sys.stdin.buffer):
        run, evidence, rows = message
        storage.save(Sealed(decode_run(run), decode_journal(evidence), evidence, decode_rows(rows)), tools, {})
        with suppress(OSError):  # the runner was killed, and what it sent is still worth saving
            os.write(1, b".")
    os._exit(0)  # the runner is waiting, and Python takes a while to tidy up
