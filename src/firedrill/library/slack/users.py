"""These operations serve the users.* methods and auth.test."""

from typing import Any

import msgspec

from firedrill import Context
from firedrill.library._vendor import Object, fields
from firedrill.library.slack.api import KeyPrefix, Limit, TeamId, method, page_size, reading_cursor
from firedrill.library.slack.workspace import (
    BOT_ID,
    PROFILE_TEXTS,
    TEAM_ID,
    URL,
    SlackUser,
    me,
    require_user_token,
    user_by_id,
    users,
)

_MAX_STATUS = 100

_everyone = users.table.index()
_by_email = users.table.index(lambda user: (user.email or "").lower())


@method("auth.test")
def identify(ctx: Context) -> Object:
    """Say who the caller is."""
    user = me(ctx)
    team = {"url": URL, "team": "Firedrill", "team_id": TEAM_ID, "is_enterprise_install": False}
    bot = {"bot_id": BOT_ID} if user.is_bot else {}
    return team | {"user": user.name, "user_id": user.id} | bot


@method("users.list", "INVALID_CURSOR")
def list_(ctx: Context, cursor: str | None = None, limit: Limit = 0, team_id: TeamId = None) -> Object:
    """List everyone in the workspace."""
    with reading_cursor(ctx):
        page = _everyone.page(ctx, limit=page_size(limit), after=cursor or None)
    found = page.rows
    next_cursor = page.next
    if not (page.has_more or users.get(ctx, me(ctx).id)):  # the agent has no row, and comes last
        if len(found) < page_size(limit):
            found.append(me(ctx))
        else:
            next_cursor = page.cursors[-1]
    shown = [user.shown(ctx) for user in found]
    return {"members": shown, "cache_ts": 0, "response_metadata": {"next_cursor": next_cursor or ""}}


@method("users.info", "USER_NOT_FOUND")
def info(ctx: Context, user: str) -> Object:
    """Get a user by id."""
    return {"user": user_by_id(ctx, user).shown(ctx)}


@method("users.lookupByEmail", "USERS_NOT_FOUND")
def lookup_by_email(ctx: Context, email: str) -> Object:
    """Find a user by email address."""
    found = _by_email.first(ctx, email.lower(), where=lambda user: not user.deleted) if email else None
    return {"user": (found or ctx.fail("USERS_NOT_FOUND", f"Nobody has the address {email}.")).shown(ctx)}


@method("users.profile.get", "USER_NOT_FOUND")
def get_profile(ctx: Context, user: str | None = None, include_labels: bool = False) -> Object:
    """Get a user's profile, or the caller's own. Nobody has custom fields, so there are no labels to include."""
    return {"profile": user_by_id(ctx, user or me(ctx).id).profile(ctx)}


@method("users.profile.set", "USER_NOT_FOUND", "NOT_ADMIN", "INVALID_PROFILE", "TOO_LONG", "NOT_ALLOWED_TOKEN_TYPE")
def set_profile(
    ctx: Context,
    profile: dict[str, Any] | None = None,
    name: str | None = None,
    value: str = "",
    user: str | None = None,
    key_prefix: KeyPrefix = None,
) -> Object:
    """Set the `profile` fields given, or the one called `name`. Only an admin may set another user's."""
    require_user_token(ctx, key_prefix)
    caller = me(ctx)
    target = user_by_id(ctx, user or caller.id)
    if target != caller and not caller.is_admin:
        ctx.fail("NOT_ADMIN", "Only an admin can change another user's profile.")
    given = profile or ({name: value} if name else {})
    if others := given.keys() - {*PROFILE_TEXTS, "status_expiration"}:
        raise NotImplementedError(f"Setting a profile's {min(others)} is not covered.")
    try:
        changed = msgspec.convert(fields(target) | given, SlackUser, strict=False)
    except msgspec.ValidationError as error:
        ctx.fail("INVALID_PROFILE", str(error))
    if len(changed.status_text) > _MAX_STATUS:
        ctx.fail("TOO_LONG", f"A status may have {_MAX_STATUS} characters.")
    users.save(ctx, changed)
    return {"profile": changed.profile(ctx)}
