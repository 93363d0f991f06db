"""These classes say what is stored of repositories, and of their issues, labels and comments."""

from functools import cached_property
from typing import Annotated, Literal, TypeAlias, TypeVar

from msgspec import Meta, Struct

from firedrill import Context, Table
from firedrill.library._rows import Shelf, grouped, rows
from firedrill.library.github.api import not_found, now, tool

Moment: TypeAlias = Annotated[str, Meta(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z$")]
StateReason: TypeAlias = Literal["completed", "not_planned", "duplicate", "reopened"]

EPOCH = "1970-01-01T00:00:00Z"


class Repository(Struct):
    full_name: Annotated[str, Meta(pattern=r"^[^/]+/[^/]+$")]
    description: str | None = None
    private: bool = True
    archived: bool = False
    has_issues: bool = True
    default_branch: str = "main"
    collaborators: list[str] = []  # who can be assigned, besides the agent


class RepoItem(Struct, kw_only=True):
    repository: str

    @property
    def key(self) -> int | str:
        """Return what tells it from the others in its repository."""
        raise NotImplementedError


class AuthoredItem(RepoItem, kw_only=True):
    user: str = "ghost"
    created_at: Moment = EPOCH
    updated_at: Moment = EPOCH


class Label(RepoItem, kw_only=True):
    name: str
    color: str = "ededed"
    description: str | None = None

    @property
    def key(self) -> str:
        return self.name


class GithubIssue(AuthoredItem, kw_only=True):
    number: int
    title: str
    body: str | None = None
    state: Literal["open", "closed"] = "open"
    state_reason: StateReason | None = None
    labels: list[str] = []
    assignees: list[str] = []
    closed_at: Moment | None = None
    closed_by: str | None = None

    @property
    def key(self) -> int:
        return self.number


class Comment(AuthoredItem, kw_only=True):
    id: int
    issue_number: int
    body: str

    @property
    def key(self) -> int:
        return self.id


repositories = tool.table("repositories", Repository)
_issues = tool.table("issues", GithubIssue)
_labels = tool.table("labels", Label)
_comments = tool.table("comments", Comment)

P = TypeVar("P", bound=RepoItem)


def me(ctx: Context) -> str:
    return str(ctx.actor.attributes.get("github_login", "agent"))


class RepoItems(Shelf[P]):
    """Reads and writes one repository's issues, labels or comments, by number, name or id."""

    def __init__(self, ctx: Context, repository: str, table: Table[P]) -> None:
        super().__init__(ctx, table, repository.lower(), lambda part: f"{part.repository.lower()}/{_row_key(part.key)}")

    def named(self, key: int | str) -> P | None:
        return self.find(_row_key(key))

    def get(self, key: int | str) -> P:
        return self.named(key) or not_found(self._ctx)

    def last_number(self) -> int:
        just_now = me(self._ctx), now(self._ctx)
        return self.highest(
            lambda part: int(part.key),
            _row_key,
            lambda part: isinstance(part, AuthoredItem) and (part.user, part.created_at) == just_now,
        )


def _row_key(key: int | str) -> str:
    return key.lower() if isinstance(key, str) else f"{key:010}"


class Repo:
    """Gives one call a repository with its issues, labels and comments."""

    def __init__(self, ctx: Context, row: Repository) -> None:
        self.ctx = ctx
        self.row = row
        self.name = row.full_name
        self.issues = RepoItems(ctx, self.name, _issues)
        self.labels = RepoItems(ctx, self.name, _labels)
        self.comments = RepoItems(ctx, self.name, _comments)

    def comments_on(self, issue: GithubIssue) -> list[Comment]:
        return self._threads.get(issue.number, [])

    @cached_property
    def _threads(self) -> dict[object, list[Comment]]:
        return grouped(self.comments.all(), lambda one: one.issue_number)

    @cached_property
    def assignable(self) -> dict[str, str]:
        """Map the lower case of each login that can be assigned to its spelling."""
        return {login.lower(): login for login in sorted({*self.row.collaborators, me(self.ctx)})}

    def touch(self, issue: GithubIssue) -> GithubIssue:
        issue.updated_at = now(self.ctx)
        return self.issues.update(issue)


def readable_repo(ctx: Context, owner: str, repo: str) -> Repo:
    named = (row for row in rows(repositories, ctx) if row.full_name.lower() == f"{owner}/{repo}".lower())
    return Repo(ctx, next(named, None) or not_found(ctx))


def writable_repo(ctx: Context, owner: str, repo: str) -> Repo:
    found = readable_repo(ctx, owner, repo)
    if found.row.archived:
        ctx.fail("FORBIDDEN", "Repository was archived so is read-only.")
    return found
