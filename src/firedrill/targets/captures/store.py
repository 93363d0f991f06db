"""What an attempt has gathered for its report, within its limits."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from firedrill.model.attachments import (
    Captured,
    CaptureError,
    CaptureKind,
    CapturePolicies,
    CapturePolicy,
    CaptureRecord,
    FileAttachment,
)
from firedrill.model.secrets import Secrets
from firedrill.model.signal import AbortSignal
from firedrill.model.values import printable_unicode
from firedrill.targets.agent_thread import AgentThread
from firedrill.targets.captures.drivers import CaptureDriver, steps_of
from firedrill.targets.captures.files import NotKeptError, OfferedFile, offer, read
from firedrill.targets.captures.log import LOG_FILE, CaptureLog, messages_of
from firedrill.targets.captures.policies import OPTION_OF_KIND
from firedrill.targets.captures.staging import Staging, fit
from firedrill.targets.errors import TargetError

MAX_DRIVERS = 8
MAX_ERRORS = 256
_FAMILY_OF_KIND = {"screenshot": "image/", "video": "video/", "file": ""}
# A capture's codes are coarser than an attachment's.
_CAPTURE_CODES = {
    "INVALID": "INVALID_FILE", "NAME_INVALID": "INVALID_FILE", "REDACTION_INVALID": "INVALID_FILE",
    "NOT_FILE": "INVALID_FILE", "TOO_LARGE": "FILE_TOO_LARGE", "CHANGED": "FILE_CHANGED", "NOT_FOUND": "UNAVAILABLE",
}  # fmt: skip


class CaptureStore:
    """Keeps the files, log and errors, and runs the drivers. Any thread may call it."""

    def __init__(
        self,
        roots: list[Path],
        run_id: str,
        policies: CapturePolicies,
        secrets: Secrets,
        resolve: Callable[[Any], Any],
        *,
        is_open: bool,
    ) -> None:
        self._roots = roots
        self._run_id = run_id
        self._policies = policies
        self._secrets = secrets
        self._resolve = resolve
        self._is_open = is_open  # an agent that was abandoned may still call, after the attempt
        self._lock = threading.RLock()
        self._staging = Staging(secrets)
        self._attached: list[FileAttachment] = []
        self._captured: list[Captured] = []
        self._errors: list[CaptureError] = []
        self._drivers: list[CaptureDriver] = []
        self._log = CaptureLog()

    @property
    def paths(self) -> dict[str, Path]:
        return self._staging.paths

    def attach(self, file: Any, **fields: Any) -> FileAttachment:
        try:
            offered = offer(file, **fields)
            data = read(self._roots, offered.path, hard_links=True)
            with self._lock:
                self._attached.append(self._stage("attachment", offered, data, self._attached))
                self._evict_captures()
                return self._attached[-1]
        except NotKeptError as refusal:
            raise TargetError(f"ATTACHMENT_{refusal.reason}", str(refusal)) from None

    def capture(self, kind: CaptureKind, interaction_id: str | None, file: Any, **fields: Any) -> None:
        with self._recording_errors(kind, interaction_id):
            offered = offer(file, family=_FAMILY_OF_KIND[kind], **fields)
            self._keep(kind, interaction_id, offered, read(self._roots, offered.path, hard_links=False))

    def log(self, interaction_id: str | None, message: object) -> None:
        with self._recording_errors("log", interaction_id), self._lock:
            self._log.add(interaction_id, message)

    def log_stream(self, interaction_id: str, text: str) -> None:
        with self._recording_errors("log", interaction_id), self._lock:
            for message in messages_of(self._secrets.mask_text(text)):  # masked whole: a cut may split a secret
                self._log.add(interaction_id, message)

    def register(
        self, interaction_id: str | None, source: object, steps: Mapping[str, Any], signal: AbortSignal
    ) -> None:
        with self._recording_errors(None, interaction_id):
            if len(self._drivers) >= MAX_DRIVERS:
                raise NotKeptError(
                    "DRIVER_LIMIT_EXCEEDED", f"An attempt takes {MAX_DRIVERS} drivers. Register each once."
                )
            limit_ms = self._policies.driver_timeout_ms
            driver = CaptureDriver(
                steps_of(source, steps), self._run_id, interaction_id, limit_ms, self._resolve, AgentThread.current()
            )
            self._drivers.append(driver)
            if self._is_open and self._policies.video != "off":
                with self._recording_errors("video", interaction_id):
                    driver.recording = True  # even if starting fails, it may have begun
                    driver.run("start_video", signal)

    def finish(self, passed: bool) -> CaptureRecord:
        for driver in list(self._drivers):
            self._finish_driver(driver, passed)
        with self._lock:
            discarded = self._discard_unwanted(passed)
            if self._log.lines and self._keeps("log", passed):
                with self._recording_errors("log", None):
                    self._keep("log", None, LOG_FILE, b"".join(self._log.lines))
            self._is_open = False
            return CaptureRecord(self._policies, list(self._captured), list(self._errors), discarded)

    def close(self) -> None:
        with self._lock:
            self._is_open = False
            self._staging.close()

    def _finish_driver(self, driver: CaptureDriver, passed: bool) -> None:
        """Take the driver's screenshot and recording, and dispose of it."""
        if self._keeps("screenshot", passed):
            self._collect(driver, "screenshot", "screenshot")
        if driver.recording:
            self._collect(driver, "stop_video", "video")
        with self._recording_errors(None, driver.interaction_id):
            driver.run("dispose")

    def _collect(self, driver: CaptureDriver, step: str, kind: CaptureKind) -> None:
        with self._recording_errors(kind, driver.interaction_id):
            if (file := driver.run(step)) is not None:
                self.capture(kind, driver.interaction_id, file)

    def _discard_unwanted(self, passed: bool) -> dict[str, int]:
        unwanted = [item for item in self._captured if not self._keeps(item.kind, passed)]
        for item in unwanted:
            self._drop(item)
        counts = Counter(item.kind for item in unwanted)
        counts["log"] = int(bool(self._log.lines) and not self._keeps("log", passed))  # all its lines are one file
        return {option: counts[kind] for kind, option in OPTION_OF_KIND.items()}

    def _policy(self, kind: CaptureKind) -> CapturePolicy:
        policy: CapturePolicy = self._policies[OPTION_OF_KIND[kind]]
        return policy

    def _keeps(self, kind: CaptureKind, passed: bool) -> bool:
        return self._policy(kind) == "always" or (self._policy(kind) == "retain-on-failure" and not passed)

    def _files(self) -> list[FileAttachment]:
        return [*self._attached, *(item.attachment for item in self._captured)]

    def _keep(self, kind: CaptureKind, interaction_id: str | None, offered: OfferedFile, data: bytes) -> None:
        with self._lock:
            file = self._stage("capture", offered, data, self._files())
            self._captured.append(Captured(kind, self._policy(kind), file, interaction_id))

    def _stage(self, prefix: str, offered: OfferedFile, data: bytes, beside: list[FileAttachment]) -> FileAttachment:
        if not self._is_open:
            raise NotKeptError("UNAVAILABLE", f"{offered.name} came after the attempt had ended.")
        return self._staging.add(prefix, offered, data, beside)

    def _evict_captures(self) -> None:
        """Drop the newest captures until the attachments fit."""
        while not fit(self._files()):
            item = self._captured[-1]
            self._drop(item)
            message = f"{item.attachment.name} made room for an attachment: an attempt keeps 32 files and 128 MiB."
            self._record(CaptureError("capture.LIMIT_EXCEEDED", message, item.kind, item.interaction_id))

    def _drop(self, item: Captured) -> None:
        self._captured.remove(item)
        self._staging.remove(item.attachment)

    @contextmanager
    def _recording_errors(self, kind: CaptureKind | None, interaction_id: str | None) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever the harness passed in, a capture never changes a verdict
            reason = error.reason if isinstance(error, NotKeptError) else "UNAVAILABLE"
            message = self._secrets.mask_text(printable_unicode(str(error)))[:1000]
            self._record(CaptureError(f"capture.{_CAPTURE_CODES.get(reason, reason)}", message, kind, interaction_id))

    def _record(self, error: CaptureError) -> None:
        with self._lock:
            if len(self._errors) < MAX_ERRORS:
                self._errors.append(error)
            else:
                self._errors[-1] = CaptureError("capture.ERROR_LIMIT_EXCEEDED", "Further capture errors are left out.")
