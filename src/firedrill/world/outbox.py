"""Preparing a callback's request, and recording its answer. Nothing here sends it."""

from collections.abc import Mapping
from itertools import islice

from firedrill.model.errors import RECEIVER_MISSING, SECRET_MISSING, Problem, problem
from firedrill.model.evidence import CallbackEntry, ReceivedResponse, SentRequest
from firedrill.model.manifest import Signature
from firedrill.model.names import CallbackPhase
from firedrill.model.record import Record
from firedrill.model.values import copy, digest
from firedrill.tools.tracebacks import summary
from firedrill.world.payloads import Payload, PayloadTooLarge, payload_of
from firedrill.world.schedule import Delivery
from firedrill.world.transaction import callback_entry
from firedrill.world.world import SimulatedWorld


class OutgoingCallback(Record):
    """A request that lacks only its receiver's address and its signature."""

    number: int
    delivery_id: str
    actor_id: str
    receiver_id: str
    method: str
    path: str
    headers: dict[str, str]
    body: bytes
    signature: Signature
    timeout_ms: int


class CallbackReply(Record):
    """Says how one attempt to deliver a callback ended."""

    duration_ms: float
    response: ReceivedResponse | None = None
    error: Problem | None = None


class _Unsendable(Exception):
    def __init__(self, code: str, message: str) -> None:
        self.error = problem(code, message)


def next_callback(world: SimulatedWorld, receivers: Mapping[str, bool]) -> OutgoingCallback | None:
    """Start the next delivery that is due. `receivers` says of each one that is set up whether it has a secret."""
    while world.deliveries.is_due(world.now_us):
        delivery = world.deliveries.take()
        if not delivery.was_held_back and _is_redelivered(world, delivery, "late"):
            delivery.status = "held_back"
            delivery.was_held_back = True
            world.record(_entry(delivery, "held_back"))
            continue
        delivery.attempts += 1
        try:
            return _start(world, delivery, _prepared(world, delivery, receivers))
        except _Unsendable as refusal:
            delivery.status = "failed"
            entry = _entry(delivery, "failed")
            entry.error = refusal.error
            world.record(entry)
    return None


def finish_callback(world: SimulatedWorld, callback: OutgoingCallback, reply: CallbackReply) -> None:
    delivery = world.deliveries.items.get(callback.number)
    if delivery is None or delivery.status != "in_flight":  # the world was reset meanwhile
        return
    delays = delivery.callback.retry.delays_us
    response = reply.response
    error = reply.error
    if response and 200 <= response.status <= 299:
        entry = _entry(delivery, "delivered")
        delivery.status = "delivered"
    elif delivery.attempts <= len(delays) and not delivery.is_repeat:
        entry = _entry(delivery, "retry_scheduled")
        delivery.status = "pending"
        delivery.due_us = entry.scheduled_for_us = world.now_us + delays[delivery.attempts - 1]
        world.deliveries.add(delivery)
    else:
        entry = _entry(delivery, "failed")
        delivery.status = "failed"
    if response and entry.phase != "delivered":
        error = problem("framework.CALLBACK_HTTP_REJECTED", f"The receiver answered {response.status}.", retryable=True)
    entry.response = response
    entry.error = error
    entry.duration_ms = reply.duration_ms
    if entry.phase == "delivered" and not delivery.is_repeat and _is_redelivered(world, delivery, "twice"):
        delivery.is_repeat = True
        _put_back(world, delivery)
    release_held_back(world, callback.receiver_id)
    world.record(entry)


def release_held_back(world: SimulatedWorld, receiver_id: str | None = None) -> None:
    """Make due the callbacks that were held back, for one receiver or for all."""
    if not any(redelivery.how == "late" for redelivery in world.redeliveries):
        return
    for delivery in world.deliveries.items.values():
        if delivery.status == "held_back" and receiver_id in (None, delivery.callback.receiver_id):
            _put_back(world, delivery)


def _put_back(world: SimulatedWorld, delivery: Delivery) -> None:
    delivery.status = "pending"
    delivery.due_us = world.now_us
    world.deliveries.add(delivery)


def _is_redelivered(world: SimulatedWorld, delivery: Delivery, how: str) -> bool:
    numbers = [one.on_delivery for one in world.redeliveries if one.how == how and one.callback == delivery.ref]
    if not numbers:
        return False
    alike = (other for other in world.deliveries.items.values() if other.ref == delivery.ref)
    earliest = enumerate(islice(alike, max(numbers)), 1)
    return any(other is delivery and number in numbers for number, other in earliest)


def _entry(delivery: Delivery, phase: CallbackPhase) -> CallbackEntry:
    entry = callback_entry(delivery)
    entry.phase = phase
    entry.attempt = delivery.attempts
    entry.is_repeat = delivery.is_repeat
    return entry


def _prepared(world: SimulatedWorld, delivery: Delivery, receivers: Mapping[str, bool]) -> Payload:
    callback = delivery.callback
    receiver = callback.receiver_id
    if receiver not in receivers:
        message = f'Nobody receives "{receiver}". Pass --callback-receiver {receiver}=http://127.0.0.1:PORT.'
        raise _Unsendable(RECEIVER_MISSING, message)
    if callback.signature.kind != "none" and not receivers[receiver]:
        raise _Unsendable(SECRET_MISSING, f"{delivery.ref} is signed. Pass --callback-secret-env {receiver}=VARIABLE.")
    description = {
        "callbackId": callback.id,
        "deliveryId": delivery.id,
        "receiverId": receiver,
        "event": delivery.event,
        "payload": delivery.payload,
        "virtualTimeUs": delivery.due_us,
        "attempt": delivery.attempts,
    }
    codec = f"The codec of the callback {delivery.ref}"
    try:
        result = world.tool_host.run(
            delivery.event.package_id, codec, "encode_callback", callback.id, copy(description)
        )
    except Exception as error:
        raise _Unsendable("framework.CALLBACK_CODEC_FAILED", f"{codec} crashed: {summary(error)}") from None
    ours = {"host", "expect", callback.idempotency_header.lower(), (callback.signature.header or "host").lower()}
    try:
        return payload_of(result, frozenset(ours))
    except ValueError as error:
        code = "REQUEST_TOO_LARGE" if isinstance(error, PayloadTooLarge) else "REQUEST_INVALID"
        raise _Unsendable(f"framework.CALLBACK_{code}", f"{codec} made a bad request: {error}.") from None


def _start(world: SimulatedWorld, delivery: Delivery, payload: Payload) -> OutgoingCallback:
    callback = delivery.callback
    signature = callback.signature
    signed: dict[str, str] = {"kind": signature.kind}
    if signature.header:
        signed["header"] = signature.header
    entry = _entry(delivery, "attempt_started")
    delivery.status = "in_flight"
    body = payload.body
    entry.request = SentRequest(callback.method, callback.path, digest(body), len(body), delivery.id, signed)
    world.record(entry)
    return OutgoingCallback(
        number=delivery.number,
        delivery_id=delivery.id,
        actor_id=delivery.actor_id,
        receiver_id=callback.receiver_id,
        method=callback.method,
        path=callback.path,
        headers=payload.headers | {callback.idempotency_header.lower(): delivery.id},
        body=body,
        signature=signature,
        timeout_ms=callback.timeout_ms,
    )
