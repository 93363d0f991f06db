"""A form runs an API operation. Its fields are the body, except `path.*` and those that start with `_`.

A form with `_confirm` first shows that question, and is then sent again without it.
"""

from starlette.responses import Response

from firedrill.model.values import decode, encode
from firedrill.server.pages.rendering import go_to, local_url, show
from firedrill.server.web.arguments import from_text
from firedrill.server.web.context import RequestContext, missing
from firedrill.server.web.dispatch import perform
from firedrill.server.web.routes import ROUTES, page


@page("POST", "/forms/{operation}", "user")
def submit_form(ctx: RequestContext, operation: str, form: dict[str, str]) -> Response:
    ctx.require_same_origin(form.get("_form", ""))
    route = next((route for route in ROUTES if route.name == operation and route.is_operation), None)
    if route is None or route.hints.get("body") is bytes:
        raise missing("form")
    back = form.get("_back", "/")
    if question := form.pop("_confirm", None):
        return show(ctx, "confirm.html", question=question, operation=operation, form=form, back=local_url(back))
    path = {name: form.get(f"path.{name}", "") for name in route.parameters}
    fields = {name: value for name, value in form.items() if not name.startswith(("_", "path."))}
    body = b""
    if "body" in route.hints:
        body = encode(from_text(fields, route.hints["body"]))
    reply = perform(ctx, route, path, body, form.get("_key"))
    assert isinstance(reply, bytes)
    done = decode(reply)
    if secret := done.get("token") or done.get("link"):
        return show(ctx, "issued.html", secret=secret, is_link="link" in done, back=local_url(back))
    return go_to(back.replace("{id}", done.get("id", "")))
