"""This module declares GitHub's tables, and gives a call the rows of one repository."""

from collections.abc import Iterator
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, Generic, TypeVar

from firedrill import Context
from firedrill.library._vendor import Keyed
from firedrill.library.github import objects
from firedrill.library.github.api import Listing, not_found, now, tool
from firedrill.library.github.exports import from_api
from firedrill.library.github.objects import AnyIssue, AuthoredItem, GithubIssue, Pull, RepoItem, Repository

P = TypeVar("P", bound=RepoItem)
A = TypeVar("A", bound=AuthoredItem)


def me(ctx: Context) -> str:
    return str(ctx.actor.attributes.get("github_login", "agent"))


def in_repo(row: RepoItem) -> str:
    return row.repository.lower()


def _key_text(key: int | str) -> str:
    return key if isinstance(key, str) else f"{key:010}"


class RepoTable(Generic[P]):
    """Declares a table whose rows each belong to a repository. A new row's id is like `acme/shop/0000000002`."""

    def __init__(self, namespace: str, row_type: type[P]) -> None:
        self.table = tool.table(namespace, row_type, from_api=partial(from_api, row_type))
        self.keyed = Keyed(self.table, in_repo, lambda row: _key_text(row.key))
        self.by_parent = self.table.index(in_repo, lambda row: {None, row.parent}, order=attrgetter("key"))


class RepoItems(Generic[P]):
    """Reads and writes one repository's rows of a table, by number, name or id."""

    def __init__(self, ctx: Context, repository: str, table: RepoTable[P]) -> None:
        self._ctx = ctx
        self._repository = repository
        self._keyed = table.keyed
        self._by_parent = table.by_parent

    def find(self, key: int | str) -> P | None:
        return self._keyed.get(self._ctx, self._repository, _key_text(key))

    def get(self, key: int | str) -> P:
        return self.find(key) or not_found(self._ctx)

    def rows(self, **window: Any) -> Iterator[P]:
        """Yield the rows in the order of their keys."""
        return self._by_parent.rows(self._ctx, self._repository, None, **window)

    def listing(self, parent: int | None = None) -> Listing[P]:
        """Return all the rows, or those of one issue or pull request."""
        return Listing(self._ctx, [self._by_parent], self._repository, parent, key=attrgetter("key"))

    def last_number(self) -> int:
        return next((int(row.key) for row in self.rows(reverse=True)), 0)

    def new_id(self) -> int:
        # The gap keeps the id of a row that was just deleted from coming back.
        return self.last_number() + self._ctx.random.next_integer(1, 10_000)

    def add(self, row: P) -> P:
        return self._keyed.add(self._ctx, row)

    def save(self, row: P) -> P:
        return self._keyed.save(self._ctx, row)

    def delete(self, row: P) -> None:
        self._keyed.delete(self._ctx, row)


def as_pull(issue: GithubIssue) -> Pull | None:
    if isinstance(issue, Pull):
        return issue
    if issue.is_pull:
        raise NotImplementedError(f"#{issue.number} has no branches. Add what /pulls returns for it to github.pulls.")
    return None


def facets(issue: GithubIssue) -> set[str]:
    """Return each filter of a list that an issue passes. Every issue passes the empty one."""
    assignees = [*issue.assignees, "*"] if issue.assignees else ["none"]
    found = {"", f"author:{issue.user}", *(f"label:{name}" for name in issue.labels)}
    found = {facet.lower() for facet in found.union(f"assignee:{login}" for login in assignees)}
    if isinstance(issue, Pull):
        found |= {f"head:{issue.head}", f"base:{issue.base}"}
    return found


repositories = Keyed(
    tool.table("repositories", Repository, from_api=partial(from_api, Repository)), lambda row: row.full_name.lower()
)
ISSUES = RepoTable("issues", GithubIssue)
PULLS = RepoTable("pulls", Pull)
COMMENTS = RepoTable("comments", objects.Comment)
REVIEWS = RepoTable("reviews", objects.Review)
REVIEW_COMMENTS = RepoTable("review_comments", objects.ReviewComment)
LABELS = RepoTable("labels", objects.Label)
RELEASES = RepoTable("releases", objects.Release)
BRANCHES = RepoTable("branches", objects.Branch)
FILES = RepoTable("files", objects.File)
COMMITS = RepoTable("commits", objects.Commit)
STAGED = RepoTable("staged_objects", objects.StagedObject)

_ORDERS = {name: attrgetter(f"{name}_at", "number") for name in ("created", "updated")}
_TABLES_OF_ISSUES: list[RepoTable[Any]] = [PULLS, ISSUES]
_LISTS = {
    name: [one.table.index(in_repo, lambda row: ["all", row.state], facets, order=order) for one in _TABLES_OF_ISSUES]
    for name, order in _ORDERS.items()
}
_PULLS_AS_ISSUES = ISSUES.table.index(in_repo, lambda row: row.is_pull)


class Repo:
    """Gives one call a repository with all that is in it."""

    def __init__(self, ctx: Context, row: Repository) -> None:
        self.ctx = ctx
        self.row = row
        self.name = row.full_name
        self.id = row.full_name.lower()
        self.issues = RepoItems(ctx, self.id, ISSUES)
        self.pulls = RepoItems(ctx, self.id, PULLS)
        self.comments = RepoItems(ctx, self.id, COMMENTS)
        self.reviews = RepoItems(ctx, self.id, REVIEWS)
        self.review_comments = RepoItems(ctx, self.id, REVIEW_COMMENTS)
        self.labels = RepoItems(ctx, self.id, LABELS)
        self.releases = RepoItems(ctx, self.id, RELEASES)
        self.branches = RepoItems(ctx, self.id, BRANCHES)
        self.files = RepoItems(ctx, self.id, FILES)
        self.commits = RepoItems(ctx, self.id, COMMITS)
        self.staged = RepoItems(ctx, self.id, STAGED)

    @cached_property
    def assignable(self) -> dict[str, str]:
        """Map the lower case of each login that can be assigned to its spelling."""
        return {login.lower(): login for login in sorted({*self.row.collaborators, me(self.ctx)})}

    def find_issue(self, number: int) -> GithubIssue | None:
        """Return an issue or a pull request, since GitHub counts both as issues."""
        return self.pulls.find(number) or self.issues.find(number)

    def issue(self, number: int) -> GithubIssue:
        return self.find_issue(number) or not_found(self.ctx)

    def pull(self, number: int) -> Pull:
        return as_pull(self.issue(number)) or not_found(self.ctx)

    def next_number(self) -> int:
        return max(self.issues.last_number(), self.pulls.last_number()) + 1

    def listing(
        self, state: str, facet: str = "", order: str = "created", *, reverse: bool = False, only_pulls: bool = False
    ) -> Listing[Any] | list[Any]:
        """Return the issues and pull requests in a state, which may be "all", that have one of the `facets`."""
        indexes = _LISTS[order][:1] if only_pulls else _LISTS[order]
        found: Listing[Any] = Listing(self.ctx, indexes, self.id, state, facet, key=_ORDERS[order], reverse=reverse)
        if only_pulls or not any(self.pulls.find(one.number) for one in self.pulls_as_issues()):
            return found
        return [one for one in found if not (one.pull_request and self.pulls.find(one.number))]  # exported twice

    def pulls_as_issues(self) -> Iterator[GithubIssue]:
        """Yield the pull requests that came with an export of issues."""
        return _PULLS_AS_ISSUES.rows(self.ctx, self.id, True)

    def open_pulls(self, facet: str) -> list[Pull]:
        return list(self.listing("open", facet, only_pulls=True))

    def save(self, issue: AnyIssue) -> AnyIssue:
        table: RepoItems[Any] = self.pulls if isinstance(issue, Pull) else self.issues
        table.save(issue)
        return issue

    def touch(self, issue: AnyIssue) -> AnyIssue:
        issue.updated_at = now(self.ctx)
        return self.save(issue)

    def editable(self, item: A) -> A:
        """Return an item that is the caller's own, or that write access lets it change."""
        if item.user != me(self.ctx):
            self.require_push()
        return item

    def require_push(self) -> None:
        if not self.row.can_push:
            self.ctx.fail("FORBIDDEN", "Must have push access to repository")


def readable_repo(ctx: Context, owner: str, repo: str) -> Repo:
    return Repo(ctx, repositories.get(ctx, f"{owner}/{repo}".lower()) or not_found(ctx))


def live_repo(ctx: Context, owner: str, repo: str) -> Repo:
    """Return a repository in which anyone may open an issue, comment or review."""
    found = readable_repo(ctx, owner, repo)
    if found.row.archived:
        ctx.fail("FORBIDDEN", "Repository was archived so is read-only.")
    return found


def writable_repo(ctx: Context, owner: str, repo: str) -> Repo:
    found = live_repo(ctx, owner, repo)
    found.require_push()
    return found
