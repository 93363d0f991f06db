"""Check that a bundle is what its manifest says. Nothing is rendered again, so old bundles verify for ever."""

import mmap
import os
from collections import Counter
from collections.abc import Iterator
from hashlib import file_digest
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import TypeAlias

import msgspec

from firedrill.model.evidence import Entry, VerificationEntry
from firedrill.model.record import Record, exposed
from firedrill.model.run import Run
from firedrill.model.values import JsonObject
from firedrill.reports.attempt.causes import RunSummary
from firedrill.reports.bundles import manifest as m
from firedrill.reports.bundles.attestation import ATTESTATION
from firedrill.reports.bundles.reading import (
    Report,
    ReportLike,
    SavedAttachment,
    bundle_directory,
    read_entries,
    read_run,
)

MAX_ENTRIES = 1024
UNSIGNED = "The report is unsigned: this shows that its files agree with each other, not who made them."
UNCHECKED = "The report has a signature, which was not checked. Pass --server or --key to check it."

Faults: TypeAlias = Iterator[tuple[str, str]]  # a reporter code, and a line for people

_LITTER = frozenset({".DS_Store", "Thumbs.db", "ehthumbs.db", "desktop.ini", ".directory"})


class VerifiedReport(Record):
    """Holds the contents of a bundle that passed verification."""

    directory: str
    manifest: m.BundleManifest
    result: Run
    tools: list[JsonObject]
    attachments: list[SavedAttachment]

    @property
    def evidence(self) -> list[Entry]:
        return exposed(read_entries(self.directory))


class _ReportJson(Record):
    run: Run
    evidence: list[msgspec.Raw]


def verify_report(report: ReportLike) -> VerifiedReport:
    """Check a bundle's files, hashes and cross-references, or raise FiredrillError naming each fault.

    It does not judge the checks again, and it does not prove who wrote the bundle.
    """
    directory = bundle_directory(report)
    manifest = m.read_manifest(directory)
    faults = list(_manifest_faults(manifest)) or list(_file_faults(directory, manifest))
    if not faults:
        faults = [("REPORT_INVALID", text) for text in _content_faults(directory, manifest)]
    if faults:
        raise m.ReportError(directory, faults)
    run = read_run(directory)
    attachments = Report.of(directory, run).attachments
    return VerifiedReport(str(directory), manifest, exposed(run), exposed(manifest.tools), attachments)


def _manifest_faults(manifest: m.BundleManifest) -> Faults:
    listed = Counter(artifact.path for artifact in manifest.artifacts)
    for path, times in listed.items():
        if times > 1 or not _stays_inside(path):
            yield "MANIFEST_INVALID", f"{m.MANIFEST} lists {path!r}, which is not a unique path inside the report"
    yield from (("REPORT_INVALID", f"{m.MANIFEST} does not list {name}") for name in m.FILES if name not in listed)
    if not manifest.complete:
        yield "REPORT_INVALID", f"{m.MANIFEST} says that the report is not complete"


def _stays_inside(path: str) -> bool:
    return not {"", ".", ".."} & set(path.split("/")) and not set(path) & set("\\:\0")


def _file_faults(directory: Path, manifest: m.BundleManifest) -> Faults:
    found = dict(islice(_files(directory, PurePosixPath()), MAX_ENTRIES + 1))
    if len(found) > MAX_ENTRIES:
        yield "BUNDLE_LIMIT_EXCEEDED", f"the folder has more than {MAX_ENTRIES:,} entries"
        return
    for artifact in manifest.artifacts:
        if (entry := found.pop(artifact.path, None)) is None:
            yield "BUNDLE_CONTENT_MISMATCH", f"{artifact.path} is missing"
        elif not entry.is_file(follow_symlinks=False):
            yield "BUNDLE_CONTENT_MISMATCH", f"{artifact.path} is not a regular file"
        elif damage := _damage(Path(entry.path), artifact):
            yield "ARTIFACT_MISMATCH", f"{artifact.path} {damage}"
    for path, entry in sorted(found.items()):
        is_allowed = path in (m.MANIFEST, ATTESTATION) or entry.name in _LITTER or entry.name.startswith("._")
        if not (is_allowed and entry.is_file(follow_symlinks=False)) and not entry.is_dir(follow_symlinks=False):
            yield "BUNDLE_CONTENT_MISMATCH", f"{path} is extra: the manifest does not list it as a regular file"


def _files(directory: Path, prefix: PurePosixPath) -> Iterator[tuple[str, os.DirEntry[str]]]:
    with os.scandir(directory / prefix) as entries:
        for entry in entries:
            yield str(prefix / entry.name), entry
            if entry.is_dir(follow_symlinks=False):
                if len(prefix.parts) >= 32:
                    raise m.ReportError(directory, [("BUNDLE_LIMIT_EXCEEDED", "folders nest deeper than 32 levels")])
                yield from _files(directory, prefix / entry.name)


def _damage(path: Path, artifact: m.Artifact) -> str | None:
    size = path.stat().st_size
    if size != artifact.bytes:
        how = "was edited"
        if size < artifact.bytes:
            how = "was truncated or edited"
        return f"{how}: it has {size:,} bytes, and the manifest says {artifact.bytes:,}"
    with path.open("rb") as stream:
        if f"sha256:{file_digest(stream, 'sha256').hexdigest()}" != artifact.hash:
            return "was edited: its hash is not the manifest's"
    return None


def _content_faults(directory: Path, manifest: m.BundleManifest) -> Iterator[str]:
    name = "run.json"
    try:
        run = read_run(directory)
        yield from _run_faults(run, manifest)
        name = "evidence.jsonl"
        yield from _evidence_faults(directory / name, run)
        name = "report.json"
        if not _repeats_the_others(directory, run):
            yield "report.json does not hold the same run and evidence as run.json and evidence.jsonl"
    except (ValueError, RecursionError) as error:
        yield f"{name} is malformed: {error}"


def _run_faults(run: Run, manifest: m.BundleManifest) -> Iterator[str]:
    artifacts = {artifact.path: artifact for artifact in manifest.artifacts}
    if manifest.run_id != run.identity.run_id or not _describes(manifest.summary, run):
        yield f"{m.MANIFEST} describes another run, or another verdict, than run.json"
    if (run.status == "sealed") != (run.verdict is not None) or (run.verdict == "passed" and _has_failure(run)):
        yield "run.json has a verdict that its own status, checks or interactions contradict"
    if not manifest.redaction.applied and run.evidence_hash not in (None, artifacts["evidence.jsonl"].hash):
        yield "evidence.jsonl is not the evidence that run.json was sealed with"
    described = {m.attachment_path(file): (file.bytes, file.hash) for file in run.files}
    listed = {path: (artifact.bytes, artifact.hash) for path, artifact in artifacts.items() if path not in m.FILES}
    for path in sorted({path for path, _ in described.items() ^ listed.items()}):
        yield f"{path} is not the attachment that run.json describes"


def _describes(summary: RunSummary, run: Run) -> bool:
    same_identity = ("run_id", "drill_id", "scenario_id", "purpose", "build_hash", "seed", "trial", "attempt")
    same_verdict = summary.outcome == run.outcome and (summary.label == "passed") == (run.outcome == "passed")
    return same_verdict and all(summary[name] == run.identity[name] for name in same_identity)


def _has_failure(run: Run) -> bool:
    checks = [*run.assertion_results, *(check for point in run.checkpoints for check in point.assertion_results)]
    unfinished = any(step.target_result.status != "completed" for step in run.interactions)
    return unfinished or bool(run.doubts) or any(check.gate and check.status != "passed" for check in checks)


def _evidence_faults(path: Path, run: Run) -> Iterator[str]:
    decode = msgspec.json.Decoder(Entry).decode
    expected = run.evidence_range.from_sequence
    verdicts = {}
    with path.open("rb") as lines:
        for line in lines:
            entry = decode(line)
            if entry.sequence != expected:
                yield f"evidence.jsonl has entry {entry.sequence:,} where {expected:,} belongs"
                return
            if isinstance(entry, VerificationEntry):
                verdicts[entry.checkpoint_id, entry.result.assertion_id] = entry.result.status
            expected += 1
    if expected - 1 != run.evidence_range.to_sequence:
        yield f"evidence.jsonl ends at entry {expected - 1:,}, and run.json says {run.evidence_range.to_sequence:,}"
    claimed = {(at.checkpoint_id, c.assertion_id): c.status for at in run.checkpoints for c in at.assertion_results}
    if run.status == "sealed" and claimed != verdicts:
        yield "the checks in run.json are not those that evidence.jsonl records"


def _repeats_the_others(directory: Path, run: Run) -> bool:
    """Compare `report.json` with the other files. It is mapped, so that a huge one is never held in memory."""
    with (directory / "report.json").open("rb") as stream, (directory / "evidence.jsonl").open("rb") as lines:
        report = msgspec.json.decode(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), type=_ReportJson)
        pairs = zip(report.evidence, lines, strict=False)
        same_entries = sum(bytes(entry) == line.rstrip(b"\n") for entry, line in pairs)
        count = run.evidence_range.to_sequence - run.evidence_range.from_sequence + 1
        return report.run == run and same_entries == len(report.evidence) == count
