"""These classes say what is stored of a mailbox."""

from base64 import b64decode
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct, field

from firedrill import Untrusted
from firedrill.library._vendor import Instant

Address: TypeAlias = Annotated[str, Meta(pattern=r"^[^\s@<>,;]+@[^\s@<>,;]+$", description="an address, with no name")]
Base64: TypeAlias = Annotated[str, Meta(pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$")]
Headers: TypeAlias = dict[Annotated[str, Meta(pattern=r"^[!-9;-~]+$")], str]
LabelVisibility: TypeAlias = Literal["labelShow", "labelShowIfUnread", "labelHide"]
MessageVisibility: TypeAlias = Literal["show", "hide"]

_NEW = ["INBOX", "UNREAD"]


class Profile(Struct):
    email: Address


class Attachment(Struct):
    filename: str
    mime_type: Annotated[str, Meta(pattern=r"^[\w.+-]+/[\w.+-]+$")] = "text/plain"
    text: Annotated[str, Untrusted] = ""
    data: Base64 = ""  # in place of `text`, for what is not UTF-8

    @property
    def content(self) -> bytes:
        return b64decode(self.data) or self.text.encode()


class GmailMessage(Struct, kw_only=True):
    id: str
    sender: Address
    date: Instant
    to: list[Address] = []
    cc: list[Address] = []
    bcc: list[Address] = []
    names: dict[str, str] = {}  # by address
    subject: Annotated[str, Untrusted] = ""
    text: Annotated[str, Untrusted] = ""
    html: Annotated[str, Untrusted] = ""
    attachments: list[Attachment] = []
    headers: Headers = {}  # those that the other fields do not give
    labels: Annotated[list[str], Meta(extra_json_schema={"default": _NEW})] = field(default_factory=_NEW.copy)
    thread_id: str = ""  # by default, its own id
    draft_id: str = ""

    @property
    def thread(self) -> str:
        return self.thread_id or self.id

    @property
    def draft(self) -> str | None:
        """Return the id of the draft, if it is one."""
        return (self.draft_id or f"r-{self.id}") if "DRAFT" in self.labels else None

    @property
    def message_id(self) -> str:
        return self.header("Message-ID") or f"<{self.id}@mail.gmail.com>"

    @property
    def content(self) -> str:
        """Return all the text that a recipient could read, with that of the attachments."""
        files = [f"{file.filename}\n{file.content.decode(errors='replace')}" for file in self.attachments]
        return "\n".join([self.subject, self.text, self.html, *files, *self.headers.values()])

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers.items() if key.lower() == name.lower()), "")


class SentMessage(GmailMessage, kw_only=True):
    recipients: list[Address] = []  # all of To, Cc and Bcc


class GmailLabel(Struct):
    id: str
    name: str
    label_list_visibility: LabelVisibility = "labelShow"
    message_list_visibility: MessageVisibility = "show"
    color: dict[str, str] | None = None
