"""These routes publish builds, and say which can be run."""

import time
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import bindparam, select
from starlette.responses import Response

from firedrill.server import archives
from firedrill.server import messages as m
from firedrill.server.messages import ApiError
from firedrill.server.store.schema import builds
from firedrill.server.web.context import RequestContext, missing
from firedrill.server.web.routes import route
from firedrill.source.build import Build

_ONE = select(builds).where(builds.c.project == bindparam("project"), builds.c.hash == bindparam("hash"))


@route("PUT", "/api/projects/{project}/builds/{build_hash}", "member", max_bytes=archives.MAX_BYTES)
def publish_build(ctx: RequestContext, build_hash: m.Hash, body: bytes) -> m.BuildView:
    """Publish a build's folder, as a ZIP file. Without a sandbox, only an admin may. It is stored once."""
    by_admin = ctx.caller.is_admin
    _require_trusted(ctx, by_admin)
    ctx.tx.lock(f"build {ctx.project} {build_hash}")
    earlier = _row(ctx, build_hash)
    build = ctx.replica.builds.publish(ctx.project, build_hash, body, is_new=not earlier)
    if earlier and (earlier.by_admin or not by_admin):
        return _view(build, earlier.published_by, earlier.created_at)
    ctx.tx.write(builds.delete().filter_by(project=ctx.project, hash=build_hash))
    ctx.tx.insert(builds, project=ctx.project, hash=build_hash, published_by=ctx.caller.email, by_admin=by_admin)
    ctx.audit("build.published", build_hash)
    return _view(build, ctx.caller.email, time.time())


@route("GET", "/api/projects/{project}/builds/{build_hash}", "viewer")
def get_build(ctx: RequestContext, build_hash: m.Hash) -> m.BuildView:
    """A build that is published and can be run here."""
    row = _row(ctx, build_hash)
    if row is None or (ctx.replica.why_no_sandbox and not row.by_admin):
        raise missing("build")
    return _view(ctx.replica.builds.open(ctx.project, build_hash), row.published_by, row.created_at)


@route("GET", "/api/projects/{project}/builds/{build_hash}/archive", "member", media_type=archives.MEDIA_TYPE)
def download_build(ctx: RequestContext, build_hash: m.Hash) -> Response:
    """A published build's folder, as a ZIP file, so that a run can be reproduced without its source."""
    if _row(ctx, build_hash) is None:
        raise missing("build")
    return Response(ctx.replica.builds.archive(ctx.project, build_hash), media_type=archives.MEDIA_TYPE)


def runnable_build(ctx: RequestContext, build_hash: str) -> Build:
    if (row := _row(ctx, build_hash)) is None:
        raise missing("build")
    _require_trusted(ctx, row.by_admin)  # it may have been published while there was a sandbox
    return ctx.replica.builds.open(ctx.project, build_hash)


def _row(ctx: RequestContext, build_hash: str) -> Any:
    return ctx.tx.row(_ONE, project=ctx.project, hash=build_hash)


def _require_trusted(ctx: RequestContext, by_admin: bool) -> None:
    if ctx.replica.why_no_sandbox and not by_admin:
        message = "This server has no sandbox for Tools, so an admin must publish the build."
        raise ApiError(403, "SANDBOX_UNAVAILABLE", message)


def _view(build: Build, published_by: str, created_at: float) -> m.BuildView:
    published_at = datetime.fromtimestamp(created_at, UTC)
    return m.BuildView(build.hash, build.world_id, list(build.drills), published_by, published_at)
