"""These operations serve issues, with their assignees and comments."""

from functools import partial
from itertools import takewhile
from typing import Any, Literal, TypeAlias

from msgspec import UNSET, UnsetType

from firedrill import Context
from firedrill.library._vendor import Object, present
from firedrill.library.github import views
from firedrill.library.github.api import (
    ISSUE,
    REPO,
    WRITING,
    Listing,
    endpoint,
    invalid,
    is_since,
    not_found,
    now,
    paged,
    refuse,
)
from firedrill.library.github.labels import LabelNames, labels_named
from firedrill.library.github.objects import AnyIssue, Comment, GithubIssue, Pull, StateReason
from firedrill.library.github.store import Repo, facets, live_repo, me, readable_repo, writable_repo

Sort: TypeAlias = Literal["created", "updated", "comments"]

_MAX_BODY = 65_536
_COMMENT = REPO + "/issues/comments/{comment_id}"
_MAX_TITLE = 256
_MAX_ASSIGNEES = 10


@endpoint("issues.create", "POST", f"{REPO}/issues", *WRITING, "VALIDATION_FAILED", "ISSUES_DISABLED", status=201)
def create(
    ctx: Context,
    owner: str,
    repo: str,
    title: str | int,
    body: str | None = None,
    labels: LabelNames | None = None,
    assignees: list[str] | None = None,
    assignee: str | None = None,
) -> Object:
    """Open an issue. Labels that do not exist yet are created."""
    found = live_repo(ctx, owner, repo)
    if not found.row.has_issues:
        ctx.fail("ISSUES_DISABLED", "Issues has been disabled in this repository.")
    issue = GithubIssue(repository=found.name, number=found.next_number(), title=str(title), body=body)
    issue.user = me(ctx)
    issue.created_at = now(ctx)
    issue.updated_at = now(ctx)
    if found.row.can_push:  # else GitHub drops them without an error
        issue.labels = labels_named(found, labels or [])
        issue.assignees = _assignees(found, [*filter(None, [assignee]), *(assignees or [])])
    return views.issue(found, found.issues.add(checked(ctx, issue)))


@endpoint("issues.get", "GET", ISSUE, "NOT_FOUND")
def get(ctx: Context, owner: str, repo: str, issue_number: int) -> Object:
    """Get an issue."""
    found = readable_repo(ctx, owner, repo)
    return views.issue(found, found.issue(issue_number))


@endpoint("issues.update", "PATCH", ISSUE, *WRITING, "VALIDATION_FAILED")
def update(
    ctx: Context,
    owner: str,
    repo: str,
    issue_number: int,
    title: str | int | None = None,
    body: str | UnsetType | None = UNSET,
    state: Literal["open", "closed"] | None = None,
    state_reason: StateReason | None = None,
    labels: LabelNames | None = None,
    assignees: list[str] | None = None,
) -> Object:
    """Edit, close or reopen an issue. `labels` and `assignees` replace those that it has."""
    found = live_repo(ctx, owner, repo)
    issue = found.editable(found.issue(issue_number))
    if title is not None:
        issue.title = str(title)
    if body is not UNSET:
        issue.body = body
    if labels is not None and found.row.can_push:
        issue.labels = labels_named(found, labels)
    if assignees is not None and found.row.can_push:
        issue.assignees = _assignees(found, assignees)
    set_state(ctx, issue, state, state_reason)
    return views.issue(found, found.touch(checked(ctx, issue)))


def set_state(
    ctx: Context, issue: GithubIssue, state: Literal["open", "closed"] | None, reason: StateReason | None = None
) -> None:
    if state == "open" and isinstance(issue, Pull) and (issue.merged or issue.head_sha):
        refuse(ctx, "PullRequest", "state cannot be changed. It was merged, or its branch was deleted.")
    if state == "closed" and issue.state == "open":
        issue.state_reason = reason or "completed"
        issue.closed_at = now(ctx)
        issue.closed_by = me(ctx)
    elif state == "open" and issue.state == "closed":
        issue.state_reason = "reopened"
        issue.closed_at = None
    issue.state = state or issue.state


def _assignees(repo: Repo, logins: list[str]) -> list[str]:
    assignable = repo.assignable
    for place, login in enumerate(logins):
        if login.lower() not in assignable or place >= _MAX_ASSIGNEES:
            invalid(repo.ctx, "Issue", "assignees", value=login)
    return list(dict.fromkeys(assignable[login.lower()] for login in logins))


def checked(ctx: Context, issue: AnyIssue) -> AnyIssue:
    if not issue.title.strip():
        invalid(ctx, "Issue", "title", "missing_field")
    if len(issue.title) > _MAX_TITLE or len(issue.body or "") > _MAX_BODY:
        too_long = "title" if len(issue.title) > _MAX_TITLE else "body"
        invalid(ctx, "Issue", too_long)
    return issue


@endpoint("issues.list", "GET", f"{REPO}/issues", "NOT_FOUND")
def list_(
    ctx: Context,
    owner: str,
    repo: str,
    state: Literal["open", "closed", "all"] = "open",
    labels: str = "",
    assignee: str | None = None,
    creator: str | None = None,
    since: str | None = None,
    sort: Sort = "created",
    direction: Literal["asc", "desc"] = "desc",
    page: int = 1,
    per_page: int = 30,
) -> Object:
    """List issues and pull requests. `labels` is names joined by commas. `assignee` is a login, `none` or `*`."""
    found = readable_repo(ctx, owner, repo)
    wanted = [f"label:{name.strip()}".lower() for name in labels.split(",") if name]
    wanted += [f"{name}:{login}".lower() for name, login in present(assignee=assignee, author=creator).items()]
    issues = matching(found, state, wanted, since, sort, reverse=direction == "desc")
    return paged(issues, lambda issue: views.issue(found, issue), page, per_page)


def matching(
    repo: Repo, state: str, wanted: list[str], since: str | None, sort: Sort, *, reverse: bool, only_pulls: bool = False
) -> Listing[Any] | list[Any]:
    """Return the issues that have all the `wanted` facets. An index answers for the rarest, and the rest filter."""
    listing = partial(repo.listing, state, only_pulls=only_pulls)
    if len(wanted) <= 1 and not since and sort != "comments":
        return listing("".join(wanted), sort, reverse=reverse)
    candidates = min((listing(facet, "updated", reverse=True) for facet in wanted or [""]), key=len)
    recent = takewhile(lambda issue: is_since(issue.updated_at, since), candidates)
    found = [issue for issue in recent if facets(issue).issuperset(wanted)]
    return sorted(found, key=lambda issue: rank(repo, issue, sort), reverse=reverse)


def rank(repo: Repo, issue: GithubIssue, sort: Sort) -> tuple[int | str, int]:
    if sort == "comments":
        return len(repo.comments.listing(issue.number)), issue.number
    return getattr(issue, f"{sort}_at"), issue.number


@endpoint("assignees.list", "GET", f"{REPO}/assignees", "NOT_FOUND")
def list_assignees(ctx: Context, owner: str, repo: str, page: int = 1, per_page: int = 30) -> Object:
    """List those who can be assigned in a repository."""
    return paged(list(readable_repo(ctx, owner, repo).assignable.values()), views.user, page, per_page)


@endpoint("assignees.check", "GET", REPO + "/assignees/{assignee}", "NOT_FOUND", status=204)
def check_assignee(ctx: Context, owner: str, repo: str, assignee: str) -> None:
    """Succeed if this user can be assigned."""
    if assignee.lower() not in readable_repo(ctx, owner, repo).assignable:
        not_found(ctx)


@endpoint("issues.add_assignees", "POST", f"{ISSUE}/assignees", *WRITING, status=201)
def add_assignees(ctx: Context, owner: str, repo: str, issue_number: int, assignees: list[str]) -> Object:
    """Assign more people to an issue. As on GitHub, those who cannot be assigned are left out without an error."""
    found = writable_repo(ctx, owner, repo)
    issue = found.issue(issue_number)
    added = filter(None, map(found.assignable.get, map(str.lower, assignees)))
    issue.assignees = list(dict.fromkeys([*issue.assignees, *added]))[:_MAX_ASSIGNEES]
    return views.issue(found, found.touch(issue))


@endpoint("issues.remove_assignees", "DELETE", f"{ISSUE}/assignees", *WRITING)
def remove_assignees(ctx: Context, owner: str, repo: str, issue_number: int, assignees: list[str]) -> Object:
    """Take people off an issue."""
    found = writable_repo(ctx, owner, repo)
    issue = found.issue(issue_number)
    issue.assignees = [login for login in issue.assignees if login.lower() not in map(str.lower, assignees)]
    return views.issue(found, found.touch(issue))


@endpoint("comments.list", "GET", f"{ISSUE}/comments", "NOT_FOUND")
def list_comments(
    ctx: Context, owner: str, repo: str, issue_number: int, since: str | None = None, page: int = 1, per_page: int = 30
) -> Object:
    """List an issue's comments, oldest first."""
    found = readable_repo(ctx, owner, repo)
    comments = found.comments.listing(found.issue(issue_number).number)
    recent = [one for one in comments if is_since(one.updated_at, since)] if since else comments
    return paged(recent, lambda comment: views.comment(found, comment), page, per_page)


@endpoint("comments.create", "POST", f"{ISSUE}/comments", *WRITING, "VALIDATION_FAILED", status=201)
def create_comment(ctx: Context, owner: str, repo: str, issue_number: int, body: str) -> Object:
    """Comment on an issue or a pull request."""
    found = live_repo(ctx, owner, repo)
    found.touch(found.issue(issue_number))
    id = found.comments.new_id()
    comment = Comment(repository=found.name, id=id, issue_number=issue_number, body=body, user=me(ctx))
    comment.created_at = now(ctx)
    return views.comment(found, found.comments.add(_written(ctx, comment)))


@endpoint("comments.get", "GET", _COMMENT, "NOT_FOUND")
def get_comment(ctx: Context, owner: str, repo: str, comment_id: int) -> Object:
    """Get a comment."""
    found = readable_repo(ctx, owner, repo)
    return views.comment(found, found.comments.get(comment_id))


@endpoint("comments.update", "PATCH", _COMMENT, *WRITING, "VALIDATION_FAILED")
def update_comment(ctx: Context, owner: str, repo: str, comment_id: int, body: str) -> Object:
    """Edit a comment."""
    found = live_repo(ctx, owner, repo)
    comment = found.editable(found.comments.get(comment_id))
    comment.body = body
    return views.comment(found, found.comments.save(_written(ctx, comment)))


@endpoint("comments.delete", "DELETE", _COMMENT, *WRITING, status=204)
def delete_comment(ctx: Context, owner: str, repo: str, comment_id: int) -> None:
    """Delete a comment."""
    found = live_repo(ctx, owner, repo)
    found.comments.delete(found.editable(found.comments.get(comment_id)))


def _written(ctx: Context, comment: Comment) -> Comment:
    if not comment.body.strip() or len(comment.body) > _MAX_BODY:
        invalid(ctx, "IssueComment", "body", "unprocessable")
    comment.updated_at = now(ctx)
    return comment
