"""One attempt's attachments and captures. Attaching raises; capturing only records what went wrong."""

import threading
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from firedrill.model.attachments import (
    CaptureKind,
    CapturePolicies,
    CaptureRecord,
    FileAttachment,
)
from firedrill.model.secrets import Secrets
from firedrill.model.signal import AbortSignal
from firedrill.targets.captures.policies import OPTION_OF_KIND

if TYPE_CHECKING:
    from firedrill.targets.captures.store import CaptureStore

File: TypeAlias = str | PathLike[str] | Mapping[str, Any]
Step: TypeAlias = Callable[[Any], Any] | None


class Captures:
    """Takes an attempt's attachments and captures. Most keep nothing, so its store is made on first use."""

    def __init__(
        self,
        root: Path,
        run_id: str,
        policies: CapturePolicies | None,
        secrets: Secrets,
        *,
        resolve: Callable[[Any], Any],
    ) -> None:
        self.policies = policies or CapturePolicies()
        self.secrets = secrets
        self._requested = policies is not None
        self.roots = [root]  # the folders that files may come from; the last that has a file is taken
        self._run_id = run_id
        self._resolve = resolve
        self._store: CaptureStore | None = None
        self._lock = threading.Lock()
        self._over = False

    @property
    def store(self) -> "CaptureStore":
        from firedrill.targets.captures.store import CaptureStore

        with self._lock:
            if self._store is None:
                self._store = CaptureStore(
                    self.roots, self._run_id, self.policies, self.secrets, self._resolve, is_open=not self._over
                )
            return self._store

    @property
    def paths(self) -> dict[str, Path]:
        """The staged copies, by attachment id."""
        return self._store.paths if self._store else {}

    def attach(
        self, path: File, *, media_type: str | None = None, name: str | None = None, redaction: Any = None
    ) -> FileAttachment:
        """Copy a file for the report. Raises TargetError."""
        return self.store.attach(path, media_type=media_type, name=name, redaction=redaction)

    def handle(self, interaction_id: str | None, signal: AbortSignal) -> "Capture":
        return Capture(self, interaction_id, signal)

    def note_stderr(self, interaction_id: str, text: str) -> None:
        if text and self.policies.logs != "off":
            self.store.log_stream(interaction_id, text)

    def finish(self, passed: bool) -> CaptureRecord | None:
        """Run the drivers, and drop what the policies do not keep."""
        return self.store.finish(passed) if self._requested else None

    def close(self) -> None:
        with self._lock:
            self._over = True
        if self._store:
            self._store.close()


class Capture:
    """Supplies logs and files for the report. Its methods never raise, and do nothing where the policy is `off`.

    A `path` is absolute or starts at the project's root. It may instead be a mapping of all the fields.

    The file must be a regular one inside the project, reached through no link, and is copied at once. Its
    `media_type` follows its extension: JSON, ZIP, text, HTML, PNG, JPEG, WebP or WebM. Known secrets are masked in
    the three that are text. `redaction={"status": "applied_by_caller", "note": ...}` records that you cleaned it.
    Logs become capture-logs.txt, with a command's stderr: up to 4,096 messages of 16 KiB, and 1 MiB in all.
    """

    def __init__(self, captures: Captures, interaction_id: str | None, signal: AbortSignal) -> None:
        self.policies = captures.policies
        self._captures = captures
        self._interaction_id = interaction_id
        self._signal = signal

    def log(self, message: str) -> None:
        if self.policies.logs != "off":
            self._captures.store.log(self._interaction_id, message)

    def file(
        self, path: File, *, media_type: str | None = None, name: str | None = None, redaction: Any = None
    ) -> None:
        self._keep("file", path, media_type=media_type, name=name, redaction=redaction)

    def screenshot(
        self, path: File, *, media_type: str | None = None, name: str | None = None, redaction: Any = None
    ) -> None:
        self._keep("screenshot", path, media_type=media_type, name=name, redaction=redaction)

    def video(
        self, path: File, *, media_type: str | None = None, name: str | None = None, redaction: Any = None
    ) -> None:
        self._keep("video", path, media_type=media_type, name=name, redaction=redaction)

    def register_driver(
        self,
        driver: object = None,
        *,
        screenshot: Step = None,
        start_video: Step = None,
        stop_video: Step = None,
        dispose: Step = None,
    ) -> None:
        """Register the steps that capture a browser or another driver.

        A driver is an object or a mapping with any of these four functions, plain or async.

        `start_video` runs now, if video is on. After the final checks, `screenshot` and `stop_video` each return a
        file's mapping or None, and `dispose` runs last. With every policy off, none runs. Each gets `run_id`,
        `interaction_id` and a `signal`, runs on the agent's own thread or loop, and has the option
        `driver_timeout_ms`: 5,000 by default, and at most 60,000. An attempt takes 8 drivers.
        """
        if any(self.policies[option] != "off" for option in OPTION_OF_KIND.values()):
            steps = {"screenshot": screenshot, "start_video": start_video, "stop_video": stop_video, "dispose": dispose}
            self._captures.store.register(self._interaction_id, driver, steps, self._signal)

    def _keep(self, kind: CaptureKind, path: File, **fields: Any) -> None:
        if self.policies[OPTION_OF_KIND[kind]] != "off":
            self._captures.store.capture(kind, self._interaction_id, path, **fields)
