"""The conformance suite makes these calls."""

from firedrill.library._conformance import Call, working_through
from firedrill.library._vendor import Object

THEIRS = "1767225600.000100"
OURS = "1767225600.000200"
HERE: Object = {"channel": "C1"}
NO_CHANNEL: dict[str, Object] = {"CHANNEL_NOT_FOUND": {"channel": "absent"}}
OUTSIDE = NO_CHANNEL | {"NOT_IN_CHANNEL": {"channel": "COTHER"}}
ARCHIVED: dict[str, Object] = {"IS_ARCHIVED": {"channel": "COLD"}}
INACTIVE: dict[str, Object] = {"IS_INACTIVE": {"channel": "COLD"}}
BAD_CURSOR: dict[str, Object] = {"INVALID_CURSOR": {"cursor": "absent"}}
BAD_RANGE = OUTSIDE | BAD_CURSOR | {"INVALID_TS_OLDEST": {"oldest": "x"}, "INVALID_TS_LATEST": {"latest": "x"}}
BAD_CONTENT: dict[str, Object] = {
    "NO_TEXT": {"text": ""},
    "INVALID_BLOCKS": {"blocks": [{"type": "section"}]},
    "MARKDOWN_TEXT_CONFLICT": {"markdown_text": "**Hi**"},
}
NO_PLACE = NO_CHANNEL | ARCHIVED | {"METHOD_NOT_SUPPORTED_FOR_CHANNEL_TYPE": {"channel": "D1"}}
NO_USER: dict[str, Object] = {"USER_NOT_FOUND": {"users": "absent"}}
BAD_GUESTS = NO_USER | {"CANT_INVITE_SELF": {"users": "U0FIREDRILL"}, "ALREADY_IN_CHANNEL": {"users": "U2"}}
BAD_EDITS = BAD_CONTENT | {"CANT_UPDATE_MESSAGE": {"ts": THEIRS}, "MSG_TOO_LONG": {"text": "x" * 4001}}
BAD_NAMES: dict[str, Object] = {
    "NAME_TAKEN": {"name": "support"},
    "INVALID_NAME_REQUIRED": {"name": ""},
    "INVALID_NAME_PUNCTUATION": {"name": "--"},
    "INVALID_NAME_SPECIALS": {"name": "a b"},
    "INVALID_NAME_MAXLENGTH": {"name": "x" * 81},
}
REACTION = HERE | {"timestamp": OURS, "name": "eyes"}
BAD_REACTIONS: dict[str, Object] = {"ALREADY_REACTED": {"name": "wave"}, "INVALID_NAME": {"name": ":eyes:"}}


def no_message(argument: str) -> dict[str, Object]:
    return NO_CHANNEL | {"MESSAGE_NOT_FOUND": {argument: "1.0"}}


calls: list[Call] = [
    ("auth.test", {}, {}),
    ("users.list", {}, BAD_CURSOR),
    ("users.info", {"user": "U1"}, {"USER_NOT_FOUND": {"user": "absent"}}),
    ("users.profile.get", {"user": "U1"}, {"USER_NOT_FOUND": {"user": "absent"}}),
    ("users.lookup_by_email", {"email": "lead@example.com"}, {"USERS_NOT_FOUND": {"email": "absent"}}),
    ("conversations.list", {}, BAD_CURSOR | {"INVALID_TYPES": {"types": "secret"}}),
    ("conversations.info", HERE, NO_CHANNEL),
    ("conversations.members", HERE, NO_CHANNEL | BAD_CURSOR),
    ("conversations.history", HERE, BAD_RANGE),
    ("conversations.replies", HERE | {"ts": THEIRS}, BAD_RANGE | {"THREAD_NOT_FOUND": {"ts": "1.0"}}),
    ("conversations.create", {"name": "refunds"}, BAD_NAMES),
    ("conversations.open", {"users": "U1"}, NO_USER | {"USER_DISABLED": {"users": "U2"}}),
    ("conversations.invite", HERE | {"users": "U1"}, NO_PLACE | OUTSIDE | BAD_GUESTS),
    ("chat.post_message", HERE | {"text": "Done"}, OUTSIDE | ARCHIVED | BAD_CONTENT),
    ("chat.update", HERE | {"ts": OURS, "text": "Hey"}, no_message("ts") | BAD_EDITS | INACTIVE),
    ("chat.get_permalink", HERE | {"message_ts": OURS}, no_message("message_ts")),
    ("reactions.add", REACTION, no_message("timestamp") | BAD_REACTIONS | ARCHIVED),
    ("reactions.get", HERE | {"timestamp": OURS}, no_message("timestamp")),
    ("reactions.remove", REACTION, no_message("timestamp") | {"NO_REACTION": {"name": "tada"}}),
    ("chat.delete", HERE | {"ts": OURS}, no_message("ts") | {"CANT_DELETE_MESSAGE": {"ts": THEIRS}}),
    ("conversations.join", {"channel": "COTHER"}, NO_PLACE),
]

run = working_through("slack", calls)
