"""Reading a model's response as it passes, telling what went wrong with it, and sending one that was kept."""

import re
from contextlib import suppress

import msgspec
from msgspec import UNSET

from firedrill.edge.models.events import ServerSentEvents, joined, objects_in, split, stream_of
from firedrill.edge.models.formats.base import Answer, Format, json_text
from firedrill.edge.models.requests import read_as
from firedrill.edge.upstream import StreamedResponse
from firedrill.model.evidence.model_calls import Message, ModelError
from firedrill.model.replies import Event, Reply
from firedrill.model.values import Json, decode, encode

_ANSWER = msgspec.json.Decoder(Answer)
_KEPT_HEADERS = ("content-type", "content-encoding", "x-amzn-errortype")
_ERRORS_BY_STATUS: dict[int, ModelError] = {
    401: "bad_key",
    402: "rate_limit",
    403: "bad_key",
    408: "timeout",
    424: "outage",
    429: "rate_limit",
    504: "timeout",
}
_ERRORS_BY_TEXT: dict[str, ModelError] = {
    r"rate.?limit|throttling|resource_exhausted|insufficient_quota|credit balance": "rate_limit",
    r"api.key.(not.valid|invalid|expired)|incorrect api key": "bad_key",
    r"context.(length|size|window)|(prompt|input) is too long|maximum number of tokens": "context_too_long",
    r"invalid_request|validationException": "bad_request",
}


class ResponseReader:
    """Gathers one response from its chunks."""

    def __init__(self, format: Format, response: StreamedResponse) -> None:
        headers = {name.lower(): value for name, value in response.headers}
        self.status = response.status
        self.is_complete = False  # a client may act on what it has, without waiting for the body's end
        self._format = format
        self._headers = {name: headers[name] for name in _KEPT_HEADERS if name in headers}
        self._length = headers.get("content-length")
        self._received = 0
        self._stream = _stream_for(self._headers)
        self._events: list[Event] = []
        self._body = bytearray()

    def feed(self, chunk: bytes) -> None:
        self._received += len(chunk)
        self.is_complete = str(self._received) == self._length
        if self._stream is None:
            self._body += chunk
            return
        for event in self._stream.feed(chunk):
            self._events.append(event)
            if self._format.is_last(event):
                self.is_complete = True
                return

    def reply(self) -> Reply:
        """Return what has come so far."""
        if self._stream:
            return Reply(self.status, self._headers, events=list(joined(self._events)))
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return Reply(self.status, self._headers, decode(bytes(self._body)))
        with suppress(UnicodeError):
            return Reply(self.status, self._headers, text=self._body.decode())
        return Reply(self.status, self._headers, base64=bytes(self._body))


def answer_of(format: Format, reply: Reply) -> Answer:
    """Read a reply. One that does not have its format's shape is kept as text."""

    def read() -> Answer:
        return format.answer(reply.json if reply.events is None else format.assemble(reply.events))

    if reply.status >= 300 or not _documents(reply):
        return Answer()
    return read_as(_ANSWER, read) or Answer(Message("assistant", "\n".join(map(json_text, _documents(reply)))))


def trouble_in(reply: Reply) -> tuple[ModelError, str] | None:
    """Return the error that a reply reports, with its message. A stream may report one after a status of 200."""
    if reply.status >= 400:
        found = next(iter(_documents(reply)), reply.text)
        error = _ERRORS_BY_STATUS.get(reply.status)
        if reply.status >= 500:
            error = error or "outage"
        return error or _error_named_in(json_text(found)) or "bad_request", _message_in(found)
    for event in reply.events or [Event(reply.json)]:
        data = event.data
        if isinstance(data, dict):
            data = data.get("response") or data
        reported = data.get("error") if isinstance(data, dict) else None
        if reported or event.name == "error" or event.name.endswith("Exception"):
            return _error_named_in(event.name + json_text(reported or data)) or "outage", _message_in(data)
    return None


def response_of(reply: Reply) -> StreamedResponse:
    """Return the response that a reply was read from, with a chunk for each event."""
    headers = list(reply.headers.items())
    if reply.events is not None and (stream := _stream_for(reply.headers)):
        return StreamedResponse(reply.status, headers, map(stream.write, split(reply.events)))
    body = reply.base64 or reply.text.encode()
    if reply.json is not UNSET:
        body = encode(reply.json)
    return StreamedResponse(reply.status, [*headers, ("content-length", str(len(body)))], iter([body]))


def _stream_for(headers: dict[str, str]) -> ServerSentEvents | None:
    if "content-encoding" in headers:
        return None
    return stream_of(headers.get("content-type", ""))


def _documents(reply: Reply) -> list[Json]:
    if reply.json is UNSET:
        return [event.data for event in reply.events or ()]
    return [reply.json]


def _error_named_in(text: str) -> ModelError | None:
    return next((error for words, error in _ERRORS_BY_TEXT.items() if re.search(words, text, re.IGNORECASE)), None)


def _message_in(error: Json) -> str:
    messages = (part["message"] for part in objects_in(error) if isinstance(part.get("message"), str))
    return str(next(messages, error))
