"""Pass a request to a page's function, and turn what that returns or raises into a response."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from firedrill.inspector.project import InspectedProject
from firedrill.inspector.schemas import masked_schema, schema_fields
from firedrill.model.errors import FiredrillError, UsageError
from firedrill.reports.render import Renderer

TEMPLATES = Path(__file__).with_name("templates")

_renderer = Renderer(
    TEMPLATES,
    run_url="/runs/{}",
    compare_url="/compare",
    masked_schema=masked_schema,
    schema_fields=schema_fields,
)


@dataclass
class PageRequest:
    """Holds one request, as a page's function sees it."""

    project: InspectedProject
    path: str
    query: QueryParams  # with the fields of a posted form
    came_from: str | None  # the page whose form was posted

    @property
    def address(self) -> str:
        """Return the URL that shows this page again. For the answer to a form, that is the form's page."""
        return self.came_from or self.link()

    def page(self, template: str, status: int = 200, **context: Any) -> Response:
        page = _renderer.render(template, project=self.project, build=self.project.build, request=self, **context)
        return HTMLResponse(page, status)

    def number(self, name: str, default: int, least: int = 0, most: int = 2**64 - 1) -> int:
        text = self.query.get(name, "").strip()
        if text and not (text.isdecimal() and len(text) <= 20 and least <= int(text) <= most):
            raise UsageError(f"{name} must be a whole number from {least:,} to {most:,}.")
        return int(text) if text else default

    def link(self, **changes: Any) -> str:
        """Return this page's URL, with some of its query changed."""
        fields = {**self.query, "token": None, **changes}
        return f"{self.path}?{urlencode({name: value for name, value in fields.items() if value not in (None, '')})}"


def _status(error: FiredrillError) -> int:
    if error.code.endswith("NOT_FOUND"):
        return 404
    return 400 if isinstance(error, UsageError) else 409


def local_path(path: str) -> str:
    """Return a path of this inspector as it is, and the home page for anything else, such as `//another.host`."""
    return path if path[:1] == "/" and path[1:2].isalpha() else "/"


def see_other(path: str) -> Response:
    return RedirectResponse(path, 303)


def route(path: str, handler: Callable[..., Response], method: str = "GET") -> Route:
    """Make a route whose `handler` takes the request and the path's parameters. It runs on a thread, and may block."""

    def answer(page_request: PageRequest, parameters: dict[str, Any]) -> Response:
        try:
            return handler(page_request, **parameters)
        except FiredrillError as error:
            return page_request.page("error.html", _status(error), message=error.message)
        except OSError as error:
            return page_request.page("error.html", 500, message=str(error))

    async def endpoint(request: Request) -> Response:
        fields = [*request.query_params.multi_items(), *parse_qsl((await request.body()).decode(errors="replace"))]
        referrer = urlsplit(request.headers.get("referer", ""))
        came_from = None
        if method == "POST":
            came_from = local_path(f"{referrer.path}?{referrer.query}")
        page_request = PageRequest(request.app.state.project, request.url.path, QueryParams(fields), came_from)
        return await run_in_threadpool(answer, page_request, request.path_params)

    return Route(path, endpoint, methods=[method])
