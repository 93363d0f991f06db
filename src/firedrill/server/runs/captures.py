"""This module decides which of a runner's files a run keeps."""

import re
from collections.abc import Mapping

from firedrill.model.attachments import CapturePolicies, CaptureRecord, FileAttachment
from firedrill.model.run import Run, TargetResult
from firedrill.model.values import digest
from firedrill.server.messages import ApiError, CaptureUpload
from firedrill.targets.captures.policies import OPTION_OF_KIND
from firedrill.targets.captures.staging import MAX_FILES, fit

_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


def attached(result: TargetResult) -> list[FileAttachment]:
    return [item for item in result.attachments if isinstance(item, FileAttachment)]


def require_sound(files: list[FileAttachment]) -> None:
    """Refuse too many files, or ids and names that are unsafe as paths."""
    named = all(_FILE_NAME.fullmatch(name) for file in files for name in (file.id, file.name))
    if not named or len({file.id for file in files}) < len(files) or not fit(files):
        raise _refused(f"A run keeps {MAX_FILES} files and 128 MiB, each with a plain name and an id of its own.")


def require_admitted(offered: CaptureUpload, policies: CapturePolicies | None, *, passed: bool) -> None:
    captured = offered.capture.attachments if offered.capture else []
    if offered.capture and offered.capture.policies != policies:
        raise _refused("These are not the capture policies that the run was started with.")
    for item in captured:
        policy = getattr(policies, OPTION_OF_KIND[item.kind])
        if policy == "off" or (passed and policy == "retain-on-failure") or item.policy != policy:
            raise _refused(f"The run's policy for a {item.kind} is {policy}, which does not admit this one.")
        if not _has_arrived(item.attachment, offered.files):
            raise _refused("A captured file is missing, or is not the one that is described.")
    require_sound([item.attachment for item in captured])


def attach(run: Run, capture: CaptureRecord | None, files: Mapping[str, bytes]) -> None:
    """Leave the run naming only files that have arrived, and that fit beside its captures."""
    kept = {}
    if capture:
        kept = {item.attachment.id: item.attachment for item in capture.attachments}
    for result in (step.target_result for step in run.interactions):
        for file in attached(result):
            if file.id not in kept and _has_arrived(file, files) and fit([*kept.values(), file]):
                kept[file.id] = file
            else:
                result.attachments.remove(file)
    run.capture = capture
    require_sound(run.files)


def _has_arrived(file: FileAttachment, files: Mapping[str, bytes]) -> bool:
    return file.id in files and (len(files[file.id]), digest(files[file.id])) == (file.bytes, file.hash)


def _refused(message: str) -> ApiError:
    return ApiError(422, "CAPTURE_REFUSED", message)
