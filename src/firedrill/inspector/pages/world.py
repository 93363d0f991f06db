"""These pages show what the world is made of: schemas, data, identities, scenarios and Tools."""

from starlette.responses import Response

from firedrill.inspector.masking import masked
from firedrill.inspector.sheet import Sheet
from firedrill.inspector.web import Visit, local_path, route, see_other
from firedrill.model.errors import not_found
from firedrill.reports.summary.index import runs_json
from firedrill.source.build import Build
from firedrill.world.state import WorldState


def sheet(visit: Visit, state: WorldState, build: Build | None) -> Sheet:
    return Sheet(state, build, visit.query.get("table"), visit.query.get("q", ""), visit.number("page", 1, least=1))


def schemas(visit: Visit) -> Response:
    build = visit.workspace.compiled()
    baseline = build.baseline(build.start())
    counts = {".".join(table): len(rows) for table, rows in baseline.tables.items()}
    return visit.page("schemas.html", counts=counts)


def data(visit: Visit) -> Response:
    build = visit.workspace.compiled()
    drill_id = visit.query.get("drill") or None
    start = build.start(drill_id=drill_id, scenario_id=visit.query.get("scenario") or None)
    return visit.page("data.html", sheet=sheet(visit, WorldState(build.baseline(start)), build))


def identities(visit: Visit) -> Response:
    build = visit.workspace.compiled()
    start = build.start(scenario_id=visit.query.get("scenario") or None)
    return visit.page("identities.html", actors=masked(start.actors, build))


def scenarios(visit: Visit) -> Response:
    build = visit.workspace.compiled()
    recorded = {run.scenario_id for run in visit.workspace.saved.overview().runs if run.scenario_id}
    starts = {name: build.start(scenario_id=name) for name in build.scenarios}
    return visit.page("scenarios.html", starts=starts, former=sorted(recorded - starts.keys()))


def scenario(visit: Visit, name: str) -> Response:
    """Show a scenario, with the runs that recorded it, whatever the source says now."""
    build = visit.workspace.compiled()
    overview = visit.workspace.saved.overview()
    if name not in build.scenarios and not any(run.scenario_id == name for run in overview.runs):
        raise not_found("scenario", name, build.scenarios)
    start = None
    if name in build.scenarios:
        start = build.start(scenario_id=name)
    return visit.page(
        "scenario.html",
        name=name,
        start=masked(start, build),
        drills=[drill for drill in build.drills.values() if drill.scenario_id == name],
        runs_json=runs_json(overview, lambda run: run.scenario_id == name),
    )


def tools(visit: Visit) -> Response:
    visit.workspace.compiled()
    return visit.page("tools.html")


def tool(visit: Visit, name: str, template: str = "tool.html") -> Response:
    build = visit.workspace.compiled()
    if name not in build.manifests:
        raise not_found("Tool", name, build.manifests)
    return visit.page(template, tool=build.manifests[name], code=build.code[name], source=build.source("tool", name))


def refresh(visit: Visit) -> Response:
    visit.workspace.refresh()
    return see_other(local_path(visit.query.get("back", "")))


routes = [
    route("/world", schemas),
    route("/world/data", data),
    route("/world/identities", identities),
    route("/world/scenarios", scenarios),
    route("/world/scenarios/{name}", scenario),
    route("/world/tools", tools),
    route("/world/tools/{name}", tool),
    route("/world/tools/{name}/implementation", lambda visit, name: tool(visit, name, "implementation.html")),
    route("/refresh", refresh, "POST"),
]
