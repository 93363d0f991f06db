"""These routes serve an agent's calls. They are the only ones that accept a world token."""

import asyncio
import re
import time
from contextlib import suppress
from typing import cast

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from firedrill.bindings.http.messages import Request
from firedrill.server import messages as m
from firedrill.server.messages import ApiError
from firedrill.server.runs.delays import stall
from firedrill.server.web.context import RequestContext
from firedrill.server.web.operations import operation_id, with_ids
from firedrill.server.web.routes import route

MAX_CALL_BYTES = 8 * 2**20

_HEADER_NAME = re.compile(r"[\w-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")
# A Tool writes these responses, and they come from the server's own origin.
_NOT_PASSED_ON = re.compile(
    r"set-cookie|content-(length|security-policy)|transfer-encoding|connection|cache-control|x-content-type-options"
    r"|clear-site-data|strict-transport-security|service-worker-allowed|alt-svc|access-control-.*|x-accel-.*",
    re.IGNORECASE,
)


@route("POST", "/api/runs/{run_id}/calls", "world", max_bytes=MAX_CALL_BYTES)
def call_world(ctx: RequestContext, run_id: m.RunId, body: m.WorldCall) -> m.Answer:
    """Relay a call from a runner. With an Idempotency-Key, a repeat gets the first answer and changes nothing."""
    ctx.tx.lock(run_id)
    token, lifecycle = ctx.open_world()
    key = ctx.request.headers.get("idempotency-key")
    ctx.operation_id = operation_id(token, key)
    answer = lifecycle.call(token, body, ctx.operation_id if key else None)
    return cast(m.Answer, with_ids(ctx, answer))  # already JSON


@route("*", "/worlds/{run_id}/{path:path}", "world", max_bytes=MAX_CALL_BYTES)
def serve_world(ctx: RequestContext, run_id: m.RunId, body: bytes) -> Response:
    """Serve the world's generic HTTP, wire routes and MCP to an agent that calls the server directly."""
    request = _world_request(ctx, run_id, body)
    ctx.tx.lock(run_id)
    token, lifecycle = ctx.open_world()
    request.headers.pop(m.ACCESS_HEADER, None)
    answer = msgspec.json.decode(lifecycle.call(token, m.HttpCall(request), None), type=m.Answer)
    lifecycle.excuse(stall((time.monotonic() - ctx.request.state.ready_at) * 1000 - answer.tool_ms))
    if answer.no_reply:
        grant = lifecycle.run.turn.agent
        if grant and answer.no_reply.timing == "hang":
            return _NoResponse(grant.until)
        return _NoResponse(0)
    if answer.response is None or not 200 <= answer.response.status <= 599:
        ctx.tx.commit()  # the call may have ended the run, which the refusal must not undo
        raise ApiError(401, "UNAUTHORIZED", f"The world is closed: the run is {lifecycle.run.status}.")
    headers = {name: value for name, value in answer.response.headers.items() if _is_harmless(name, value)}
    return Response(answer.response.body, answer.response.status, headers | {"content-security-policy": "sandbox"})


def _world_request(ctx: RequestContext, run_id: str, body: bytes) -> Request:
    scope = ctx.request.scope
    headers = dict[str, list[str]]()
    for name, value in ctx.request.headers.items():
        if name != "cookie":  # a browser's would give a Tool someone's sign-in
            headers.setdefault(name, []).append(value)
    path = "/" + scope["raw_path"].decode(errors="replace").split("/", 3)[-1]
    query = scope["query_string"].decode(errors="replace")
    return Request(scope["method"], path, query, headers, body, f"{ctx.base_url}/worlds/{run_id}")


def _is_harmless(name: str, value: str) -> bool:
    return bool(_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value) and not _NOT_PASSED_ON.fullmatch(name))


class _NoResponse(Response):
    """Plays a `hang` or `disconnect` fault. ASGI can drop a connection only by breaking off a response."""

    def __init__(self, until: float) -> None:
        super().__init__(status_code=502, headers={"content-length": "1"})
        self._until = until

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(receive(), self._until - time.time())  # until the agent hangs up
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
