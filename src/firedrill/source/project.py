"""Finds the root folder of a project."""

from os import PathLike
from pathlib import Path

from firedrill.model.errors import Diagnostic, FiredrillError

CONFIG_NAME = "firedrill.json"


def find_root(root: str | PathLike[str] | None) -> Path:
    """Return the nearest folder with a firedrill.json, from `root` (or the working directory) upward."""
    start = Path(root or ".").resolve()
    if not start.is_dir():
        raise _no_project(f"{start} is not a folder. Name a project's folder, or start one with `firedrill init`.")
    for folder in (start, *start.parents):
        if (folder / CONFIG_NAME).is_file():
            return folder
    raise _no_project(f"There is no {CONFIG_NAME} in {start} or above it. Start a project with `firedrill init`.")


def _no_project(message: str) -> FiredrillError:
    return FiredrillError("framework.SOURCE_INVALID", message, diagnostics=[Diagnostic("FD1001", message)])
