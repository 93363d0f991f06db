"""Publishing builds."""

import time
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Row, bindparam, select

from firedrill.server import archives
from firedrill.server import messages as m
from firedrill.server.messages import ApiError
from firedrill.server.store.schema import builds
from firedrill.server.web.context import RequestContext, missing
from firedrill.server.web.routes import RouteTable
from firedrill.source.build import Build

route = RouteTable()

_ONE = select(builds).where(builds.c.project == bindparam("project"), builds.c.hash == bindparam("hash"))


@route("PUT", "/api/projects/{project}/builds/{build_hash}", "member", max_bytes=archives.MAX_BYTES)
def publish_build(ctx: RequestContext, build_hash: m.Hash, body: bytes) -> m.BuildView:
    """Publish a build's folder, as a ZIP file. Where there is no sandbox, only an admin may."""
    by_admin, now = ctx.caller.is_admin, time.time()
    if ctx.replica.why_no_sandbox and not by_admin:
        raise _needs_admin()
    ctx.tx.lock(f"build {ctx.project} {build_hash}")
    earlier = _row(ctx, build_hash)
    build = ctx.replica.builds.publish(ctx.project, build_hash, body)
    if earlier and (earlier.by_admin or not by_admin):
        return _view(build, earlier.published_by, earlier.created_at)
    ctx.tx.write(builds.delete().filter_by(project=ctx.project, hash=build_hash))
    published = {"published_by": ctx.caller.email, "by_admin": by_admin, "created_at": now}
    ctx.tx.insert(builds, project=ctx.project, hash=build_hash, **published)
    ctx.audit("build.published", build_hash)
    return _view(build, ctx.caller.email, now)


@route("GET", "/api/projects/{project}/builds/{build_hash}", "viewer")
def get_build(ctx: RequestContext, build_hash: m.Hash) -> m.BuildView:
    """A build that is published and can be run here."""
    row = _row(ctx, build_hash)
    if row is None or not _may_run(ctx, row):
        raise missing("build")
    return _view(ctx.replica.builds.open(ctx.project, build_hash), row.published_by, row.created_at)


def runnable_build(ctx: RequestContext, build_hash: str) -> Build:
    if (row := _row(ctx, build_hash)) is None:
        raise missing("build")
    if not _may_run(ctx, row):  # it was published while there was a sandbox
        raise _needs_admin()
    return ctx.replica.builds.open(ctx.project, build_hash)


def _row(ctx: RequestContext, build_hash: str) -> Any:
    return ctx.tx.row(_ONE, project=ctx.project, hash=build_hash)


def _may_run(ctx: RequestContext, row: Row[Any]) -> bool:
    return bool(row.by_admin or not ctx.replica.why_no_sandbox)


def _needs_admin() -> ApiError:
    return ApiError(
        403, "SANDBOX_UNAVAILABLE", "This server has no sandbox for Tools, so an admin must publish the build."
    )


def _view(build: Build, published_by: str, created_at: float) -> m.BuildView:
    return m.BuildView(
        build.hash, build.world_id, [*build.drills], published_by, datetime.fromtimestamp(created_at, UTC)
    )
