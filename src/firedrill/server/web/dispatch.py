"""This module checks a request's caller, reads its bounded body, and runs its handler among its project's threads."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial
from hashlib import sha256
from typing import Any
from weakref import WeakValueDictionary

from starlette.requests import Request
from starlette.responses import Response

from firedrill.model.values import encode
from firedrill.server.messages import ApiError
from firedrill.server.replica import Replica
from firedrill.server.web.arguments import arguments_for
from firedrill.server.web.context import RequestContext, world_tokens
from firedrill.server.web.operations import once
from firedrill.server.web.routes import SMALL_BODY_BYTES, ServerRoute
from firedrill.server.web.threads import HandlerThreads

MAX_REMEMBERED = 10_000

# Groups of threads that are not a project's. Neither waits for a Tool on behalf of an agent.
_AUTHORIZING = ":authorizing"
_GENERAL = ":general"


class Dispatcher:
    """Takes a request from its route to its response."""

    def __init__(self, replica: Replica, threads: HandlerThreads) -> None:
        self._replica = replica
        self._threads = threads
        self._projects: dict[tuple[str, ...], str] = {}  # by a run's id, and any world tokens that were let in
        self._call_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def serve(self, route: ServerRoute, request: Request) -> Response:
        group = await self._admit(route, request)
        work = partial(self._serve, route, request, await _read(request, route.max_bytes))
        if route.need != "world":
            return await self._threads.run_in_turn(group, work)
        # A world takes one call at a time, so the others wait here, where they hold no thread and never time out.
        async with self._call_locks.setdefault(request.path_params["run_id"], asyncio.Lock()):
            request.state.ready_at = time.monotonic()
            return await self._threads.run(group, work)

    async def _admit(self, route: ServerRoute, request: Request) -> str:
        """Return the request's group. First check the caller, unless their body is small and its project is known."""
        path = request.path_params
        authorize = partial(self._authorize, route, request)
        if route.method == "GET":
            return _GENERAL
        is_large = route.max_bytes > SMALL_BODY_BYTES and not _declares_small_body(request)
        if "run_id" not in path:
            if is_large:
                await self._threads.run(_AUTHORIZING, authorize)
            return str(path.get("project", _GENERAL))
        key = (path["run_id"], route.need, *world_tokens(request))
        project = self._projects.get(key)
        if project is None or is_large:
            project = await self._threads.run(_AUTHORIZING, authorize)
            if len(self._projects) >= MAX_REMEMBERED:
                self._projects.clear()
            self._projects[key] = project
        return project

    def _authorize(self, route: ServerRoute, request: Request) -> str:
        """Refuse a caller who may not use this route, and return the project. It takes no lock, so it never waits."""
        with self._replica.database.transaction() as tx:
            ctx = RequestContext(self._replica, tx, request)
            if route.need == "world":
                return ctx.open_world()[1].run.project
            ctx.identify(route)
            ctx.require(route.need, request.path_params)
            return ctx.project

    def _serve(self, route: ServerRoute, request: Request, body: bytes) -> Response:
        with self._replica.database.transaction() as tx:
            ctx = RequestContext(self._replica, tx, request)
            ctx.identify(route)
            reply = perform(ctx, route, request.path_params, body, request.headers.get("idempotency-key"))
        if isinstance(reply, Response):
            return reply
        return Response(reply, media_type=route.media_type)


def perform(
    ctx: RequestContext, route: ServerRoute, path: Mapping[str, str], body: bytes, key: str | None
) -> Response | bytes:
    """Serve a route for a caller who has been identified."""
    ctx.require(route.need, path)

    def work() -> Any:
        return route.handler(ctx, **arguments_for(ctx.request, route, path, body))

    if route.is_operation:
        return once(ctx, key, encode([route.name, path, sha256(body).digest()]), work)
    reply = work()
    if isinstance(reply, Response | bytes):
        return reply
    return encode(reply)


async def _read(request: Request, limit: int) -> bytes:
    pieces = []
    size = 0
    too_large = ApiError(413, "BODY_TOO_LARGE", f"The body is over the limit of {limit // 2**20:,} MiB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    async for piece in request.stream():
        pieces.append(piece)
        if (size := size + len(piece)) > limit:
            raise too_large
    return b"".join(pieces)


def _declares_small_body(request: Request) -> bool:
    if "transfer-encoding" in request.headers:
        return False
    return int(request.headers.get("content-length", 0)) <= SMALL_BODY_BYTES
