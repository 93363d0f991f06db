"""These pages show a standalone world as it is now."""

from starlette.responses import Response

from firedrill.inspector.pages.results import at_step
from firedrill.inspector.rows import recent_activity
from firedrill.inspector.web import Visit, route
from firedrill.inspector.workspace import LiveWorld
from firedrill.model.errors import UsageError
from firedrill.reports.attempt.steps import StepIndex


def _live(visit: Visit) -> LiveWorld:
    if visit.workspace.live is None:
        raise UsageError("No world is running here. `firedrill serve` starts one.", code="framework.WORLD_NOT_FOUND")
    return visit.workspace.live


def activity(visit: Visit) -> Response:
    live = _live(visit)
    steps = recent_activity(live.entries(), live.build)
    faults = [".".join(key) for key in list(live.world.faults.armed)]
    return visit.page("live.html", live=live, world=live.world, steps=steps, faults=faults)


def state(visit: Visit) -> Response:
    live = _live(visit)
    context = at_step(visit, StepIndex(live.entries()), live.world.baseline, live.build)
    return visit.page("state.html", **context)


routes = [route("/live", activity), route("/live/state", state)]
