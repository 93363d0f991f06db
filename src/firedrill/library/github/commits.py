"""These operations list, show and compare commits."""

import re
from functools import partial

from firedrill import Context
from firedrill.library._vendor import Object
from firedrill.library.github import code_views, diffs, views
from firedrill.library.github.api import REPO, endpoint, instant, is_since, not_found, paged
from firedrill.library.github.contents import Media, refuse_media
from firedrill.library.github.git import Git, Tree
from firedrill.library.github.objects import Change, Commit
from firedrill.library.github.store import readable_repo

_OTHER_ENDPOINTS = "/(status|statuses|check-runs|check-suites|comments|pulls|branches-where-head)$"


@endpoint("commits.list", "GET", f"{REPO}/commits", "NOT_FOUND")
def list_(
    ctx: Context,
    owner: str,
    repo: str,
    sha: str | None = None,
    path: str = "",
    author: str | None = None,
    since: str | None = None,
    until: str | None = None,
    page: int = 1,
    per_page: int = 30,
) -> Object:
    """List the commits of the branch or commit `sha`, newest first."""
    git = Git(readable_repo(ctx, owner, repo))
    found = [
        commit
        for commit in git.history(git.sha_of(sha))
        if is_since(commit.created_at, since)
        and (not until or instant(commit.created_at) <= instant(until))
        and (not author or author.lower() in (commit.user.lower(), commit.author and commit.author.email.lower()))
        and (not path or _touches(git, commit, path.strip("/")))
    ]
    return paged(found, partial(code_views.commit, git.repo), page, per_page)


def _changes(git: Git, commit: Commit) -> list[Change]:
    if commit.parents:
        return commit.changes
    return [Change(path, None, blob) for path, blob in Tree(git, commit.sha).files()]


def _touches(git: Git, commit: Commit, path: str) -> bool:
    is_merge = len(commit.parents) > 1
    return not is_merge and any(f"{change.path}/".startswith(f"{path}/") for change in _changes(git, commit))


@endpoint("commits.get", "GET", REPO + "/commits/{ref:path}", "NOT_FOUND", "VALIDATION_FAILED")
def get(
    ctx: Context, owner: str, repo: str, ref: str, media: Media = None, page: int = 1, per_page: int = 300
) -> Object:
    """Get a commit with the files that it changed, which are all on the first page."""
    git = Git(readable_repo(ctx, owner, repo))
    if not (sha := git.resolve(ref)):
        if other := re.search(_OTHER_ENDPOINTS, ref):
            raise NotImplementedError(f"Reading a commit's {other[1]} is not covered.")
        ctx.fail("VALIDATION_FAILED", f"No commit found for SHA: {ref}")
    refuse_media(media, "raw", "diff", "sha")
    if media == "sha":
        return code_views.raw(sha)
    commit = git.commit(sha)
    changes = _changes(git, commit)
    if media == "diff":
        return code_views.raw(diffs.diff(changes))
    counts = code_views.line_counts(changes)
    files = [code_views.changed_file(git.repo, sha, change) for change in changes if page <= 1]
    return code_views.commit(git.repo, commit) | {"stats": counts | {"total": sum(counts.values())}, "files": files}


@endpoint("commits.compare", "GET", REPO + "/compare/{basehead:path}", "NOT_FOUND")
def compare(
    ctx: Context, owner: str, repo: str, basehead: str, media: Media = None, page: int = 1, per_page: int = 250
) -> Object:
    """Show what one branch or commit adds to another, all on the first page. `basehead` is like main...fix."""
    git = Git(readable_repo(ctx, owner, repo))
    if len(refs := basehead.split("...")) != 2:
        not_found(ctx)
    base, head = (git.sha_of(git.own_ref(ref)) for ref in refs)
    fork = git.merge_base(base, head)
    changes = git.difference(fork, head)
    refuse_media(media, "raw", "diff")
    if media == "diff":
        return code_views.raw(diffs.diff(changes))
    ahead = git.commits_between(base, head)
    behind = git.commits_between(head, base)
    show = partial(code_views.commit, git.repo)
    url = f"/repos/{git.repo.name}/compare/{basehead}"
    return (
        {
            "status": _status(ahead, behind),
            "ahead_by": len(ahead),
            "behind_by": len(behind),
            "total_commits": len(ahead),
        }
        | {"base_commit": show(git.commit(base)), "merge_base_commit": show(git.commit(fork))}
        | {"commits": [show(commit) for commit in ahead if page <= 1]}
        | {"files": [code_views.changed_file(git.repo, head, change) for change in changes if page <= 1]}
        | {"url": url, "diff_url": f"{url}?media=diff", "patch_url": f"{url}?media=patch"}
        | dict.fromkeys(["html_url", "permalink_url"], f"{views.SITE}/{git.repo.name}/compare/{basehead}")
    )


def _status(ahead: list[Commit], behind: list[Commit]) -> str:
    if ahead and behind:
        return "diverged"
    if ahead:
        return "ahead"
    return "behind" if behind else "identical"
