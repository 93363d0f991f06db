"""Define the entry for one call of a model, in one shape for every provider."""

import re
from typing import ClassVar, Literal, TypeAlias

from firedrill.model.evidence.base import BaseEntry, Description, Tone
from firedrill.model.record import Record
from firedrill.model.values import Json, brief
from firedrill.model.wording import fields_text, one_line, pretty

Caller: TypeAlias = Literal["agent", "user"]
Role: TypeAlias = Literal["system", "user", "assistant", "tool"]
ApiFormat: TypeAlias = Literal["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock-converse", "other"]
ReplySource: TypeAlias = Literal["live", "replayed", "fault"]
ModelError: TypeAlias = Literal[
    "rate_limit",
    "outage",  # a server's error, or a host that cannot be reached
    "timeout",  # the provider's own, or the caller stopped waiting before any of the reply had come
    "bad_key",
    "cut_off",  # the provider broke off its reply
    "context_too_long",
    "bad_request",
    "bad_arguments",  # only as a fault: the reply's tool arguments are not JSON
    "not_recorded",  # it was to be replayed, and no such request was recorded
]


class Media(Record):
    """A picture, a sound or a file, of which only the size and the hash are kept."""

    media_type: str
    bytes: int
    hash: str


class ToolRequest(Record):
    """A model's request that the agent call a tool. `arguments` is the text itself, if that is not JSON."""

    text_fields: ClassVar[tuple[str, ...]] = ("name", "arguments")

    id: str
    name: str
    arguments: Json

    @property
    def summary(self) -> str:
        arguments = fields_text(self.arguments) if isinstance(self.arguments, dict) else brief(self.arguments)
        return f"{one_line(self.name, 120)} {arguments}"


class Message(Record):
    """One message to or from a model. A tool's result `answers` the request with that id."""

    text_fields: ClassVar[tuple[str, ...]] = ("text", "reasoning")

    role: Role
    text: str = ""
    reasoning: str = ""
    tool_requests: list[ToolRequest] = []
    answers: str = ""
    media: list[Media] = []

    def __str__(self) -> str:
        parts = [self.text]
        parts += [f"[{media.media_type}, {media.bytes:,} bytes]" for media in self.media]
        parts += [f"{request.name} {pretty(request.arguments)}" for request in self.tool_requests]
        return "\n".join(filter(None, parts))


class Usage(Record):
    """The tokens of one call. The input includes those of the cache, and the output those of reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class ModelCall(Record, kw_only=True):
    """One request to a model, and what came of it. A client's retry is another call."""

    text_fields: ClassVar[tuple[str, ...]] = ("host", "path", "model", "error_message", "held_when_recorded")

    caller: Caller = "agent"
    source: ReplySource = "live"
    provider: str  # such as "openai", or else the host
    host: str
    path: str = ""
    format: ApiFormat
    model: str = ""
    messages: list[Message] = []  # only those that no earlier call of the attempt sent or got
    repeated_messages: int = 0  # how many others it sent
    reply: Message | None = None
    stop_reason: str = ""  # in the provider's own word
    usage: Usage | None = None  # None if the provider did not say
    cost_usd: float | None = None  # at list price, if the runner knew it
    question_hashes: list[str] = []  # a retry shares one of these, whatever its model, format and settings
    instructions_hash: str = ""  # of its system messages
    model_hash: str = ""  # of the host and the model that it asked for; `model` may be the reply's longer name
    continues: int = 0  # the number, in the attempt, of the reply whose tool requests it answers, or 0
    streamed: bool = False
    status: int = 0  # of HTTP, or 0 if no response began
    error: ModelError | None = None
    error_message: str = ""
    held_when_recorded: list[str] = []  # the checks that held at this call, if only a tool's result was not recorded
    started_ms: float = 0  # on a clock that only the attempt's model calls share
    duration_ms: float = 0
    first_chunk_ms: float | None = None

    @property
    def ended_ms(self) -> float:
        return self.started_ms + self.duration_ms

    @property
    def was_dropped(self) -> bool:
        """Whether its caller stopped waiting for it."""
        return self.error == "timeout" and self.status < 400

    @property
    def was_refused_for_its_tools(self) -> bool:
        """Whether the provider said that it has too many tools, as OpenAI, Groq and Gemini do."""
        too_many = r"(?is)\b(tools|functions)\b.*\b(maximum|at most|too many)\b"
        return self.error == "bad_request" and bool(re.search(too_many, self.error_message))

    def met_fault(self, fault_id: str) -> bool:
        return self.source == "fault" and self.error == fault_id.replace("-", "_")

    @property
    def met_provider_trouble(self) -> bool:
        """Whether it failed for a real cause that is not the caller's doing."""
        return self.source != "fault" and self.error in ("rate_limit", "outage", "timeout", "bad_key", "cut_off")


class ModelEntry(BaseEntry, tag="model"):
    """The agent or the simulated user called a model. It adds nothing to the trajectory hash."""

    call: ModelCall
    interaction_id: str | None = None

    def is_trouble(self) -> bool:
        return self.call.error is not None

    def describe(self) -> Description:
        call = self.call
        reply = call.reply or Message("assistant")
        text = reply.text or ", ".join(f"asks for {request.summary}" for request in reply.tool_requests)
        if call.format == "other":
            text = call.path
        tone: Tone = ""
        if call.error:
            text = f"{call.error.replace('_', ' ')}: {call.error_message}"
            tone = "warn" if call.source == "fault" else "bad"
        return Description("model", one_line(call.model or call.host, 120), one_line(text, 300), tone)

    def panes(self) -> dict[str, str]:
        call = self.call
        texts = {
            "New messages": "\n\n".join(f"{message.role}: {message}" for message in call.messages),
            "Reasoning": call.reply.reasoning if call.reply else "",
            "Reply": str(call.reply or ""),
            "Error": call.error_message,
        }
        return {heading: text for heading, text in texts.items() if text}
