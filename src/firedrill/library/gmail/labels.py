"""These operations manage labels, and label, trash and delete messages and threads."""

from collections.abc import Iterable
from typing import Annotated, TypeAlias, TypedDict, Unpack

from msgspec import Meta

from firedrill import Context
from firedrill.library._vendor import Object, omit, present
from firedrill.library.gmail import mailbox
from firedrill.library.gmail.mailbox import SYSTEM_LABELS, api, by_label, labels, message_of, messages, thread_of
from firedrill.library.gmail.rows import GmailLabel, GmailMessage, LabelVisibility, MessageVisibility
from firedrill.library.gmail.views import reference

Ids: TypeAlias = Annotated[list[str], Meta(max_length=1000)]
LabelIds: TypeAlias = Annotated[list[str], Meta(max_length=100)] | None

_ERRORS = "BAD_REQUEST", "NOT_FOUND"
_READ_ONLY = "id", "type", "messagesTotal", "messagesUnread", "threadsTotal", "threadsUnread"


class LabelFields(TypedDict, total=False):
    name: str
    labelListVisibility: LabelVisibility
    messageListVisibility: MessageVisibility
    color: dict[str, str]


def _relabel(ctx: Context, rows: Iterable[GmailMessage], add: LabelIds, remove: LabelIds) -> list[Object]:
    add = add or []
    remove = remove or []
    if not add + remove:
        ctx.fail("BAD_REQUEST", "No label or Classification Label updates provided")
    mailbox.check_labels(ctx, add + remove)
    if fixed := {"SENT", "DRAFT"}.intersection(add + remove):
        ctx.fail("BAD_REQUEST", f"Invalid label: {min(fixed)}")
    if not set(add).isdisjoint(remove):
        ctx.fail("BAD_REQUEST", "Cannot both add and remove the same label")
    if "TRASH" in add or "SPAM" in add:
        remove = [*remove, "INBOX"]
    elif "INBOX" in add:
        remove = [*remove, "TRASH", "SPAM"]
    shown = []
    for message in rows:
        message.labels = [id for id in dict.fromkeys(message.labels + add) if id not in remove]
        shown.append(reference(messages.save(ctx, message)))
    return shown


def _existing(ctx: Context, user_id: str, ids: Ids) -> list[GmailMessage]:
    mailbox.own_address(ctx, user_id)
    return [message for id in dict.fromkeys(ids) if (message := messages.get(ctx, id))]


@api.method("messages.modify", "POST", "/messages/{id}/modify", *_ERRORS)
def modify(
    ctx: Context, id: str, userId: str = "me", addLabelIds: LabelIds = None, removeLabelIds: LabelIds = None
) -> Object:
    """Change a message's labels. Remove UNREAD to mark it as read, and INBOX to archive it."""
    return _relabel(ctx, [message_of(ctx, userId, id)], addLabelIds, removeLabelIds)[0]


@api.method("messages.batch_modify", "POST", "/messages/batchModify", "BAD_REQUEST")
def batch_modify(
    ctx: Context, ids: Ids, userId: str = "me", addLabelIds: LabelIds = None, removeLabelIds: LabelIds = None
) -> None:
    """Change the labels of many messages."""
    _relabel(ctx, _existing(ctx, userId, ids), addLabelIds, removeLabelIds)


@api.method("messages.trash", "POST", "/messages/{id}/trash", "NOT_FOUND")
def trash(ctx: Context, id: str, userId: str = "me") -> Object:
    """Move a message to the trash."""
    return modify(ctx, id, userId, addLabelIds=["TRASH"])


@api.method("messages.untrash", "POST", "/messages/{id}/untrash", "NOT_FOUND")
def untrash(ctx: Context, id: str, userId: str = "me") -> Object:
    """Take a message out of the trash."""
    return modify(ctx, id, userId, removeLabelIds=["TRASH"])


@api.method("messages.delete", "DELETE", "/messages/{id}", "NOT_FOUND")
def delete(ctx: Context, id: str, userId: str = "me") -> None:
    """Delete a message for good, without the trash."""
    messages.delete(ctx, message_of(ctx, userId, id))


@api.method("messages.batch_delete", "POST", "/messages/batchDelete")
def batch_delete(ctx: Context, ids: Ids, userId: str = "me") -> None:
    """Delete many messages for good."""
    for message in _existing(ctx, userId, ids):
        messages.delete(ctx, message)


@api.method("threads.modify", "POST", "/threads/{id}/modify", *_ERRORS)
def modify_thread(
    ctx: Context, id: str, userId: str = "me", addLabelIds: LabelIds = None, removeLabelIds: LabelIds = None
) -> Object:
    """Change the labels of all of a thread's messages."""
    return {"id": id, "messages": _relabel(ctx, thread_of(ctx, userId, id), addLabelIds, removeLabelIds)}


@api.method("threads.trash", "POST", "/threads/{id}/trash", "NOT_FOUND")
def trash_thread(ctx: Context, id: str, userId: str = "me") -> Object:
    """Move a thread to the trash."""
    return modify_thread(ctx, id, userId, addLabelIds=["TRASH"])


@api.method("threads.untrash", "POST", "/threads/{id}/untrash", "NOT_FOUND")
def untrash_thread(ctx: Context, id: str, userId: str = "me") -> Object:
    """Take a thread out of the trash."""
    return modify_thread(ctx, id, userId, removeLabelIds=["TRASH"])


@api.method("threads.delete", "DELETE", "/threads/{id}", "NOT_FOUND")
def delete_thread(ctx: Context, id: str, userId: str = "me") -> None:
    """Delete a thread's messages for good."""
    for message in thread_of(ctx, userId, id):
        messages.delete(ctx, message)


def _shown(label: GmailLabel) -> Object:
    if label.id in SYSTEM_LABELS:
        return {"id": label.id, "name": label.id, "type": "system"}
    return present(
        id=label.id,
        name=label.name,
        type="user",
        color=label.color,
        labelListVisibility=label.label_list_visibility,
        messageListVisibility=label.message_list_visibility,
    )


def _writable(body: Object, _: Object) -> Object:
    return present(**omit(body, *_READ_ONLY))


def _users_label(ctx: Context, user_id: str, id: str) -> GmailLabel:
    mailbox.own_address(ctx, user_id)
    if id in SYSTEM_LABELS:
        ctx.fail("BAD_REQUEST", f"Invalid request: {id} is a system label")
    return mailbox.found(ctx, labels.get(ctx, id))


def _save(ctx: Context, label: GmailLabel, given: LabelFields) -> Object:
    label.name = given.get("name", label.name).strip()
    label.label_list_visibility = given.get("labelListVisibility", label.label_list_visibility)
    label.message_list_visibility = given.get("messageListVisibility", label.message_list_visibility)
    label.color = given.get("color", label.color)
    if not label.name or label.name.upper() in SYSTEM_LABELS:
        ctx.fail("BAD_REQUEST", "Invalid label name")
    taken = {other.name.lower() for other in mailbox.all_labels(ctx).values() if other.id != label.id}
    if label.name.lower() in taken:
        ctx.fail("CONFLICT", "Label name exists or conflicts", details={"reason": "aborted"})
    return _shown(labels.save(ctx, label))


@api.method("labels.list", "GET", "/labels")
def list_labels(ctx: Context, userId: str = "me") -> Object:
    """List the labels, with Gmail's own."""
    mailbox.own_address(ctx, userId)
    return {"labels": [_shown(label) for label in mailbox.all_labels(ctx).values()]}


@api.method("labels.get", "GET", "/labels/{id}", "NOT_FOUND")
def get_label(ctx: Context, id: str, userId: str = "me") -> Object:
    """Get a label, with its counts of messages and threads."""
    mailbox.own_address(ctx, userId)
    label = mailbox.found(ctx, mailbox.all_labels(ctx).get(id))
    labelled = list(by_label.rows(ctx, id))
    unread = [message for message in labelled if "UNREAD" in message.labels]
    return _shown(label) | {
        "messagesTotal": len(labelled),
        "messagesUnread": len(unread),
        "threadsTotal": len({message.thread for message in labelled}),
        "threadsUnread": len({message.thread for message in unread}),
    }


@api.method("labels.create", "POST", "/labels", "BAD_REQUEST", "CONFLICT", read=_writable)
def create_label(ctx: Context, userId: str = "me", **given: Unpack[LabelFields]) -> Object:
    """Create a label."""
    mailbox.own_address(ctx, userId)
    return _save(ctx, GmailLabel(f"Label_{ctx.random.next_u64() >> 1}", ""), given)


@api.method("labels.update", "PUT", "/labels/{id}", *_ERRORS, "CONFLICT", read=_writable)
def update_label(ctx: Context, id: str, userId: str = "me", **given: Unpack[LabelFields]) -> Object:
    """Replace a label's name, color and visibility."""
    return _save(ctx, GmailLabel(_users_label(ctx, userId, id).id, ""), given)


@api.method("labels.patch", "PATCH", "/labels/{id}", *_ERRORS, "CONFLICT", read=_writable)
def patch_label(ctx: Context, id: str, userId: str = "me", **given: Unpack[LabelFields]) -> Object:
    """Change some of a label's fields."""
    return _save(ctx, _users_label(ctx, userId, id), given)


@api.method("labels.delete", "DELETE", "/labels/{id}", *_ERRORS)
def delete_label(ctx: Context, id: str, userId: str = "me") -> None:
    """Delete a label, and take it off every message."""
    label = _users_label(ctx, userId, id)
    _relabel(ctx, list(by_label.rows(ctx, id)), None, [id])
    labels.delete(ctx, label)
