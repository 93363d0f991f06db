"""These operations merge pull requests and branches."""

import re

from firedrill import Context
from firedrill.library._vendor import Object
from firedrill.library.github import code_views, diffs
from firedrill.library.github.api import PULL, REPO, WRITING, endpoint, not_found, now
from firedrill.library.github.git import Files, Git, Tree, after
from firedrill.library.github.issues import set_state
from firedrill.library.github.objects import Change, MergeMethod, Pull
from firedrill.library.github.store import Repo, me, readable_repo, writable_repo


def ends(git: Git, pull: Pull) -> tuple[str, str]:
    """Return the shas of a pull request's base and head. A starting one with no branch changes nothing."""
    base = pull.base_sha or git.head(pull.base) or git.default_head
    return base, pull.head_sha or git.head(pull.head) or base


def changes_between(git: Git, base: str, head: str) -> list[Change]:
    return git.difference(git.merge_base(base, head), head)


def applied(git: Git, sha: str, changes: list[Change]) -> Files | None:
    """Return the files that some changes leave when they are merged into a commit, or None on a conflict."""
    tree = Tree(git, sha)
    files = after(changes)
    for change in changes:
        if (ours := tree.get(change.path)) not in (change.before, change.after):
            files[change.path] = diffs.merged(change.before, ours, change.after)
            if not files[change.path]:
                return None
    result = Tree(git, sha, files)
    return files if all(result.has_room_for(change.path) for change in changes if not change.before) else None


def _reviewers(repo: Repo, pull: Pull, state: str) -> list[str]:
    """Return those whose last word on a pull request was this."""
    reviews = repo.reviews.listing(pull.number)
    last = {review.user: review.state for review in reviews if review.state not in ("COMMENTED", "PENDING")}
    return [login for login in last if last[login] == state]


def why_blocked(git: Git, pull: Pull) -> str | None:
    """Return why the base's protection does not allow a merge yet, if it does not."""
    if not (needed := git.branch(pull.base).required_approvals):
        return None

    def count(state: str) -> int:
        return sum(login.lower() in git.repo.assignable for login in _reviewers(git.repo, pull, state))

    if objections := count("CHANGES_REQUESTED"):
        return f"{objections} review requesting changes by reviewers with write access."
    if count("APPROVED") < needed:
        return f"At least {needed} approving review is required by reviewers with write access."
    return None


def require_unguarded(git: Git, branch: str, error: str) -> None:
    if git.branch(branch).required_approvals:
        git.ctx.fail(error, "Changes must be made through a pull request.")


def push(git: Git, branch: str, sha: str) -> None:
    """Move a branch. As on GitHub, the commits that arrive may merge pull requests to it, and close issues."""
    arrived = {commit.sha: commit.message for commit in git.commits_between(git.head(branch) or sha, sha)}
    for pull in git.repo.open_pulls(f"base:{branch}"):
        if git.head(pull.head) in arrived:
            _record_merge(git, pull, sha, "merge")
    for message in arrived.values():
        _close_fixed(git, branch, message)
    git.move(branch, sha)


def _close_fixed(git: Git, branch: str, text: str) -> None:
    """Close each issue that a text says it fixes, if it has reached the default branch."""
    if branch != git.default:
        return
    name = re.escape(git.repo.name)
    closing = (
        rf"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+(?:(?:{name})?#|https://github\.com/{name}/issues/)"
    )
    for number in re.findall(closing + r"([0-9]{1,12})\b", text):
        if (issue := git.repo.issues.find(int(number))) and issue.state == "open" and not issue.is_pull:
            set_state(git.ctx, issue, "closed")
            git.repo.touch(issue)


def _record_merge(git: Git, pull: Pull, sha: str, method: MergeMethod) -> None:
    pull.base_sha, pull.head_sha = ends(git, pull)
    set_state(git.ctx, pull, "closed")
    pull.merged = True
    pull.merged_at = now(git.ctx)
    pull.merged_by = me(git.ctx)
    pull.merge_method = method
    pull.merge_commit_sha = sha
    pull.approved_by = _reviewers(git.repo, pull, "APPROVED")
    git.repo.touch(pull)
    _close_fixed(git, pull.base, pull.body or "")


@endpoint("pulls.merge", "PUT", f"{PULL}/merge", *WRITING, "NOT_MERGEABLE", "CONFLICT")
def merge_pull(
    ctx: Context,
    owner: str,
    repo: str,
    pull_number: int,
    commit_title: str | None = None,
    commit_message: str | None = None,
    sha: str | None = None,
    merge_method: MergeMethod = "merge",
) -> Object:
    """Merge a pull request. If `sha` is given, its head must still be there."""
    git = Git(writable_repo(ctx, owner, repo))
    pull = git.repo.pull(pull_number)
    base, head = ends(git, pull)
    if pull.draft:
        ctx.fail("NOT_MERGEABLE", "Pull Request is still a draft")
    files = applied(git, base, changes_between(git, base, head))
    if pull.state == "closed" or files is None:
        ctx.fail("NOT_MERGEABLE", "Pull Request is not mergeable")
    if sha and sha != head:
        ctx.fail("CONFLICT", "Head branch was modified. Review and try the merge again.")
    if reason := why_blocked(git, pull):
        ctx.fail("NOT_MERGEABLE", reason)
    if merge_method == "rebase":
        result = _rebased(git, base, head)
    elif merge_method == "squash":
        message = _message(commit_title or f"{pull.title} (#{pull.number})", commit_message)
        result = git.add_commit(message, [base], files).sha
    else:
        title = commit_title or f"Merge pull request #{pull.number} from {owner}/{pull.head}"
        result = git.add_commit(_message(title, commit_message or pull.title), [base, head], files).sha
    _record_merge(git, pull, result, merge_method)
    push(git, pull.base, result)
    return {"sha": result, "merged": True, "message": "Pull Request successfully merged"}


def _message(title: str, body: str | None) -> str:
    return f"{title}\n\n{body}" if body else title


def _rebased(git: Git, base: str, head: str) -> str:
    for commit in git.commits_between(base, head):
        if len(commit.parents) > 1:
            continue
        if (files := applied(git, base, commit.changes)) is None:
            git.ctx.fail("NOT_MERGEABLE", "This branch can't be rebased")
        base = git.add_commit(commit.message, [base], files, author=commit.author).sha
    return base


@endpoint("pulls.check_merged", "GET", f"{PULL}/merge", "NOT_FOUND", status=204)
def check_merged(ctx: Context, owner: str, repo: str, pull_number: int) -> None:
    """Succeed if a pull request was merged."""
    if not readable_repo(ctx, owner, repo).pull(pull_number).merged:
        not_found(ctx)


@endpoint("branches.merge", "POST", f"{REPO}/merges", *WRITING, "CONFLICT", status=201)
def merge_branch(
    ctx: Context, owner: str, repo: str, base: str, head: str, commit_message: str | None = None
) -> Object | None:
    """Merge a branch or a commit into the branch `base`, with no pull request. Returns nothing if it has it all."""
    git = Git(writable_repo(ctx, owner, repo))
    ours = git.head(base) or not_found(ctx, "Base does not exist")
    theirs = git.resolve(head) or not_found(ctx, "Head does not exist")
    if not git.commits_between(ours, theirs):
        return None
    require_unguarded(git, base, "CONFLICT")
    if (files := applied(git, ours, changes_between(git, ours, theirs))) is None:
        ctx.fail("CONFLICT", "Merge conflict")
    commit = git.add_commit(commit_message or f"Merge {head} into {base}", [ours, theirs], files)
    push(git, base, commit.sha)
    return code_views.commit(git.repo, commit)
