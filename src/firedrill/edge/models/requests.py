"""Splitting a model request into parts, each of which is read, masked and stored only once."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import TypeVar
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from firedrill.bindings.http.messages import Request
from firedrill.edge.hooks.link import is_loopback
from firedrill.edge.models.events import json_or_text, objects_in
from firedrill.edge.models.formats import FORMATS
from firedrill.edge.models.formats.base import Format, json_text
from firedrill.edge.rules import Destination
from firedrill.model.edits import edit_between
from firedrill.model.evidence.model_calls import Message, ToolRequest
from firedrill.model.secrets import MASK, Secrets
from firedrill.model.values import Json, digest, encode, encode_sorted

T = TypeVar("T")

LONG_TEXT = 1000  # characters, from which a text is stored as its difference from an earlier one
OPENING = 64  # characters, which those two must share

# These label a request for the provider's logs, and cannot change its answer.
_LABELS = {"metadata", "user", "safety_identifier", "prompt_cache_key", "requestMetadata", "labels"}
_BASE64 = re.compile(r'(?<=[:,\[]")(data:[\w.+/;=-]+,)?[\w+/=-]{200,}(?=")', re.ASCII)
_TIME_OF_DAY = re.compile(r"\d\d:\d\d(:\d\d(\.\d+)?)?")
_KEY_IN_QUERY = re.compile(r"(^|&)key=[^&]*")
_MESSAGES = msgspec.json.Decoder(list[Message])
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


class ModelRequest:
    """A request to a model's host, with its format and the undecoded fields of its body."""

    def __init__(self, http: Request, to: Destination) -> None:
        self.http = http
        self.to = to
        self.fields: dict[str, msgspec.Raw] = {}
        self.format = Format()
        self.model = ""
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            self.fields = _decode_fields(http.body)
        for known in FORMATS:
            if known.conversation in self.fields and (found := known.path.fullmatch(unquote(http.path))):
                self.format = known
                self.model = found.groupdict().get("model") or ""
        if "model" in self.fields:
            self.model = str(json_or_text(bytes(self.fields["model"])))

    @property
    def names_a_model(self) -> bool:
        """Whether it is plainly for a model, since another service on loopback may have the same paths."""
        return bool(self.model or self.format.conversation) or self.http.path.endswith("/v1/models")

    def raw_parts(self) -> Iterator[tuple[str, bytes]]:
        """Yield the address, each setting and then each item of the conversation, with its key."""
        http = self.http
        host = "localhost" if is_loopback(self.to.host) else self.to.host
        yield "to", encode(f"{http.method} {host}{http.path}?{_KEY_IN_QUERY.sub('', http.query)}".removesuffix("?"))
        if http.body and not self.fields:
            boundary = http.header("content-type").partition("boundary=")[2]
            yield "body", encode(digest(http.body.replace(boundary.encode(), b"")))
        conversation = self.format.conversation
        for key in sorted(self.fields.keys() - _LABELS - {conversation}):
            yield key, bytes(self.fields[key])
        if conversation:
            raw = bytes(self.fields[conversation])
            for item in _decode_items(raw) if raw.startswith(b"[") else [raw]:
                yield conversation, bytes(item)


@dataclass(eq=False)
class Part:
    """A setting of a request, or an item of its conversation."""

    key: str
    value: Json
    messages: list[Message]
    secrets: Secrets

    @cached_property
    def identities(self) -> list[bytes]:
        """What tells its messages from others. Where a client puts its cache marks does not."""
        return [sha256(encode(message)).digest() for message in self.messages]

    @cached_property
    def words_hash(self) -> bytes:
        """A hash of what its messages say, in whichever format and at whatever time of day."""
        said = (
            (_TIME_OF_DAY.sub("", message.text), message.media)
            for message in self.messages
            if message.text or message.media
        )
        return b"".join(sha256(encode(words)).digest()[:8] for words in said)

    @cached_property
    def tool_names(self) -> list[str]:
        """The tools that it offers the model."""
        offers = objects_in(self.value) if self.key in ("tools", "toolConfig") else ()
        return sorted(offer["name"] for offer in offers if isinstance(offer.get("name"), str))

    @cached_property
    def text(self) -> str:
        """Its JSON as a recording has it: with sorted keys, without secrets, and with a hash for base64."""
        masked = encode_sorted({self.key: self.secrets.mask(self.value)}).decode()
        return _BASE64.sub(lambda data: f"{len(data[0]):,} characters, {digest(data[0].encode())}", masked)

    @cached_property
    def held_secrets(self) -> list[str]:
        """The secrets that `text` masks, in their order."""
        if MASK not in self.text:
            return []
        raw = encode_sorted(self.value)
        return sorted(self.secrets.found_in(raw), key=lambda secret: (raw.find(secret.encode()), secret))


def question_hashes(parts: list[Part]) -> list[str]:
    """Return hashes of what a request asks: of all its words, and of its tools with the user's last message."""
    asked = [b"".join(part.words_hash for part in parts) or encode([part.text for part in parts])]
    if tools := next((part.tool_names for part in parts if part.tool_names), None):
        said = (message for part in reversed(parts) for message in reversed(part.messages) if message.role == "user")
        task = next((message.text for message in said if message.text), "")
        asked.append(encode([tools, _TIME_OF_DAY.sub("", task)]))
    return [short_hash(question) for question in asked]


def instructions_hash(parts: list[Part]) -> str:
    texts = (message.text for part in parts for message in part.messages if message.role == "system")
    return short_hash(_TIME_OF_DAY.sub("", "\n".join(texts)).encode())


def short_hash(data: bytes) -> str:
    return sha256(data).hexdigest()[:12]


def _last_tool_request(parts: list[Part]) -> ToolRequest | None:
    """Return the last tool request since the user's last message."""
    for message in (message for part in reversed(parts) for message in reversed(part.messages)):
        if message.tool_requests:
            return message.tool_requests[-1]
        if message.role == "user" and message.text:
            break
    return None


class Conversations:
    """Remembers what an attempt's models have been sent and have said."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._parts: dict[tuple[str, bytes], Part] = {}
        self._sent: dict[bytes, int] = {}  # the most times that one request has held each message
        self._replies: list[Message] = []
        self._long_texts: dict[str, str] = {}  # the latest with each opening

    def parts_of(self, request: ModelRequest) -> list[Part]:
        return [self._parts.get(raw) or self._new_part(request.format, *raw) for raw in request.raw_parts()]

    def new_messages(self, parts: list[Part]) -> list[Message]:
        """Return the messages that no earlier call sent or got. A second "Yes" in one conversation is new."""
        counts: dict[bytes, int] = {}
        new = []
        for part in parts:
            for identity, message in zip(part.identities, part.messages, strict=True):
                count = counts[identity] = counts.get(identity, 0) + 1
                if count > self._sent.get(identity, 0):
                    self._sent[identity] = count
                    if not self._repeats_a_reply(message):
                        new.append(self._abridged(message))
        return new

    def note_reply(self, reply: Message) -> None:
        self._replies.append(reply)

    def continued_reply(self, parts: list[Part]) -> int:
        """Return the number of the reply whose tool requests a request answers, or 0. A client may change their ids."""
        last = _last_tool_request(parts)
        if last is None:
            return 0
        alike = 0
        for number in range(len(self._replies), 0, -1):
            for request in self._replies[number - 1].tool_requests:
                if (request.name, request.arguments) == (last.name, last.arguments):
                    if request.id == last.id:
                        return number
                    alike = alike or number
        return alike

    def _abridged(self, message: Message) -> Message:
        """Leave out what a long message shares with an earlier one, as a prompt that grows at each call does."""
        if len(message.text) < LONG_TEXT or message.role == "tool":
            return message
        text = self._secrets.mask(message.text)  # first, or a cut could leave a part of one
        earlier = self._long_texts.get(text[:OPENING], "")
        self._long_texts[text[:OPENING]] = text
        edit = edit_between(earlier, text)
        if edit["head"] + edit["tail"] < LONG_TEXT:
            return message
        return replace(message, text=_as_before(edit["head"]) + edit["insert"] + _as_before(edit["tail"]))

    def _repeats_a_reply(self, message: Message) -> bool:
        """Say whether a message is a reply or a part of one. A client may split it up, and give it other ids."""
        if message.role != "assistant":
            return False
        asked = [(request.name, request.arguments) for request in message.tool_requests]
        for reply in reversed(self._replies):
            known = [(request.name, request.arguments) for request in reply.tool_requests]
            if message.text.strip() in reply.text and all(request in known for request in asked):
                return True
        return False

    def _new_part(self, format: Format, key: str, raw: bytes) -> Part:
        value = json_or_text(raw)
        messages: list[Message] | None = []
        if key == format.conversation:
            messages = read_as(_MESSAGES, lambda: format.messages(value))
        elif key in format.system and value:
            messages = read_as(_MESSAGES, lambda: [format.instructions(value)])
        if messages is None:
            messages = [Message("user", json_text(value))]
        part = self._parts[key, raw] = Part(key, value, messages, self._secrets)
        return part


def _as_before(characters: int) -> str:
    return f"[{characters:,} characters as before]" if characters else ""


def read_as(decoder: "msgspec.json.Decoder[T]", read: Callable[[], T]) -> T | None:
    """Return what `read` makes of someone else's JSON, or None if that has an unexpected shape."""
    with suppress(LookupError, TypeError, ValueError, AttributeError, msgspec.ValidationError):
        return decoder.decode(encode(read()))
    return None
