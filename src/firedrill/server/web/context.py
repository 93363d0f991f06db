"""This module holds one request with its transaction, and decides whether its caller may make it."""

import re
import time
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from hmac import compare_digest
from urllib.parse import urlsplit

from starlette.requests import Request

from firedrill.model.text import shortened
from firedrill.server.messages import ApiError, Role
from firedrill.server.people.passwords import sign_in
from firedrill.server.people.tokens import Caller, caller_of, has_role, hashed
from firedrill.server.replica import Replica
from firedrill.server.runs.lifecycle import Lifecycle
from firedrill.server.runs.record import HostedRun
from firedrill.server.store.database import DatabaseTransaction
from firedrill.server.store.schema import audit
from firedrill.server.web.routes import Need, ServerRoute

COOKIE = "firedrill"

_WORLD_TOKEN = re.compile(r"fdw_[\w-]{43}", re.ASCII)


class RequestContext:
    """Holds one request's caller, project, run and transaction, for the route's handler."""

    caller: Caller
    project: str
    run: HostedRun

    def __init__(self, replica: Replica, tx: DatabaseTransaction, request: Request) -> None:
        self.replica = replica
        self.tx = tx
        self.request = request
        self.role: Role | None = None
        self.operation_id: str | None = None

    @property
    def base_url(self) -> str:
        return (self.replica.settings.public_url or str(self.request.base_url)).rstrip("/")

    @property
    def address(self) -> str:
        return self.request.client.host if self.request.client else ""

    @property
    def form_token(self) -> str:
        """Return the value that pages put in their forms, which another site cannot read."""
        return hashed(f"form {self.caller.secret}")

    def audit(self, action: str, subject: str) -> None:
        project = getattr(self, "project", None)
        entry = {"actor": self.caller.email, "action": action, "subject": subject, "project": project}
        self.tx.insert(audit, **entry, correlation_id=self.request.state.correlation_id)

    def lifecycle(self) -> Lifecycle:
        """Lock the run that the path names, and read it afresh."""
        self.tx.lock(self.run.id)
        self.run = self._run(self.run.id)
        return Lifecycle(self.replica, self.tx, self.run)

    def open_world(self) -> tuple[str, Lifecycle]:
        """Return the request's valid world token, with the run that the path names."""
        given = world_tokens(self.request)
        if given and (run := HostedRun.find(self.tx, self.request.path_params["run_id"])):
            lifecycle = Lifecycle(self.replica, self.tx, run)
            if token := next(filter(lifecycle.accepts_token, given), None):
                return token, lifecycle
        raise ApiError(401, "UNAUTHORIZED", "The world token is missing or wrong, or its interaction is over.")

    def identify(self, route: ServerRoute) -> None:
        if route.need in ("anyone", "world"):
            return
        scheme, _, credentials = self.request.headers.get("authorization", "").partition(" ")
        cookie = self.request.cookies.get(COOKIE)
        caller = None
        if scheme.lower() == "bearer":
            caller = caller_of(self.tx, "api", credentials.strip())
        elif scheme.lower() == "basic" and route.need == "password":
            email, _, password = _decode_basic(credentials).partition(":")
            if email:
                caller = sign_in(self.replica.database, email, password, self.address)
        elif cookie and not route.is_operation:  # a browser changes things through forms, which prove their origin
            caller = caller_of(self.tx, "browser", cookie)
        if caller is None:
            message = "The token is missing, wrong, expired or revoked. Set FIREDRILL_TOKEN, or run `firedrill login`."
            raise ApiError(401, "UNAUTHORIZED", message)
        self.caller = caller

    def require(self, need: Need, path: Mapping[str, str]) -> None:
        """Refuse a caller who lacks what a route needs. What they may not see is 404, as if it did not exist."""
        match need:
            case "admin" if not self.caller.is_admin:
                raise ApiError(403, "FORBIDDEN", "Only an admin may do this, with a token that is not narrowed.")
            case "person" | "password" if self.caller.is_narrowed:
                raise ApiError(403, "FORBIDDEN", "This token is narrowed to a project or a role, so it cannot do this.")
            case "password" if self.caller.secret.startswith("fda_") and not self.caller.is_admin:
                message = "A token cannot make credentials that outlive it. Use the web pages, or `firedrill login`."
                raise ApiError(403, "FORBIDDEN", message)
            case "guest" | "viewer" | "member" | "manager":
                self._load_project(path)
                if need != "guest" and not has_role(self.role, need):
                    raise ApiError(403, "FORBIDDEN", f"This needs the role {need} in the project.")

    def _load_project(self, path: Mapping[str, str]) -> None:
        if "run_id" in path:
            self.run = self.visible_run(path["run_id"])
            self.project = self.run.project
        else:
            self.project = path["project"]
            self.role = self.caller.role_in(self.tx, self.project)
            if self.role is None:
                raise missing(f"project ({shortened(self.project, 100)}; a runner reads FIREDRILL_PROJECT)")

    def visible_run(self, run_id: str) -> HostedRun:
        run = self._run(run_id)
        self.role = self.caller.role_in(self.tx, run.project)
        if self.role is None and not self.caller.is_guest_of(self.tx, run_id):
            raise missing("run")
        return run

    def _run(self, run_id: str) -> HostedRun:
        run = HostedRun.find(self.tx, run_id)
        if run is None or (run.expires_at and run.expires_at <= time.time()):
            raise missing("run")
        return run

    def require_same_origin(self, form_token: str | None = None) -> None:
        """Refuse a form that another site made the browser send."""
        headers = self.request.headers
        ours = (headers.get("host"), urlsplit(self.base_url).netloc)
        foreign = "origin" in headers and headers["origin"].partition("://")[2] not in ours
        if foreign or not (form_token is None or compare_digest(hashed(form_token), hashed(self.form_token))):
            raise ApiError(
                403, "FORM_REFUSED", "The form did not come from this server's page. Reload it, and try again."
            )


def world_tokens(request: Request) -> list[str]:
    """Find what look like world tokens, wherever a wire route may put one."""
    texts = [value for name, value in request.headers.items() if name != "cookie"]
    texts.append(request.scope["query_string"].decode(errors="replace"))
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        texts.append(_decode_basic(credentials))
    return _WORLD_TOKEN.findall(" ".join(texts))[:8]


def _decode_basic(credentials: str) -> str:
    with suppress(ValueError):
        return b64decode(credentials).decode()
    return ""


def missing(kind: str) -> ApiError:
    return ApiError(404, "NOT_FOUND", f"There is no such {kind}, or you have no access to it.")
