"""These operations serve the users.* methods and auth.test."""

from firedrill import Context
from firedrill.library._vendor import Object
from firedrill.library.slack.api import Limit, TeamId, method, page
from firedrill.library.slack.workspace import BOT_ID, TEAM_ID, URL, everyone, me, user_by_id


@method("auth.test")
def identify(ctx: Context) -> Object:
    """Say who the caller is."""
    user = me(ctx)
    team = {"url": URL, "team": "Firedrill", "team_id": TEAM_ID, "is_enterprise_install": False}
    return team | {"user": user.name, "user_id": user.id, "bot_id": BOT_ID}


@method("users.list", "INVALID_CURSOR")
def list_(ctx: Context, cursor: str | None = None, limit: Limit = 0, team_id: TeamId = None) -> Object:
    """List everyone in the workspace."""
    found, paging = page(ctx, list(everyone(ctx).values()), lambda user: user.id, cursor, limit)
    return {"members": [user.shown() for user in found], "cache_ts": 0} | paging


@method("users.info", "USER_NOT_FOUND")
def info(ctx: Context, user: str) -> Object:
    """Get a user by id."""
    return {"user": user_by_id(ctx, user).shown()}


@method("users.lookupByEmail", "USERS_NOT_FOUND")
def lookup_by_email(ctx: Context, email: str) -> Object:
    """Find a user by email address."""
    by_email = {user.email.lower(): user for user in everyone(ctx).values() if user.email and not user.deleted}
    found = by_email.get(email.lower()) or ctx.fail("USERS_NOT_FOUND", f"Nobody has the address {email}.")
    return {"user": found.shown()}
