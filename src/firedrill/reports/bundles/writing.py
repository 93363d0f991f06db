"""Write a bundle: the folder that holds everything about one attempt, masked by field name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from firedrill.model.attachments import FileAttachment
from firedrill.model.evidence import Entry, encode_journal
from firedrill.model.manifest import Manifest
from firedrill.model.redaction import Redactor, declared_names
from firedrill.model.run import Run
from firedrill.model.values import JsonObject, digest, encode
from firedrill.model.version import __version__
from firedrill.reports.attempt.causes import RunSummary, summarize
from firedrill.reports.attempt.junit import attempt_junit
from firedrill.reports.attempt.page import RunPage
from firedrill.reports.bundles import manifest as m
from firedrill.reports.bundles.reading import Report
from firedrill.reports.files import pieces, staged, write_new
from firedrill.reports.render import offline

_TEXT_TYPES = ("text/plain", "text/html", "application/json")


class Recording(Struct, frozen=True):
    """An attempt that has ended. Known secrets are already masked in all of it."""

    run: Run
    entries: Sequence[Entry]
    evidence: bytes  # `entries` as JSON Lines
    tools: Sequence[Manifest]
    files: Mapping[str, Path]  # the staged copy of each of `run.files`, by id
    from_runner: bool = False  # a server made it, which has only its runner's word for the model's calls


class _Tools(NamedTuple):
    manifests: Sequence[Manifest]
    sensitive_names: frozenset[str]
    summaries: list[JsonObject]


_last_tools = _Tools((), frozenset(), [])


def write_bundle(reports: Path, recording: Recording) -> tuple[Report, RunSummary]:
    """Write `reports/<runId>/`, which appears whole or not at all."""
    directory = reports.absolute() / recording.run.identity.run_id
    with staged(directory) as folder:
        folder.mkdir(parents=True)
        run, manifest = _fill(folder, recording)
    return Report.of(directory, run), manifest.summary


def _fill(folder: Path, recording: Recording) -> tuple[Run, m.BundleManifest]:
    tools = _described(recording.tools)
    redactor = Redactor(tools.sensitive_names)
    run, entries, evidence = _masked(recording, redactor)
    attachments = [_attach(folder, file, recording.files[file.id], redactor) for file in run.files]
    copies = {file.id: folder / m.attachment_path(file) for file in run.files}
    run_json = msgspec.json.format(encode(run))
    page = RunPage(run, entries, files=copies)
    contents: dict[str, Iterable[bytes]] = {
        "run.json": [run_json + b"\n"],
        "evidence.jsonl": [evidence],
        "report.json": _report_json(run_json, tools.summaries, evidence),
        "junit.xml": [attempt_junit(run)],
        "index.html": [offline().render("run.html", page=page, from_runner=recording.from_runner)],
    }
    manifest = m.BundleManifest(
        format_version=m.FORMAT_VERSION,
        firedrill_version=__version__,
        run_id=run.identity.run_id,
        complete=True,
        summary=summarize(run),
        redaction=m.Redaction(redactor.replacement_count > 0, redactor.replacement_count),
        artifacts=[_write(folder, name, parts) for name, parts in contents.items()] + attachments,
        tools=tools.summaries,
    )
    write_new(f"{folder}/{m.MANIFEST}", [msgspec.json.format(encode(manifest)) + b"\n"])
    return run, manifest


def _described(manifests: Sequence[Manifest]) -> _Tools:
    """Describe the Tools. Every attempt of a build brings the same ones, so the last answer is kept."""
    global _last_tools
    tools = _last_tools
    if tools.manifests != manifests:
        tools = _last_tools = _Tools(manifests, declared_names(manifests), m.tool_summaries(manifests))
    return tools


def masked(recording: Recording) -> tuple[Run, Sequence[Entry]]:
    """Return the run and its entries as their bundle would have them."""
    run, entries, _ = _masked(recording, Redactor(_described(recording.tools).sensitive_names))
    return run, entries


def _masked(recording: Recording, redactor: Redactor) -> tuple[Run, Sequence[Entry], bytes]:
    """Return the run, its entries and their JSON Lines, masked by field name."""
    redactor.learn(recording.run, encode(recording.run))
    redactor.learn_evidence(recording.entries)
    if not redactor.found_sensitive_fields:
        return recording.run, recording.entries, recording.evidence
    entries = redactor.mask_evidence(recording.entries)
    return redactor.mask(recording.run), entries, encode_journal(entries)


def _attach(folder: Path, file: FileAttachment, source: Path, redactor: Redactor) -> m.Artifact:
    """Copy a file in. Masking a text brings its descriptor, which is then the masked run's own, up to date."""
    target = folder / m.attachment_path(file)
    target.parent.mkdir(parents=True, exist_ok=True)
    if redactor.replacement_count and file.media_type in _TEXT_TYPES:
        content = redactor.mask_bytes(source.read_bytes())
        target.write_bytes(content)
        file.bytes = len(content)
        file.hash = digest(content)
    else:
        import shutil

        shutil.copyfile(source, target)
    return m.Artifact(m.attachment_path(file), "attachment", file.media_type, file.bytes, file.hash)


def _report_json(run_json: bytes, tools: list[JsonObject], evidence: bytes) -> Iterator[bytes]:
    """Put `report.json` together from what is already encoded."""
    before = b'{\n"schemaVersion": 1,\n"run": %b,\n"tools": %b,\n"evidence": [\n' % (run_json, encode(tools))
    for piece in pieces(evidence):
        yield before + piece[:-1].replace(b"\n", b",\n")
        before = b",\n"
    closing = b"\n" if evidence else before
    yield closing + b"]\n}\n"


def _write(folder: Path, name: str, parts: Iterable[bytes]) -> m.Artifact:
    hasher = sha256()
    size = write_new(f"{folder}/{name}", parts, hasher.update)
    return m.Artifact(name, *m.FILES[name], size, f"sha256:{hasher.hexdigest()}")
