"""This route streams the bundles of all the runs that match a filter, as one ZIP file."""

from collections.abc import Iterator
from datetime import UTC, datetime
from math import inf
from typing import Annotated

import msgspec
from msgspec import Meta
from starlette.responses import Response, StreamingResponse

from firedrill.model.names import Positive
from firedrill.model.record import Record
from firedrill.model.values import encode
from firedrill.server import archives
from firedrill.server.api.evidence import bundle_name, saved_as
from firedrill.server.api.run_list import RunFilter, filtered
from firedrill.server.messages import ApiError, RunView
from firedrill.server.replica import Replica
from firedrill.server.runs.evidence import bundle_of
from firedrill.server.runs.record import HostedRun
from firedrill.server.store.schema import runs
from firedrill.server.web.context import RequestContext, missing
from firedrill.server.web.routes import route

MAX_RUNS = 100_000


class ExportFilter(RunFilter):
    limit: Annotated[int, Meta(ge=1, le=MAX_RUNS)] = MAX_RUNS
    max_bytes: Positive | None = None


class LeftOut(Record):
    run_id: str
    reason: str


class ExportManifest(Record):
    """Is written to an export as `export.json`."""

    format_version: int
    exported_at: datetime
    filter: ExportFilter
    complete: bool
    included: list[RunView]
    left_out: list[LeftOut]
    next: str | None  # older runs match too: pass this as `before`


@route("GET", "/api/projects/{project}/export", "viewer", media_type=archives.MEDIA_TYPE)
def export_runs(ctx: RequestContext, query: ExportFilter) -> Response:
    """The bundles of the runs that match, with an export.json that gives the filter and says what was left out."""
    rows = ctx.tx.rows(filtered(ctx, query).with_only_columns(runs.c.id).limit(query.limit + 1))
    run_ids = [row.id for row in rows[: query.limit]]
    name = f"{ctx.project}-export.zip"
    manifest = ExportManifest(1, datetime.now(UTC), query, True, [], [], None)
    if len(rows) > query.limit:
        name = f"{ctx.project}-export-newest-{query.limit}.zip"
        manifest.next = run_ids[-1]
    ctx.audit("runs.exported", str(len(run_ids)))
    content = archives.stream(_files(ctx.replica, run_ids, manifest))
    return StreamingResponse(content, headers=saved_as(name), media_type=archives.MEDIA_TYPE)


def _files(replica: Replica, run_ids: list[str], manifest: ExportManifest) -> Iterator[tuple[str, bytes]]:
    """Yield each bundle as it is read, and then the manifest, which it fills in on the way."""
    room = manifest.filter.max_bytes or inf
    for run_id in run_ids:
        try:
            with replica.database.transaction() as tx:
                run = HostedRun.find(tx, run_id)
            if run is None:
                raise missing("run")
            if run.evidence and run.evidence.bundle_bytes > room:
                raise ApiError(413, "EXPORT_FULL", f"Its {run.evidence.bundle_bytes:,} bytes do not fit in maxBytes.")
            bundle = bundle_of(replica, run)
        except ApiError as error:
            manifest.left_out.append(LeftOut(run_id, error.message))
        else:
            room -= len(bundle)
            manifest.included.append(run.view())
            yield bundle_name(run), bundle
    manifest.complete = not (manifest.next or manifest.left_out)
    yield "export.json", msgspec.json.format(encode(manifest))
