"""One model call, from its request to its entry in the journal."""

import re
import time
from collections.abc import Callable, Iterator
from threading import Lock, Timer

from msgspec.structs import replace

from firedrill.edge.attempt import Edge
from firedrill.edge.hooks.link import is_loopback
from firedrill.edge.keys import take_keys
from firedrill.edge.models.faults import REFUSALS, RETRY_SOON, cut_off, refused, with_bad_arguments
from firedrill.edge.models.requests import ModelRequest, Part, instructions_hash, question_hashes, short_hash
from firedrill.edge.models.responses import ResponseReader, answer_of, response_of, trouble_in
from firedrill.edge.upstream import StreamedResponse, Upstream
from firedrill.model.evidence.model_calls import ModelCall, ModelError
from firedrill.model.replies import MODEL, MODEL_FAULTS, Reply
from firedrill.model.text import shortened

STALL_S = 1  # of silence in a stream, after which a caller that leaves has timed out, and has not just had enough
CANCEL_S = 0.1  # after an answer, when the calls that it made needless will have been cancelled

_PROVIDERS = {
    "azure": r"\.azure\.com$",
    "google": r"\.googleapis\.com$",
    "aws": r"^bedrock-",
    "x-ai": r"^api\.x\.ai$",
    **{name: rf"(^|\.){name}\.(com|ai|xyz)$" for name in ("openai", "anthropic", "mistral", "openrouter", "groq")},
    **{name: rf"^api\.{name}\.(com|ai|xyz)$" for name in ("together", "deepseek", "cohere")},
}
# Going live on a replayed one of these would add to the recorded run's own, which other attempts then share.
_KEPT_BY_PROVIDER = re.compile(r"/(conversations|threads)(/|$)")


class OpenCall:
    """Answers one request: with a fault, from a recording, or from the provider.

    The call is recorded once, before the caller has the reply's end, so that it comes before what the reply leads to.
    `has_left` says whether the caller has closed its connection.
    """

    def __init__(self, edge: Edge, request: ModelRequest, has_left: Callable[[], bool]) -> None:
        self._edge = edge
        self._models = edge.models
        self._request = request
        self._has_left = has_left
        self._reader: ResponseReader | None = None
        self._number = 0  # among the calls that faults count
        self._was_paid_for = False  # although a fault spoiled it
        self._finishing = Lock()
        self._parts: list[Part] = []
        self._tool_calls_before = self._models.tool_calls
        self._notice_dropped_calls()  # a call that timed out comes before its retry
        self._started = self._heard_at = time.monotonic()
        if edge.caller == "agent" and request.format.conversation:
            with self._models.lock:
                self._number = self._models.faults.calls = self._models.faults.calls + 1
        to = request.to
        self._call = ModelCall(
            caller=edge.caller,
            provider=provider_at(to.host),
            host=to.authority if is_loopback(to.host) else to.host,
            path=request.http.path,
            format=request.format.name,
            model=request.model,
            started_ms=round((self._started - self._models.began_at) * 1000, 3),
        )
        edge.open_calls.add(self)

    def respond(self, upstream: Upstream) -> StreamedResponse:
        """Return the response for the caller. Raises OSError if the provider cannot be reached."""
        if error := self._fire(*REFUSALS):
            return self._passing(response_of(refused(self._request.format, error)))
        response = self._replayed() or self._live(upstream)
        if self._number and response.status == 200 and self._models.faults.may_spoil(self._number):
            response = self._spoiled(response)
        return self._passing(response)

    def abandon(self) -> None:
        """Record the call as it stands, since its caller no longer waits for it."""
        silence_s = max(0, min(time.monotonic(), self._edge.replied_at) - self._heard_at)
        if self._call.first_chunk_ms is None:
            self._reader = None
        if self._reader is None or silence_s > STALL_S:
            self._finish("timeout", f"The caller stopped waiting, after {silence_s:.1f} s without an answer.")
        else:
            self._finish(is_whole=False)

    def _notice_dropped_calls(self) -> None:
        for call in list(self._edge.open_calls):
            if call._has_left():
                call.abandon()

    def _read_request(self) -> None:
        """Read the request, unless that is done. A live call does it while the provider works."""
        call = self._call
        with self._models.lock:
            if not self._parts:
                self._learn_keys()
                self._parts = self._models.conversations.parts_of(self._request)
                call.messages = self._models.conversations.new_messages(self._parts)
                call.repeated_messages = sum(len(part.messages) for part in self._parts) - len(call.messages)
                call.question_hashes = question_hashes(self._parts)
                call.instructions_hash = instructions_hash(self._parts)
                call.model_hash = short_hash(f"{call.host} {self._request.model}".encode())
                call.continues = self._models.conversations.continued_reply(self._parts)

    def _learn_keys(self) -> None:
        http = self._request.http
        keys = take_keys(replace(http, headers=dict(http.headers))) + re.findall(r"(?:^|&)key=([^&]+)", http.query)
        self._edge.secrets.add(*(key for key in keys if " " not in key))  # not AWS's signatures, which never repeat

    def _fire(self, *errors: ModelError) -> ModelError | None:
        with self._models.lock:
            fault = self._models.faults.fire(self._number, *errors)
        if fault is None:
            return None
        self._models.note_fault(MODEL, fault.fault_id)
        self._was_paid_for = self._call.source == "live"
        self._call.source = "fault"
        self._call.error = MODEL_FAULTS[fault.fault_id]
        self._call.error_message = f"The fault {MODEL}.{fault.fault_id} fired."
        return self._call.error

    def _replayed(self) -> StreamedResponse | None:
        models = self._models
        call = self._call
        with models.lock:
            if models.plan.mode == "auto" and _KEPT_BY_PROVIDER.search(call.path):
                models.is_replaying = False
            if not models.is_replaying:
                return None
            self._read_request()
            reply = models.replayer.take(call.caller, self._parts)
            if reply is None and models.plan.mode == "auto":
                models.is_replaying = False
                return None
            if reply is None:
                call.error = "not_recorded"
                call.error_message = models.replayer.explain(call.caller, self._parts)
                call.held_when_recorded = models.replayer.held_at(call.caller, self._parts)
                message = f"Firedrill has no recorded reply for this request. {call.error_message}"
                reply = self._request.format.refusal("not_recorded", message)
        call.source = "replayed"
        self._keep(reply)
        if reply.missing:
            while reply.missing == "timeout" and not self._has_left():
                time.sleep(0.01)
            self._finish(reply.missing, "No answer came when it was recorded.")
            raise ConnectionError("no answer came when this request was recorded")
        return response_of(reply)

    def _live(self, upstream: Upstream) -> StreamedResponse:
        http = self._request.http
        try:
            uncompressed = replace(http, headers=http.headers | {"accept-encoding": ["identity"]})
            return upstream.send(uncompressed, meanwhile=self._read_request)
        except OSError as error:
            self._finish("outage", f"{self._request.to.origin} could not be reached: {error}")
            raise

    def _spoiled(self, response: StreamedResponse) -> StreamedResponse:
        """Read a reply whole, and return it as the fault that is due leaves it. A recording gets it unspoiled."""
        format = self._request.format
        reader = ResponseReader(format, response)
        try:
            for chunk in response.body:
                if not reader.is_complete:
                    reader.feed(chunk)
        except OSError as error:
            self._finish("cut_off", f"The provider broke off its reply: {error}")
            raise
        reply = reader.reply()
        message = answer_of(format, reply).message
        if trouble_in(reply):
            return response_of(reply)
        if message and message.tool_requests and self._fire("bad_arguments"):
            self._keep(reply)
            return response_of(with_bad_arguments(format, reply))
        if self._fire("cut_off"):
            self._keep(reply)
            return cut_off(reply)
        return response_of(reply)

    def _passing(self, response: StreamedResponse) -> StreamedResponse:
        reader = self._reader = ResponseReader(self._request.format, response)

        def chunks() -> Iterator[bytes]:
            try:
                for chunk in response.body:
                    if not reader.is_complete:
                        self._read(reader, chunk)
                    yield chunk
            except OSError as error:
                self._finish("cut_off", f"The provider broke off its reply: {error}")
                raise
            self._finish()

        if response.status >= 400:  # a client may act on the status alone, and leave
            return response._replace(body=iter(list(chunks())))
        return response._replace(body=chunks())

    def _read(self, reader: ResponseReader, chunk: bytes) -> None:
        if self._has_left():
            self.abandon()
        self._heard_at = time.monotonic()
        if self._call.first_chunk_ms is None:
            self._call.first_chunk_ms = self._elapsed_ms()
        reader.feed(chunk)
        if reader.is_complete:
            self._finish()

    def _finish(self, error: ModelError | None = None, message: str = "", *, is_whole: bool = True) -> None:
        with self._finishing:
            if self in self._edge.open_calls:
                self._edge.record(self._outcome(error, message, is_whole))
                self._edge.open_calls.remove(self)
                if self._edge.open_calls and not error:
                    Timer(CANCEL_S, self._notice_dropped_calls).start()

    def _outcome(self, error: ModelError | None, message: str, is_whole: bool) -> ModelCall:
        """Return the call as it is to be recorded. An error that its reply reports goes before the given one."""
        self._read_request()
        call = replace(self._call, duration_ms=self._elapsed_ms())  # the thread that reads may go on changing its own
        reply = Reply(0, {})
        if reader := self._reader:
            reply = reader.reply()
            self._fill_in(call, reply)
            error, message = trouble_in(reply) or (error, message)
            has_ending = reader.is_complete or call.stop_reason or not self._request.format.conversation
            if call.streamed and is_whole and call.source == "live" and not (error or has_ending):
                error, message = "cut_off", "The stream ended before the reply did."
        if not call.error:
            call.error = error
            call.error_message = shortened(message, 1000)
        if call.was_dropped:
            awaited_s = max(0, self._edge.replied_at - self._started)
            call.duration_ms = round(min(call.duration_ms, awaited_s * 1000), 1)
        if call.source == "live":
            self._keep(_as_replayed(call, reply), is_trouble=call.met_provider_trouble)
        return call

    def _fill_in(self, call: ModelCall, reply: Reply) -> None:
        """Put what a reply says into its call, and remember it for the requests that repeat it."""
        answer = answer_of(self._request.format, reply)
        call.status = reply.status
        call.streamed = reply.events is not None
        call.model = answer.model or call.model
        call.reply = answer.message
        call.stop_reason = answer.stop_reason
        if call.source != "fault" or self._was_paid_for:
            call.usage = answer.usage
        if call.reply:
            with self._models.lock:
                self._models.conversations.note_reply(call.reply)

    def _keep(self, reply: Reply, *, is_trouble: bool = False) -> None:
        models = self._models
        if models.plan.mode == "record" or models.plan.also_records:
            with models.lock:
                models.recorder.add(self._call, self._request.format, self._parts, reply, is_trouble=is_trouble)
                if is_loopback(self._request.to.host) and models.tool_calls > self._tool_calls_before:
                    models.recorder.may_be_an_agent |= not is_trouble

    def _elapsed_ms(self) -> float:
        return round((time.monotonic() - self._started) * 1000, 1)


def _as_replayed(call: ModelCall, reply: Reply) -> Reply:
    """Return what a replay is to give for a call, so that an agent gets over its trouble in the same way."""
    if not call.met_provider_trouble:
        return reply
    if call.status >= 400:
        return replace(reply, headers=reply.headers | RETRY_SOON)
    return Reply(0, {}, missing="timeout" if call.was_dropped else "outage")


def provider_at(host: str) -> str:
    """Return the name of the provider that a host belongs to, or else the host."""
    return next((name for name, pattern in _PROVIDERS.items() if re.search(pattern, host)), host)
