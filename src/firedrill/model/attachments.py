"""What a run keeps beside its evidence: a command's stderr, attached files and captures."""

from typing import Literal, TypeAlias

from firedrill.model.record import Record, shown

CaptureKind: TypeAlias = Literal["log", "screenshot", "video", "file"]
CapturePolicy: TypeAlias = Literal["off", "always", "retain-on-failure"]


class Stderr(Record, tag_field="kind", tag="process.stderr"):
    """What a command wrote to stderr in one interaction, or both ends of it."""

    text: str
    bytes: int
    captured_bytes: int
    truncated: bool
    media_type: str = shown("text/plain; charset=utf-8")
    schema_version: int = shown(1)

    @property
    def kind(self) -> str:
        return "process.stderr"


class FileRedaction(Record):
    """Says whether whoever supplied a file has removed its secrets."""

    status: Literal["not_applied", "applied_by_caller"]
    note: str | None


class FileAttachment(Record, tag_field="kind", tag="file"):
    """Describes the file `attachments/<id>/<name>` of a bundle."""

    id: str
    name: str
    media_type: str
    bytes: int
    hash: str
    redaction: FileRedaction
    schema_version: int = shown(1)

    @property
    def kind(self) -> str:
        return "file"


class CapturePolicies(Record):
    logs: CapturePolicy = shown("off")
    screenshots: CapturePolicy = shown("off")
    video: CapturePolicy = shown("off")
    files: CapturePolicy = shown("off")
    driver_timeout_ms: int = 5000


class Captured(Record):
    kind: CaptureKind
    policy: CapturePolicy
    attachment: FileAttachment
    interaction_id: str | None = None


class CaptureError(Record):
    code: str
    message: str
    kind: CaptureKind | None = None
    interaction_id: str | None = None


class CaptureRecord(Record):
    """What an attempt captured, what it could not, and how many of each kind its policies discarded."""

    policies: CapturePolicies
    attachments: list[Captured]
    errors: list[CaptureError]
    discarded: dict[str, int]
    schema_version: int = shown(1)
