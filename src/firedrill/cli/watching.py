"""Run again whenever a file changes. Each run is a process of its own, so no import can be stale."""

import os
import subprocess
import sys
from contextlib import suppress
from importlib.util import cache_from_source
from itertools import takewhile
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread
from typing import Any, Self

import watchfiles

from firedrill.cli.console import Console
from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.text import shortened
from firedrill.model.values import Json, NotJsonError, encode, parse, printable_unicode
from firedrill.runner.options import RunOptions

MAX_RUNS_IN_A_ROW = 3  # each started by a change during the one before

_IGNORED = (".firedrill", "coverage", "dist", "venv", ".ruff_cache", *watchfiles.DefaultFilter.ignore_dirs)


def watch_and_run(console: Console, flags: dict[str, Any]) -> int:
    """Run now and after each change, until an interrupt or an error."""
    options = RunOptions.of(flags)
    root = options.locate(console.root)
    if options.build_hash:
        raise UsageError("--watch follows the source, and --build-hash names a build that never changes. Choose one.")
    if options.model == "record":
        raise UsageError("--watch would run again for each recording that it saves. Watch with --model auto.")
    with FileWatcher(root, [root / options.run_directory, root / options.report_directory]) as changes:
        changed: list[str] = []
        sequence = in_a_row = 0
        while True:
            sequence += 1
            _report(console, sequence, changed, *_run_once(console))
            changed = changes.settled()
            in_a_row = in_a_row + 1 if changed else 0
            if in_a_row >= MAX_RUNS_IN_A_ROW:
                console.say(f"Not running again for {_listed(changed)}: the run itself seems to write there.", err=True)
                changed = []
                in_a_row = 0
            if not changed:
                console.say("Watching for changes. Ctrl-C stops it.", err=True)
                changed = changes.next()
            _forget_bytecode(root, changed)
            console.say(f"\nChanged: {_listed(changed)}", err=True)


def _run_once(console: Console) -> tuple[int, bytes | None]:
    """Run the command in a process group of its own, so that it hears of an interrupt once, and saves what it has."""
    ours = list(takewhile("--".__ne__, sys.argv[1:]))
    programs = sys.argv[1 + len(ours) :]
    command = [sys.executable, "-P", "-m", "firedrill", *(word for word in ours if word != "--watch"), *programs]
    output = subprocess.PIPE if console.json else None
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, process_group=0) as child:
        try:
            printed, _ = child.communicate()
        except KeyboardInterrupt:
            child.terminate()
            try:
                child.communicate()
            finally:
                child.kill()
            raise
    return child.returncode, printed


def _report(console: Console, sequence: int, changed: list[str], status: int, printed: bytes | None) -> None:
    if console.json:
        line = {"schemaVersion": 1, "command": "watch", "sequence": sequence}
        trigger = "change" if changed else "initial"
        line |= {"trigger": trigger, "changedFiles": list(map(printable_unicode, changed))}
        line |= {"exitCode": status, "result": _result(printed)}
        console.write(encode(line), console.stdout)


def _result(printed: bytes | None) -> Json:
    with suppress(NotJsonError):  # the child was killed
        return parse(printed or b"")
    return None


def _listed(names: list[str]) -> str:
    return shortened(", ".join(names), 200)


def _forget_bytecode(root: Path, changed: list[str]) -> None:
    """Delete cached bytecode, which Python trusts for a file that was edited within a second and kept its size."""
    for name in (name for name in changed if name.endswith(".py")):
        with suppress(OSError):
            Path(cache_from_source(root / name)).unlink()


class FileWatcher:
    """Gathers the files that change under a folder, on a thread so that none is missed during a run."""

    def __init__(self, root: Path, outputs: list[Path]) -> None:
        self._root = root
        self._outputs = [folder.resolve() for folder in outputs]
        self._filter = watchfiles.DefaultFilter(ignore_dirs=_IGNORED)
        self._batches: SimpleQueue[set[str] | Exception] = SimpleQueue()  # an empty one after each quiet moment
        self._stop = Event()
        self._thread = Thread(target=self._gather, name="firedrill-watch")

    def __enter__(self) -> Self:
        self._thread.start()
        try:
            self._batch()  # now it is watching
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        self._thread.join()

    def settled(self) -> list[str]:
        """Return what has changed so far, once things are quiet."""
        names: set[str] = set()
        while not self._batches.empty():
            names |= self._batch()
        return sorted(names | self._batch())

    def next(self) -> list[str]:
        """Wait for a change, and return the files."""
        while not (names := self._batch()):
            pass
        return sorted(names)

    def _batch(self) -> set[str]:
        if isinstance(batch := self._batches.get(), Exception):
            message = f"Cannot watch {self._root}: {batch}. Set WATCHFILES_FORCE_POLLING=1 to poll instead."
            raise FiredrillError("framework.WATCH_FAILED", message)
        return batch

    def _gather(self) -> None:
        options: dict[str, Any] = {"rust_timeout": 150, "yield_on_timeout": True, "ignore_permission_denied": True}
        try:
            for batch in watchfiles.watch(self._root, watch_filter=self._matters, stop_event=self._stop, **options):
                self._batches.put({Path(path).relative_to(self._root).as_posix() for _, path in batch})
        except Exception as error:
            self._batches.put(error)

    def _matters(self, change: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        return (
            self._filter(change, str(path.relative_to(self._root)))
            and not any(map(path.is_relative_to, self._outputs))
            and not (change == watchfiles.Change.modified and path.is_dir())
            and not _is_our_output(path)
        )


def _is_our_output(path: Path) -> bool:
    with suppress(OSError):
        return any(os.path.samestat(path.stat(), os.fstat(stream)) for stream in (1, 2))
    return False
