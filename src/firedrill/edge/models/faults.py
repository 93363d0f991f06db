"""Breaking a model's reply on purpose, in the way that its provider would."""

from collections.abc import Iterator, Sequence
from math import inf

import msgspec

from firedrill.edge.models.events import objects_in
from firedrill.edge.models.formats.base import Format
from firedrill.edge.models.responses import response_of
from firedrill.edge.upstream import StreamedResponse
from firedrill.model.evidence.model_calls import ModelError
from firedrill.model.replies import MODEL_FAULTS, Reply
from firedrill.model.scenario import ActiveFault
from firedrill.model.values import encode

# The last has the words of each provider, since agents and frameworks look for those.
REFUSALS: dict[ModelError, str] = {
    "rate_limit": "Rate limit reached. Please try again shortly.",
    "outage": "The model is overloaded. Please try again later.",
    "context_too_long": (
        "This model's maximum context length was exceeded: prompt is too long. Input is too long for requested model. "
        "The input token count exceeds the maximum number of tokens allowed."
    ),
}
RETRY_SOON = {"retry-after-ms": "10"}  # so that a client's retries take no time


class ModelFaults:
    """Counts the agent's model calls, and says which faults each may meet, by the rules for a Tool's faults."""

    def __init__(self, active: Sequence[ActiveFault]) -> None:
        self._faults = sorted(active, key=lambda fault: fault.fault_id)
        self._left = list(map(_firings, self._faults))
        self.calls = 0

    def fire(self, number: int, *errors: ModelError) -> ActiveFault | None:
        """Return a fault with one of these errors that is due at the `number`th call, and count it as fired."""
        for index in self._due(number):
            if MODEL_FAULTS[self._faults[index].fault_id] in errors:
                self._left[index] -= 1
                return self._faults[index]
        return None

    def may_spoil(self, number: int) -> bool:
        """Say whether a call's reply must be had whole, in case a fault is to spoil it."""
        return bool(self._due(number))

    def _due(self, number: int) -> list[int]:
        return [at for at, fault in enumerate(self._faults) if self._left[at] and number >= (fault.on_call or 1)]


def _firings(fault: ActiveFault) -> float:
    """Return how often a fault may fire."""
    if fault.times:
        return fault.times
    return 1 if fault.on_call else inf


def refused(format: Format, error: ModelError) -> Reply:
    reply = format.refusal(error, REFUSALS[error])
    reply.headers = reply.headers | RETRY_SOON
    return reply


def with_bad_arguments(format: Format, reply: Reply) -> Reply:
    broken = msgspec.json.decode(encode(reply), type=Reply)
    for part in objects_in([broken.json, [event.data for event in broken.events or ()]]):
        format.break_arguments(part)
    return broken


def cut_off(reply: Reply) -> StreamedResponse:
    """Return a response whose connection is dropped after half of its events, or of its bytes."""
    whole = response_of(reply)
    chunks = list(whole.body)

    def first_half() -> Iterator[bytes]:
        if len(chunks) == 1:
            yield chunks[0][: len(chunks[0]) // 2]
        yield from chunks[: len(chunks) // 2]
        raise ConnectionError("the reply was cut off")

    return whole._replace(body=first_half())
