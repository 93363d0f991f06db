"""These operations serve the comments on issues."""

from firedrill import Context
from firedrill.library._vendor import Object
from firedrill.library.github import views
from firedrill.library.github.api import ISSUE, REPO, WRITING, endpoint, invalid, is_since, now, paged
from firedrill.library.github.objects import Comment, me, readable_repo, writable_repo

MAX_BODY = 65_536

_COMMENT = REPO + "/issues/comments/{comment_id}"


@endpoint("comments.list", "GET", f"{ISSUE}/comments", "NOT_FOUND")
def list_(
    ctx: Context, owner: str, repo: str, issue_number: int, since: str | None = None, page: int = 1, per_page: int = 30
) -> Object:
    """List an issue's comments, oldest first."""
    found = readable_repo(ctx, owner, repo)
    comments = [one for one in found.comments_on(found.issues.get(issue_number)) if is_since(one.updated_at, since)]
    return paged(comments, lambda comment: views.comment(found, comment), page, per_page)


@endpoint("comments.create", "POST", f"{ISSUE}/comments", *WRITING, "VALIDATION_FAILED", status=201)
def create(ctx: Context, owner: str, repo: str, issue_number: int, body: str) -> Object:
    """Comment on an issue."""
    found = writable_repo(ctx, owner, repo)
    found.touch(found.issues.get(issue_number))
    # The gap keeps the id of a comment that was just deleted from coming back.
    id = found.comments.last_number() + ctx.random.next_integer(1, 10_000)
    comment = Comment(repository=found.name, id=id, issue_number=issue_number, body=body, user=me(ctx))
    comment.created_at = now(ctx)
    return views.comment(found, found.comments.add(_written(ctx, comment)))


@endpoint("comments.get", "GET", _COMMENT, "NOT_FOUND")
def get(ctx: Context, owner: str, repo: str, comment_id: int) -> Object:
    """Get a comment."""
    found = readable_repo(ctx, owner, repo)
    return views.comment(found, found.comments.get(comment_id))


@endpoint("comments.update", "PATCH", _COMMENT, *WRITING, "VALIDATION_FAILED")
def update(ctx: Context, owner: str, repo: str, comment_id: int, body: str) -> Object:
    """Edit a comment."""
    found = writable_repo(ctx, owner, repo)
    comment = found.comments.get(comment_id)
    comment.body = body
    return views.comment(found, found.comments.update(_written(ctx, comment)))


@endpoint("comments.delete", "DELETE", _COMMENT, *WRITING, status=204)
def delete(ctx: Context, owner: str, repo: str, comment_id: int) -> None:
    """Delete a comment."""
    found = writable_repo(ctx, owner, repo)
    found.comments.delete(found.comments.get(comment_id))


def _written(ctx: Context, comment: Comment) -> Comment:
    if not comment.body.strip() or len(comment.body) > MAX_BODY:
        invalid(ctx, "IssueComment", "body", "unprocessable")
    comment.updated_at = now(ctx)
    return comment
