"""Hold what one inspector shows: the latest build, saved results, running drills and a live world."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from firedrill.inspector.jobs import Jobs
from firedrill.inspector.saved import SavedResults
from firedrill.inspector.table_page import search_texts
from firedrill.model.errors import FiredrillError
from firedrill.model.evidence import Entry
from firedrill.model.secrets import Secrets
from firedrill.model.text import timestamp
from firedrill.source.build import Build
from firedrill.source.compiler import compile_project
from firedrill.world.world import SimulatedWorld


@dataclass(frozen=True)
class LiveWorld:
    """Holds a standalone world that the inspector shows while it runs."""

    build: Build
    world: SimulatedWorld
    endpoints: Mapping[str, str]  # a URL for each protocol, without its token
    secrets: Secrets  # its tokens, which an agent may have sent as arguments

    def entries(self) -> list[Entry]:
        """Copy the journal. Transactions are appended whole, so this need not wait for a Tool that is stuck."""
        return self.secrets.mask(self.world.journal.entries.copy())


class InspectedProject:
    """Holds what the inspector shows: the project's build, its saved results, its jobs and any live world."""

    def __init__(self, root: Path, saved: SavedResults, jobs: Jobs, live: LiveWorld | None, file: str | None) -> None:
        self._file = file
        self.root = root
        self.saved = saved
        self.jobs = jobs
        self.live = live
        self.build: Build | None = None  # the last that compiled
        self.error = self.compiled_at = ""
        self._seen_command = ""
        self._compiling = threading.Lock()
        if live:
            self._adopt(live.build)
        else:
            self.refresh()

    def refresh(self) -> None:
        """Compile the source again. If it has mistakes, keep the last build and note them for every page to show."""
        with self._compiling:
            try:
                self._adopt(compile_project(self.root, file=self._file))
            except FiredrillError as error:
                self.error = error.message

    def compiled(self) -> Build:
        if self.build is None:
            raise FiredrillError("framework.SOURCE_INVALID", "This page needs source that compiles.")
        return self.build

    def outdated_drills(self) -> set[str]:
        """Return the drills whose last result is not of the current source.

        A new command on another build may mean that the source has changed, so it is first compiled again.
        """
        overview = self.saved.overview()
        latest = overview.latest
        if latest and latest.command_id != self._seen_command and latest.build_hash != self.compiled().hash:
            self._seen_command = latest.command_id
            self.refresh()
        current = self.compiled().hash
        lasts = (results[0] for results in overview.past.values())
        return {last.drill_id for last in lasts if current not in (last.command.build_hash, *last.tally.build_hashes)}

    def _adopt(self, build: Build) -> None:
        if self.build is None or (self.build.hash, self.build.provenance) != (build.hash, build.provenance):
            threading.Thread(target=_prepare_searches, args=(build,), daemon=True).start()
            self.build = build
        self.error = ""
        self.compiled_at = timestamp()


def _prepare_searches(build: Build) -> None:
    """Index the starting rows, so that the first search of a big table is as quick as the next."""
    baseline = build.baseline(build.start())
    for table in baseline.tables:
        search_texts(baseline, table)
