"""Lets a command that was written for the project's folder start in a workspace."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

_SCRIPTS = (".py", ".pyz", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".rb", ".pl", ".php", ".jar", ".go")


def anchored(command: Sequence[str], folder: Path, workspace: Path) -> list[str]:
    """Return a command whose program and script are still found in `folder`. Other paths are the workspace's."""
    program, *arguments = command
    if "/" in program and os.path.isfile(folder / program):
        program = _place_of(program, folder, workspace)
    for index, word in enumerate(arguments):
        if word.endswith(_SCRIPTS) and not program.endswith(_SCRIPTS) and os.path.isfile(folder / word):
            arguments[index] = _place_of(word, folder, workspace)
            break
    return [program, *arguments]


def _place_of(path: str, folder: Path, workspace: Path) -> str:
    """Choose the workspace's copy if it is the same file, so that a script cannot write beside its source."""
    copy = workspace / path
    if copy.is_file() and copy.read_bytes() == (folder / path).read_bytes():
        return path
    return str(folder / path)


def module_path(command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variable by which `python -m` still finds the modules of `folder`."""
    if "-m" not in command:
        return {}
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), environment.get("PYTHONPATH")]))}
