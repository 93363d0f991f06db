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
    "INVALID_ATTACHMENTS": {"attachments": [{"blocks": [{"type": "section"}]}]},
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
OWN: Object = {"channel": "COWN"}
CHANGING = NO_PLACE | OUTSIDE
NO_FILE: dict[str, Object] = {"FILE_NOT_FOUND": {"file": "absent"}}
AS_USER: Object = {"key_prefix": "xoxp-"}
AS_BOT: dict[str, Object] = {"NOT_ALLOWED_TOKEN_TYPE": {"key_prefix": "xoxb-"}}
BAD_PROFILES: dict[str, Object] = {
    "USER_NOT_FOUND": {"user": "absent"},
    "NOT_ADMIN": {"user": "U1"},
    "INVALID_PROFILE": {"profile": {"title": []}},
    "TOO_LONG": {"profile": {"status_text": "x" * 101}},
}
BAD_KICKS: dict[str, Object] = {
    "USER_NOT_FOUND": {"user": "absent"},
    "CANT_KICK_SELF": {"user": "U0FIREDRILL"},
    "CANT_KICK_FROM_GENERAL": {"channel": "CGENERAL"},
}
BAD_ARCHIVES = OUTSIDE | {
    "METHOD_NOT_SUPPORTED_FOR_CHANNEL_TYPE": {"channel": "D1"},
    "ALREADY_ARCHIVED": {"channel": "COLD"},
    "CANT_ARCHIVE_GENERAL": {"channel": "CGENERAL"},
}
BAD_TIMES: dict[str, Object] = {
    "INVALID_TIME": {"post_at": "soon"},
    "TIME_IN_PAST": {"post_at": 0},
    "TIME_TOO_FAR": {"post_at": 10**9},
    "RESTRICTED_TOO_MANY": {"post_at": 60},
}
BAD_SHARES: dict[str, Object] = {
    **{code: {"channel_id": changes["channel"]} for code, changes in (OUTSIDE | ARCHIVED).items()},
    "FILE_NOT_FOUND": {"files": [{"id": "absent"}]},
    "INVALID_BLOCKS": BAD_CONTENT["INVALID_BLOCKS"],
}
LATER = HERE | {"text": "Later", "post_at": 60}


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
    ("users.profile.set", AS_USER | {"profile": {"status_text": "Busy"}}, BAD_PROFILES | AS_BOT),
    ("search.messages", AS_USER | {"query": "hello"}, AS_BOT | {"NO_QUERY": {"query": ""}}),
    ("conversations.set_topic", HERE | {"topic": "Refunds"}, CHANGING | {"TOO_LONG": {"topic": "x" * 251}}),
    ("conversations.set_purpose", HERE | {"purpose": "Refunds"}, CHANGING | {"TOO_LONG": {"purpose": "x" * 251}}),
    ("conversations.rename", OWN | {"name": "mine"}, CHANGING | BAD_NAMES | {"NOT_AUTHORIZED": HERE}),
    ("conversations.kick", OWN | {"user": "U1"}, CHANGING | BAD_KICKS),
    ("conversations.archive", OWN, BAD_ARCHIVES),
    *[("chat.schedule_message", LATER, {})] * 30,  # as many as five minutes can hold
    ("chat.schedule_message", LATER | {"post_at": 600}, OUTSIDE | ARCHIVED | BAD_CONTENT | BAD_TIMES),
    (
        "chat.scheduled_messages.list",
        {},
        BAD_CURSOR | {"INVALID_CHANNEL": {"channel": "absent"}, "INVALID_ARGUMENTS": {"oldest": "x"}},
    ),
    (
        "chat.delete_scheduled_message",
        HERE | {"scheduled_message_id": "Q1"},
        NO_CHANNEL | {"INVALID_SCHEDULED_MESSAGE_ID": OWN},
    ),
    ("files.get_upload_url_external", {"filename": "notes.txt", "length": 2}, {}),
    ("files.send_content", {"file": "F3", "content": "Hey"}, NO_FILE),
    ("files.complete_upload_external", {"files": [{"id": "F3"}], "channel_id": "C1"}, BAD_SHARES),
    ("files.list", {}, {"INVALID_ARGUMENTS": {"ts_from": "x"}}),
    ("files.info", {"file": "F1"}, NO_FILE),
    ("files.download", {"file": "F1"}, NO_FILE),
    ("files.delete", {"file": "F2"}, NO_FILE | {"CANT_DELETE_FILE": {"file": "F1"}}),
    ("conversations.join", {"channel": "COTHER"}, NO_PLACE),
    ("conversations.unarchive", {"channel": "COLD"}, NO_CHANNEL | {"NOT_ARCHIVED": HERE}),
]

run = working_through("slack", calls)
