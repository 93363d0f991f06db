"""These pages show runs, comparisons, and the links that lead to a run."""

from typing import Annotated, Any
from urllib.parse import urlencode

from msgspec import Meta, field
from starlette.responses import Response

from firedrill.model.record import Spec
from firedrill.reports.attempt.page import FIRST_STEPS, RunPage
from firedrill.reports.bundles.manifest import attachment_path
from firedrill.reports.comparison.page import ComparePage
from firedrill.server import messages as m
from firedrill.server.api.evidence import RunPair, compared
from firedrill.server.api.run_list import RunFilter, list_runs
from firedrill.server.api.runs import as_seen, external_target
from firedrill.server.api.sharing import own_request, requests_where, shared_run, shares_of
from firedrill.server.commands.record import find_command
from firedrill.server.pages.rendering import go_to, show
from firedrill.server.runs.evidence import bundle_of, side_of
from firedrill.server.runs.record import HostedRun
from firedrill.server.store.schema import access_requests
from firedrill.server.web.context import RequestContext
from firedrill.server.web.routes import page


class Window(Spec):
    first: Annotated[int, Meta(ge=0, le=10**9)] | None = field(default=None, name="from")


@page("GET", "/", "user")
def home(ctx: RequestContext) -> Response:
    roles = ctx.caller.roles(ctx.tx)
    asked = requests_where(ctx, access_requests.c.user_id == ctx.caller.user_id)
    shared = [] if ctx.caller.only_project else [one for one in asked if one.status == "approved"]
    if len(roles) == 1 and not shared:
        return go_to(f"/projects/{next(iter(roles))}")
    return show(ctx, "home.html", shared=shared)


@page("GET", "/projects/{project}/runs", "viewer")
def runs_page(ctx: RequestContext, query: RunFilter) -> Response:
    listed = list_runs(ctx, query)
    kept = {name: value for name, value in query.to_dict().items() if name not in ("before", "limit")}
    older = None
    if listed.next:
        older = urlencode(kept | {"before": listed.next})
    return show(ctx, "run_list.html", runs=listed.runs, query=query, older=older, export=urlencode(kept))


@page("GET", "/runs/{run_id}", "guest")
def run_page(ctx: RequestContext, query: Window) -> Response:
    run = ctx.run
    view = as_seen(ctx, ctx.run)
    shares = shares_of(ctx) if ctx.role in ("member", "manager") else []
    external = external_target(ctx) if view.origin == "hosted" else None
    if not run.ended_at:
        return show(ctx, "open_run.html", view=view, shares=shares, url=ctx.base_url, external=external)
    side = side_of(bundle_of(ctx.replica, run))
    window = None if query.first is None else range(query.first, query.first + FIRST_STEPS)
    shown = RunPage(
        side.run,
        side.entries,
        attachment_url=lambda file: f"/api/runs/{run.id}/files/{attachment_path(file)}",
        saved_url=lambda run_id: _url_if_in_project(ctx, run_id),
        window=window,
    )
    alike = []
    if ctx.role:
        alike = list_runs(ctx, RunFilter(drill=run.pins.identity.drill_id, limit=30)).runs
    others = [other for other in alike if other.ended_at and other.id != run.id]
    context: dict[str, Any] = {
        "view": view,
        "shares": shares,
        "others": others,
        "external": external,
        "command_url": _command_url(ctx),
        "gap_url": f"/runs/{run.id}?from=",
    }
    uploads = {} if view.attested else {"this report": run.created_by}
    return show(ctx, "ended_run.html", page=shown, uploads=uploads, **context)


def _command_url(ctx: RequestContext) -> str | None:
    command_id = ctx.run.command_id
    if ctx.role and command_id and find_command(ctx.tx, ctx.project, command_id):
        return f"/projects/{ctx.project}/commands/{command_id}"
    return None


def _url_if_in_project(ctx: RequestContext, run_id: str) -> str | None:
    other = HostedRun.find(ctx.tx, run_id) if ctx.role else None
    if other is not None and other.project == ctx.run.project:
        return f"/runs/{run_id}"
    return None


@page("GET", "/compare", "user")
def compare_page(ctx: RequestContext, query: RunPair) -> Response:
    runs, differences = compared(ctx, query)
    sides = zip(("the baseline", "the candidate"), runs, strict=True)
    uploads = {name: run.created_by for name, run in sides if run.status == "uploaded"}
    urls = [f"/runs/{run.id}" for run in runs]
    return show(ctx, "compare.html", comparison=ComparePage(differences), run_urls=urls, uploads=uploads)


@page("GET", "/shared/{share_id}", "person")
def shared_page(ctx: RequestContext, share_id: m.Name) -> Response:
    run_id, project = shared_run(ctx, share_id)
    if ctx.caller.role_in(ctx.tx, project) or ctx.caller.is_guest_of(ctx.tx, run_id):
        return go_to(f"/runs/{run_id}")
    asked = own_request(ctx, run_id)
    return show(ctx, "shared.html", share_id=share_id, standing=asked.status if asked else None)
