"""These routes begin, end, list and compare commands, and say how each drill stands."""

from typing import Annotated, Literal

from msgspec import Meta
from starlette.responses import Response

from firedrill.model.errors import UsageError
from firedrill.model.git import Checkout
from firedrill.model.record import Record, Spec
from firedrill.model.run import Verdict
from firedrill.model.text import timestamp
from firedrill.reports.summary.commands import CommandSummary, DrillSummary
from firedrill.reports.summary.markdown import overview_markdown
from firedrill.reports.summary.overview import Change, CommandView, Standing
from firedrill.reports.summary.rates import CommandComparison, comparison_of
from firedrill.runner.job import new_id
from firedrill.server import messages as m
from firedrill.server.api.builds import runnable_build
from firedrill.server.commands import record
from firedrill.server.commands.counting import planned
from firedrill.server.commands.reading import ProjectCommands
from firedrill.server.messages import ApiError
from firedrill.server.web.context import RequestContext, missing
from firedrill.server.web.routes import route

MARKDOWN = "text/markdown"


class BranchFilter(Spec):
    branch: m.Words | None = None


class CommandFilter(BranchFilter):
    before: m.Name | None = None  # the `next` of the page before
    limit: Annotated[int, Meta(ge=1, le=200)] = 50


class CommandPair(Spec):
    baseline: m.Name
    candidate: m.Name


class CommandDetails(Record, kw_only=True):
    id: str
    url: str
    status: Literal["running", "finished", "cancelled", "abandoned"]
    verdict: Verdict | None  # none while it runs
    created_by: str | None
    created_at: str
    checkout: Checkout | None
    build_hash: str | None
    selection: str | None
    repeats_old_build: bool
    drills: list[DrillSummary]


class CommandList(Record):
    commands: list[CommandDetails]
    next: str | None


class PastResult(Record):
    command_id: str
    verdict: Verdict
    passed: int
    requested: int


class DrillStanding(Record, kw_only=True):
    current: DrillSummary
    command_id: str
    change: Change | None
    failing_since: str | None  # the command of its first failure after its last pass
    trend: list[PastResult]  # newest first


class ProjectStanding(Record):
    verdict: Verdict | None  # none before the first command
    drills: list[DrillStanding]
    retired: list[DrillStanding]


@route("POST", "/api/projects/{project}/commands", "member")
def begin_command(ctx: RequestContext, body: m.NewCommand) -> m.BegunCommand:
    """Announce a command with the trials that it will run. Its runs then pass its id as `commandId`.

    The id of an earlier command of yours resumes that one, as for retries. Its trials so far still count.
    """
    build = runnable_build(ctx, body.build_hash)
    if not body.drills.keys() <= build.drills.keys():
        raise missing("drill in that build")
    plan = CommandSummary.begun(body.command_id or new_id("command"), timestamp())
    plan.drills = [planned(build.drills[name], requested) for name, requested in body.drills.items()]
    plan.started_by = ctx.caller.email
    for name in ("build_hash", "saved_build", "checkout", "selection", "shard"):
        setattr(plan, name, getattr(body, name))
    if row := record.lock_command(ctx.tx, ctx.project, plan.command_id):
        record.require_author(row, ctx.caller.email)
        record.resume(ctx.tx, row)
    else:
        record.begin(ctx.tx, ctx.project, plan)
    return m.BegunCommand(plan.command_id, _url(ctx, plan.command_id))


@route("POST", "/api/projects/{project}/commands/{command_id}/end", "member")
def end_command(ctx: RequestContext, command_id: m.Name, body: m.CommandEnd) -> m.Done:
    """End a command of yours, so that it counts in the project's results. Its verdict follows from its runs."""
    row = record.lock_command(ctx.tx, ctx.project, command_id)
    if row is None:
        raise missing("command")
    record.require_open_to(row, ctx.caller.email)
    record.end(ctx.tx, row, body)
    return m.Done()


@route("GET", "/api/projects/{project}/commands", "viewer")
def list_commands(ctx: RequestContext, query: CommandFilter) -> CommandList:
    """The project's commands, newest first, each with its drills' verdicts, counts and causes."""
    found, following = page_of(commands_of(ctx), query)
    return CommandList([_details(ctx, command) for command in found], following)


@route("GET", "/api/projects/{project}/commands/{command_id}", "viewer")
def get_command(ctx: RequestContext, command_id: m.Name) -> CommandDetails:
    """One command. List its runs with `?command=` on the project's runs."""
    return _details(ctx, require_command(commands_of(ctx), command_id))


@route("GET", "/api/projects/{project}/commands/{command_id}/summary", "viewer", media_type=MARKDOWN)
def summarize_command(ctx: RequestContext, command_id: m.Name) -> Response:
    """How a command left its drills, and what is newly failing or fixed, as Markdown."""
    commands = commands_of(ctx)
    overview = commands.overview_of(require_command(commands, command_id))
    return Response(overview_markdown(overview, _url(ctx, command_id)), media_type=MARKDOWN)


@route("GET", "/api/projects/{project}/drills", "viewer")
def list_drills(ctx: RequestContext, query: BranchFilter) -> ProjectStanding:
    """Each drill's current verdict, counts, causes and trend, with those that need a look first."""
    overview = commands_of(ctx).overview(query.branch)
    verdict = overview.verdict if overview.latest else None
    return ProjectStanding(verdict, list(map(_standing, overview.drills)), list(map(_standing, overview.retired)))


@route("GET", "/api/projects/{project}/comparison", "viewer")
def get_comparison(ctx: RequestContext, query: CommandPair) -> CommandComparison:
    """Whether two commands had the same builds and seeds, and then how their pass rates differ."""
    commands = commands_of(ctx)
    return compared(require_command(commands, query.baseline), require_command(commands, query.candidate))


def commands_of(ctx: RequestContext) -> ProjectCommands:
    return ProjectCommands(ctx.replica, ctx.tx, ctx.project)


def require_command(commands: ProjectCommands, command_id: str) -> CommandView:
    if command := commands.find(command_id):
        return command
    raise missing("command")


def page_of(commands: ProjectCommands, wanted: CommandFilter) -> tuple[list[CommandView], str | None]:
    """Return a page of commands, and the `before` that leads to the next."""
    found = commands.newest(wanted.limit + 1, branch=wanted.branch, before=wanted.before)
    shown = found[: wanted.limit]
    following = shown[-1].command_id if len(found) > wanted.limit else None
    return shown, following


def compared(baseline: CommandView, candidate: CommandView) -> CommandComparison:
    try:
        return comparison_of(baseline, candidate)
    except UsageError as error:
        raise ApiError(409, "NOT_COMPARABLE", error.message) from None


def _url(ctx: RequestContext, command_id: str) -> str:
    return f"{ctx.base_url}/projects/{ctx.project}/commands/{command_id}"


def _details(ctx: RequestContext, command: CommandView) -> CommandDetails:
    summary = command.summary
    details = CommandDetails(
        id=command.command_id,
        url=_url(ctx, command.command_id),
        status="cancelled" if summary.cancelled else "finished",
        verdict=command.verdict,
        created_by=summary.started_by,
        created_at=summary.started_at,
        checkout=summary.checkout,
        build_hash=summary.build_hash,
        selection=summary.scope,
        repeats_old_build=command.repeats_old_build,
        drills=[drill.summary for drill in command.drills],
    )
    if command.is_running:
        details.status = "running"
        details.verdict = None
    elif not summary.finished:
        details.status = "abandoned"
    return details


def _standing(standing: Standing) -> DrillStanding:
    since = standing.failing_since
    return DrillStanding(
        current=standing.current.summary,
        command_id=standing.current.command.command_id,
        change=standing.change,
        failing_since=since.command.command_id if since else None,
        trend=[
            PastResult(result.command.command_id, result.verdict, result.tally.passed, result.requested)
            for result in standing.trend
        ],
    )
