"""The SDK's `capture` option: what is kept, and when."""

from collections.abc import Mapping
from typing import Any, get_args

from firedrill.model.attachments import CaptureKind, CapturePolicies, CapturePolicy
from firedrill.model.errors import UsageError, require_known
from firedrill.model.spellings import respell

OPTION_OF_KIND: dict[CaptureKind, str] = {"log": "logs", "screenshot": "screenshots", "video": "video", "file": "files"}
MAX_DRIVER_TIMEOUT_MS = 60_000


def capture_policies(options: Mapping[str, Any] | None) -> CapturePolicies | None:
    """Check the `capture` option, and return it as policies. Raises UsageError."""
    if options is None or isinstance(options, CapturePolicies):
        return options
    if not isinstance(options, Mapping):
        raise UsageError(f'capture must be a mapping such as {{"logs": "always"}}, not {options!r}.')
    given = respell(options, CapturePolicies.__struct_fields__)
    require_known("capture option", given, CapturePolicies.__struct_fields__)
    for name, value in given.items():
        _require_valid(name, value)
    return CapturePolicies(**given)


def validate_capture_options(capture: Mapping[str, Any] | None) -> None:
    """Raise UsageError unless `run_drills` would accept this as its `capture` option."""
    capture_policies(capture)


def _require_valid(name: str, value: object) -> None:
    if name == "driver_timeout_ms":
        if type(value) is not int or not 1 <= value <= MAX_DRIVER_TIMEOUT_MS:
            raise UsageError(f"capture.{name} must be a whole number from 1 to {MAX_DRIVER_TIMEOUT_MS}, not {value!r}.")
    elif value not in get_args(CapturePolicy):
        raise UsageError(f'capture.{name} must be "off", "always" or "retain-on-failure", not {value!r}.')
