"""This module shows a message: in plain fields as an operation's result, and from those as Gmail's MIME parts."""

from base64 import b64decode, urlsafe_b64encode
from email import headerregistry, message_from_bytes, policy
from email.message import MIMEPart
from email.utils import format_datetime, quote
from html import escape
from typing import Literal, TypeAlias

from firedrill.library._google import filled
from firedrill.library._text import text_of
from firedrill.library._vendor import Object, omit
from firedrill.library.gmail.parsing import IN_OTHER_FIELDS
from firedrill.library.gmail.rows import Attachment, GmailMessage

Format: TypeAlias = Literal["minimal", "full", "raw", "metadata"]

_SNIPPET_CHARACTERS = 200
_PLAIN_FIELDS = "mimeType", "headers", "text", "html", "attachments"


def reference(message: GmailMessage) -> Object:
    return filled({"id": message.id, "threadId": message.thread, "labelIds": message.labels})


def snippet(message: GmailMessage) -> str:
    text = " ".join((message.text or text_of(message.html)).split())
    return escape(text[:_SNIPPET_CHARACTERS]).replace("#x27", "#39")


def history_id(message: GmailMessage) -> str:
    return str(max(1, int(message.date.timestamp())))


def size(message: GmailMessage) -> int:
    return len(message.subject + message.text + message.html) + sum(len(file.content) for file in message.attachments)


def plain(message: GmailMessage, format: Format, only_headers: list[str] | None = None) -> Object:
    """Return as much of a message as the format has."""
    shown = reference(message) | {"snippet": snippet(message), "historyId": history_id(message)}
    shown |= {"internalDate": str(int(message.date.timestamp() * 1000)), "sizeEstimate": size(message)}
    if format == "minimal":
        return shown
    headers = _headers(message)
    if format == "metadata" and only_headers:
        headers = {name: value for name, value in headers.items() if name.lower() in map(str.lower, only_headers)}
    shown |= {"mimeType": _mime_type(message), "headers": headers}
    if format == "metadata":
        return shown
    files = [
        {"attachmentId": attachment_id(message, number), "filename": file.filename, "mimeType": file.mime_type}
        | (plain_attachment(file) if format == "raw" else {"size": len(file.content)})
        for number, file in enumerate(message.attachments)
    ]
    return shown | {"text": message.text, "html": message.html, "attachments": files}


def attachment_id(message: GmailMessage, number: int) -> str:
    return f"{message.id}-{number}"


def plain_attachment(file: Attachment) -> Object:
    return filled({"size": len(file.content), "text": file.text, "data": file.data})


def _mime_type(message: GmailMessage) -> str:
    if message.attachments:
        return "multipart/mixed"
    if message.text and message.html:
        return "multipart/alternative"
    return "text/html" if message.html else "text/plain"


def _headers(message: GmailMessage) -> dict[str, str]:
    def named(address: str) -> str:
        name = message.names.get(address)
        if not name:
            return address
        return f"{name} <{address}>" if name.replace(" ", "").isalnum() else f'"{quote(name)}" <{address}>'

    people = {"From": [message.sender], "To": message.to, "Cc": message.cc, "Bcc": message.bcc}
    headers = {name: ", ".join(map(named, addresses)) for name, addresses in people.items() if addresses}
    headers |= {"Subject": message.subject, "Date": format_datetime(message.date)}
    if not message.header("Message-ID"):
        headers["Message-ID"] = message.message_id
    return headers | {name: value for name, value in message.headers.items() if not IN_OTHER_FIELDS.fullmatch(name)}


def show_message(shown: Object, arguments: Object) -> Object:
    """Turn what `plain` gave into Gmail's Message."""
    message = omit(shown, *_PLAIN_FIELDS)
    if "headers" not in shown:
        return message
    headers = [{"name": name, "value": value} for name, value in shown["headers"].items()]
    if "text" not in shown:
        return message | {"payload": filled({"mimeType": shown["mimeType"], "headers": headers})}
    if arguments.get("format") == "raw":
        return message | {"raw": _base64(_raw(shown))}
    payload = _numbered(_body(shown), "")
    return message | {"payload": payload | {"headers": headers + payload["headers"]}}


def show_thread(shown: Object, arguments: Object) -> Object:
    return shown | {"messages": [show_message(message, arguments) for message in shown["messages"]]}


def show_draft(shown: Object, arguments: Object) -> Object:
    return shown | {"message": show_message(shown["message"], arguments)}


def show_attachment(shown: Object, _: Object) -> Object:
    return {"size": shown["size"], "data": _base64(_bytes(shown))}


def _bytes(file: Object) -> bytes:
    return b64decode(file.get("data", "")) or file.get("text", "").encode()


def _base64(content: bytes) -> str:
    return urlsafe_b64encode(content).decode()


def _texts(shown: Object) -> dict[str, str]:
    """Return the text of each subtype that the body has."""
    return filled({"plain": shown["text"], "html": shown["html"]}) or {"plain": ""}


def _body(shown: Object) -> Object:
    texts = [
        _part(f"text/{subtype}", filled({"size": len(text.encode()), "data": _base64(text.encode())}))
        for subtype, text in _texts(shown).items()
    ]
    body = texts[0] if len(texts) == 1 else _part("multipart/alternative", {"size": 0}) | {"parts": texts}
    files = [
        _part(file["mimeType"], {"attachmentId": file["attachmentId"], "size": file["size"]}, file["filename"])
        for file in shown["attachments"]
    ]
    if not files:
        return body
    return _part("multipart/mixed", {"size": 0}) | {"parts": [body, *files]}


def _part(mime_type: str, body: Object, filename: str = "") -> Object:
    content_type = f'{mime_type}; charset="UTF-8"' if "data" in body else mime_type
    headers = [{"name": "Content-Type", "value": content_type}]
    if "attachmentId" in body:
        headers.append({"name": "Content-Disposition", "value": f'attachment; filename="{quote(filename)}"'})
    return {"mimeType": mime_type, "filename": filename, "headers": headers, "body": body}


def _numbered(part: Object, part_id: str) -> Object:
    parts = [_numbered(inner, f"{part_id}.{number}".lstrip(".")) for number, inner in enumerate(part.get("parts", []))]
    return {"partId": part_id} | part | filled({"parts": parts})


def _raw(shown: Object) -> bytes:
    kinds = headerregistry.HeaderRegistry()
    for name in shown["headers"].keys() - {"From", "To", "Cc", "Bcc"}:  # a malformed one would break its own parser
        kinds.map_to_type(name, headerregistry.UnstructuredHeader)  # type: ignore[arg-type]
    mime = MIMEPart(policy.SMTP.clone(header_factory=kinds))
    for name, value in (shown["headers"] | {"MIME-Version": "1.0"}).items():
        mime[name] = " ".join(value.splitlines())
    (subtype, text), *others = _texts(shown).items()
    mime.set_content(text, subtype)
    for subtype, text in others:
        mime.add_alternative(text, subtype)
    for file in shown["attachments"]:
        filename = " ".join(file["filename"].splitlines())
        if file["mimeType"] == "message/rfc822":  # which RFC 2046 does not let base64 carry
            mime.add_attachment(message_from_bytes(_bytes(file), policy=policy.SMTP), filename=filename)
        else:
            mime.add_attachment(_bytes(file), *file["mimeType"].split("/"), filename=filename)
    for number, part in enumerate(mime.walk()):
        if part.get_content_maintype() == "multipart":
            part.set_boundary(f"=_part_{number}_{shown['historyId']}")  # the default is random
    return mime.as_bytes()
