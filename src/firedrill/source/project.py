"""Finds the root folder of a project, or of a test file that has none."""

from contextlib import suppress
from os import PathLike
from pathlib import Path

from firedrill.model.errors import Diagnostic, FiredrillError, UsageError, did_you_mean

CONFIG_NAME = "firedrill.json"

_REPOSITORY_MARKS = ("pyproject.toml", "pytest.ini", "tox.ini", "setup.cfg", "setup.py", ".git")


def find_root(root: str | PathLike[str] | None) -> Path:
    """Return the nearest folder with a firedrill.json, from `root` (or the working directory) upward."""
    start = Path(root or ".").resolve()
    if not start.is_dir():
        raise _no_project(f"{start} is not a folder. Name a project's folder, or start one with `firedrill init`.")
    for folder in (start, *start.parents):
        if (folder / CONFIG_NAME).is_file():
            return folder
    message = f"There is no {CONFIG_NAME} in {start} or above it."
    if file := _test_file_with_drills(start):
        message += f" For the drills of a test file, name it after the command, as in `firedrill run {file}`."
    raise _no_project(f"{message} Start a project with `firedrill init`.")


def _test_file_with_drills(folder: Path) -> str | None:
    with suppress(OSError):
        for path in sorted([*folder.glob("*.py"), *folder.glob("tests/*.py")]):
            if b"\n@drill(" in path.read_bytes():
                return path.relative_to(folder).as_posix()
    return None


def find_results_root(root: str | PathLike[str] | None) -> Path:
    """Return the nearest project or, without one, the nearest folder in which a test file's drills saved reports."""
    start = Path(root or ".").resolve()
    folders = (start, *start.parents)
    if not any((folder / CONFIG_NAME).is_file() for folder in folders):
        for folder in folders:
            if (folder / ".firedrill" / "builds").is_dir():
                return folder
    return find_root(root)


def find_source(root: str | PathLike[str] | None, file: str | None) -> tuple[Path, str | None]:
    """Return the root, and the name from there of a Python file with drills, if one is given.

    The file's root is its project, or else its repository, the given folder, or its own folder.
    """
    if file is None:
        return find_root(root), None
    file = file.partition("::")[0]
    start = _folder_with(file, Path(root or ".").resolve())
    path = (start / file).resolve()
    for marks in ((CONFIG_NAME,), _REPOSITORY_MARKS):
        for folder in path.parents:
            if any((folder / mark).exists() for mark in marks):
                return folder, path.relative_to(folder).as_posix()
    folder = start if path.is_relative_to(start) else path.parent
    return folder, path.relative_to(folder).as_posix()


def _folder_with(file: str, start: Path) -> Path:
    """Return the folder that the file is named from. It may be above, as a Reproduce line starts at the root."""
    for folder in (start, Path.cwd(), *start.parents):
        if (folder / file).is_file():
            return folder
    others = [path.name for path in (start / file).parent.glob("*.py")]
    hint = did_you_mean(Path(file).name, others) or "Name a Python file with @drill in it."
    raise UsageError(f"There is no file {file}. {hint}", code="framework.DRILL_NOT_FOUND")


def _no_project(message: str) -> FiredrillError:
    return FiredrillError("framework.SOURCE_INVALID", message, diagnostics=[Diagnostic("FD1001", message)])
