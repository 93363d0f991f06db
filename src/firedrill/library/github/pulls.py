"""These operations open, read and edit pull requests."""

from functools import partial
from typing import Literal

from firedrill import Context
from firedrill.library._vendor import Object, patched, present
from firedrill.library.github import code_views, diffs, views
from firedrill.library.github.api import PULL, REPO, WRITING, endpoint, invalid, now, paged, refuse
from firedrill.library.github.contents import Media, refuse_media
from firedrill.library.github.git import Git
from firedrill.library.github.issues import Sort, checked, matching, set_state
from firedrill.library.github.merging import applied, changes_between, ends, why_blocked
from firedrill.library.github.objects import Pull
from firedrill.library.github.store import live_repo, me, readable_repo


@endpoint("pulls.create", "POST", f"{REPO}/pulls", *WRITING, "VALIDATION_FAILED", status=201)
def create(
    ctx: Context,
    owner: str,
    repo: str,
    title: str,
    head: str,
    base: str,
    body: str | None = None,
    draft: bool = False,
    maintainer_can_modify: bool = True,
) -> Object:
    """Open a pull request from the branch `head` to the branch `base`."""
    git = Git(live_repo(ctx, owner, repo))
    head, base = git.own_ref(head), git.own_ref(base)
    number = git.repo.next_number()
    pull = Pull(repository=git.repo.name, number=number, title=title, body=body, head=head, base=base)
    pull.draft = draft
    pull.user = me(ctx)
    pull.created_at = now(ctx)
    _check_branches(git, pull)
    return _shown_fully(git, git.repo.touch(checked(ctx, pull)))


def _check_branches(git: Git, pull: Pull) -> None:
    base = git.head(pull.base) or invalid(git.ctx, "PullRequest", "base")
    head = git.head(pull.head) or invalid(git.ctx, "PullRequest", "head")
    same_head = git.repo.open_pulls(f"head:{pull.head}")
    if any(other.base == pull.base and other.number != pull.number for other in same_head):
        owner = git.repo.name.partition("/")[0]
        refuse(git.ctx, "PullRequest", f"A pull request already exists for {owner}:{pull.head}.")
    if not git.commits_between(base, head):
        refuse(git.ctx, "PullRequest", f"No commits between {pull.base} and {pull.head}")


@endpoint("pulls.get", "GET", PULL, "NOT_FOUND")
def get(ctx: Context, owner: str, repo: str, pull_number: int, media: Media = None) -> Object:
    """Get a pull request or, if `media` is diff, its diff."""
    git = Git(readable_repo(ctx, owner, repo))
    pull = git.repo.pull(pull_number)
    refuse_media(media, "raw", "diff")
    if media == "diff":
        return code_views.raw(diffs.diff(changes_between(git, *ends(git, pull))))
    return _shown_fully(git, pull)


@endpoint("pulls.update", "PATCH", PULL, *WRITING, "VALIDATION_FAILED")
def update(
    ctx: Context,
    owner: str,
    repo: str,
    pull_number: int,
    title: str | None = None,
    body: str | None = None,
    state: Literal["open", "closed"] | None = None,
    base: str | None = None,
    maintainer_can_modify: bool = True,
) -> Object:
    """Edit, close or reopen a pull request."""
    git = Git(live_repo(ctx, owner, repo))
    old = git.repo.editable(git.repo.pull(pull_number))
    pull = patched(old, present(title=title, body=body, base=base))
    set_state(ctx, pull, state)
    if pull.base != old.base:
        if pull.state == "closed":
            refuse(ctx, "PullRequest", "Cannot change the base branch of a closed pull request.")
        _check_branches(git, pull)
    return _shown_fully(git, git.repo.touch(checked(ctx, pull)))


@endpoint("pulls.list", "GET", f"{REPO}/pulls", "NOT_FOUND")
def list_(
    ctx: Context,
    owner: str,
    repo: str,
    state: Literal["open", "closed", "all"] = "open",
    head: str = "",
    base: str = "",
    sort: Literal["created", "updated", "popularity", "long-running"] = "created",
    direction: Literal["asc", "desc"] | None = None,
    page: int = 1,
    per_page: int = 30,
) -> Object:
    """List pull requests. `head` is like acme:fix; as on GitHub, a branch's name alone filters nothing."""
    git = Git(readable_repo(ctx, owner, repo))
    if sort == "long-running":
        raise NotImplementedError("Sorting by long-running is not covered.")
    for listed in git.repo.pulls_as_issues():
        if state in ("all", listed.state):
            git.repo.pull(listed.number)  # raises unless it has its own row too
    wanted = [f"head:{git.own_ref(head)}"] if ":" in head else []
    if base:
        wanted.append(f"base:{base}")
    order: Sort = "comments" if sort == "popularity" else sort
    reverse = direction == "desc" if direction else sort == "created"
    found = matching(git.repo, state, wanted, None, order, reverse=reverse, only_pulls=True)
    return paged(found, partial(shown, git), page, per_page)


@endpoint("pulls.list_commits", "GET", f"{PULL}/commits", "NOT_FOUND")
def list_commits(ctx: Context, owner: str, repo: str, pull_number: int, page: int = 1, per_page: int = 30) -> Object:
    """List a pull request's commits, oldest first."""
    git = Git(readable_repo(ctx, owner, repo))
    commits = git.commits_between(*ends(git, git.repo.pull(pull_number)))
    return paged(commits, partial(code_views.commit, git.repo), page, per_page)


@endpoint("pulls.list_files", "GET", f"{PULL}/files", "NOT_FOUND")
def list_files(ctx: Context, owner: str, repo: str, pull_number: int, page: int = 1, per_page: int = 30) -> Object:
    """List the files that a pull request changes, each with its patch."""
    git = Git(readable_repo(ctx, owner, repo))
    base, head = ends(git, git.repo.pull(pull_number))
    return paged(changes_between(git, base, head), partial(code_views.changed_file, git.repo, head), page, per_page)


def shown(git: Git, pull: Pull) -> Object:
    return code_views.pull(git.repo, pull, *ends(git, pull))


def _shown_fully(git: Git, pull: Pull) -> Object:
    base, head = ends(git, pull)
    changes = changes_between(git, base, head)
    mergeable = None
    state = "unknown"
    if pull.state == "open":
        mergeable = applied(git, base, changes) is not None
        states = {"dirty": not mergeable, "draft": pull.draft, "blocked": why_blocked(git, pull)}
        state = next((name for name, holds in states.items() if holds), "clean")
    counts = {name: len(getattr(git.repo, name).listing(pull.number)) for name in ("comments", "review_comments")}
    return (
        shown(git, pull)
        | {"merged": pull.merged, "merged_by": views.user(pull.merged_by) if pull.merged_by else None}
        | {"mergeable": mergeable, "mergeable_state": state, "maintainer_can_modify": False}
        | {"commits": len(git.commits_between(base, head)), "changed_files": len(changes)}
        | code_views.line_counts(changes)
        | counts
    )
