"""These operations serve repositories and users, which can only be read."""

from firedrill import Context
from firedrill.library._rows import rows
from firedrill.library._vendor import Object
from firedrill.library.github import views
from firedrill.library.github.api import REPO, endpoint, not_found, paged
from firedrill.library.github.objects import Repo, me, readable_repo, repositories


@endpoint("repos.get", "GET", REPO, "NOT_FOUND")
def get(ctx: Context, owner: str, repo: str) -> Object:
    """Get a repository."""
    return views.repository(readable_repo(ctx, owner, repo))


@endpoint("repos.list", "GET", "/user/repos")
def list_(ctx: Context, page: int = 1, per_page: int = 30) -> Object:
    """List the repositories that the caller can reach, by name."""
    found = sorted(rows(repositories, ctx), key=lambda row: row.full_name.lower())
    return paged(found, lambda row: views.repository(Repo(ctx, row)), page, per_page)


@endpoint("users.get_authenticated", "GET", "/user")
def get_authenticated(ctx: Context) -> Object:
    """Say who the caller is."""
    return views.profile(me(ctx))


@endpoint("users.get", "GET", "/users/{username}", "NOT_FOUND")
def get_user(ctx: Context, username: str) -> Object:
    """Get a user: anyone who owns, works on or has written in a repository."""
    known = {me(ctx)}
    for repo in (Repo(ctx, row) for row in rows(repositories, ctx)):
        known |= {repo.name.partition("/")[0], *repo.row.collaborators, *(one.user for one in repo.comments.all())}
        known |= {login for issue in repo.issues.all() for login in (issue.user, *issue.assignees)}
    return views.profile({login.lower(): login for login in sorted(known)}.get(username.lower()) or not_found(ctx))
