"""These routes download and compare evidence, which is first checked against its recorded hash."""

from starlette.responses import Response

from firedrill.model.record import Record, Spec
from firedrill.reports.bundles.manifest import attachment_path
from firedrill.reports.bundles.standalone import harmless_type
from firedrill.reports.comparison.api import Changes, changes_of
from firedrill.reports.comparison.differences import Compatibility, Differences
from firedrill.server import archives
from firedrill.server import messages as m
from firedrill.server.runs.evidence import bundle_of, side_of, world_of
from firedrill.server.runs.record import HostedRun
from firedrill.server.web.context import RequestContext, missing
from firedrill.server.web.routes import route

OCTETS = "application/octet-stream"


class RunPair(Spec):
    baseline: m.RunId
    candidate: m.RunId


class RunComparison(Record):
    compatibility: Compatibility
    baseline: m.RunView
    candidate: m.RunView
    changes: Changes


@route("GET", "/api/runs/{run_id}/bundle", "guest", media_type=archives.MEDIA_TYPE)
def download_bundle(ctx: RequestContext) -> Response:
    """The run's report, with its signature unless it was uploaded."""
    return _download(ctx.run, bundle_of(ctx.replica, ctx.run), bundle_name(ctx.run), archives.MEDIA_TYPE)


@route("GET", "/api/runs/{run_id}/files/{path:path}", "guest", media_type=OCTETS)
def download_file(ctx: RequestContext, path: str) -> Response:
    """One file of the bundle, such as manifest.json, attestation.json or an attachment."""
    bundle = bundle_of(ctx.replica, ctx.run)
    try:
        content = archives.member(bundle, path)
    except KeyError:
        raise missing("file") from None
    files = []
    if path.startswith("attachments/"):
        files = side_of(bundle).run.files
    kind = next((harmless_type(file) for file in files if attachment_path(file) == path), OCTETS)
    return _download(ctx.run, content, path.rpartition("/")[2], kind)


@route("GET", "/api/runs/{run_id}/world", "member", media_type=OCTETS)
def download_world(ctx: RequestContext) -> Response:
    """The retained world. Unlike the bundle, it is not masked by field name."""
    return _download(ctx.run, world_of(ctx.replica, ctx.run), f"{ctx.run.id}.sqlite", OCTETS)


@route("GET", "/api/compare", "user")
def compare_runs(ctx: RequestContext, query: RunPair) -> RunComparison:
    """Whether two runs had the same inputs, and then how they differ."""
    runs, differences = compared(ctx, query)
    return RunComparison(differences.compatibility, runs[0].view(), runs[1].view(), changes_of(differences))


def compared(ctx: RequestContext, pair: RunPair) -> tuple[list[HostedRun], Differences]:
    runs = [ctx.visible_run(pair.baseline), ctx.visible_run(pair.candidate)]
    return runs, Differences(*(side_of(bundle_of(ctx.replica, run)) for run in runs))


def bundle_name(run: HostedRun) -> str:
    if run.status == "uploaded":
        return f"{run.id}.user-produced.unattested.zip"
    return f"{run.id}.zip"


def _download(run: HostedRun, content: bytes, name: str, media_type: str) -> Response:
    view = run.view()
    labels = {"firedrill-origin": view.origin, "firedrill-attested": str(view.attested).lower()}
    return Response(content, headers=saved_as(name) | labels, media_type=media_type)


def saved_as(name: str) -> dict[str, str]:
    return {"content-disposition": f'attachment; filename="{name}"', "content-security-policy": "sandbox"}
