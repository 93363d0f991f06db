"""Keep `history.jsonl`, with a line for each run, command and analysis, so that the index never opens old bundles.

Lines are only appended, which is safe with several commands at once, and their order is the order of the commands,
whatever the clock says. A run whose bundle is gone still counts in its command's rates, but nothing links to it. A
bundle with no line gets one from its manifest.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import msgspec

from firedrill.model.record import Record
from firedrill.model.text import timestamp
from firedrill.model.values import encode
from firedrill.reports.attempt.causes import RunSummary
from firedrill.reports.bundles.reading import Report
from firedrill.reports.bundles.writing import Recording, write_bundle
from firedrill.reports.files import replace_file
from firedrill.reports.summary.commands import CommandSummary, PageSummary
from firedrill.reports.summary.overview import CommandView, Overview

HISTORY = "history.jsonl"
ANALYSES = "analyses"
MAX_CLEANED_COMMANDS = 200  # whose rates stay after all their runs are gone


Line: TypeAlias = RunSummary | CommandSummary | PageSummary

_decoder = msgspec.json.Decoder(Line)


class CommandLines:
    """Gathers the history's lines on one command or analysis. A later line about a thing replaces an earlier one."""

    __slots__ = ("command_id", "pages", "runs", "started_at", "summary")

    def __init__(self, first: Line) -> None:
        self.command_id = first.command_id
        self.started_at = first.started_at
        self.summary: CommandSummary | None = None
        self.runs: dict[str, RunSummary] = {}
        self.pages: dict[str, PageSummary] = {}

    @property
    def never_started(self) -> bool:
        """Say whether it is a command that stopped before it saved a run, as on a mistake in the source."""
        return bool(not self.runs and self.summary and not (self.summary.finished or self.summary.drills))

    @property
    def came_from_elsewhere(self) -> bool:
        """Say whether it is runs of the agent with no record of their command, such as bundles that were copied in."""
        return self.summary is None and any(not run.purpose for run in self.runs.values())


class History:
    """Lists the contents of a reports folder. Every list is oldest first."""

    def __init__(self, lines: list[Line], saved: set[str], page_paths: set[str]) -> None:
        self._saved = saved
        self.groups = _in_order(_grouped(lines, page_paths))
        self.runs = [run for group in self.groups for run in group.runs.values() if run.run_id in saved]
        self.pages = [page for group in self.groups for page in group.pages.values()]
        self._last_command = next((line for line in reversed(lines) if type(line) is CommandSummary), None)

    @cached_property
    def false_start(self) -> CommandLines | None:
        """Return the last command if it left nothing, which makes every result here out of date."""
        return next((g for g in self.groups if g.summary is self._last_command and g.never_started), None)

    @cached_property
    def overview(self) -> Overview:
        views = []
        for group in self.groups:
            if not group.runs and (group.summary is None or group.never_started):
                continue
            summary = group.summary or CommandSummary.begun(group.command_id, group.started_at)
            view = CommandView(summary, list(group.runs.values()), self._saved)
            if group.summary or view.runs:
                views.append(view)
        if any(view.summary.saved_build for view in views):
            _mark_repeats(views)
        return Overview(views[::-1], runs=self.runs, pages=self.pages[::-1])

    def lines(self) -> Iterator[Line]:
        """Yield the lines that say the same as this history, with tallies in place of the runs that are gone."""
        views = {view.command_id: view for view in self.overview.commands}
        cleaned = [view.command_id for view in self.overview.commands if not view.runs]
        forgotten = set(cleaned[MAX_CLEANED_COMMANDS:])
        for group in self.groups:
            view = views.get(group.command_id)
            if group is self.false_start and group.summary:
                yield group.summary
            elif view and group.command_id not in forgotten:
                if not view.purpose:
                    yield view.counted()
                yield from view.runs
            yield from group.pages.values()


class _Manifest(Record):
    summary: RunSummary


def save_run(reports: Path, recording: Recording) -> Report:
    """Write an attempt's bundle, and add it to the history."""
    report, summary = write_bundle(reports, recording)
    remember(reports, summary)
    return report


def remember(reports: Path, *lines: Line) -> None:
    with (reports / HISTORY).open("ab", buffering=0) as stream:
        stream.write(_encoded(lines))


def note_start(reports: Path, command_id: str) -> None:
    """Mark the folder's results as out of date, so that they cannot pass for this command's if it never ends."""
    (reports / "junit.xml").unlink(missing_ok=True)
    if (reports / HISTORY).exists():
        remember(reports, CommandSummary.begun(command_id, timestamp()))


def read_history(reports: Path) -> History:
    names = set(os.listdir(reports)) if reports.is_dir() else set()  # noqa: PTH208 - a Path for each is ten times slower
    lines = _lines(reports / HISTORY) if HISTORY in names else []
    unlisted = names.difference(line.run_id for line in lines if type(line) is RunSummary)
    if copied_in := sorted(_summaries_of(reports, unlisted), key=lambda run: run.started_at):
        lines += copied_in
        with suppress(OSError):  # a folder that cannot be written can still be read
            remember(reports, *copied_in)
    pages = _page_paths(reports) if ANALYSES in names else set()
    return History(lines, names, pages)


def compact(reports: Path) -> None:
    """Drop the lines of whatever is gone."""
    replace_file(reports / HISTORY, _encoded(read_history(reports).lines()))


def _grouped(lines: list[Line], page_paths: set[str]) -> Iterable[CommandLines]:
    """Gather lines by command. Those of a part go to the command that it was joined into."""
    owners = _owners(lines)
    groups: dict[str, CommandLines] = {}
    for line in lines:
        whole = owners.get(line.command_id, line)
        group = groups.get(whole.command_id)
        if group is None:
            group = groups[whole.command_id] = CommandLines(whole)
        if type(line) is RunSummary:
            group.runs[line.run_id] = line
        elif type(line) is PageSummary and line.path in page_paths:
            group.pages[line.path] = line
        elif type(line) is CommandSummary and line is whole:
            group.summary = line
            if line.parts:  # a merge is newer than everything that it copied
                groups[line.command_id] = groups.pop(line.command_id)
    return groups.values()


def _owners(lines: list[Line]) -> dict[str, CommandSummary]:
    """Map each part to the last command that joined it. That also replaces any earlier merge of the same part."""
    wholes = {line.command_id: line for line in lines if type(line) is CommandSummary and line.parts}
    owners: dict[str, CommandSummary] = {}
    for whole in reversed(wholes.values()):
        if later := next((owners[part] for part in whole.parts if part in owners), None):
            owners[whole.command_id] = later
        else:
            owners |= dict.fromkeys(whole.parts, whole)
    return owners


def _in_order(groups: Iterable[CommandLines]) -> list[CommandLines]:
    """Keep the order of the file. Only the clock can place runs that came from elsewhere."""
    ordered: list[CommandLines] = []
    for group in groups:
        position = len(ordered)
        if group.came_from_elsewhere:
            while position and ordered[position - 1].started_at > group.started_at:
                position -= 1
        ordered.insert(position, group)
    return ordered


def _mark_repeats(commands: list[CommandView]) -> None:
    """Mark each command that went back to a saved build after a newer one had run."""
    seen: set[str | None] = set()
    current = None
    for command in commands:
        if command.purpose:
            continue
        build_hash = command.build_hash
        command.repeats_old_build = command.summary.saved_build and build_hash in seen and build_hash != current
        if not command.repeats_old_build:
            current = build_hash
            seen.add(current)


def _page_paths(reports: Path) -> set[str]:
    """List the pages that exist. They are served and removed by path, so a line may name no other file."""
    with suppress(OSError), os.scandir(reports / ANALYSES) as entries:
        return {f"{ANALYSES}/{entry.name}" for entry in entries if entry.is_file(follow_symlinks=False)}
    return set()


def _encoded(lines: Iterable[Line]) -> bytes:
    """Encode lines. The newline comes first, so that a line torn by a full disk does not spoil the next."""
    return b"".join(b"\n" + encode(line) for line in lines)


def _lines(path: Path) -> list[Line]:
    text = path.read_bytes()
    with suppress(ValueError):
        return _decoder.decode_lines(text)
    lines = []
    for line in text.split(b"\n"):
        with suppress(ValueError):
            lines.append(_decoder.decode(line))
    return lines


def _summaries_of(reports: Path, names: Iterable[str]) -> Iterable[RunSummary]:
    """Read the summaries of bundles that were copied in, passing over whatever is not named for its run."""
    for name in names:
        with suppress(OSError, ValueError):
            summary = msgspec.json.decode((reports / name / "manifest.json").read_bytes(), type=_Manifest).summary
            if summary.run_id == name:
                yield summary
