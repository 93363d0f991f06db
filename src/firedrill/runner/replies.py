"""Keeping recorded model replies beside the drills, and giving an attempt those that it is to replay."""

import glob
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import msgspec

from firedrill.checks.judge import Judge
from firedrill.episode.attempt import Job, check_context_of
from firedrill.model.errors import FiredrillError
from firedrill.model.evidence import Entry, ModelEntry
from firedrill.model.replies import ModelMode, ModelPlan, RecordedReplies
from firedrill.model.values import Json, encode
from firedrill.reports.files import replace_file
from firedrill.reports.results import AttemptResult
from firedrill.runner.storage import Storage
from firedrill.source.build import Build

FOLDER = "recordings"

_LINE_LENGTH = 120
_MAX_DEPTH = 4  # an object that is nested deeper stays on one line


def plan_for(build: Build, job: Job, mode: ModelMode) -> ModelPlan:
    """Return a job's plan. A seed with no recording of its own gets another of the drill's, which may well fit."""
    if mode not in ("replay", "auto"):
        return ModelPlan(mode)
    path = _path_of(build, job)
    if not path.exists():
        path = min(path.parent.glob(glob.escape(path.name.rpartition(".seed-")[0]) + ".seed-*.json"), default=path)
    return ModelPlan(mode, _read(path) if path.exists() else None)


def keep_replies(build: Build, storage: Storage, job: Job, attempt: AttemptResult) -> None:
    """Save an attempt's replies beside its drill. One that is inconclusive leaves the earlier recording alone."""
    replies = take_replies(storage, attempt)
    if replies is None or attempt.verdict == "inconclusive":
        return
    drill = build.drills[job.identity.drill_id]
    judge = Judge(check_context_of(build, build.start(drill_id=drill.id)), [], drill.assertions, [])
    _note_progress(replies, attempt.evidence, judge)
    path = _path_of(build, job)
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, _readable(msgspec.to_builtins(replies)).encode() + b"\n")


def take_replies(storage: Storage, attempt: AttemptResult) -> RecordedReplies | None:
    """Return the replies that an attempt left beside its world, if any, and remove them from there."""
    path = storage.replies_file(attempt.run.identity.run_id)
    if not path.exists():
        return None
    replies = _read(path)
    path.unlink()
    return replies


def _note_progress(replies: RecordedReplies, journal: Sequence[Entry], judge: Judge) -> None:
    """Note which checks held at each call that brought a tool's result, so that a replay can tell a bug there."""
    calls = ((at, entry.call) for at, entry in enumerate(journal) if isinstance(entry, ModelEntry))
    places = {call.started_ms: at for at, call in calls if any(message.role == "tool" for message in call.messages)}
    held: list[str] = []
    for exchange in replies.calls:
        if at := places.get(exchange.started_ms or 0):
            now = [name for name, result in judge.results_after(journal[:at]).items() if result]
            if now != held:
                exchange.held = held = now
        exchange.started_ms = None


def _path_of(build: Build, job: Job) -> Path:
    identity = job.identity
    source = build.root / build.source("drill", identity.drill_id).source_path
    folder = source.parent / FOLDER
    if build.test_file:  # two of those may have drills of one name
        folder /= source.stem
    return folder / f"{quote(identity.drill_id, safe='@=,[]')}.seed-{identity.seed}.json"


def _read(path: Path) -> RecordedReplies:
    try:
        replies = msgspec.json.decode(path.read_text("utf-8-sig"), type=RecordedReplies)
        replies.requests()
        return replies
    except (OSError, ValueError, LookupError, TypeError, RecursionError, msgspec.DecodeError) as error:
        message = f"Cannot read the recording {path}: {error}. Record it again with --model record."
        raise FiredrillError("framework.RECORDING_INVALID", message) from None


def _readable(value: Json, depth: int = 0) -> str:
    """Write JSON with a line for each part of a request and each event of a reply."""
    if isinstance(value, list) and depth == 1:  # such as the calls
        items = [_readable(item, depth + 1) for item in value]
    elif isinstance(value, list):
        items = list(map(_line, value))
    elif isinstance(value, dict) and depth <= _MAX_DEPTH:
        items = [f"{_line(key)}: {_readable(item, depth + 1)}" for key, item in value.items()]
    else:
        return _line(value)
    if len(line := _line(value)) <= _LINE_LENGTH:
        return line
    indent = "  " * depth
    lines = ",".join(f"\n{indent}  {item}" for item in items)
    return f"{line[0]}{lines}\n{indent}{line[-1]}"


def _line(value: Json) -> str:
    return msgspec.json.format(encode(value), indent=0).decode()
