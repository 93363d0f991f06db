"""These pages show what the world is made of: schemas, data, identities, scenarios and Tools."""

from starlette.responses import Response

from firedrill.inspector.masking import masked
from firedrill.inspector.table_page import TablePage
from firedrill.inspector.web import PageRequest, local_path, route, see_other
from firedrill.model.errors import not_found
from firedrill.reports.summary.index import runs_json
from firedrill.source.build import Build
from firedrill.world.state import WorldState


def table_page(request: PageRequest, state: WorldState, build: Build | None) -> TablePage:
    return TablePage(
        state, build, request.query.get("table"), request.query.get("q", ""), request.number("page", 1, least=1)
    )


def schemas(request: PageRequest) -> Response:
    build = request.project.compiled()
    baseline = build.baseline(build.start())
    counts = {".".join(table): len(rows) for table, rows in baseline.tables.items()}
    return request.page("schemas.html", counts=counts)


def data(request: PageRequest) -> Response:
    build = request.project.compiled()
    drill_id = request.query.get("drill") or None
    start = build.start(drill_id=drill_id, scenario_id=request.query.get("scenario") or None)
    return request.page("data.html", table_page=table_page(request, WorldState(build.baseline(start)), build))


def identities(request: PageRequest) -> Response:
    build = request.project.compiled()
    start = build.start(scenario_id=request.query.get("scenario") or None)
    return request.page("identities.html", actors=masked(start.actors, build))


def scenarios(request: PageRequest) -> Response:
    build = request.project.compiled()
    recorded = {run.scenario_id for run in request.project.saved.overview().runs if run.scenario_id}
    starts = {name: build.start(scenario_id=name) for name in build.scenarios}
    return request.page("scenarios.html", starts=starts, former=sorted(recorded - starts.keys()))


def scenario(request: PageRequest, name: str) -> Response:
    """Show a scenario, with the runs that recorded it, whatever the source says now."""
    build = request.project.compiled()
    overview = request.project.saved.overview()
    if name not in build.scenarios and not any(run.scenario_id == name for run in overview.runs):
        raise not_found("scenario", name, build.scenarios)
    start = None
    if name in build.scenarios:
        start = build.start(scenario_id=name)
    return request.page(
        "scenario.html",
        name=name,
        start=masked(start, build),
        drills=[drill for drill in build.drills.values() if drill.scenario_id == name],
        runs_json=runs_json(overview, lambda run: run.scenario_id == name),
    )


def tools(request: PageRequest) -> Response:
    request.project.compiled()
    return request.page("tools.html")


def tool(request: PageRequest, name: str, template: str = "tool.html") -> Response:
    build = request.project.compiled()
    if name not in build.manifests:
        raise not_found("Tool", name, build.manifests)
    return request.page(template, tool=build.manifests[name], code=build.code[name], source=build.source("tool", name))


def refresh(request: PageRequest) -> Response:
    request.project.refresh()
    return see_other(local_path(request.query.get("back", "")))


routes = [
    route("/world", schemas),
    route("/world/data", data),
    route("/world/identities", identities),
    route("/world/scenarios", scenarios),
    route("/world/scenarios/{name}", scenario),
    route("/world/tools", tools),
    route("/world/tools/{name}", tool),
    route("/world/tools/{name}/implementation", lambda request, name: tool(request, name, "implementation.html")),
    route("/refresh", refresh, "POST"),
]
