"""This module declares the Tool and its tables, and finds rows in them."""

from firedrill import Context, Tool
from firedrill.library._google import DEFAULT_ADDRESS, Api
from firedrill.library._vendor import Keyed, T
from firedrill.library.gmail.parsing import exported_label, exported_message
from firedrill.library.gmail.rows import GmailLabel, GmailMessage, Profile, SentMessage

tool = Tool(
    "gmail",
    hosts=["gmail.googleapis.com", "www.googleapis.com"],
    api_paths=r"(/resumable)?(/upload|/batch)?/gmail/v1(/.*)?|/batch",
    partial=True,
    max_body_bytes=50 * 2**20,  # a message of 35 MB, in base64
)
api = Api(tool, "/gmail/v1/users/{userId}")

CATEGORIES = [f"CATEGORY_{name}" for name in ("PERSONAL", "SOCIAL", "PROMOTIONS", "UPDATES", "FORUMS")]
SYSTEM_LABELS = ["INBOX", "SENT", "DRAFT", "SPAM", "TRASH", "UNREAD", "STARRED", "IMPORTANT", "CHAT", *CATEGORIES]

profile = tool.table("profile", Profile)
messages = Keyed(tool.table("messages", GmailMessage, from_api=exported_message), "id")
sent = tool.table("sent", SentMessage)  # apart from the mailbox, so that deleting a message cannot hide it from a check
labels = Keyed(tool.table("labels", GmailLabel, from_api=exported_label), "id")


def timestamp(message: GmailMessage) -> float:
    return message.date.timestamp()


by_date = messages.table.index(order=timestamp)
by_label = messages.table.index("labels", order=timestamp)
by_thread = messages.table.index(lambda message: message.thread, order=timestamp)
by_draft = messages.table.index(lambda message: message.draft)


def own_address(ctx: Context, user_id: str) -> str:
    """Return the mailbox's address, which is the only one that `userId` may name."""
    address = next((row.email.lower() for _, row in profile.scan(ctx, limit=1)), DEFAULT_ADDRESS)
    if user_id.lower() not in ("me", address):
        raise NotImplementedError(
            f"The only mailbox is {address}. For {user_id:.100}, change the row gmail.profile/me."
        )
    return address


def found(ctx: Context, row: T | None) -> T:
    return row or ctx.fail("NOT_FOUND", "Requested entity was not found.")


def message_of(ctx: Context, user_id: str, id: str) -> GmailMessage:
    own_address(ctx, user_id)
    return found(ctx, messages.get(ctx, id))


def thread_of(ctx: Context, user_id: str, id: str) -> list[GmailMessage]:
    own_address(ctx, user_id)
    return found(ctx, list(by_thread.rows(ctx, id)))


def draft_of(ctx: Context, user_id: str, id: str) -> GmailMessage:
    own_address(ctx, user_id)
    return found(ctx, by_draft.first(ctx, id))


def all_labels(ctx: Context) -> dict[str, GmailLabel]:
    system = [GmailLabel(id, id) for id in SYSTEM_LABELS]
    return {label.id: label for label in (*system, *(row for _, row in labels.table.scan(ctx)))}


def check_labels(ctx: Context, ids: list[str]) -> None:
    for id in ids:
        if id not in SYSTEM_LABELS and not labels.get(ctx, id):
            ctx.fail("BAD_REQUEST", f"Invalid label: {id}")
