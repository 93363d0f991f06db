"""These pages show results: the index, a run, its state at any step, two runs side by side, and a live world."""

from pathlib import PurePosixPath
from typing import Any

from starlette.responses import FileResponse, HTMLResponse, Response

from firedrill.inspector.masking import masked_steps, recent_activity
from firedrill.inspector.pages.world import table_page
from firedrill.inspector.project import LiveWorld
from firedrill.inspector.web import PageRequest, route, see_other
from firedrill.model.baseline import Baseline
from firedrill.model.errors import UsageError, not_found
from firedrill.model.evidence import Entry
from firedrill.reports.attempt.page import FIRST_STEPS, RunPage
from firedrill.reports.attempt.steps import StepIndex
from firedrill.reports.bundles.standalone import harmless_type, standalone_page
from firedrill.reports.comparison.differences import Differences, Side
from firedrill.reports.comparison.page import ComparePage
from firedrill.reports.render import script_source
from firedrill.reports.summary.commands import PageSummary
from firedrill.reports.summary.index import runs_json
from firedrill.reports.summary.rates import comparison_of
from firedrill.source.build import Build
from firedrill.world.state import WorldState


def results(request: PageRequest) -> Response:
    overview = request.project.saved.overview()
    links: dict[str, Any] = {"page_prefix": "/reports/", "compare_commands_url": "/compare-commands"}
    return request.page("index.html", overview=overview, runs_json=runs_json(overview), **links)


def compare_commands(request: PageRequest) -> Response:
    ticked = request.query.getlist("command")
    sides = [one for one in reversed(request.project.saved.overview().of_the_agent) if one.command_id in ticked]
    if len(sides) != 2:
        raise UsageError("Choose exactly two commands to compare.")
    return request.page("rates.html", comparison=comparison_of(*sides), sides=sides)


def run(request: PageRequest, run_id: str) -> Response:
    saved = request.project.saved.run(run_id)
    first = request.number("from", 0)
    window = None
    if "from" in request.query:
        window = range(first, first + FIRST_STEPS)
    page = RunPage(
        saved.run,
        saved.entries,
        attachment_url=lambda file: f"/runs/{run_id}/files/{file.id}",
        saved_url=_saved_urls(request).get,
        files=saved.files,
        window=window,
        timeline=saved.timeline,
    )
    identity = saved.run.identity
    runs = request.project.saved.overview().runs
    others = (one for one in reversed(runs) if one.drill_id == identity.drill_id and one.run_id != run_id)
    return request.page(
        "saved_run.html",
        page=page,
        others=sorted(others, key=lambda one: (bool(one.purpose), one.seed != identity.seed))[:30],
        gap_url=f"/runs/{run_id}?from=",
        state_url=f"/runs/{run_id}/state?step=",
    )


def _saved_urls(request: PageRequest) -> dict[str, str]:
    """Return the address of each saved run and analysis, by its id."""
    overview = request.project.saved.overview()
    pages = {PurePosixPath(page.path).stem: f"/reports/{page.path}" for page in overview.pages}
    return pages | {one.run_id: f"/runs/{one.run_id}" for one in overview.runs}


def state(request: PageRequest, run_id: str) -> Response:
    saved = request.project.saved.run(run_id)
    start = request.project.saved.start_of(saved, request.project.build)
    baseline, build = start or (saved.own_baseline, None)
    context = at_step(request, saved.timeline, baseline, build)
    return request.page("state.html", run=saved.run, partial=start is None, **context)


def at_step(request: PageRequest, timeline: StepIndex, baseline: Baseline, build: Build | None) -> dict[str, Any]:
    """Return what `state.html` shows of the world after the step that the query names, or after the last."""
    count = min(request.number("step", len(timeline)), len(timeline))
    entries: list[Entry] = [entry for group in timeline.groups[:count] for entry in group]
    return {
        "table_page": table_page(request, WorldState.replayed(baseline, entries), build),
        "steps": masked_steps(timeline, range(count)[-1:], build),
        "at": count,
        "last": len(timeline),
    }


def report(request: PageRequest, run_id: str) -> Response:
    page = standalone_page(request.project.saved.run(run_id).directory)
    return HTMLResponse(page, headers={"content-disposition": f'inline; filename="{run_id}.html"'})


def attachment(request: PageRequest, run_id: str, file_id: str) -> Response:
    saved = request.project.saved.run(run_id)
    file = next((file for file in saved.run.files if file.id == file_id), None)
    if file is None:
        raise not_found("attachment", file_id, saved.files)
    headers = {"content-security-policy": "sandbox; default-src 'none'"}
    return FileResponse(saved.files[file_id], headers=headers, media_type=harmless_type(file), filename=file.name)


def compare(request: PageRequest) -> Response:
    runs = [request.project.saved.run(run_id) for run_id in request.query.getlist("run")]
    if len(runs) != 2:
        raise UsageError("Choose exactly two runs to compare.")
    runs.sort(key=lambda saved: saved.run.started_at)  # the earlier one is the baseline
    comparison = ComparePage(Differences(*(Side(saved.run, saved.entries) for saved in runs)))
    return request.page("compare.html", comparison=comparison, run_urls=[f"/runs/{s.directory.name}" for s in runs])


def report_folder(request: PageRequest, path: str) -> Response:
    """Show the page of an analysis, or follow one of its links to a run or to the index."""
    saved = request.project.saved
    if listing := next((page for page in saved.overview().pages if page.path == path), None):
        return _analysis(request, listing)
    folder = path.removesuffix("index.html").strip("/")
    if not folder:
        return see_other("/results")
    return see_other(f"/runs/{saved.run(folder).directory.name}")


def _analysis(request: PageRequest, listing: PageSummary) -> Response:
    """Show a saved page in our layout. The file may have come from elsewhere, so only our one script runs."""
    saved = (request.project.saved.reports / listing.path).read_text(encoding="utf-8", errors="replace")
    content = saved.partition('<main id="main">')[2].rpartition("</main>")[0]
    response = request.page("saved_analysis.html", listing=listing, content=content)
    response.headers["content-security-policy"] = f"script-src {script_source()}"
    return response


def _live(request: PageRequest) -> LiveWorld:
    if request.project.live is None:
        raise UsageError("No world is running here. `firedrill serve` starts one.", code="framework.WORLD_NOT_FOUND")
    return request.project.live


def live_activity(request: PageRequest) -> Response:
    live = _live(request)
    steps = recent_activity(live.entries(), live.build)
    faults = [".".join(key) for key in list(live.world.faults.armed)]
    return request.page("live.html", live=live, world=live.world, steps=steps, faults=faults)


def live_state(request: PageRequest) -> Response:
    live = _live(request)
    context = at_step(request, StepIndex(live.entries()), live.world.baseline, live.build)
    return request.page("state.html", **context)


routes = [
    route("/results", results),
    route("/runs/{run_id}", run),
    route("/runs/{run_id}/state", state),
    route("/runs/{run_id}/report", report),
    route("/runs/{run_id}/files/{file_id}", attachment),
    route("/compare", compare),
    route("/compare-commands", compare_commands),
    route("/reports/{path:path}", report_folder),
    route("/live", live_activity),
    route("/live/state", live_state),
]
