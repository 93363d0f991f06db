"""Callback receivers: checking their addresses, and sending them signed requests."""

import hmac
import re
import time
from base64 import b64decode, b64encode
from collections.abc import Collection, Mapping
from threading import Timer
from typing import Any, NamedTuple

from firedrill.model.errors import UsageError, did_you_mean, problem
from firedrill.model.evidence import ReceivedResponse
from firedrill.model.manifest import Manifest
from firedrill.model.signal import AbortSignal
from firedrill.model.spellings import respell
from firedrill.model.values import digest
from firedrill.world.outbox import CallbackReply, OutgoingCallback

MAX_RESPONSE_BYTES = 64 * 1024
LOOPBACK_ORIGIN = r"http://(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?/?"


class Receiver(NamedTuple):
    """Says where a receiver's callbacks are sent, and with what secret they are signed."""

    base_url: str
    secret: str | None = None
    path: str | None = None  # in place of the one that the Tool declares


def receivers_of(options: Mapping[str, Mapping[str, Any]] | None, tools: Collection[Manifest]) -> dict[str, Receiver]:
    """Check `{id: {base_url, secret}}` as a caller gave it."""
    declared = {callback.receiver_id for tool in tools for callback in tool.callbacks}
    receivers = {}
    for name, given in (options or {}).items():
        if name not in declared:
            hint = did_you_mean(name, declared) or f"They name: {', '.join(sorted(declared)) or 'none'}."
            raise UsageError(f'No Tool sends callbacks to a receiver "{name}". {hint}')
        fields = {}
        if isinstance(given, Mapping):
            fields = respell(given, Receiver._fields)
        url = str(fields.pop("base_url", ""))
        secret = fields.pop("secret", None)
        path = fields.pop("path", None)
        is_path = path is None or re.fullmatch(r"/[!-~]*", str(path))
        if fields or not (re.fullmatch(LOOPBACK_ORIGIN, url) and isinstance(secret, str | None) and is_path):
            raise UsageError(
                f'The receiver "{name}" takes a base_url on this machine with no path, such as http://127.0.0.1:8000, '
                "and optionally a secret and a path."
            )
        receivers[name] = Receiver(url.rstrip("/"), secret or None, path)
    return receivers


def having_secrets(receivers: Mapping[str, Receiver]) -> dict[str, bool]:
    """Say of each receiver whether it has a secret, which is all that a world needs to know of it."""
    return {name: receiver.secret is not None for name, receiver in receivers.items()}


def send_callback(
    receivers: Mapping[str, Receiver], run_id: str, cancel: AbortSignal, callback: OutgoingCallback
) -> CallbackReply:
    """Sign a callback and send it to its receiver. A failure is part of the reply."""
    from firedrill.bindings.http.client import exchange

    receiver = receivers[callback.receiver_id]
    url = receiver.base_url + (receiver.path or callback.path)
    timeout_s = callback.timeout_ms / 1000
    started = time.monotonic()
    stop = AbortSignal()
    timer = Timer(timeout_s, stop.abort)
    timer.start()
    forget = cancel.on_abort(stop.abort)
    reply = CallbackReply(0)
    try:
        headers = callback.headers | _signature(callback, receiver.secret or "") | {"firedrill-run-id": run_id}
        status, body = exchange(
            callback.method, url, headers, callback.body, signal=stop, limit=MAX_RESPONSE_BYTES, connect_s=timeout_s
        )
        if len(body) > MAX_RESPONSE_BYTES:
            reply.error = problem("framework.CALLBACK_RESPONSE_TOO_LARGE", "The reply is over 64 KiB.", retryable=True)
        else:
            reply.response = ReceivedResponse(status, body.decode(errors="replace"), digest(body), len(body))
    except (OSError, ValueError) as error:
        code = "framework.CALLBACK_NETWORK_ERROR"
        cause = str(error)
        if stop.aborted or isinstance(error, TimeoutError):
            code = "framework.CALLBACK_TIMEOUT"
            cause = f"no reply in {callback.timeout_ms} ms"
        reply.error = problem(code, f"{callback.method} {callback.path}: {cause}", retryable=True)
    finally:
        timer.cancel()
        forget()
    reply.duration_ms = round((time.monotonic() - started) * 1000, 1)
    return reply


def _signature(callback: OutgoingCallback, secret: str) -> dict[str, str]:
    # Receivers check a timestamp against the wall clock, so it cannot be virtual. It is kept out of the evidence.
    signature = callback.signature
    body = callback.body
    now = str(int(time.time()))
    match signature.kind:
        case "hmac-sha256":
            return {str(signature.header): signature.prefix + hmac.digest(secret.encode(), body, "sha256").hex()}
        case "stripe":
            code = hmac.digest(secret.encode(), f"{now}.".encode() + body, "sha256")
            return {signature.header or "stripe-signature": f"t={now},v1={code.hex()}"}
        case "standard-webhooks":
            key = b64decode(secret.removeprefix("whsec_") + "==")
            code = hmac.digest(key, f"{callback.delivery_id}.{now}.".encode() + body, "sha256")
            signed = f"v1,{b64encode(code).decode()}"
            return {"webhook-id": callback.delivery_id, "webhook-timestamp": now, "webhook-signature": signed}
    return {}
