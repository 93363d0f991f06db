"""This module turns templates into responses."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from firedrill.model.text import timestamp
from firedrill.reports.render import Renderer
from firedrill.runner.job import new_id
from firedrill.server.api.sharing import pending_requests
from firedrill.server.messages import ApiError
from firedrill.server.people.tokens import ROLES
from firedrill.server.web.context import RequestContext

_POLICY = {"content-security-policy": "frame-ancestors 'none'; form-action 'self'"}  # the page itself has the rest


_renderer = Renderer(
    Path(__file__).parent.with_name("templates"),
    iso=timestamp,
    new_key=lambda: new_id("key"),
    ROLES=ROLES,
    from_runner=True,
)


def show(ctx: RequestContext, template: str, *, status: int = 200, **context: Any) -> Response:
    """Render a page. Someone signed in also gets what the layout's navigation and forms need."""
    if hasattr(ctx, "caller"):
        roles = ctx.caller.roles(ctx.tx)
        project = getattr(ctx, "project", None)
        current_project = project if project in roles else next(iter(roles), None)
        context |= {
            "pending": pending_requests(ctx.tx, [name for name, role in roles.items() if role == "manager"]),
            "me": {"email": ctx.caller.email, "admin": ctx.caller.is_admin},
            "roles": roles,
            "project": current_project,
            "role": ctx.role,
            "here": ctx.request.scope["path"],
            "form_token": ctx.form_token,
        }
    return HTMLResponse(_renderer.render(template, **context), status, _POLICY)


def local_url(path: str) -> str:
    """Turn a path that a request gave into one that can only lead to this server."""
    return "/" + quote(path.lstrip("/\\"), safe="/?&=%+")


def go_to(path: str) -> Response:
    return RedirectResponse(local_url(path), 303)


def error_page(request: Request, error: ApiError) -> Response:
    if error.status == 401:
        wanted = "/"
        if request.method == "GET":
            wanted = f"{request.scope['path']}?{request.query_params}".rstrip("?")
        return RedirectResponse(f"/sign-in?next={quote(wanted)}", 303)
    came_from = request.headers.get("referer", "").partition(f"://{request.headers.get('host')}")[2]
    page = _renderer.render("error.html", message=error.message, back=local_url(came_from))
    return HTMLResponse(page, error.status, _POLICY)
