"""This module stores users and channels, and serves the users.* methods and auth.test."""

from typing import Any

from msgspec import Struct

from firedrill import Context
from firedrill.library._rows import keyed_row, rows
from firedrill.library._vendor import Object, fields, now_s, present
from firedrill.library.slack.api import Limit, TeamId, method, page, tool

TEAM_ID = "T0FIREDRILL"
BOT_ID = "B0FIREDRILL"
URL = "https://firedrill.slack.com/"

_UNUSED_ROLES = "is_app_user", "is_owner", "is_primary_owner", "is_restricted", "is_ultra_restricted"


class SlackUser(Struct):
    id: str
    name: str
    real_name: str = ""
    email: str | None = None
    is_bot: bool = False
    is_admin: bool = False
    deleted: bool = False

    def shown(self) -> Object:
        names = {"real_name": self.real_name, "display_name": self.name}
        profile = names | {f"{kind}_normalized": name for kind, name in names.items()} | present(email=self.email)
        profile |= dict.fromkeys(["title", "phone", "skype", "avatar_hash", "status_text", "status_emoji"], "")
        return (
            fields(self, without=["email"])
            | dict.fromkeys(_UNUSED_ROLES, False)
            | {"tz": "UTC", "tz_label": "Coordinated Universal Time", "tz_offset": 0}
            | {"team_id": TEAM_ID, "updated": 0, "profile": profile | {"team": TEAM_ID}}
        )


class SlackChannel(Struct):
    id: str
    name: str = ""
    user: str | None = None  # the other person, if these are direct messages
    is_private: bool = False
    is_archived: bool = False
    is_member: bool = True  # whether the agent is
    members: list[str] = []  # besides the agent
    topic: str = ""
    purpose: str = ""
    creator: str = "USLACKBOT"
    created: int = 0

    @property
    def kind(self) -> str:
        if self.user:
            return "im"
        if self.is_private:
            return "private_channel"
        return "public_channel"

    @property
    def is_visible(self) -> bool:
        return self.is_member or self.kind == "public_channel"

    def shown(self) -> Object:
        if self.user:
            fixed = {"is_im": True, "is_org_shared": False, "priority": 0}
            return {"id": self.id, "user": self.user, "created": self.created} | fixed
        return (
            fields(self, without=["user", "members"])
            | {name: {"value": getattr(self, name), "creator": "", "last_set": 0} for name in ("topic", "purpose")}
            | dict.fromkeys(["is_group", "is_im", "is_mpim", "is_shared", "is_org_shared", "is_ext_shared"], False)
            | {"previous_names": [], "pending_shared": [], "is_pending_ext_shared": False, "unlinked": 0}
            | {"is_channel": True, "is_general": self.name == "general", "name_normalized": self.name}
            | {"num_members": len(self.members) + self.is_member}
        )


users = tool.table("users", SlackUser)
channels = tool.table("channels", SlackChannel)


def me(ctx: Context) -> SlackUser:
    """Return the agent's own bot user, which needs no row."""
    id = ctx.actor.attributes.get("slack_user", "U0FIREDRILL")
    return users.get(ctx, id) or SlackUser(id, "agent", "Agent", is_bot=True)


def everyone(ctx: Context) -> dict[str, SlackUser]:
    return {user.id: user for user in [*rows(users, ctx), me(ctx)]}


def user_by_id(ctx: Context, id: str) -> SlackUser:
    return everyone(ctx).get(id) or ctx.fail("USER_NOT_FOUND", f"There is no user {id}.")


def channel_by_id(ctx: Context, id: str) -> SlackChannel:
    found = keyed_row(channels, ctx, id)
    if found and found.is_visible:
        return found
    return ctx.fail("CHANNEL_NOT_FOUND", f"There is no channel {id}.")


def joined(ctx: Context, channel: SlackChannel) -> SlackChannel:
    if not channel.is_member:
        ctx.fail("NOT_IN_CHANNEL", f"Join #{channel.name} first.")
    return channel


def unarchived(ctx: Context, channel: SlackChannel, error: str = "IS_ARCHIVED") -> SlackChannel:
    if channel.is_archived:
        ctx.fail(error, f"#{channel.name} is archived.")
    return channel


def add_channel(ctx: Context, prefix: str, **values: Any) -> SlackChannel:
    id = f"{prefix}{ctx.random.next_u64() % 16**10:010X}"
    channel = SlackChannel(id, created=now_s(ctx), creator=me(ctx).id, **values)
    channels.put(ctx, id, channel)
    return channel


def direct_messages(ctx: Context, user: SlackUser) -> tuple[SlackChannel, bool]:
    """Return the channel for direct messages with a user, and whether it was open already."""
    existing = next((channel for channel in rows(channels, ctx) if channel.user == user.id), None)
    return existing or add_channel(ctx, "D", user=user.id), existing is not None


@method("auth.test")
def identify(ctx: Context) -> Object:
    """Say who the caller is."""
    user = me(ctx)
    team = {"url": URL, "team": "Firedrill", "team_id": TEAM_ID, "is_enterprise_install": False}
    return team | {"user": user.name, "user_id": user.id, "bot_id": BOT_ID}


@method("users.list", "INVALID_CURSOR")
def list_users(ctx: Context, cursor: str | None = None, limit: Limit = 0, team_id: TeamId = None) -> Object:
    """List everyone in the workspace."""
    found, paging = page(ctx, list(everyone(ctx).values()), lambda user: user.id, cursor, limit)
    return {"members": [user.shown() for user in found], "cache_ts": 0} | paging


@method("users.info", "USER_NOT_FOUND")
def user_info(ctx: Context, user: str) -> Object:
    """Get a user by id."""
    return {"user": user_by_id(ctx, user).shown()}


@method("users.profile.get", "USER_NOT_FOUND")
def user_profile(ctx: Context, user: str | None = None, include_labels: bool = False) -> Object:
    """Get a user's profile, or the caller's own. Nobody has custom fields, so there are no labels to include."""
    return {"profile": user_by_id(ctx, user or me(ctx).id).shown()["profile"]}


@method("users.lookupByEmail", "USERS_NOT_FOUND")
def lookup_by_email(ctx: Context, email: str) -> Object:
    """Find a user by email address."""
    by_email = {user.email.lower(): user for user in everyone(ctx).values() if user.email and not user.deleted}
    found = by_email.get(email.lower()) or ctx.fail("USERS_NOT_FOUND", f"Nobody has the address {email}.")
    return {"user": found.shown()}
