"""This module starts a replica. The first start creates the organization, its first project and its first admin."""

import gc
import logging
import sys
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from sqlalchemy import select
from starlette.routing import Route, Router

from firedrill.bindings.http.asgi import listen, quiet_server
from firedrill.runner.job import new_id
from firedrill.server import api, pages  # noqa: F401
from firedrill.server.messages import TOKEN_DAYS
from firedrill.server.pages.rendering import error_page
from firedrill.server.people.tokens import issue, new_link
from firedrill.server.replica import Replica
from firedrill.server.runs.maintenance import Maintenance
from firedrill.server.settings import Settings
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import audit, environments, organizations, projects, users
from firedrill.server.web.dispatch import Dispatcher
from firedrill.server.web.endpoint import PathEndpoint
from firedrill.server.web.routes import ROUTES
from firedrill.server.web.threads import HandlerThreads

SWITCH_INTERVAL_S = 0.0002  # so that a call does not wait long behind a run that is being sealed
FIRST_ADMIN = "admin@localhost"


class StartupSecrets(NamedTuple):
    """Holds the credentials that are printed once, and stored only as hashes."""

    link: str | None = None
    token: str | None = None


def serve(
    settings: Settings, announce: Callable[[str, StartupSecrets, Replica], None], *, link_for: str | None = None
) -> None:
    """Serve until interrupted. `announce` is given the URL once connections to it are accepted."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    with closing(Replica(settings)) as replica, listen(settings.host, settings.port) as listener:
        threads = HandlerThreads(replica.database.threads, remote_stores=replica.database.shared)
        secrets = bootstrap(replica, link_for=link_for)
        app = _app(replica, Dispatcher(replica, threads))
        server = quiet_server(app, server_header=False, timeout_keep_alive=75, timeout_graceful_shutdown=5)
        logging.getLogger("uvicorn.error").addFilter(lambda line: "without completing response" not in line.msg)
        host, port = listener.getsockname()[:2]
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        announce(settings.public_url or f"http://{address}", secrets, replica)
        gc.freeze()  # a full collection over all that was imported would stall every call
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        with closing(threads), closing(Maintenance(replica)):
            server.run([listener])


def _app(replica: Replica, dispatcher: Dispatcher) -> Router:
    def endpoint(path: str | None) -> PathEndpoint:
        return PathEndpoint(
            replica, dispatcher, {route.method: route for route in ROUTES if route.path == path}, error_page
        )

    calls_first = sorted(ROUTES, key=lambda route: route.need != "world")
    paths = dict.fromkeys(route.path for route in calls_first)
    return Router([Route(path, endpoint(path)) for path in paths], redirect_slashes=False, default=endpoint(None))


def bootstrap(replica: Replica, *, link_for: str | None) -> StartupSecrets:
    """Set up an empty database. In one that is set up, issue the sign-in link that `--link-for` asks for."""
    with replica.database.transaction() as tx:
        tx.lock("founding")
        if tx.row(select(organizations)) is None:
            return _first_start(replica, tx)
        replica.signer.current(tx)  # a wrong passphrase is better found now than at the first seal
        if link_for and (user_id := tx.value(select(users.c.id).filter_by(email=link_for.lower()))):
            tx.insert(audit, actor="server", action="link.issued", subject=link_for)
            return StartupSecrets(new_link(tx, user_id))
    return StartupSecrets()


def _first_start(replica: Replica, tx: DatabaseTransaction) -> StartupSecrets:
    admin_id = new_id("user")
    tx.insert(organizations, id=new_id("org"))
    tx.insert(projects, id="default")
    tx.insert(environments, project="default", id="default")
    tx.insert(users, id=admin_id, email=FIRST_ADMIN, admin=True, disabled=False)
    replica.signer.rotate(tx)
    tx.insert(audit, actor="server", action="organization.created", subject=FIRST_ADMIN)
    return StartupSecrets(new_link(tx, admin_id), issue(tx, "api", admin_id, days=TOKEN_DAYS, name="First start").token)
