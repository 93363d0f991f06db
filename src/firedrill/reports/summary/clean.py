"""Delete old runs and standalone worlds, and the builds that only they needed."""

import filecmp
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import dropwhile
from pathlib import Path
from typing import TypeVar

from firedrill.model.errors import FiredrillError
from firedrill.model.record import Record
from firedrill.model.values import decode
from firedrill.reports.attempt.causes import RunSummary
from firedrill.reports.bundles.retained import RetainedWorld
from firedrill.reports.files import remove
from firedrill.reports.summary.history import compact, read_history
from firedrill.reports.summary.index import write_index
from firedrill.source.store import open_build

T = TypeVar("T")

HOUR_S = 3600


@dataclass(frozen=True)
class Retention:
    """Says what to keep. A thing stays if either rule keeps it."""

    newest: int | None = None
    since: datetime | None = None

    def kept(self, things: list[T], when: Callable[[T], datetime]) -> list[T]:
        """Return those to keep of `things`, which are oldest first."""
        recent = [thing for thing in things if self.since and when(thing) >= self.since]
        if not self.newest:
            return list(recent)
        return [*recent, *things[-self.newest :]]


class Cleaned(Record):
    """Lists what `firedrill clean` removed, or would remove."""

    runs: list[str]
    worlds: list[str]
    builds: list[str]
    bytes: int
    kept_runs: int


class _Folder:
    """Finds what has expired in a folder of reports and that of their worlds. Without a retention, nothing has."""

    def __init__(self, runs: Path, reports: Path, retention: Retention | None) -> None:
        self.runs = runs
        self.reports = reports
        self.history = read_history(reports)
        saved = self.history.runs
        kept = retention.kept(saved, lambda run: datetime.fromisoformat(run.started_at)) if retention else saved
        trials = set(map(_trial, kept))  # a trial goes whole, so that a retry never outlives the failure before it
        self.expired = [run for run in saved if _trial(run) not in trials]

    def unwanted(self) -> Iterator[Path]:
        """Yield the paths to delete. An analysis goes with the runs of its time."""
        for run in self.expired:
            yield from (self.reports / run.run_id, self.runs / f"{run.run_id}.sqlite")
        yield from (self.reports / path for path in self._expired_pages())
        yield from _abandoned(self.reports, self.runs)

    def _expired_pages(self) -> list[str]:
        """Return the pages of the analyses that began no later than the last command that loses a run."""
        gone = {run.run_id for run in self.expired}
        older = dropwhile(lambda group: gone.isdisjoint(group.runs), reversed(self.history.groups))
        return [path for group in older for path in group.pages]

    def index_again(self) -> None:
        if self.expired:
            compact(self.reports)
            write_index(self.reports)


def clean(root: Path, runs: Path, reports: Path, retention: Retention, *, dry_run: bool = False) -> Cleaned:
    """Delete what `retention` does not keep. The usual folder brings `tool test` runs and standalone worlds too."""
    home = root / ".firedrill"
    is_usual = reports.resolve() == (home / "reports").resolve()
    own_places = list(home.glob("tool-tests/*"))
    if not is_usual:
        own_places.append(home)
    folders = [_Folder(runs, reports, retention)]
    folders += [_Folder(place / "runs", place / "reports", retention if is_usual else None) for place in own_places]
    expired = [run for folder in folders for run in folder.expired]
    worlds = sorted(home.glob("worlds/[!.]*/world.sqlite"), key=_modified)
    old_worlds = _expired_worlds(worlds, retention) if is_usual else set()
    needed = {*_builds_needed(folders, home / "runs"), *_builds_of({*worlds} - old_worlds)}
    freed = {*(run.build_hash for run in expired), *_builds_of(old_worlds)}
    builds = [at for at in _unwanted_builds(root, freed, retention.since) if f"sha256:{at.name}" not in needed]
    unwanted = {
        *(path for folder in folders for path in folder.unwanted()),
        *_abandoned(home / "builds", home / "worlds"),
    }
    unwanted |= {world.parent for world in old_worlds}
    size = sum(map(_size, [*unwanted, *builds]))
    if not dry_run:
        _remove_all([*unwanted, *builds])
        for folder in folders:
            folder.index_again()
    return Cleaned(
        runs=sorted(run.run_id for run in expired),
        worlds=sorted(world.parent.name for world in old_worlds),
        builds=[f"sha256:{build.name}" for build in builds],
        bytes=size,
        kept_runs=len(folders[0].history.runs) - len(folders[0].expired),
    )


def _trial(run: RunSummary) -> tuple[object, ...]:
    if run.purpose:
        return (run.run_id,)
    return run.command_id, run.drill_id, run.trial


def _modified(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)


def _expired_worlds(worlds: list[Path], retention: Retention) -> set[Path]:
    return {world for world in {*worlds} - {*retention.kept(worlds, _modified)} if not _may_be_open(world)}


def _may_be_open(world: Path) -> bool:
    """Say whether a world may be in use. Until it closes, its file is a copy of its baseline."""
    with suppress(OSError):
        return _age_s(world) < 24 * HOUR_S and filecmp.cmp(world, world.with_name("baseline.sqlite"), shallow=False)
    return False


def _builds_needed(folders: list[_Folder], usual_runs: Path) -> Iterator[str]:
    """Yield the builds of the runs that stay, finished or not, wherever their report is."""
    known = {run.run_id: run.build_hash for folder in folders for run in folder.history.runs}
    gone = {run.run_id for folder in folders for run in folder.expired}
    yield from (build_hash for name, build_hash in known.items() if name not in gone)
    for runs in {usual_runs, *(folder.runs for folder in folders)}:
        yield from _builds_of(path for path in runs.glob("*.sqlite") if path.stem not in known)
        for path in runs.glob(".live/*.jsonl"):
            with suppress(OSError, ValueError), path.open("rb") as journal:
                yield decode(journal.readline())["run"]["identity"]["buildHash"]


def _builds_of(worlds: Iterable[Path]) -> Iterator[str]:
    for path in worlds:
        with suppress(FiredrillError):  # one that cannot be opened needs no build of ours
            yield RetainedWorld(path).build_hash


def _unwanted_builds(root: Path, freed: set[str], since: datetime | None) -> Iterator[Path]:
    """Yield the builds to delete. One that never had a run may be someone's pin, so it goes only by age."""
    for folder in sorted((root / ".firedrill" / "builds").glob("[!.]*")):
        too_old = since and _modified(folder) < since
        if f"sha256:{folder.name}" in freed or (too_old and _is_ours(root, folder)):
            yield folder


def _is_ours(root: Path, folder: Path) -> bool:
    """Say whether this release can open a build. Another's may be needed by runs that we cannot read."""
    with suppress(FiredrillError):
        return bool(open_build(root, f"sha256:{folder.name}"))
    return False


def _abandoned(*folders: Path) -> Iterator[Path]:
    """Yield what a killed command was writing or removing. No live one takes an hour over that."""
    for path in (path for folder in folders for path in folder.glob(".*.tmp")):
        with suppress(FileNotFoundError):
            if _age_s(path) > HOUR_S:
                yield path


def _age_s(path: Path) -> float:
    return time.time() - path.lstat().st_mtime


def _size(path: Path) -> int:
    return sum(file.lstat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def _remove_all(paths: Iterable[Path]) -> None:
    """Delete paths. Each is renamed first, so that an interruption leaves no half of a bundle or a build in sight."""
    for path in paths:
        with suppress(FileNotFoundError):
            remove(path.rename(path.with_name(f".{path.name}.tmp")))
