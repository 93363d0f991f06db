"""Lets a command that was written for the project's folder start in a workspace."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

# Words after which comes a script to run. A file given to any other program may be one to edit, or to delete.
_INTERPRETER = re.compile(r"(.*/)?(python[\d.]*|node|tsx|ts-node|bun|deno|(ba|z)?sh|ruby|perl|php|java)")
_LAUNCHERS = ("uv", "poetry", "pipenv", "pdm", "bun", "deno", "go")  # each with `run`
_NO_SCRIPT = ("-c", "-e", "-m")


def anchored(command: Sequence[str], folder: Path, workspace: Path) -> list[str]:
    """Return a command whose program and script are still found in `folder`. Other paths are the workspace's."""
    words = list(command)
    if "/" in words[0] and os.path.isfile(folder / words[0]):
        words[0] = _place_of(words[0], folder, workspace)
    if index := _script_index(words, folder):
        words[index] = _place_of(words[index], folder, workspace)
    return words


def _script_index(words: list[str], folder: Path) -> int | None:
    is_script_next = False
    for index, word in enumerate(words):
        if _INTERPRETER.fullmatch(word) or (word == "run" and words[index - 1] in _LAUNCHERS):
            is_script_next = True
        elif is_script_next and os.path.isfile(folder / word):
            return index
        elif word in _NO_SCRIPT or not (word.startswith("-") or words[index - 1].startswith("-")):
            is_script_next = False
    return None


def _place_of(path: str, folder: Path, workspace: Path) -> str:
    """Choose the workspace's copy if it is the same file, so that a script cannot write beside its source."""
    copy = workspace / path
    if not os.path.isabs(path) and copy.is_file() and copy.read_bytes() == (folder / path).read_bytes():
        return path
    return str(folder / path)


def module_path(command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variable by which `python -m` still finds the modules of `folder`."""
    if "-m" not in command:
        return {}
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), environment.get("PYTHONPATH")]))}
