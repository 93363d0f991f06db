"""These pages show members, access requests and the organization."""

from starlette.responses import Response

from firedrill.server.api import organization, people, sharing
from firedrill.server.pages.rendering import page_routes, show
from firedrill.server.web.context import RequestContext

page = page_routes()


@page("GET", "/projects/{project}/members", "viewer")
def members_page(ctx: RequestContext) -> Response:
    environments = organization.get_project(ctx).environments
    return show(ctx, "members.html", members=people.list_members(ctx).members, environments=environments)


@page("GET", "/projects/{project}/requests", "manager")
def requests_page(ctx: RequestContext) -> Response:
    return show(ctx, "requests.html", requests=sharing.list_requests(ctx).requests)


@page("GET", "/organization", "admin")
def people_page(ctx: RequestContext) -> Response:
    return show(ctx, "people.html", people=people.list_people(ctx).people)


@page("GET", "/organization/retention", "admin")
def retention_page(ctx: RequestContext) -> Response:
    days, keys = organization.get_retention(ctx).days, organization.list_keys(ctx).public_keys
    return show(ctx, "retention.html", days=f"{days:g}" if days else None, signing_keys=keys)


@page("GET", "/organization/audit", "admin")
def audit_page(ctx: RequestContext, query: organization.AuditFilter) -> Response:
    return show(ctx, "audit.html", log=organization.read_audit(ctx, query))
