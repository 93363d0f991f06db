"""These pages show drills, and run them."""

from dataclasses import replace

from starlette.responses import Response

from firedrill.bindings.receivers import Receiver, receivers_of
from firedrill.inspector.jobs import RunRequest, receiver_ids
from firedrill.inspector.masking import masked, recent_activity
from firedrill.inspector.web import PageRequest, route, see_other
from firedrill.model.errors import FiredrillError
from firedrill.model.pooling import case_groups
from firedrill.reports.summary.index import runs_json
from firedrill.source.build import Build
from firedrill.source.drill import MAX_TRIALS


def home(request: PageRequest) -> Response:
    if request.project.live:
        return see_other("/live")
    return see_other("/drills" if request.project.build else "/results")


def drills(request: PageRequest) -> Response:
    outdated = request.project.outdated_drills()
    build = request.project.compiled()
    external = {name for name in build.drills if _obstacle(request, build, name)}
    past = request.project.saved.overview().past
    current = (past[name][0].counts for name in build.drills if name in past and name not in outdated)
    return request.page(
        "drill_list.html",
        past=past,
        rates={rate.name: rate for rate in case_groups(current)},
        external=external,
        outdated=outdated,
        receivers=_receivers(request),
    )


def drill(request: PageRequest, name: str) -> Response:
    outdated = request.project.outdated_drills()
    build = request.project.compiled()
    overview = request.project.saved.overview()
    start = masked(build.start(drill_id=name), build)
    spec = masked(build.drills[name], build)
    return request.page(
        "drill.html",
        drill=spec,
        outdated=outdated,
        start=start,
        timeline=spec.full_timeline(),
        target=build.targets[spec.target_id],
        obstacle=_obstacle(request, build, name),
        receivers=_receivers(request),
        results=overview.past.get(name, []),
        runs_json=runs_json(overview, lambda run: run.drill_id == name),
    )


def _obstacle(request: PageRequest, build: Build, name: str) -> str | None:
    return request.project.jobs.obstacle(RunRequest(build, name))


def _receivers(request: PageRequest) -> list[tuple[str, str, bool]]:
    """Describe each receiver that the Tools name: its id, its URL if it has one, and whether it has a secret."""
    given = request.project.jobs.receivers
    receivers = {id: given.get(id, Receiver("")) for id in receiver_ids(request.project.compiled())}
    return [(id, one.base_url + (one.path or ""), bool(one.secret)) for id, one in receivers.items()]


def start(request: PageRequest) -> Response:
    """Run one drill, or all, from the source as it is now."""
    project = request.project
    name = request.query.get("drill") or None
    project.refresh()
    if project.error:
        raise FiredrillError("framework.SOURCE_INVALID", "Nothing was run.")
    build = project.compiled()
    if name:
        build.named(name)  # refuses a drill that is not there
    trials = request.number("trials", 0, least=1, most=MAX_TRIALS) or None
    return _started(request, RunRequest(build, name, trials, request.query.get("seed") or None))


def repeat_run(request: PageRequest, run_id: str) -> Response:
    identity = request.project.saved.run(run_id).run.identity
    build = request.project.saved.build(identity.build_hash)
    return _repeated(request, RunRequest(build, identity.drill_id, 1, identity.seed))


def repeat_job(request: PageRequest, number: int) -> Response:
    return _repeated(request, request.project.jobs.get(number).request)


def _repeated(request: PageRequest, run_request: RunRequest) -> Response:
    project = request.project
    project.refresh()
    is_current = not project.error and project.compiled().hash == run_request.build.hash
    return _started(request, replace(run_request, is_saved_build=not is_current))


def _started(request: PageRequest, run_request: RunRequest) -> Response:
    return see_other(f"/jobs/{request.project.jobs.start(run_request).number}")


def job(request: PageRequest, number: int) -> Response:
    job = request.project.jobs.get(number)
    label = job.label
    attempt, entries = job.activity()
    commands = request.project.saved.overview().commands if label != "running" else []
    return request.page(
        "job.html",
        job=job,
        label=label,
        attempt=attempt,
        steps=recent_activity(entries, job.request.build),
        command=next((one for one in commands if one.command_id == job.command_id), None),
    )


def cancel(request: PageRequest, number: int) -> Response:
    request.project.jobs.get(number).cancel()
    return see_other(f"/jobs/{number}")


def set_receiver(request: PageRequest) -> Response:
    """Say where one receiver's callbacks go, or with no URL that they stay queued. An empty secret keeps the last."""
    jobs = request.project.jobs
    name = request.query.get("receiver", "")
    receivers = {id: receiver for id, receiver in jobs.receivers.items() if id != name}
    if url := request.query.get("url", "").strip():
        origin, path = _origin_and_path(url)
        secret = request.query.get("secret") or jobs.receivers.get(name, Receiver(origin)).secret
        given = {"base_url": origin, "path": path, "secret": secret}
        receivers |= receivers_of({name: given}, request.project.compiled().manifests.values())
    jobs.receivers = receivers
    return see_other(request.address)


def _origin_and_path(url: str) -> tuple[str, str | None]:
    scheme, slashes, rest = url.partition("//")
    host, _, path = rest.partition("/")
    return scheme + slashes + host, f"/{path}" if path else None


routes = [
    route("/", home),
    route("/drills", drills),
    route("/drills/{name}", drill),
    route("/receivers", set_receiver, "POST"),
    route("/jobs", start, "POST"),
    route("/jobs/{number:int}", job),
    route("/jobs/{number:int}/cancel", cancel, "POST"),
    route("/jobs/{number:int}/repeat", repeat_job, "POST"),
    route("/runs/{run_id}/repeat", repeat_run, "POST"),
]
