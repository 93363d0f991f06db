"""These operations serve the reviews of pull requests, requests for them, and comments on their lines."""

from functools import partial
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from firedrill import Context
from firedrill.library._vendor import Object, fields, present
from firedrill.library.github import diffs, pulls, views
from firedrill.library.github.api import PULL, WRITING, endpoint, invalid, not_found, now, paged, refuse
from firedrill.library.github.git import Git
from firedrill.library.github.merging import changes_between, ends
from firedrill.library.github.objects import Pull, PullItem, Review, ReviewComment, ReviewState, Side
from firedrill.library.github.store import Repo, live_repo, me, readable_repo, writable_repo

Verdict: TypeAlias = Literal["APPROVE", "REQUEST_CHANGES", "COMMENT"]

_STATES: dict[Verdict, ReviewState] = {
    "APPROVE": "APPROVED",
    "REQUEST_CHANGES": "CHANGES_REQUESTED",
    "COMMENT": "COMMENTED",
}
_REQUESTS = f"{PULL}/requested_reviewers"
_REFUSED = (*WRITING, "VALIDATION_FAILED")


class LineComment(Struct):
    path: str
    body: str
    line: int | None = None
    side: Side = "RIGHT"
    start_line: int | None = None
    start_side: Side | None = None
    position: int | None = None  # in the patch, in place of `line`


@endpoint("reviews.list", "GET", f"{PULL}/reviews", "NOT_FOUND")
def list_(ctx: Context, owner: str, repo: str, pull_number: int, page: int = 1, per_page: int = 30) -> Object:
    """List a pull request's reviews, oldest first."""
    found = readable_repo(ctx, owner, repo)
    return paged(found.reviews.listing(found.pull(pull_number).number), partial(_review, found), page, per_page)


@endpoint("reviews.create", "POST", f"{PULL}/reviews", *_REFUSED)
def create(
    ctx: Context,
    owner: str,
    repo: str,
    pull_number: int,
    event: Verdict | None = None,
    body: str = "",
    commit_id: str | None = None,
    comments: list[LineComment] | None = None,
) -> Object:
    """Review a pull request. Without `event`, the review is pending until it is submitted."""
    git = Git(live_repo(ctx, owner, repo))
    pull = git.repo.pull(pull_number)
    if any((one.user, one.state) == (me(ctx), "PENDING") for one in git.repo.reviews.listing(pull_number)):
        refuse(ctx, "PullRequestReview", "User can only have one pending review per pull request")
    review = Review(id=git.repo.reviews.new_id(), state="PENDING", body=body, **_own(git, pull, commit_id))
    for comment in comments or ():
        _add_comment(git, pull, review.commit_id, comment, review.id)
    if event:
        _submit(git.repo, pull, review, event)
    return _review(git.repo, git.repo.reviews.add(review))


@endpoint("reviews.submit", "POST", PULL + "/reviews/{review_id}/events", *_REFUSED)
def submit(
    ctx: Context, owner: str, repo: str, pull_number: int, review_id: int, event: Verdict, body: str = ""
) -> Object:
    """Submit the caller's pending review."""
    found = live_repo(ctx, owner, repo)
    review = found.reviews.get(review_id)
    if (review.pull_number, review.user, review.state) != (pull_number, me(ctx), "PENDING"):
        refuse(ctx, "PullRequestReview", "Only your own pending review can be submitted.")
    review.body = body or review.body
    _submit(found, found.pull(pull_number), review, event)
    return _review(found, found.reviews.save(review))


def _submit(repo: Repo, pull: Pull, review: Review, event: Verdict) -> None:
    if event != "COMMENT" and pull.user.lower() == review.user.lower():
        action = "approve" if event == "APPROVE" else "request changes on"
        refuse(repo.ctx, "PullRequestReview", f"Can not {action} your own pull request")
    has_comments = any(one.pull_request_review_id == review.id for one in repo.review_comments.listing(pull.number))
    if event != "APPROVE" and not (review.body.strip() or has_comments):
        invalid(repo.ctx, "PullRequestReview", "body", "missing_field")
    review.state = _STATES[event]
    review.updated_at = now(repo.ctx)
    pull.requested_reviewers = [login for login in pull.requested_reviewers if login != review.user]
    repo.touch(pull)


def _own(git: Git, pull: Pull, commit_id: str | None) -> Object:
    """Return the fields that the caller's reviews and comments share."""
    if commit_id and not git.find(commit_id):
        invalid(git.ctx, "PullRequestReview", "commit_id")
    place = {"repository": git.repo.name, "pull_number": pull.number, "commit_id": commit_id or ends(git, pull)[1]}
    return place | {"user": me(git.ctx), "created_at": now(git.ctx), "updated_at": now(git.ctx)}


@endpoint("review_comments.list", "GET", f"{PULL}/comments", "NOT_FOUND")
def list_comments(ctx: Context, owner: str, repo: str, pull_number: int, page: int = 1, per_page: int = 30) -> Object:
    """List the comments on a pull request's lines, oldest first."""
    found = readable_repo(ctx, owner, repo)
    comments = found.review_comments.listing(found.pull(pull_number).number)
    return paged(comments, partial(_comment, found), page, per_page)


@endpoint("review_comments.create", "POST", f"{PULL}/comments", *_REFUSED, status=201)
def create_comment(
    ctx: Context,
    owner: str,
    repo: str,
    pull_number: int,
    body: str,
    commit_id: str = "",
    path: str = "",
    line: int | None = None,
    side: Side = "RIGHT",
    start_line: int | None = None,
    start_side: Side | None = None,
    position: int | None = None,
    subject_type: Literal["line", "file"] = "line",
    in_reply_to: int | None = None,
) -> Object:
    """Comment on a line that is in a pull request's diff, or on a whole file, or reply to such a comment."""
    if in_reply_to is not None:
        return reply(ctx, owner, repo, pull_number, in_reply_to, body)
    git = Git(live_repo(ctx, owner, repo))
    pull = git.repo.pull(pull_number)
    if not commit_id:
        invalid(ctx, "PullRequestReviewComment", "commit_id", "missing_field")
    comment = LineComment(path, body, line, side, start_line, start_side, position)
    return _comment(git.repo, _add_comment(git, pull, commit_id, comment, None, is_on_file=subject_type == "file"))


@endpoint("review_comments.reply", "POST", PULL + "/comments/{comment_id}/replies", *WRITING, status=201)
def reply(ctx: Context, owner: str, repo: str, pull_number: int, comment_id: int, body: str) -> Object:
    """Reply to a comment on a line."""
    git = Git(live_repo(ctx, owner, repo))
    first = git.repo.review_comments.get(comment_id)
    if first.pull_number != pull_number:
        not_found(ctx)
    answer = replace(first, **_own(git, git.repo.pull(pull_number), None), body=body, pull_request_review_id=None)
    answer.id = git.repo.review_comments.new_id()
    answer.in_reply_to_id = first.in_reply_to_id or first.id
    return _comment(git.repo, git.repo.review_comments.add(answer))


def _add_comment(
    git: Git, pull: Pull, commit_id: str | None, given: LineComment, review_id: int | None, *, is_on_file: bool = False
) -> ReviewComment:
    own = _own(git, pull, commit_id)
    comment = ReviewComment(id=git.repo.review_comments.new_id(), path=given.path, body=given.body, **own)
    comment.pull_request_review_id = review_id
    if not given.body.strip():
        invalid(git.ctx, "PullRequestReviewComment", "body", "missing_field")
    changes = {change.path: change for change in changes_between(git, ends(git, pull)[0], own["commit_id"])}
    change = changes.get(given.path) or refuse(git.ctx, "PullRequestReviewComment", "Path could not be resolved")
    if not is_on_file:
        comment.side, comment.line = _place(git.ctx, list(diffs.places(change)), given)
        comment.start_line = given.start_line
    return git.repo.review_comments.add(comment)


def _place(ctx: Context, places: list[tuple[int, Side, int]], given: LineComment) -> tuple[Side, int]:
    lines = [(side, line) for _, side, line in places]
    if given.start_line is None or (given.start_side or given.side, given.start_line) in lines:
        for position, side, line in places:
            if position == given.position or (side, line) == (given.side, given.line):
                return side, line
    return refuse(ctx, "PullRequestReviewComment", "Line could not be resolved. It must be part of the diff.")


@endpoint("review_requests.list", "GET", _REQUESTS, "NOT_FOUND")
def list_requests(ctx: Context, owner: str, repo: str, pull_number: int, per_page: int = 30) -> Object:
    """List those who were asked for a review, and have not given one."""
    pull = readable_repo(ctx, owner, repo).pull(pull_number)
    return {"users": list(map(views.user, pull.requested_reviewers)), "teams": []}


@endpoint("review_requests.add", "POST", _REQUESTS, *_REFUSED, status=201)
def request(ctx: Context, owner: str, repo: str, pull_number: int, reviewers: list[str]) -> Object:
    """Ask collaborators for a review."""
    found = writable_repo(ctx, owner, repo)
    pull = found.pull(pull_number)
    for login in map(str.lower, reviewers):
        if login == pull.user.lower():
            ctx.fail("VALIDATION_FAILED", "Review cannot be requested from pull request author.")
        if login not in found.assignable:
            ctx.fail("VALIDATION_FAILED", "Reviews may only be requested from collaborators.")
        pull.requested_reviewers = list(dict.fromkeys([*pull.requested_reviewers, found.assignable[login]]))
    return pulls.shown(Git(found), found.touch(pull))


@endpoint("review_requests.remove", "DELETE", _REQUESTS, *WRITING)
def withdraw(ctx: Context, owner: str, repo: str, pull_number: int, reviewers: list[str]) -> Object:
    """Withdraw requests for a review."""
    found = writable_repo(ctx, owner, repo)
    pull = found.pull(pull_number)
    leaving = set(map(str.lower, reviewers))
    pull.requested_reviewers = [login for login in pull.requested_reviewers if login.lower() not in leaving]
    return pulls.shown(Git(found), found.touch(pull))


def _shown(repo: Repo, row: PullItem, url: str, anchor: str) -> Object:
    pull_url = f"/repos/{repo.name}/pulls/{row.pull_number}"
    page = f"{views.SITE}/{repo.name}/pull/{row.pull_number}#{anchor}{row.id}"
    return (
        fields(row, without=["repository", "pull_number", "in_reply_to_id", "line"])
        | {"user": views.user(row.user), "author_association": views.association(repo, row.user)}
        | {"html_url": page, "pull_request_url": pull_url}
        | {"_links": {"self": {"href": url}, "html": {"href": page}, "pull_request": {"href": pull_url}}}
        | views.node(url)
    )


def _review(repo: Repo, row: Review) -> Object:
    shown = _shown(repo, row, f"/repos/{repo.name}/pulls/{row.pull_number}/reviews/{row.id}", "pullrequestreview-")
    return shown | present(submitted_at=None if row.state == "PENDING" else row.updated_at)


def _comment(repo: Repo, row: ReviewComment) -> Object:
    return (
        _shown(repo, row, f"/repos/{repo.name}/pulls/comments/{row.id}", "discussion_r")
        | dict.fromkeys(["commit_id", "original_commit_id"], row.commit_id or "")
        | {"diff_hunk": "", "subject_type": "line" if row.line else "file"}
        | present(in_reply_to_id=row.in_reply_to_id, line=row.line)
    )
