"""These operations list and read messages, threads and drafts."""

from functools import cache
from typing import Annotated, Literal, TypedDict, Unpack

from msgspec import Meta

from firedrill import Context, Page
from firedrill.library._google import filled
from firedrill.library._vendor import Object, narrowest
from firedrill.library.gmail import mailbox, views
from firedrill.library.gmail.mailbox import api, by_date, by_label, by_thread, own_address
from firedrill.library.gmail.rows import GmailMessage
from firedrill.library.gmail.search import Search, by_word
from firedrill.library.gmail.views import Format, plain

_MAX_RESULTS = 500
_HIDDEN = frozenset({"SPAM", "TRASH"})


class Listing(TypedDict, total=False):
    userId: str
    q: Annotated[str, Meta(description='As in the search box: "from:ada@example.com is:unread after:2026/01/31".')]
    maxResults: Annotated[int, Meta(ge=0)]
    pageToken: str
    includeSpamTrash: bool


class LabelListing(Listing, total=False):
    labelIds: list[str]


def _page(
    ctx: Context, listing: Listing, label_ids: list[str], *, by_threads: bool = False
) -> tuple[Page[GmailMessage], int]:
    """Return the matching messages, newest first, and an estimate of their number."""
    search = Search(ctx, own_address(ctx, listing.get("userId", "me")), listing.get("q", ""))
    mailbox.check_labels(ctx, label_ids)
    shows_all = listing.get("includeSpamTrash") or search.has_spam_and_trash or not _HIDDEN.isdisjoint(label_ids)

    def matches(message: GmailMessage) -> bool:
        is_shown = shows_all or _HIDDEN.isdisjoint(message.labels)
        return is_shown and set(label_ids) <= set(message.labels) and search.matches(message)

    @cache
    def newest_match(thread: str) -> GmailMessage | None:
        return by_thread.first(ctx, thread, where=matches, reverse=True)

    def is_newest_match(message: GmailMessage) -> bool:
        return matches(message) and message == newest_match(message.thread)

    parts = [(by_label, id) for id in label_ids + search.labels] + [(by_word, word) for word in search.words]
    index, rarest = narrowest(ctx, by_date, parts)
    page = index.page(
        ctx,
        *rarest,
        limit=min(listing.get("maxResults") or 100, _MAX_RESULTS),
        where=is_newest_match if by_threads else matches,
        low=search.earliest,
        high=search.latest,
        after=listing.get("pageToken"),
        reverse=True,
    )
    return page, index.count(ctx, *rarest) if page.has_more else len(page.rows)


def _listed(name: str, items: list[Object], page: Page[GmailMessage], estimate: int) -> Object:
    return filled({name: items, "nextPageToken": page.next, "resultSizeEstimate": estimate})


@api.method("messages.list", "GET", "/messages", "BAD_REQUEST")
def list_messages(ctx: Context, **listing: Unpack[LabelListing]) -> Object:
    """List the ids of messages, newest first."""
    page, estimate = _page(ctx, listing, listing.get("labelIds", []))
    return _listed("messages", [{"id": one.id, "threadId": one.thread} for one in page.rows], page, estimate)


@api.method("messages.get", "GET", "/messages/{id}", "NOT_FOUND", show=views.show_message)
def get_message(
    ctx: Context, id: str, userId: str = "me", format: Format = "full", metadataHeaders: list[str] | None = None
) -> Object:
    """Read a message. That does not mark it as read."""
    return plain(mailbox.message_of(ctx, userId, id), format, metadataHeaders)


@api.method("attachments.get", "GET", "/messages/{messageId}/attachments/{id}", "NOT_FOUND", show=views.show_attachment)
def get_attachment(ctx: Context, messageId: str, id: str, userId: str = "me") -> Object:
    """Read a message's attachment: its `text`, or else its `data` in base64."""
    message = mailbox.message_of(ctx, userId, messageId)
    files = {views.attachment_id(message, number): file for number, file in enumerate(message.attachments)}
    return views.plain_attachment(mailbox.found(ctx, files.get(id)))


@api.method("threads.list", "GET", "/threads", "BAD_REQUEST")
def list_threads(ctx: Context, **listing: Unpack[LabelListing]) -> Object:
    """List the threads that have a matching message, newest first."""
    page, estimate = _page(ctx, listing, listing.get("labelIds", []), by_threads=True)
    threads = [
        {"id": one.thread, "snippet": views.snippet(one), "historyId": views.history_id(one)} for one in page.rows
    ]
    return _listed("threads", threads, page, estimate)


@api.method("threads.get", "GET", "/threads/{id}", "NOT_FOUND", show=views.show_thread)
def get_thread(
    ctx: Context,
    id: str,
    userId: str = "me",
    format: Literal["full", "metadata", "minimal"] = "full",
    metadataHeaders: list[str] | None = None,
) -> Object:
    """Read a thread's messages, oldest first."""
    thread = mailbox.thread_of(ctx, userId, id)
    shown = [plain(message, format, metadataHeaders) for message in thread]
    return {"id": id, "historyId": views.history_id(thread[-1]), "messages": shown}


@api.method("drafts.list", "GET", "/drafts")
def list_drafts(ctx: Context, **listing: Unpack[Listing]) -> Object:
    """List the ids of drafts, newest first."""
    page, estimate = _page(ctx, listing, ["DRAFT"])
    drafts = [{"id": one.draft, "message": {"id": one.id, "threadId": one.thread}} for one in page.rows]
    return _listed("drafts", drafts, page, estimate)


@api.method("drafts.get", "GET", "/drafts/{id}", "NOT_FOUND", show=views.show_draft)
def get_draft(ctx: Context, id: str, userId: str = "me", format: Format = "full") -> Object:
    """Read a draft."""
    return {"id": id, "message": plain(mailbox.draft_of(ctx, userId, id), format)}


@api.method("users.get_profile", "GET", "/profile")
def get_profile(ctx: Context, userId: str = "me") -> Object:
    """Say whose mailbox this is."""
    newest = by_date.first(ctx, reverse=True)
    return {
        "emailAddress": own_address(ctx, userId),
        "messagesTotal": by_date.count(ctx),
        "threadsTotal": len({message.thread for message in by_date.rows(ctx)}),
        "historyId": views.history_id(newest) if newest else "1",
    }
