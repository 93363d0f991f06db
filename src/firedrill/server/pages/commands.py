"""These pages show how a project's drills stand, its commands, and two commands compared."""

from urllib.parse import urlencode

from starlette.responses import Response

from firedrill.server import messages as m
from firedrill.server.api.commands import BranchFilter, CommandFilter, commands_of, compared, page_of, require_command
from firedrill.server.commands.reading import RECENT
from firedrill.server.messages import ApiError
from firedrill.server.pages.rendering import show
from firedrill.server.web.context import RequestContext, missing
from firedrill.server.web.routes import page


@page("GET", "/projects/{project}", "viewer")
def project_page(ctx: RequestContext, query: BranchFilter) -> Response:
    commands = commands_of(ctx)
    return show(
        ctx,
        "project.html",
        overview=commands.overview(query.branch),
        commands=commands.newest(RECENT, branch=query.branch),
        branches=commands.branches(),
        branch=query.branch,
        url=ctx.base_url,
    )


@page("GET", "/projects/{project}/commands", "viewer")
def commands_page(ctx: RequestContext, query: CommandFilter) -> Response:
    commands = commands_of(ctx)
    found, following = page_of(commands, query)
    older = None
    if following:
        older = urlencode({"branch": query.branch or "", "before": following})
    return show(
        ctx, "command_list.html", commands=found, branches=commands.branches(), branch=query.branch, older=older
    )


@page("GET", "/projects/{project}/commands/{command_id}", "viewer")
def command_page(ctx: RequestContext, command_id: m.Name) -> Response:
    commands = commands_of(ctx)
    command = require_command(commands, command_id)
    overview = commands.overview_of(command)
    offered = {one.command_id: one for one in (*overview.commands[:2], *commands.newest(2 * RECENT))}
    del offered[command_id]  # so the first on offer is the one before it
    return show(ctx, "command.html", overview=overview, command=command, others=list(offered.values()))


@page("GET", "/projects/{project}/comparison", "viewer")
def comparison_page(ctx: RequestContext) -> Response:
    """Compare the two commands that the query names, each as `command`. The earlier one is the baseline."""
    ticked = sorted(set(ctx.request.query_params.getlist("command")))
    if len(ticked) != 2:
        raise ApiError(422, "REQUEST_INVALID", "Choose exactly two commands to compare.")
    sides = commands_of(ctx).in_order(ticked)
    if len(sides) != 2:
        raise missing("command")
    command_url = f"/projects/{ctx.project}/commands/{{}}"
    return show(ctx, "rates.html", comparison=compared(*sides), sides=sides, command_url=command_url)
