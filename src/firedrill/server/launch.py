"""Starting a replica."""

import gc
import logging
import socket
import sys
from collections.abc import Callable
from contextlib import closing

import uvicorn
from starlette.routing import Route, Router

from firedrill.model.errors import FiredrillError
from firedrill.server import api, pages
from firedrill.server.pages.rendering import error_page
from firedrill.server.people.bootstrap import StartupSecrets, found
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
    """Until interrupted. `announce` is given the URL once connections to it are accepted."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    with closing(Replica(settings)) as replica, _listen(settings) as listener:
        threads = HandlerThreads(remote_stores=replica.database.shared)
        keys = found(replica, link_for=link_for)
        config = uvicorn.Config(
            _app(replica, threads),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        logging.getLogger("uvicorn.error").addFilter(lambda line: "without completing response" not in line.msg)
        host, port = listener.getsockname()[:2]
        announce(settings.public_url or f"http://{f'[{host}]' if ':' in host else host}:{port}", keys, replica)
        gc.freeze()  # a full collection over all that was imported would stall every call
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        with closing(threads), closing(Maintenance(replica)):
            uvicorn.Server(config).run([listener])


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        message = f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}. Choose another."
        raise FiredrillError("framework.PORT_IN_USE", message) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _app(replica: Replica, threads: HandlerThreads) -> Router:
    def endpoint(path: str | None) -> PathEndpoint:
        return PathEndpoint(
            replica, threads, {route.method: route for route in ROUTES if route.path == path}, error_page
        )

    paths = dict.fromkeys(route.path for route in ROUTES)
    return Router([Route(path, endpoint(path)) for path in paths], redirect_slashes=False, default=endpoint(None))
