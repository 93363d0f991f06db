"""These operations send mail, and write drafts."""

import re
from datetime import timedelta
from typing import Annotated, TypeAlias, TypedDict, Unpack

from msgspec import Meta
from msgspec.structs import asdict, replace

from firedrill import Context
from firedrill.library._google import new_id
from firedrill.library._text import text_of
from firedrill.library._vendor import Object, now
from firedrill.library.gmail import mailbox
from firedrill.library.gmail.mailbox import api, by_date, messages
from firedrill.library.gmail.parsing import parse_addresses, read_draft, read_message
from firedrill.library.gmail.rows import Attachment, GmailMessage, Headers, SentMessage
from firedrill.library.gmail.views import reference

Recipients: TypeAlias = str | list[str]
_REPLYING = "To reply, also give the thread's subject, and its last Message-ID as the header In-Reply-To."

Mail = TypedDict(
    "Mail",
    {
        "userId": str,
        "to": Recipients,
        "cc": Recipients,
        "bcc": Recipients,
        "from": str,
        "subject": str,
        "text": str,
        "html": str,
        "attachments": list[Attachment],
        "headers": Headers,
        "threadId": Annotated[str, Meta(description=_REPLYING)],
    },
    total=False,
)

_ERRORS = "BAD_REQUEST", "NOT_FOUND"
_REPLY_PREFIXES = re.compile(r"(?i)^(\s*(re|fwd?)\s*:)*")


def _composed(ctx: Context, mail: Mail) -> GmailMessage:
    """Return a new message. Gmail puts the account's own address in From, whatever it says."""
    sender = mailbox.own_address(ctx, mail.get("userId", "me"))
    to = _people(ctx, "To", mail.get("to", []))
    cc = _people(ctx, "Cc", mail.get("cc", []))
    bcc = _people(ctx, "Bcc", mail.get("bcc", []))
    names = to | cc | bcc | {sender: mail.get("from", "").rpartition("<")[0].strip(' "')}
    message = GmailMessage(id=new_id(ctx), sender=sender, date=now(ctx), to=[*to], cc=[*cc], bcc=[*bcc], labels=[])
    message.names = {address: name for address, name in names.items() if name}
    message.subject = mail.get("subject", "")
    message.html = mail.get("html", "")
    message.text = mail.get("text") or text_of(message.html)  # so that a check on the text sees a mail in HTML alone
    message.attachments = mail.get("attachments", [])
    message.headers = mail.get("headers", {})
    if hidden := [name for name in message.headers if re.fullmatch(r"(?i)(resent-)?(to|cc|bcc)", name)]:
        raise NotImplementedError(f"It does not send to the recipients of {hidden[0]} among the other headers.")
    message.thread_id = _thread_for(ctx, message, mail.get("threadId"))
    return message


def _people(ctx: Context, name: str, given: Recipients) -> dict[str, str]:
    people: dict[str, str] = {}
    for header in [given] if isinstance(given, str) else given:
        parsed = parse_addresses(header)
        if parsed is None:
            ctx.fail("BAD_REQUEST", f"Invalid {name} header", details={"reason": "invalidArgument"})
        people |= parsed
    return people


def _thread_for(ctx: Context, message: GmailMessage, thread_id: str | None) -> str:
    """Return the thread that was asked for, if the message refers to it and has its subject, and else a new one."""
    if not thread_id:
        return message.id
    thread = mailbox.thread_of(ctx, "me", thread_id)
    referred = message.header("In-Reply-To") + message.header("References")
    is_reply = any(other.draft or other.message_id.strip("<>") in referred for other in thread)
    return thread_id if is_reply and _topic(message) in map(_topic, thread) else message.id


def _topic(message: GmailMessage) -> list[str]:
    return _REPLY_PREFIXES.sub("", message.subject).lower().split()


def _add(ctx: Context, message: GmailMessage) -> GmailMessage:
    """Store a message as the newest. The world's clock stands still during a turn, so each is a millisecond later."""
    message.date = now(ctx)
    newest = by_date.first(ctx, high=message.date.timestamp() + 0.999, reverse=True)
    if newest and newest.date >= message.date:
        message.date = newest.date + timedelta(milliseconds=1)
    return messages.add(ctx, message)


def _send(ctx: Context, message: GmailMessage) -> Object:
    recipients = list(dict.fromkeys(map(str.lower, message.to + message.cc + message.bcc)))
    if not recipients:
        ctx.fail("BAD_REQUEST", "Recipient address required", details={"reason": "invalidArgument"})
    message.labels = ["UNREAD", "SENT", "INBOX"] if message.sender in recipients else ["SENT"]
    _add(ctx, message)
    mailbox.sent.put(ctx, f"{mailbox.sent.count(ctx) + 1:06}", SentMessage(**asdict(message), recipients=recipients))
    return reference(message)


def _save_draft(ctx: Context, message: GmailMessage, draft_id: str) -> Object:
    return {"id": draft_id, "message": reference(_add(ctx, replace(message, labels=["DRAFT"], draft_id=draft_id)))}


@api.method("messages.send", "POST", "/messages/send", *_ERRORS, read=read_message, uploads=True)
def send(ctx: Context, **mail: Unpack[Mail]) -> Object:
    """Send a message to all of `to`, `cc` and `bcc`."""
    return _send(ctx, _composed(ctx, mail))


@api.method("drafts.create", "POST", "/drafts", *_ERRORS, read=read_draft, uploads=True)
def create_draft(ctx: Context, **mail: Unpack[Mail]) -> Object:
    """Save a draft."""
    return _save_draft(ctx, _composed(ctx, mail), f"r-{ctx.random.next_u64() >> 1}")


@api.method("drafts.update", "PUT", "/drafts/{id}", *_ERRORS, read=read_draft, uploads=True)
def update_draft(ctx: Context, id: str, **mail: Unpack[Mail]) -> Object:
    """Replace all of a draft's content."""
    old = mailbox.draft_of(ctx, mail.get("userId", "me"), id)
    new = _composed(ctx, mail)
    messages.delete(ctx, old)
    return _save_draft(ctx, new, id)


@api.method("drafts.send", "POST", "/drafts/send", *_ERRORS, read=read_draft, uploads=True)
def send_draft(ctx: Context, id: str, **mail: Unpack[Mail]) -> Object:
    """Send a draft as it is, or with all of its content replaced."""
    draft = mailbox.draft_of(ctx, mail.get("userId", "me"), id)
    if mail.keys() - {"userId", "threadId"}:
        message = _composed(ctx, mail)
    else:
        message = replace(draft, id=new_id(ctx), thread_id=draft.thread, draft_id="")
    messages.delete(ctx, draft)
    return _send(ctx, message)


@api.method("drafts.delete", "DELETE", "/drafts/{id}", "NOT_FOUND")
def delete_draft(ctx: Context, id: str, userId: str = "me") -> None:
    """Delete a draft for good."""
    messages.delete(ctx, mailbox.draft_of(ctx, userId, id))
