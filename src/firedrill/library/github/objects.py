"""These classes are the rows of GitHub's tables."""

from hashlib import sha1
from typing import Annotated, Literal, TypeAlias, TypeVar

from msgspec import Meta, Struct

from firedrill import Untrusted
from firedrill.library._text import Encoding, as_bytes

Moment: TypeAlias = Annotated[str, Meta(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z$")]
StateReason: TypeAlias = Literal["completed", "not_planned", "duplicate", "reopened"]
MergeMethod: TypeAlias = Literal["merge", "squash", "rebase"]
ReviewState: TypeAlias = Literal["APPROVED", "CHANGES_REQUESTED", "COMMENTED", "DISMISSED", "PENDING"]
Side: TypeAlias = Literal["LEFT", "RIGHT"]
FreeText: TypeAlias = Annotated[str, Untrusted]

EPOCH = "1970-01-01T00:00:00Z"


class Repository(Struct):
    full_name: Annotated[str, Meta(pattern=r"^[^/]+/[^/]+$")]
    description: str | None = None
    private: bool = True
    archived: bool = False
    has_issues: bool = True
    default_branch: str = "main"
    collaborators: list[str] = []  # who can be assigned or asked for a review, besides the agent
    can_push: bool = True  # whether the agent has write access


class RepoItem(Struct, kw_only=True):
    repository: str

    @property
    def key(self) -> int | str:
        """Return what tells it from the others in its repository."""
        raise NotImplementedError

    @property
    def parent(self) -> int | None:
        """Return the number of the issue or pull request that it belongs to."""
        return None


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
        return self.name.lower()


class PullMark(Struct):
    merged_at: Moment | None = None


class GithubIssue(AuthoredItem, kw_only=True):
    number: int
    title: FreeText
    body: Annotated[str | None, Untrusted] = None
    state: Literal["open", "closed"] = "open"
    state_reason: StateReason | None = None
    labels: list[str] = []
    assignees: list[str] = []
    closed_at: Moment | None = None
    closed_by: str | None = None
    pull_request: PullMark | None = None  # in an export of issues, which has pull requests without their branches

    @property
    def is_pull(self) -> bool:
        return isinstance(self, Pull) or self.pull_request is not None

    @property
    def key(self) -> int:
        return self.number


AnyIssue = TypeVar("AnyIssue", bound=GithubIssue)


class Pull(GithubIssue, kw_only=True):
    head: str
    base: str
    draft: bool = False
    requested_reviewers: list[str] = []
    merged: bool = False
    merged_at: Moment | None = None
    merged_by: str | None = None
    merge_method: MergeMethod | None = None
    merge_commit_sha: str | None = None
    approved_by: list[str] = []  # at the moment when it was merged
    # Where its branches were when it was merged, or when one was deleted.
    head_sha: str | None = None
    base_sha: str | None = None

    def __post_init__(self) -> None:
        if self.merged:
            self.state = "closed"


class Comment(AuthoredItem, kw_only=True):
    id: int
    issue_number: int
    body: FreeText

    @property
    def key(self) -> int:
        return self.id

    @property
    def parent(self) -> int:
        return self.issue_number


class PullItem(AuthoredItem, kw_only=True):
    id: int
    pull_number: int
    commit_id: str | None = None

    @property
    def key(self) -> int:
        return self.id

    @property
    def parent(self) -> int:
        return self.pull_number


class Review(PullItem, kw_only=True):
    state: ReviewState
    body: FreeText = ""


class ReviewComment(PullItem, kw_only=True):
    path: str
    body: FreeText
    line: int | None = None  # None: on the whole file
    side: Side = "RIGHT"
    start_line: int | None = None
    in_reply_to_id: int | None = None
    pull_request_review_id: int | None = None


class Release(AuthoredItem, kw_only=True):
    tag_name: str
    name: str | None = None
    body: Annotated[str | None, Untrusted] = None
    draft: bool = False
    prerelease: bool = False

    @property
    def key(self) -> str:
        return self.tag_name


class Blob(Struct, frozen=True):
    content: str
    encoding: Encoding = "utf-8"

    @property
    def data(self) -> bytes:
        return as_bytes(self.content, self.encoding)

    @property
    def sha(self) -> str:
        """Return the id that git gives this content."""
        data = self.data
        return sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


class File(RepoItem, kw_only=True):
    branch: str
    path: str
    content: FreeText = ""
    encoding: Encoding = "utf-8"

    @property
    def key(self) -> str:
        return f"{self.branch}:{self.path}"

    @property
    def blob(self) -> Blob:
        return Blob(self.content, self.encoding)


class Branch(RepoItem, kw_only=True):
    name: str
    sha: str | None = None
    protected: bool = False  # against being deleted, or pushed to with force
    required_approvals: int = 0  # with any, only a pull request can change it
    without: list[str] = []  # the default branch's files that a starting branch has deleted
    first_sha: str | None = None  # where it was at first, once the agent has made or moved it

    @property
    def key(self) -> str:
        return self.name

    @property
    def is_protected(self) -> bool:
        return self.protected or self.required_approvals > 0


class Change(Struct):
    path: str
    before: Blob | None = None  # None: there was no such file
    after: Blob | None = None


class Signature(Struct):
    name: str
    email: str
    date: str | None = None


class Commit(RepoItem, kw_only=True):
    sha: str
    message: FreeText
    user: str = "ghost"
    created_at: Moment = EPOCH
    parents: list[str] = []
    changes: list[Change] = []  # since its first parent
    author: Signature | None = None  # where one was named
    committer: Signature | None = None

    @property
    def key(self) -> str:
        return self.sha


class StagedObject(RepoItem, kw_only=True):
    """Holds a blob, or a tree that differs by `files` from that of the commit `base`, made for a later commit."""

    sha: str
    blob: Blob | None = None
    base: str | None = None
    files: dict[str, Blob | None] = {}

    @property
    def key(self) -> str:
        return self.sha
