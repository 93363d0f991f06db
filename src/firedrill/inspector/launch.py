"""Start and stop the inspector."""

import secrets
import threading
from collections.abc import Mapping
from os import PathLike
from typing import Any, NoReturn, Self

from starlette.applications import Starlette
from starlette.responses import FileResponse
from starlette.routing import Route

from firedrill.bindings.http.asgi import listen, quiet_server
from firedrill.bindings.receivers import receivers_of
from firedrill.inspector.guard import Guard
from firedrill.inspector.jobs import Jobs
from firedrill.inspector.pages import drills, results, world
from firedrill.inspector.project import InspectedProject, LiveWorld
from firedrill.inspector.saved import SavedResults
from firedrill.inspector.web import TEMPLATES, PageRequest, route
from firedrill.model.errors import FiredrillError
from firedrill.reports.summary.index import write_index
from firedrill.runner.options import require_range
from firedrill.runner.storage import Storage
from firedrill.source.project import find_source
from firedrill.targets.python import AgentFunction


class Inspector:
    """Serves on its own thread until it is closed. `url` carries the token that lets a browser in."""

    def __init__(self, project: InspectedProject, port: int) -> None:
        self.project = project
        listener = listen("127.0.0.1", port)
        self.port = listener.getsockname()[1]
        token = secrets.token_urlsafe(24)
        self.url = f"http://127.0.0.1:{self.port}/?token={token}"
        app = Guard(_application(project), token, self.port)
        self._server = quiet_server(app, proxy_headers=False, timeout_graceful_shutdown=2)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop serving, and cancel a drill that is running. Calling it again does nothing."""
        self._server.should_exit = True
        self._thread.join()
        if job := self.project.jobs.running:
            job.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Inspector on port {self.port}>"


def start_inspector(
    root: str | PathLike[str] = ".",
    *,
    file: str | None = None,
    agent: AgentFunction | None = None,
    port: int = 0,
    callback_receivers: Mapping[str, Mapping[str, Any]] | None = None,
    live: LiveWorld | None = None,
    run_directory: str | PathLike[str] = ".firedrill/runs",
    report_directory: str | PathLike[str] = ".firedrill/reports",
) -> Inspector:
    """Serve a project's inspector on loopback. `agent` plays its external targets; port 0 takes a free one.

    `file` names a test file, whose drills it then shows.
    """
    require_range("port", port, 0, 65535)
    folder, name = find_source(root, file)
    runs = folder / run_directory
    reports = folder / report_directory
    if Storage(runs, reports).recover(folder):
        write_index(reports)
    project = InspectedProject(folder, SavedResults(folder, reports), Jobs(runs, reports, agent), live, name)
    if callback_receivers:
        if project.build is None:
            raise FiredrillError("framework.SOURCE_INVALID", project.error)
        project.jobs.receivers = receivers_of(callback_receivers, project.build.manifests.values())
    return Inspector(project, port or 0)


def _application(project: InspectedProject) -> Starlette:
    assets = [_asset("inspector.js"), _asset("inspector.css")]
    pages = [*drills.routes, *results.routes, *world.routes]
    application = Starlette(routes=[*pages, *assets, route("/{path:path}", _nowhere)])
    application.state.project = project
    return application


def _asset(name: str) -> Route:
    return route(f"/{name}", lambda request: FileResponse(TEMPLATES / name))


def _nowhere(request: PageRequest, path: str) -> NoReturn:
    raise FiredrillError("framework.PAGE_NOT_FOUND", f"There is no page /{path}.")
