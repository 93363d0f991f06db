"""This module stores users and channels."""

from typing import Annotated, Any

from msgspec import Struct

from firedrill import Context, Untrusted
from firedrill.library._vendor import Keyed, Object, fields, known, now_s, present
from firedrill.library.slack.api import tool

TEAM_ID = "T0FIREDRILL"
BOT_ID = "B0FIREDRILL"
URL = "https://firedrill.slack.com/"

PROFILE_TEXTS = "real_name", "display_name", "title", "phone", "status_text", "status_emoji"

_UNUSED_ROLES = "is_app_user", "is_owner", "is_primary_owner", "is_restricted", "is_ultra_restricted"


class SlackUser(Struct):
    id: str
    name: str
    real_name: str = ""
    email: str | None = None
    is_bot: bool = False
    is_admin: bool = False
    deleted: bool = False
    display_name: str = ""  # shown as `name` if it is empty
    title: Annotated[str, Untrusted] = ""
    phone: str = ""
    status_text: Annotated[str, Untrusted] = ""
    status_emoji: str = ""
    status_expiration: int = 0
    tz: str = "UTC"
    tz_label: str = "Coordinated Universal Time"
    tz_offset: int = 0

    def shown(self, ctx: Context) -> Object:
        return (
            fields(self, without=["email", "status_expiration", *PROFILE_TEXTS])
            | dict.fromkeys(_UNUSED_ROLES, False)
            | {"real_name": self.real_name, "team_id": TEAM_ID, "updated": 0, "profile": self.profile(ctx)}
        )

    def profile(self, ctx: Context) -> Object:
        names = {"real_name": self.real_name, "display_name": self.display_name or self.name}
        profile = {name: getattr(self, name) for name in (*PROFILE_TEXTS, "status_expiration")} | names
        if 0 < self.status_expiration <= now_s(ctx):
            profile |= {"status_text": "", "status_emoji": "", "status_expiration": 0}
        profile |= {f"{kind}_normalized": name for kind, name in names.items()} | present(email=self.email)
        return profile | {"skype": "", "avatar_hash": "", "team": TEAM_ID}


class SlackChannel(Struct):
    id: str
    name: str = ""
    user: str | None = None  # the other person, if these are direct messages
    is_private: bool = False
    is_archived: bool = False
    is_member: bool = True  # whether the agent is
    members: list[str] = []  # besides the agent
    topic: Annotated[str, Untrusted] = ""
    purpose: Annotated[str, Untrusted] = ""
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


def _user_from_api(given: Object) -> Object | None:
    if not isinstance(given.get("profile"), dict):
        return None
    return known(SlackUser, present(**given["profile"]) | present(**given))


def _channel_from_api(given: Object) -> Object | None:
    if not given.keys() & {"is_channel", "is_im", "is_general"}:
        return None
    texts = {name: given[name]["value"] for name in ("topic", "purpose") if name in given}
    return known(SlackChannel, given | texts)


users = Keyed(tool.table("users", SlackUser, from_api=_user_from_api), "id")
channels = Keyed(tool.table("channels", SlackChannel, from_api=_channel_from_api), "id")
_users_by_name = users.table.index("name")
_channels_by_name = channels.table.index("name")
channels_by_user = channels.table.index("user")


def me(ctx: Context) -> SlackUser:
    """Return the agent's own user. Without a row, it is a bot."""
    id = ctx.actor.attributes.get("slack_user", "U0FIREDRILL")
    return users.get(ctx, id) or SlackUser(id, "agent", "Agent", is_bot=True)


def require_user_token(ctx: Context, key_prefix: str | None) -> None:
    """Refuse a bot. A key that starts as Slack's do says whose it is, and any other is the agent's own user's."""
    if key_prefix == "xoxb-":
        ctx.fail("NOT_ALLOWED_TOKEN_TYPE", "This method takes a user's token, and not a bot's.")
    if key_prefix != "xoxp-" and me(ctx).is_bot:
        remedy = f"If the agent has one in production, give slack.users a row for {me(ctx).id} that is no bot."
        ctx.fail("NOT_ALLOWED_TOKEN_TYPE", f"This method takes a user's token, and not a bot's. {remedy}")


def find_user(ctx: Context, id_or_name: str) -> SlackUser | None:
    """Return the user with this id, or this @name."""
    if id_or_name in ((own := me(ctx)).id, f"@{own.name}"):
        return own
    if id_or_name.startswith("@"):
        return _users_by_name.first(ctx, id_or_name[1:])
    return users.get(ctx, id_or_name)


def user_by_id(ctx: Context, id: str) -> SlackUser:
    found = find_user(ctx, id)
    if found and found.id == id:
        return found
    return ctx.fail("USER_NOT_FOUND", f"There is no user {id}.")


def channel_named(ctx: Context, name: str) -> SlackChannel | None:
    return _channels_by_name.first(ctx, name) if name else None


def channel_by_id(ctx: Context, id: str) -> SlackChannel:
    found = channels.get(ctx, id)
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


def new_id(ctx: Context, prefix: str) -> str:
    return f"{prefix}{ctx.random.next_u64() % 16**10:010X}"


def add_channel(ctx: Context, prefix: str, **values: Any) -> SlackChannel:
    channel = SlackChannel(new_id(ctx, prefix), created=now_s(ctx), creator=me(ctx).id, **values)
    channels.add(ctx, channel)
    return channel


def direct_messages(ctx: Context, user: SlackUser) -> tuple[SlackChannel, bool]:
    """Return the channel for direct messages with a user, and whether it was open already."""
    existing = channels_by_user.first(ctx, user.id)
    return existing or add_channel(ctx, "D", user=user.id), existing is not None


def destination(ctx: Context, name: str) -> SlackChannel:
    """Return the channel that a post goes to, given a channel or a user by id or by name. The caller may post there."""
    channel = channels.get(ctx, name) or channel_named(ctx, name.removeprefix("#"))
    if not channel and (user := find_user(ctx, name)) and not user.deleted:
        channel = direct_messages(ctx, user)[0]
    channel = unarchived(ctx, channel_by_id(ctx, channel.id if channel else name))
    if "chat:write.public" in ctx.actor.attributes.get("slack_scopes", ()):
        return channel
    return joined(ctx, channel)
