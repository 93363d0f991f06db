"""Read the saved results, and again only when they change."""

import re
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from firedrill.model.baseline import Baseline
from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.evidence import touched_rows
from firedrill.model.names import Table
from firedrill.model.values import JsonObject
from firedrill.reports.attempt.steps import StepIndex
from firedrill.reports.bundles.reading import read_entries
from firedrill.reports.bundles.verify import verify_report
from firedrill.reports.summary.history import HISTORY, read_history
from firedrill.reports.summary.overview import Overview
from firedrill.source.build import Build
from firedrill.source.store import open_build


class SavedRun:
    """Holds the contents of a bundle that verified."""

    def __init__(self, directory: Path) -> None:
        report = verify_report(directory)
        self.directory = directory
        self.run = report.result
        self.entries = read_entries(directory)
        self.files = {saved.attachment.id: Path(saved.path) for saved in report.attachments}

    @cached_property
    def timeline(self) -> StepIndex:
        return StepIndex(self.entries)

    @cached_property
    def own_baseline(self) -> Baseline:
        """Return the starting rows that the bundle itself holds: those that the attempt went on to change."""
        tables: dict[Table, dict[str, JsonObject]] = {}
        for (package_id, namespace, row_id), (before, _) in touched_rows(self.entries).items():
            if before is not None:
                tables.setdefault((package_id, namespace), {})[row_id] = before
        return Baseline(self.run.baseline_hash, tables)


class SavedResults:
    """Reads the reports folder for the inspector's pages, and caches what has not changed."""

    def __init__(self, root: Path, reports: Path) -> None:
        self.reports = reports
        self._overview = lru_cache(1)(lambda stamp: read_history(reports).overview)
        self._run = lru_cache(4)(lambda directory, stamp: SavedRun(directory))
        self.build = lru_cache(2)(lambda build_hash: open_build(root, build_hash))

    def overview(self) -> Overview:
        return self._overview(_stamp(self.reports, self.reports / HISTORY))

    def run(self, run_id: str) -> SavedRun:
        if not re.fullmatch(r"[\w-]{1,128}", run_id) or not (self.reports / run_id).is_dir():
            raise UsageError(f'There is no saved run "{run_id}" in {self.reports}.', code="framework.RUN_NOT_FOUND")
        return self._run(self.reports / run_id, _stamp(*(self.reports / run_id).rglob("*")))

    def start_of(self, saved: SavedRun, current: Build | None) -> tuple[Baseline, Build] | None:
        """Return the rows that a run began with and its build, unless that is gone."""
        build_hash = saved.run.identity.build_hash
        with suppress(FiredrillError):
            build = current if current and current.hash == build_hash else self.build(build_hash)
            return build.baseline(saved.run.baseline_hash), build
        return None


def _stamp(*paths: Path) -> tuple[tuple[str, int, int], ...]:
    stats = ((path.name, path.stat()) for path in paths if path.exists())
    return tuple((name, stat.st_size, stat.st_ctime_ns) for name, stat in stats)
