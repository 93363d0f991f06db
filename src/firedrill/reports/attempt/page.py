"""Work out what the page of one attempt shows."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, islice, zip_longest
from pathlib import Path
from urllib.parse import quote

from msgspec import UNSET, Raw, Struct

from firedrill.checks.kinds import kind_of
from firedrill.model.attachments import FileAttachment
from firedrill.model.changes import FieldChange, RowChange, RowKey, row_change
from firedrill.model.evidence import Entry, RejectedEntry, StoreEntry, touched_rows
from firedrill.model.run import CheckResult, Identity, InteractionResult, Run
from firedrill.model.text import printable
from firedrill.model.wording import MAX_BLOCK, clipped, pretty
from firedrill.reports.attempt.causes import Miss, broken_interactions, cause, deciding_checks, label, misses, when
from firedrill.reports.attempt.findings import positions_behind, reply_of, rows_behind, stderr_of, troubles
from firedrill.reports.attempt.steps import Step, StepIndex
from firedrill.reports.check_values import expected_and_actual, explanation, message, mismatches
from firedrill.reports.render import embedded_json, url_through_index

FIRST_STEPS = 200
LAST_STEPS = 50
ODD_STEPS = 50
MAX_ROWS = 100
MAX_TURNS = 20
MAX_MISSES = 100
MAX_SEARCHED_BYTES = 4_000_000  # of the steps that the page leaves out
STRIP_BARS = 60  # as in style.css


class ShownTurn(Struct):
    """Holds one turn, as the page shows it."""

    interaction: InteractionResult
    input: str
    reply: str
    stderr: str
    blamed: bool  # it broke, or a check that did not pass points at it


class TurnGroup(Struct):
    """Holds turns in a row that either all stand open or are folded together."""

    turns: list[ShownTurn]
    folded: int = 0  # how many turns the fold stands for, which in a long run is more than it shows


class OriginLink(Struct):
    """Links to a run or an analysis that this run came from."""

    text: str
    id: str
    url: str | None


class ShownCheck(Struct):
    """Holds one check, as the page shows it."""

    check: CheckResult
    when: str
    message: str
    expected: str
    actual: str
    headings: tuple[str, str]
    mismatches: list[FieldChange]
    steps: list[Step]
    rows: list[tuple[int, RowChange]]  # each with its place among the page's rows


class Bar(Struct):
    """Counts what happened in one slice of virtual time."""

    column: int  # from 1
    from_us: int
    count: int = 0
    height: int = 0  # percent
    odd: bool = False
    sequence: int = 0  # of its first step on the page


class Attached(Struct):
    """Holds one attachment, with its link and preview."""

    file: FileAttachment
    url: str | None
    preview: str


def bundled_url(file: FileAttachment) -> str | None:
    return f"attachments/{quote(file.id)}/{quote(file.name)}"


class RunPage:
    """Prepares a masked run and its entries for `run.html`, which calls it `page`.

    `attachment_url` gives None for a file that is unavailable, and `saved_url` for a run or an analysis that is. Text
    files in `files` are previewed. A long timeline shows its ends and what went wrong or, given `window`, those steps.
    Give `timeline` if these entries have one.
    """

    def __init__(
        self,
        run: Run,
        entries: Sequence[Entry],
        *,
        attachment_url: Callable[[FileAttachment], str | None] = bundled_url,
        saved_url: Callable[[str], str | None] = url_through_index,
        files: Mapping[str, Path] | None = None,
        window: range | None = None,
        timeline: StepIndex | None = None,
    ) -> None:
        self._timeline = timeline = timeline or StepIndex(entries)
        self.run = run
        self.label = label(run)
        self.cause = cause(run)
        self.troubles = troubles(run, timeline)
        self.origins = [OriginLink(text, id, saved_url(id)) for text, id in _origins(run.identity)]
        self.step_count = len(timeline)
        self.call_count = len(timeline.calls)
        self.used_stores = any(type(group[0]) is StoreEntry for group in timeline.groups)
        self.rejected_count = sum(type(group[0]) is RejectedEntry for group in timeline.groups)
        missed = misses(run)
        self.miss_count = len(missed)
        behind = [(miss, positions_behind(miss.check, timeline)) for miss in missed[:MAX_MISSES]]
        self._show_steps(timeline, {position for _, positions in behind for position in positions}, window)
        self._show_rows(entries, [key for miss, at in behind for key in rows_behind(miss.check, at, timeline)])
        self.failed_checks = [self._shown_check(miss.check, when(run, miss), at, timeline) for miss, at in behind]
        self.turn_groups = _turn_groups(run.interactions, self._blamed_turns(missed))
        self.passed_checks = [check for check in deciding_checks(run).values() if check.status == "passed"]
        if run.finished_at_virtual_us > run.started_at_virtual_us:
            self.bars = self._bars(timeline)
        else:
            self.bars = []
        self.attached = [Attached(file, attachment_url(file), _preview(file, files or {})) for file in run.files]
        self.missing_capture = _missing_capture(run)

    def _show_steps(self, timeline: StepIndex, blamed: set[int], window: range | None) -> None:
        everything = range(len(timeline))
        if window is not None:
            wanted = {*everything[window.start : window.stop]}
        elif len(timeline) <= FIRST_STEPS + LAST_STEPS + ODD_STEPS:
            wanted = {*everything}
        else:
            odd = islice((at for at, group in enumerate(timeline.groups) if group[0].is_trouble()), ODD_STEPS)
            wanted = {*everything[:FIRST_STEPS], *everything[-LAST_STEPS:], *odd}
        noted = timeline.positions(trouble.sequence for trouble in self.troubles if trouble.sequence)
        self.steps = timeline.steps(sorted(wanted.union(timeline.with_model_steps(sorted(blamed)), noted)))
        self.blamed = blamed
        self._step_at = {step.position: step for step in self.steps}
        self.searched_count, self.search_json = _search_index(timeline.search_rows(self._step_at))

    def _blamed_turns(self, missed: list[Miss]) -> set[str | None]:
        """Return the ids of the interactions that broke, and of those behind a check that did not pass."""
        blamed: set[str | None] = {step.interaction_id for step in broken_interactions(self.run)[:MAX_TURNS]}
        for check, checkpoint in missed[:MAX_TURNS]:
            named = check.location | check.diff.details
            blamed |= {checkpoint.interaction_id, named.get("interactionId"), *named.get("interactionIds", ())}
        calls = (step.call for failed in self.failed_checks[:MAX_TURNS] for step in failed.steps)
        return blamed | {call.interaction_id for call in calls if call is not None}

    def _show_rows(self, entries: Sequence[Entry], blamed: list[RowKey]) -> None:
        touched = touched_rows(entries)
        keys = dict.fromkeys([*(key for key in blamed if key in touched), *_some_of_each_table(touched)])
        self.row_count = len(touched)
        self.rows = [row_change(key, *touched[key]) for key in keys]
        self._row_at = {key: place for place, key in enumerate(keys)}

    def _shown_check(self, check: CheckResult, moment: str, positions: list[int], timeline: StepIndex) -> ShownCheck:
        places = [self._row_at[key] for key in rows_behind(check, positions, timeline) if key in self._row_at]
        steps = [self._step_at[at] for at in timeline.with_model_steps(positions) if at in self._step_at]
        rows = [(place, self.rows[place]) for place in places]
        texts = expected_and_actual(check)
        return ShownCheck(
            check, moment, message(check), *texts, kind_of(check).headings, mismatches(check), steps, rows
        )

    def details_of(self, passed: CheckResult) -> ShownCheck | None:
        """Return what a check that passed can be opened to show, if its message does not say it all."""
        if not explanation(passed):
            return None
        return self._shown_check(passed, "", positions_behind(passed, self._timeline), self._timeline)

    def _bars(self, timeline: StepIndex) -> list[Bar]:
        start = self.run.started_at_virtual_us
        length = self.run.finished_at_virtual_us - self.run.started_at_virtual_us
        bars: dict[int, Bar] = {}
        for position, group in enumerate(timeline.groups):
            first = group[0]
            n = max(0, min((first.virtual_time_us - start) * STRIP_BARS // length, STRIP_BARS - 1))
            bar = bars.setdefault(n, Bar(n + 1, length * n // STRIP_BARS))
            bar.count += 1
            bar.odd = bar.odd or first.is_trouble()
            if not bar.sequence and position in self._step_at:
                bar.sequence = self._step_at[position].sequence
        tallest = max((bar.count for bar in bars.values()), default=1)
        for bar in bars.values():
            bar.height = 15 + 85 * bar.count // tallest
        return list(bars.values())


def _some_of_each_table(keys: Collection[RowKey]) -> list[RowKey]:
    """Choose the rows to show, in their order, so that a mass change to one table does not hide the others."""
    tables: dict[tuple[str, str], list[RowKey]] = defaultdict(list)
    for key in keys:
        tables[key[:2]].append(key)
    in_turns = filter(None, chain.from_iterable(zip_longest(*tables.values())))
    return list(filter(set(islice(in_turns, MAX_ROWS)).__contains__, keys))


def _origins(identity: Identity) -> Iterator[tuple[str, str]]:
    if identity.origin_run_id:
        texts = {"replay": "The recorded run", "sweep": "The run without a fault"}
        yield texts.get(identity.purpose or "", "The attempt before it"), identity.origin_run_id
    if identity.purpose in ("replay", "sweep") and identity.command_id:
        yield f"The whole {identity.purpose}", f"{identity.purpose}_{identity.command_id.removeprefix('command_')}"


def _search_index(rows: Iterable[bytes]) -> tuple[int, str]:
    """Return how many of the rows fit in a page, and those rows as one JSON list."""
    kept = []
    room = MAX_SEARCHED_BYTES
    for row in rows:
        room -= len(row)
        if room < 0:
            break
        kept.append(row)
    return len(kept), embedded_json(Raw(b"[%b]" % b",".join(kept)))


def _turn_groups(interactions: list[InteractionResult], blamed: set[str | None]) -> list[TurnGroup]:
    """Open the first turn, the last and the blamed ones. Of the others, keep those near either end, in folds."""
    count = len(interactions)

    def is_open(at: int) -> bool:
        return count <= 3 or at in (0, count - 1) or interactions[at].interaction_id in blamed

    def turn(at: int) -> ShownTurn:
        step = interactions[at]
        given = "" if step.task.input is UNSET else pretty(step.task.input)
        stderr = printable(clipped(stderr_of(step), 4 * MAX_BLOCK))
        return ShownTurn(step, given, reply_of(step), stderr, count > 1 and step.interaction_id in blamed)

    groups = []
    for opened, run_of_turns in groupby(range(count), is_open):
        places = list(run_of_turns)
        kept = [at for at in places if opened or min(at, count - 1 - at) < MAX_TURNS // 2]
        groups.append(TurnGroup(list(map(turn, kept)), 0 if opened else len(places)))
    return groups


def _preview(file: FileAttachment, files: Mapping[str, Path]) -> str:
    if file.media_type not in ("text/plain", "application/json") or file.id not in files:
        return ""
    with files[file.id].open(encoding="utf-8", errors="replace") as stream:
        text = stream.read(MAX_BLOCK + 1)
    if len(text) > MAX_BLOCK:
        return printable(text[:MAX_BLOCK]) + "\n… the file goes on"
    return printable(text)


def _missing_capture(run: Run) -> list[tuple[str, str]]:
    """List each kind of capture that was asked for and is not here, with the reason."""
    if run.capture is None:
        return []
    missing: list[tuple[str, str]] = [
        (error.kind or "capture", f"{error.message} ({error.code})") for error in run.capture.errors
    ]
    explained = {item.kind for item in run.capture.attachments} | {kind for kind, _ in missing}
    for kind, option in (("log", "logs"), ("screenshot", "screenshots"), ("video", "video"), ("file", "files")):
        policy = getattr(run.capture.policies, option)
        if policy != "off" and kind not in explained:
            discarded = policy == "retain-on-failure" and run.verdict == "passed"
            why = "Nothing was captured."
            if discarded:
                why = "Kept only when an attempt does not pass."
            missing.append((kind, why))
    return missing
