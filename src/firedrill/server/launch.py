"""This module starts a replica and serves its routes."""

import gc
import logging
import sys
from collections.abc import Callable
from contextlib import closing

from starlette.routing import Route, Router

from firedrill.bindings.http.asgi import listen, quiet_server
from firedrill.server import api, pages
from firedrill.server.pages.rendering import error_page
from firedrill.server.people.bootstrap import StartupSecrets, bootstrap
from firedrill.server.replica import Replica
from firedrill.server.runs.maintenance import Maintenance
from firedrill.server.settings import Settings
from firedrill.server.web.endpoint import PathEndpoint
from firedrill.server.web.threads import HandlerThreads

ROUTES = [*api.ROUTES, *pages.ROUTES]
SWITCH_INTERVAL_S = 0.0002  # so that a call does not wait long behind a run that is being sealed


def serve(
    settings: Settings, announce: Callable[[str, StartupSecrets, Replica], None], *, link_for: str | None = None
) -> None:
    """Serve until interrupted. `announce` is given the URL once connections to it are accepted."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    with closing(Replica(settings)) as replica, listen(settings.host, settings.port) as listener:
        threads = HandlerThreads(remote_stores=replica.database.shared)
        secrets = bootstrap(replica, link_for=link_for)
        app = _app(replica, threads)
        server = quiet_server(app, server_header=False, timeout_keep_alive=75, timeout_graceful_shutdown=5)
        logging.getLogger("uvicorn.error").addFilter(lambda line: "without completing response" not in line.msg)
        host, port = listener.getsockname()[:2]
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        announce(settings.public_url or f"http://{address}", secrets, replica)
        gc.freeze()  # a full collection over all that was imported would stall every call
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        with closing(threads), closing(Maintenance(replica)):
            server.run([listener])


def _app(replica: Replica, threads: HandlerThreads) -> Router:
    def endpoint(path: str | None) -> PathEndpoint:
        return PathEndpoint(
            replica, threads, {route.method: route for route in ROUTES if route.path == path}, error_page
        )

    paths = dict.fromkeys(route.path for route in ROUTES)
    return Router([Route(path, endpoint(path)) for path in paths], redirect_slashes=False, default=endpoint(None))
