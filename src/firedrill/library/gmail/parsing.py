"""This module reads MIME into plain fields, so that reports, checks and MCP clients never see base64."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from email import errors, message_from_bytes, policy
from email.message import Message
from email.utils import getaddresses
from typing import Any

from firedrill.library._google import ADDRESS, filled
from firedrill.library._vendor import Object, omit, present

RECIPIENT_HEADERS = "to", "cc", "bcc"
IN_OTHER_FIELDS = re.compile(r"(?i)from|to|cc|bcc|subject|date|mime-version|content-.*")
_READ_ONLY = "id", "historyId", "internalDate", "labelIds", "sizeEstimate", "snippet"  # Gmail ignores them in a write


def read_message(body: Object, request: Object) -> Object:
    """Return the arguments for a request that holds a message, as JSON or as an upload."""
    metadata, media = _upload(body, request)
    return _arguments(metadata, media)


def read_draft(body: Object, request: Object) -> Object:
    metadata, media = _upload(body, request)
    message = metadata.pop("message", None) or {}
    if not isinstance(message, dict):
        raise ValueError("message must be a JSON object")
    if request["pathname"].endswith("/drafts"):  # a new draft's id is Gmail's to choose
        metadata.pop("id", None)
    return metadata | _arguments(message, media)


def _upload(body: Object, request: Object) -> tuple[Object, bytes]:
    match request["body"]:
        case {"kind": "bytes", "value": media}:
            return {}, media
        case {"kind": "multipart", "value": [first, second]} if isinstance(given := json.loads(first["value"]), dict):
            return given, second["value"]
        case {"kind": "multipart"}:
            raise ValueError("an upload must have two parts: a JSON object, and the message")
    return dict(body), b""


def _arguments(metadata: Object, media: bytes) -> Object:
    given = present(**omit(metadata, *_READ_ONLY))
    raw = given.pop("raw", "")
    if given.keys() & {"payload", *RECIPIENT_HEADERS, "subject", "text", "html"} and not (raw or media):
        raise ValueError("'raw' RFC822 payload message string or uploading message via /upload/* URL required")
    given.pop("payload", None)
    if raw or media:
        return given | fields_of(media or _from_base64(raw))
    return given


def _from_base64(text: Any) -> bytes:
    if not isinstance(text, str):
        raise ValueError("raw must be text in base64url")
    bare = "".join(text.split()).rstrip("=")
    return b64decode(bare + "=" * (-len(bare) % 4), altchars="-_", validate=True)


def fields_of(raw: bytes) -> Object:
    """Return a message's fields. Every part that is not its first text or its first HTML is an attachment."""
    message = message_from_bytes(raw)
    fields = _header_fields((name, _unfolded(value)) for name, value in message.raw_items())
    for part in _leaves(message):
        mime_type = part.get_content_type()
        name = {"text/plain": "text", "text/html": "html"}.get(mime_type)
        filename = _decoded(_unfolded(part.get_filename("")))
        if name and name not in fields and not filename and part.get_content_disposition() != "attachment":
            fields[name] = _text(_content(part), part.get_content_charset("utf-8"))
        else:
            fields.setdefault("attachments", []).append(_attachment(filename, mime_type, _content(part)))
    return filled(fields)


def _header_fields(headers: Iterable[tuple[str, str]]) -> Object:
    fields: Object = {"headers": {}}
    for name, value in headers:
        if name.lower() in RECIPIENT_HEADERS:
            fields.setdefault(name.lower(), []).append(value)
        elif name.lower() == "from":
            fields["from"] = value
        elif name.lower() == "subject":
            fields["subject"] = _decoded(value)
        elif not IN_OTHER_FIELDS.fullmatch(name):
            fields["headers"][name] = _decoded(value)
    return fields


def _leaves(part: Message) -> Iterator[Message]:
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        for inner in part.get_payload():
            assert isinstance(inner, Message)
            yield from _leaves(inner)
    else:
        yield part


def _content(part: Message) -> bytes:
    if part.is_multipart():
        return b"\n".join(_readable(inner) for inner in part.get_payload() if isinstance(inner, Message))
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def _readable(forwarded: Message) -> bytes:
    """Return a forwarded message with its texts decoded, so that a check can find a leak in them."""
    for part in forwarded.walk():
        if part.get_content_maintype() == "text":
            part.set_payload(_content(part).decode("ascii", "surrogateescape"))
            del part["Content-Transfer-Encoding"]
            part["Content-Transfer-Encoding"] = "8bit"
    return forwarded.as_bytes()


def _text(content: bytes, charset: str) -> str:
    try:
        text = content.decode(charset)
    except (LookupError, ValueError):
        text = content.decode(errors="replace")
    return text.replace("\r\n", "\n")


def _attachment(filename: str, mime_type: str, content: bytes) -> Object:
    attachment = {"filename": filename, "mime_type": mime_type}
    try:
        return attachment | {"text": content.decode()}
    except UnicodeError:
        return attachment | {"data": b64encode(content).decode()}


def _unfolded(value: str) -> str:
    return re.sub(r"[\r\n]", "", value).encode(errors="surrogateescape").decode(errors="replace").strip()


def _decoded(value: str) -> str:
    return str(policy.default.header_factory("subject", value))


def parse_addresses(header: str) -> dict[str, str] | None:
    """Return the name of each address in a header, or None if Gmail would refuse it."""
    try:
        parsed: Any = policy.default.header_factory("to", header)
    except (ValueError, LookupError, AttributeError, TypeError):  # the parser's own, on some malformed headers
        return None
    names = {one.addr_spec.lower(): one.display_name for one in parsed.addresses}
    if not all(map(ADDRESS.fullmatch, names)):
        return None
    if any(isinstance(defect, errors.InvalidHeaderDefect) for defect in parsed.defects):
        raise NotImplementedError(f'It cannot tell whom Gmail would send "{header:.200}" to.')
    return names


def exported_message(exported: Object) -> Object | None:
    """Return the row of a message that `messages.get` gave, in the format `full` or `raw`."""
    if "internalDate" not in exported or not exported.keys() & {"raw", "payload"}:
        return None
    if "raw" in exported:
        row = fields_of(_from_base64(exported["raw"]))
    else:
        row = _header_fields((one["name"], one["value"]) for one in exported["payload"].get("headers", []))
        _add_exported_part(row, exported["payload"])
    row["from"] = [row.get("from", "")]
    people = {
        name: [pair for pair in getaddresses(row.pop(name, [])) if pair[1]] for name in ("from", *RECIPIENT_HEADERS)
    }
    row |= {name: [address.lower() for _, address in pairs] for name, pairs in people.items()}
    row["sender"] = "".join(row.pop("from")[:1])
    row["names"] = {address.lower(): _decoded(name) for pairs in people.values() for name, address in pairs if name}
    row["date"] = datetime.fromtimestamp(int(exported["internalDate"]) / 1000, UTC).isoformat()
    return row | {
        "id": exported["id"],
        "thread_id": exported.get("threadId", ""),
        "labels": exported.get("labelIds", []),
    }


def _add_exported_part(row: Object, part: Object) -> None:
    content = _from_base64(part.get("body", {}).get("data", ""))
    if part.get("filename"):
        row.setdefault("attachments", []).append(_attachment(part["filename"], part["mimeType"], content))
    elif name := {"text/plain": "text", "text/html": "html"}.get(part["mimeType"]):
        row[name] = row.get(name, "") + _text(content, "utf-8")
    for inner in part.get("parts", []):
        _add_exported_part(row, inner)


def exported_label(exported: Object) -> Object | None:
    if "type" not in exported:
        return None
    return present(
        id=exported.get("id"),
        name=exported.get("name"),
        color=exported.get("color"),
        label_list_visibility=exported.get("labelListVisibility"),
        message_list_visibility=exported.get("messageListVisibility"),
    )
