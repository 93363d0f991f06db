"""Find the git commit and branch of a folder, from the files: starting git would cost as much as a trial."""

import os
import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from firedrill.model.record import Record
from firedrill.model.text import printable

MAX_NAME = 250

_COMMIT = r"^[0-9a-f]{40}([0-9a-f]{24})?$(?!\n)"
_Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME, pattern=r"^[^\x00]*$")]

# GitHub Actions and GitLab CI check out a commit with no branch, and say in these variables what it stands for.
_BRANCH_VARIABLES = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME")
_CI_RUN_VARIABLES = ("GITHUB_RUN_ID", "CI_PIPELINE_ID")


class Checkout(Record, gc=False):
    """Where a command ran. Changes that were not committed leave no trace here."""

    commit: Annotated[str, Meta(pattern=_COMMIT)] | None = None
    branch: _Name | None = None
    ci_run: _Name | None = None  # shared by the jobs of one pipeline


def checkout_of(folder: Path) -> Checkout | None:
    """Describe the repository that holds `folder`, if there is one."""
    try:
        git = next(parent / ".git" for parent in (folder, *folder.parents) if (parent / ".git").exists())
        commit, branch = _read_head(git)
    except (StopIteration, OSError, ValueError):
        return None
    return Checkout(
        commit=commit if re.match(_COMMIT, commit) else None,
        branch=_name(branch or _first(_BRANCH_VARIABLES)),
        ci_run=_name(_first(_CI_RUN_VARIABLES)),
    )


def _read_head(git: Path) -> tuple[str, str]:
    """Return what HEAD resolves to, and its branch. Either is empty if there is none."""
    if git.is_file():  # a worktree or a submodule
        git = git.parent / _text(git).removeprefix("gitdir: ")
    head = _text(git / "HEAD")
    if not head.startswith("ref: "):
        return head, ""
    ref = head.removeprefix("ref: ")
    if ref == "refs/heads/.invalid":  # the refs are in a reftable
        return "", ""
    if (git / "commondir").is_file():
        git = git / _text(git / "commondir")
    return _resolve(git, ref), ref.removeprefix("refs/heads/")


def _resolve(git: Path, ref: str) -> str:
    if (git / ref).is_file():
        return _text(git / ref)
    packed = []
    if (git / "packed-refs").is_file():
        packed = _text(git / "packed-refs").splitlines()
    return next((line.partition(" ")[0] for line in packed if line.endswith(f" {ref}")), "")


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace").strip()


def _first(variables: tuple[str, ...]) -> str:
    return next(filter(None, map(os.environ.get, variables)), "")


def _name(text: str) -> str | None:
    return printable(text).encode(errors="replace").decode()[:MAX_NAME] or None
