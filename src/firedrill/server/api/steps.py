"""These routes are for runners, which take a run, claim each interaction and report the agent's result."""

from firedrill.server import messages as m
from firedrill.server.api.sessions import require_environment, session_of
from firedrill.server.api.world import MAX_CALL_BYTES
from firedrill.server.runs.lifecycle import Lifecycle
from firedrill.server.runs.record import RUNS, HostedRun
from firedrill.server.store.schema import runs
from firedrill.server.web.context import RequestContext
from firedrill.server.web.routes import route

MAX_RESULT_BYTES = 16 * 2**20
MAX_CAPTURES_BYTES = 180 * 2**20  # 128 MiB of files, in base64


@route("POST", "/api/projects/{project}/queue/next", "member")
def take_run(ctx: RequestContext, body: m.RunnerOffer) -> m.TakenRun:
    """Take the run that is due first, of those that no runner holds and that need only what is offered."""
    require_environment(ctx, body.environment)
    waiting = RUNS.where(runs.c.due_at > 0, runs.c.holder.is_(None))
    here = waiting.where(runs.c.project == ctx.project, runs.c.environment == body.environment)
    was_any_locked = False
    for seen in map(HostedRun.of, ctx.tx.rows(here.order_by(runs.c.due_at))):
        if not _can_play(seen.pins, body):
            continue
        if not ctx.tx.try_lock(seen.id):  # waiting here, with other runs locked, could deadlock two runners
            was_any_locked = True
            continue
        run = HostedRun.find(ctx.tx, seen.id)
        if run and not (run.holder or run.ended_at or Lifecycle(ctx.replica, ctx.tx, run).overdue()):
            ctx.run = run
            lifecycle = _held(ctx)
            if run.status == "queued":
                lifecycle.begin()
            return m.TakenRun(ctx.run.view(), session_of(ctx, str(run.session_id)))
    return m.TakenRun(None, None, ask_again=was_any_locked)


def _held(ctx: RequestContext) -> Lifecycle:
    """Lock the run for this runner. Taking one that was free is audited, since it may be someone else's."""
    lifecycle = ctx.lifecycle()
    if lifecycle.hold(ctx.caller):
        ctx.audit("run.claimed", ctx.run.id)
    return lifecycle


def _can_play(pins: m.Pins, offer: m.RunnerOffer) -> bool:
    has_receivers = all(
        name in offer.receivers and offer.receivers[name] >= signs for name, signs in pins.receivers.items()
    )
    return has_receivers and set(pins.target_ids) <= set(offer.target_ids)


@route("POST", "/api/runs/{run_id}/claim", "member")
def claim_interaction(ctx: RequestContext, body: m.NewClaim) -> m.Claim:
    """Claim the interaction that the run awaits. It is given out once, whatever becomes of its runner."""
    return _held(ctx).claim(body.revision)


@route("POST", "/api/runs/{run_id}/complete", "member", max_bytes=MAX_RESULT_BYTES)
def complete_interaction(ctx: RequestContext, body: m.Completion) -> m.RunView:
    """Submit the agent's status and output. The run plays on until it needs a runner again, or is sealed."""
    _held(ctx).complete(body)
    return ctx.run.view()


@route("POST", "/api/runs/{run_id}/late-calls", "member", max_bytes=MAX_CALL_BYTES)
def report_late_call(ctx: RequestContext, body: m.WorldCall) -> m.Answer:
    """Relay a call that came when the agent had no access. It is refused and recorded, as in a local run."""
    return _held(ctx).refuse_late(body)


@route("POST", "/api/runs/{run_id}/callbacks/next", "member")
def take_callback(ctx: RequestContext) -> m.CallbackDispatch:
    """Take the next callback to send. When none is left, a run that awaits callbacks plays on."""
    return _held(ctx).next_callback()


@route("POST", "/api/runs/{run_id}/callbacks/reply", "member")
def report_callback(ctx: RequestContext, body: m.CallbackResult) -> m.Done:
    """Say how the receiver answered."""
    _held(ctx).finish_callback(body)
    return m.Done()


@route("POST", "/api/runs/{run_id}/captures", "member", max_bytes=MAX_CAPTURES_BYTES)
def submit_captures(ctx: RequestContext, body: m.CaptureUpload) -> m.RunView:
    """Submit attached files, and the captures that the run's policy admits. The run is then sealed."""
    _held(ctx).seal(body)
    return ctx.run.view()


@route("POST", "/api/runs/{run_id}/fail", "member")
def fail_run(ctx: RequestContext, body: m.RunnerFailure) -> m.RunView:
    """End the run without a verdict, because its runner broke."""
    _held(ctx).fail(body.error)
    return ctx.run.view()
