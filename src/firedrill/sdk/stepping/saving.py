"""Saving stepped episodes, so that those of one build are listed as one command."""

import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from threading import RLock, Timer
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from firedrill.episode.attempt import Sealed
from firedrill.model.text import timestamp
from firedrill.reports.results import AttemptResult
from firedrill.reports.summary.commands import CommandSummary
from firedrill.reports.summary.history import remember
from firedrill.reports.summary.index import write_index
from firedrill.runner.context import RunContext
from firedrill.runner.job import new_id
from firedrill.source.store import save_build

# The index takes longer with each run. After this many saves it is written at intervals, or they would take N² time.
MAX_INDEXED_AT_ONCE = 20
INDEX_INTERVAL = 10  # times as long as the last one took


class _OpenCommand:
    """The command whose trials are the episodes that this process saves. Nothing tells it when the last has come."""

    def __init__(self, reports: Path) -> None:
        self._reports = reports
        self._id = new_id("command")
        self._trials: Counter[str] = Counter()
        self._saved = 0
        self._lock = RLock()
        self._index_s = 0.0
        self._is_index_due = False

    def numbered(self, sealed: Sealed) -> Sealed:
        """Return an episode as the next trial of its drill."""
        identity = sealed.run.identity
        with self._lock:
            self._trials[identity.drill_id] += 1
            trial = self._trials[identity.drill_id]
        identity = replace(identity, command_id=self._id, trial=trial, trial_count=trial)
        return sealed._replace(run=replace(sealed.run, identity=identity))

    def note_saved(self) -> None:
        """Bring the index up to date, now or in a moment."""
        with self._lock:
            if not self._saved:
                remember(self._reports, replace(CommandSummary.begun(self._id, timestamp()), open_ended=True))
            self._saved += 1
            if self._saved <= MAX_INDEXED_AT_ONCE:
                self._write_index()
            elif not self._is_index_due:
                self._is_index_due = True
                timer = Timer(self._index_s * INDEX_INTERVAL, self._write_due_index)
                timer.daemon = False  # the process waits for it
                timer.start()

    def _write_due_index(self) -> None:
        with self._lock, suppress(OSError):
            self._is_index_due = False
            if self._reports.is_dir():  # a test may have removed its temporary folder
                self._write_index()

    def _write_index(self) -> None:
        started = time.monotonic()
        write_index(self._reports)
        self._index_s = time.monotonic() - started


_commands: WeakKeyDictionary[RunContext, _OpenCommand] = WeakKeyDictionary()
os.register_at_fork(after_in_child=_commands.clear)  # or two processes would give out the same trial numbers


def save_episode(context: RunContext, sealed: Sealed) -> AttemptResult:
    storage = context.storage
    storage.prepare()
    save_build(context.build)
    command = _commands.setdefault(context, _OpenCommand(storage.reports))
    saved = storage.save(command.numbered(sealed), context.tools, {})
    command.note_saved()
    return saved.made_from(context.build)
