"""Keep `history.jsonl`, with a line for each run, command and analysis, so that the index never opens old bundles.

Lines are only appended, which is safe with several commands at once. The folders decide what exists: a line whose
bundle is gone is ignored, and a bundle with no line gets one from its manifest.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import msgspec

from firedrill.model.names import Classification
from firedrill.model.record import Record
from firedrill.model.run import Verdict
from firedrill.model.values import encode
from firedrill.reports.attempt.causes import RunSummary
from firedrill.reports.bundles.reading import Report
from firedrill.reports.bundles.writing import Recording, write_bundle
from firedrill.reports.files import replace_file

HISTORY = "history.jsonl"
ANALYSES = "analyses"


class DrillSummary(Record, gc=False):
    drill_id: str
    verdict: Verdict
    requested: int
    classification: Classification = "contract"
    min_pass_rate: float | None = None


class CommandSummary(Record, tag_field="record", tag="command/1", kw_only=True):
    command_id: str
    verdict: Verdict
    cancelled: bool = False
    started_at: str
    duration_ms: float
    runs: int
    drills: list[DrillSummary]
    shard: tuple[int, int] | None = None  # its number from 1, and of how many
    parts: tuple[str, ...] = ()  # the commands of the shards that were merged into this one
    gaps: tuple[str, ...] = ()  # what that merge lacked


class PageSummary(Record, tag_field="record", tag="page/1", kw_only=True):
    """A page of another kind, such as a sweep's grid. The index lists it while its file exists."""

    path: str  # analyses/<name>
    kind: str
    title: str
    verdict: Verdict
    summary: str
    started_at: str


Line: TypeAlias = RunSummary | CommandSummary | PageSummary

_decoder = msgspec.json.Decoder(Line)


class History(Record):
    runs: list[RunSummary]  # oldest first
    commands: list[CommandSummary]
    pages: list[PageSummary]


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


def read_history(reports: Path) -> History:
    names = set(os.listdir(reports)) if reports.is_dir() else set()  # noqa: PTH208 - a Path for each is ten times slower
    lines = _lines(reports / HISTORY) if HISTORY in names else []
    runs = {line.run_id: line for line in lines if type(line) is RunSummary and line.run_id in names}
    if copied_in := list(_summaries_of(reports, names - runs.keys())):
        runs |= {summary.run_id: summary for summary in copied_in}
        with suppress(OSError):  # a folder that cannot be written can still be read
            remember(reports, *copied_in)
    commands = {line.command_id: line for line in lines if type(line) is CommandSummary}
    paths = _page_paths(reports) if ANALYSES in names else set()
    pages = {line.path: line for line in lines if type(line) is PageSummary and line.path in paths}
    return History(sorted(runs.values(), key=lambda run: run.started_at), [*commands.values()], [*pages.values()])


def compact(reports: Path) -> None:
    """Drop the lines of whatever is gone."""
    history = read_history(reports)
    alive = {run.command_id for run in history.runs}
    commands = [command for command in history.commands if alive & {command.command_id, *command.parts}]
    replace_file(reports / HISTORY, _encoded([*history.runs, *commands, *history.pages]))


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
