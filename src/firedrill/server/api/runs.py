"""These routes create, show and cancel runs."""

import time

from firedrill.runner.job import new_job, with_surroundings
from firedrill.server import messages as m
from firedrill.server.api.builds import runnable_build
from firedrill.server.api.sessions import create_session, leased_session, require_owner
from firedrill.server.commands.record import join
from firedrill.server.messages import ApiError
from firedrill.server.people.tokens import has_role
from firedrill.server.runs import ledger
from firedrill.server.runs.lifecycle import Lifecycle
from firedrill.server.runs.record import HostedRun
from firedrill.server.runs.sealing import RunEnding
from firedrill.server.web.context import RequestContext
from firedrill.server.web.routes import route
from firedrill.source.target import ExternalTarget


@route("POST", "/api/projects/{project}/runs", "member")
def create_run(ctx: RequestContext, body: m.NewRun) -> m.RunView:
    """Start a run in a session that you have leased. It plays until it needs an agent."""
    session = leased_session(ctx, body.session_id)
    require_owner(ctx, session)
    run = _queue_run(ctx, session, body)
    Lifecycle(ctx.replica, ctx.tx, run).begin()
    return run.view()


@route("POST", "/api/runs/{run_id}/rerun", "member")
def rerun(ctx: RequestContext) -> m.RunView:
    """Queue a new run with this one's build, drill, setup, seed, timeout and policies, for `firedrill runner`."""
    original = ctx.run
    pins = original.pins
    identity = pins.identity
    if original.environment is None:
        raise ApiError(409, "NOT_HOSTED", "An uploaded report has no pinned inputs here. Run its drill with --server.")
    if target_id := external_target(ctx):
        message = (
            f"The target {target_id} is external, so `firedrill runner` cannot start it and a rerun would wait for "
            f"ever. Run the test that gives it its agent again, with server= and seed={identity.seed}."
        )
        raise ApiError(409, "NOT_RERUNNABLE", message)
    lease_s = max(1, pins.timeout_ms // 1000)
    session = create_session(ctx, m.NewSession(identity.build_hash, identity.drill_id, original.environment, lease_s))
    counts = {name: getattr(identity, name) for name in ("seed", "trial", "trial_count", "attempt", "attempt_limit")}
    again = m.NewRun(session.id, timeout_ms=pins.timeout_ms, capture=pins.capture, receivers=pins.receivers, **counts)
    return _queue_run(ctx, session, again, rerun_of=original.id).view()


def external_target(ctx: RequestContext) -> str | None:
    """Return a target of the hosted run that only its author's own code can play, if it has one."""
    targets = ctx.replica.builds.open(ctx.project, ctx.run.pins.identity.build_hash).targets
    return next((name for name in ctx.run.pins.target_ids if isinstance(targets[name], ExternalTarget)), None)


def _queue_run(ctx: RequestContext, session: m.SessionView, asked: m.NewRun, rerun_of: str | None = None) -> HostedRun:
    run = HostedRun(
        id="",
        project=ctx.project,
        environment=session.environment,
        session_id=session.id,
        pins=_pins(ctx, session, asked, rerun_of),
        created_by=ctx.caller.email,
        created_at=time.time(),
        lease_until=session.lease_until.timestamp(),
    )
    run.id = run.pins.identity.run_id
    run.due_at = run.deadline
    ctx.tx.lock(run.id)
    ledger.record_start(ctx.tx, run)
    if asked.reserved:
        run.give_to(ctx.caller)
    join(ctx.tx, run)
    run.insert(ctx.tx)
    ctx.run = run
    ctx.audit("run.created", run.id)
    return run


def _pins(ctx: RequestContext, session: m.SessionView, asked: m.NewRun, rerun_of: str | None) -> m.Pins:
    build = runnable_build(ctx, session.build_hash)
    drill = build.drills[session.drill_id]
    if feature := build.local_feature(drill):
        raise ApiError(422, "REQUEST_INVALID", f"{drill.id} has {feature}, which a server cannot run.")
    seed = int(asked.seed or build.seed)
    if seed >= 2**64 or asked.trial > asked.trial_count or asked.attempt > asked.attempt_limit:
        raise ApiError(422, "REQUEST_INVALID", "A seed is below 2^64, and a trial or an attempt is within its count.")
    counts = {name: getattr(asked, name) for name in ("trial", "trial_count", "attempt", "attempt_limit", "command_id")}
    job = new_job(build, drill, seed, **counts)
    job.identity.run_id = asked.run_id or job.identity.run_id
    job.identity.origin_run_id = asked.origin_run_id
    job.identity.world_instance_id = asked.world_instance_id or job.identity.world_instance_id
    target_ids = [drill.target_id]
    if drill.user and drill.user.target_id:
        target_ids.append(drill.user.target_id)
    return m.Pins(
        identity=job.identity,
        reproduce=with_surroundings(job.reproduce, {}, ctx.base_url),
        target_ids=target_ids,
        timeout_ms=asked.timeout_ms,
        capture=asked.capture,
        receivers=asked.receivers,
        rerun_of=rerun_of,
    )


@route("GET", "/api/runs/{run_id}", "guest")
def get_run(ctx: RequestContext) -> m.RunView:
    """A run as it stands. `verdict` is null until it is sealed."""
    return as_seen(ctx, ctx.run)


def as_seen(ctx: RequestContext, run: HostedRun) -> m.RunView:
    """Return the run as the caller may see it. Only members get the prompt, which is not masked by field name."""
    view = run.view()
    if not has_role(ctx.role, "member"):
        view.prompt = None
    return view


@route("POST", "/api/runs/{run_id}/cancel", "member")
def cancel_run(ctx: RequestContext, body: m.Cancellation) -> m.RunView:
    """End the run as cancelled. One that has ended stays as it is, and one that is judged keeps its verdict."""
    lifecycle = ctx.lifecycle()
    if not ctx.run.ended_at:
        lifecycle.end_early(lifecycle.overdue() or RunEnding("cancelled", body.reason))
        ctx.audit(f"run.{ctx.run.status}", ctx.run.id)
    return ctx.run.view()
