"""These pages sign people in, and show their account and tokens, members, access requests and the organization."""

from sqlalchemy import select
from starlette.responses import Response

from firedrill.server.api import organization, people, sharing
from firedrill.server.messages import DAY_S, ApiError
from firedrill.server.pages.rendering import go_to, show
from firedrill.server.people.passwords import sign_in
from firedrill.server.people.tokens import BROWSER_DAYS, Caller, caller_of, hashed, issue, revoke, revoke_person
from firedrill.server.store.schema import tokens, users
from firedrill.server.web.arguments import from_text
from firedrill.server.web.context import COOKIE, RequestContext
from firedrill.server.web.routes import page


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
    days = organization.get_retention(ctx).days
    keys = organization.list_keys(ctx).public_keys
    return show(ctx, "retention.html", days=f"{days:g}" if days else None, signing_keys=keys)


@page("GET", "/organization/audit", "admin")
def audit_page(ctx: RequestContext, query: organization.AuditFilter) -> Response:
    return show(ctx, "audit.html", log=organization.read_audit(ctx, query))


@page("GET", "/sign-in", "anyone")
def sign_in_page(ctx: RequestContext) -> Response:
    return show(ctx, "sign_in.html", next=ctx.request.query_params.get("next", "/"))


@page("POST", "/sign-in", "anyone")
def sign_in_by_password(ctx: RequestContext, form: dict[str, str]) -> Response:
    ctx.require_same_origin()
    email = form.get("email", "")
    wanted = form.get("next", "/")
    try:
        ctx.caller = sign_in(ctx.replica.database, email, form.get("password", ""), ctx.address)
    except ApiError as error:
        return show(ctx, "sign_in.html", status=error.status, error=error.message, email=email, next=wanted)
    return _signed_in(ctx, wanted)


@page("GET", "/welcome/{link}", "anyone")
def welcome_page(ctx: RequestContext, link: str) -> Response:
    """Show a sign-in link's form. That does not use it up, since mail and chat programs open links by themselves."""
    person = _owner(ctx, link)
    return show(ctx, "welcome.html", email=person.email, may_rename=person.is_admin)


@page("POST", "/welcome/{link}", "anyone")
def sign_in_by_link(ctx: RequestContext, link: str, form: dict[str, str]) -> Response:
    ctx.require_same_origin()
    ctx.tx.lock(hashed(link))
    ctx.caller = _owner(ctx, link)
    account = from_text(form, people.Account)
    if _is_reset(ctx):
        revoke_person(ctx.tx, ctx.caller.user_id, ctx.caller.email)
    revoke(ctx.tx, tokens.c.id == ctx.caller.token_id)
    people.set_account(ctx, account.email, account.password)
    return _signed_in(ctx, "/")


def _is_reset(ctx: RequestContext) -> bool:
    """Say whether a link replaces earlier access. The one that is printed beside the first token does not."""
    had_password = ctx.tx.value(select(users.c.password_hash).filter_by(id=ctx.caller.user_id))
    return bool(had_password or ctx.tx.value(select(tokens.c.issued_by).filter_by(id=ctx.caller.token_id)))


def _owner(ctx: RequestContext, link: str) -> Caller:
    if not (caller := caller_of(ctx.tx, "link", link)):
        raise ApiError(
            404, "LINK_INVALID", "This link has been used, has expired or was withdrawn. Ask an admin for another."
        )
    return caller


def _signed_in(ctx: RequestContext, wanted: str) -> Response:
    secret = issue(ctx.tx, "browser", ctx.caller.user_id, days=BROWSER_DAYS).token
    ctx.audit("sign_in.succeeded", ctx.address)
    response = go_to(wanted)
    secure = ctx.base_url.startswith("https:")
    response.set_cookie(COOKIE, secret, BROWSER_DAYS * DAY_S, secure=secure, httponly=True, samesite="lax")
    return response


@page("POST", "/sign-out", "person")
def sign_out(ctx: RequestContext, form: dict[str, str]) -> Response:
    ctx.require_same_origin(form.get("_form", ""))
    revoke(ctx.tx, tokens.c.id == ctx.caller.token_id)
    response = go_to("/sign-in")
    response.delete_cookie(COOKIE)
    return response


@page("GET", "/account", "person")
def account_page(ctx: RequestContext) -> Response:
    return show(ctx, "account.html")


@page("GET", "/tokens", "person")
def tokens_page(ctx: RequestContext) -> Response:
    return show(ctx, "tokens.html", tokens=people.list_tokens(ctx).tokens)
