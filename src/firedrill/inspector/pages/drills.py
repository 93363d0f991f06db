"""These pages show drills, and run them."""

from starlette.responses import Response

from firedrill.inspector.jobs import RunRequest
from firedrill.inspector.masking import masked, recent_activity
from firedrill.inspector.web import Visit, route, see_other
from firedrill.model.errors import FiredrillError
from firedrill.reports.summary.index import runs_json
from firedrill.source.build import Build
from firedrill.source.drill import MAX_TRIALS


def home(visit: Visit) -> Response:
    if visit.workspace.live:
        return see_other("/live")
    return see_other("/drills" if visit.workspace.build else "/results")


def drills(visit: Visit) -> Response:
    build = visit.workspace.compiled()
    external = {name for name in build.drills if _obstacle(visit, build, name)}
    return visit.page("drill_list.html", past=visit.workspace.saved.overview().past, external=external)


def drill(visit: Visit, name: str) -> Response:
    build, overview = visit.workspace.compiled(), visit.workspace.saved.overview()
    start, spec = masked(build.start(drill_id=name), build), masked(build.drills[name], build)
    return visit.page(
        "drill.html",
        drill=spec,
        start=start,
        timeline=spec.full_timeline(),
        target=build.targets[spec.target_id],
        obstacle=_obstacle(visit, build, name),
        results=overview.past.get(name, []),
        runs_json=runs_json(overview, lambda run: run.drill_id == name),
    )


def _obstacle(visit: Visit, build: Build, name: str) -> str | None:
    return visit.workspace.jobs.obstacle(RunRequest(build, name))


def start(visit: Visit) -> Response:
    """Run one drill, or all, from the source as it is now."""
    workspace, name = visit.workspace, visit.query.get("drill") or None
    workspace.refresh()
    if workspace.error:
        raise FiredrillError("framework.SOURCE_INVALID", "Nothing was run.")
    build = workspace.compiled()
    build.start(drill_id=name)  # refuses a drill that is not there
    trials = visit.number("trials", 0, least=1, most=MAX_TRIALS) or None
    return _started(visit, RunRequest(build, name, trials, visit.query.get("seed") or None))


def repeat_run(visit: Visit, run_id: str) -> Response:
    identity = visit.workspace.saved.run(run_id).run.identity
    build = visit.workspace.saved.build(identity.build_hash)
    return _started(visit, RunRequest(build, identity.drill_id, 1, identity.seed))


def repeat_job(visit: Visit, number: int) -> Response:
    return _started(visit, visit.workspace.jobs.get(number).order)


def _started(visit: Visit, order: RunRequest) -> Response:
    return see_other(f"/jobs/{visit.workspace.jobs.start(order).number}")


def job(visit: Visit, number: int) -> Response:
    job = visit.workspace.jobs.get(number)
    label, (attempt, entries) = job.label, job.activity()
    commands = visit.workspace.saved.overview().commands if label != "running" else []
    return visit.page(
        "job.html",
        job=job,
        label=label,
        attempt=attempt,
        steps=recent_activity(entries, job.order.build),
        command=next((one for one in commands if one.command_id == job.command_id), None),
    )


def cancel(visit: Visit, number: int) -> Response:
    visit.workspace.jobs.get(number).cancel()
    return see_other(f"/jobs/{number}")


routes = [
    route("/", home),
    route("/drills", drills),
    route("/drills/{name}", drill),
    route("/jobs", start, "POST"),
    route("/jobs/{number:int}", job),
    route("/jobs/{number:int}/cancel", cancel, "POST"),
    route("/jobs/{number:int}/repeat", repeat_job, "POST"),
    route("/runs/{run_id}/repeat", repeat_run, "POST"),
]
