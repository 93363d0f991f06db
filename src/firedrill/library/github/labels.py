"""These operations serve a repository's labels, and those on an issue."""

import re
from typing import Any, TypeAlias

from msgspec.structs import replace

from firedrill import Context
from firedrill.library._vendor import Object, present
from firedrill.library.github import views
from firedrill.library.github.api import ISSUE, REPO, WRITING, endpoint, invalid, not_found, paged
from firedrill.library.github.objects import GithubIssue, Label
from firedrill.library.github.store import Repo, readable_repo, writable_repo

LabelNames: TypeAlias = list[str | dict[str, Any]]  # of a whole label, only its name counts

_LABEL = REPO + "/labels/{name:path}"  # PyGithub does not escape the slash in area/billing


@endpoint("labels.list", "GET", f"{REPO}/labels", "NOT_FOUND")
def list_(ctx: Context, owner: str, repo: str, page: int = 1, per_page: int = 30) -> Object:
    """List a repository's labels."""
    return paged(readable_repo(ctx, owner, repo).labels.listing(), views.label, page, per_page)


@endpoint("labels.get", "GET", _LABEL, "NOT_FOUND")
def get(ctx: Context, owner: str, repo: str, name: str) -> Object:
    """Get a label."""
    return views.label(readable_repo(ctx, owner, repo).labels.get(name.lower()))


@endpoint("labels.create", "POST", f"{REPO}/labels", *WRITING, "VALIDATION_FAILED", status=201)
def create(
    ctx: Context, owner: str, repo: str, name: str, color: str = "ededed", description: str | None = None
) -> Object:
    """Create a label. `color` is six hex digits, without #."""
    found = writable_repo(ctx, owner, repo)
    return views.label(_add(found, Label(repository=found.name, name=name, color=color, description=description)))


@endpoint("labels.update", "PATCH", _LABEL, *WRITING, "VALIDATION_FAILED")
def update(
    ctx: Context,
    owner: str,
    repo: str,
    name: str,
    new_name: str | None = None,
    color: str | None = None,
    description: str | None = None,
) -> Object:
    """Rename or change a label."""
    found = writable_repo(ctx, owner, repo)
    old = found.labels.get(name.lower())
    new = replace(old, **present(name=new_name, color=color, description=description))
    if new.name.lower() == old.name.lower():
        found.labels.save(_checked(ctx, new))
    else:
        found.labels.delete(old)
        _add(found, new)
    _replace_label(found, old.name, [new.name])
    return views.label(new)


@endpoint("labels.delete", "DELETE", _LABEL, *WRITING, status=204)
def delete(ctx: Context, owner: str, repo: str, name: str) -> None:
    """Delete a label, and take it off every issue."""
    found = writable_repo(ctx, owner, repo)
    found.labels.delete(found.labels.get(name.lower()))
    _replace_label(found, name, [])


@endpoint("issues.list_labels", "GET", f"{ISSUE}/labels", "NOT_FOUND")
def list_on_issue(ctx: Context, owner: str, repo: str, issue_number: int, page: int = 1, per_page: int = 30) -> Object:
    """List an issue's labels."""
    found = readable_repo(ctx, owner, repo)
    return paged(views.labels_of(found, found.issue(issue_number)), dict, page, per_page)


@endpoint("issues.add_labels", "POST", f"{ISSUE}/labels", *WRITING, "VALIDATION_FAILED")
def add_to_issue(ctx: Context, owner: str, repo: str, issue_number: int, labels: LabelNames) -> list[Object]:
    """Add labels to an issue. Those that do not exist yet are created."""
    found = writable_repo(ctx, owner, repo)
    issue = found.issue(issue_number)
    return _set_labels(found, issue, labels_named(found, [*issue.labels, *labels]))


@endpoint("issues.set_labels", "PUT", f"{ISSUE}/labels", *WRITING, "VALIDATION_FAILED")
def set_on_issue(ctx: Context, owner: str, repo: str, issue_number: int, labels: LabelNames) -> list[Object]:
    """Replace an issue's labels."""
    found = writable_repo(ctx, owner, repo)
    return _set_labels(found, found.issue(issue_number), labels_named(found, labels))


@endpoint("issues.remove_label", "DELETE", ISSUE + "/labels/{name:path}", *WRITING)
def remove_from_issue(ctx: Context, owner: str, repo: str, issue_number: int, name: str) -> list[Object]:
    """Take one label off an issue."""
    found = writable_repo(ctx, owner, repo)
    issue = found.issue(issue_number)
    if (rest := _swapped(issue.labels, name, [])) == issue.labels:
        not_found(ctx, "Label does not exist")
    return _set_labels(found, issue, rest)


@endpoint("issues.remove_all_labels", "DELETE", f"{ISSUE}/labels", *WRITING, status=204)
def clear_issue(ctx: Context, owner: str, repo: str, issue_number: int) -> None:
    """Take every label off an issue."""
    found = writable_repo(ctx, owner, repo)
    _set_labels(found, found.issue(issue_number), [])


def labels_named(repo: Repo, given: LabelNames) -> list[str]:
    """Return their names as the repository spells them, once each. The missing ones are created."""
    names = [name if isinstance(name, str) else str(name.get("name") or "") for name in given]
    labels = (repo.labels.find(name.lower()) or _add(repo, Label(repository=repo.name, name=name)) for name in names)
    return list(dict.fromkeys(label.name for label in labels))


def _add(repo: Repo, label: Label) -> Label:
    if repo.labels.find(label.name.lower()):
        invalid(repo.ctx, "Label", "name", "already_exists")
    return repo.labels.add(_checked(repo.ctx, label))


def _checked(ctx: Context, label: Label) -> Label:
    if not 0 < len(label.name.strip()) <= 50:
        invalid(ctx, "Label", "name")
    if not re.fullmatch("[0-9A-Fa-f]{6}", label.color):
        invalid(ctx, "Label", "color")
    if len(label.description or "") > 100:
        invalid(ctx, "Label", "description")
    return label


def _set_labels(repo: Repo, issue: GithubIssue, names: list[str]) -> list[Object]:
    issue.labels = names
    return views.labels_of(repo, repo.touch(issue))


def _replace_label(repo: Repo, old: str, new: list[str]) -> None:
    for issue in list(repo.listing("all", f"label:{old.lower()}")):
        repo.save(replace(issue, labels=_swapped(issue.labels, old, new)))


def _swapped(names: list[str], old: str, new: list[str]) -> list[str]:
    swapped = []
    for name in names:
        if name.lower() == old.lower():
            swapped += new
        else:
            swapped.append(name)
    return swapped
