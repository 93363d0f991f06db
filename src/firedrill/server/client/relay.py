"""The agent's way to a world that is on a server.

The agent gets a loopback address and one token for each actor, as it would locally. The server's tokens, one for each
claim and callback, stay here.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from firedrill.bindings.gateway import Access, AccessClosed, Hold, NoReply, new_token
from firedrill.bindings.http.messages import Request, Response, error_response
from firedrill.model.errors import FiredrillError, Problem
from firedrill.model.evidence import Entry, decode_entries, encode_entries
from firedrill.model.manifest import Manifest
from firedrill.model.names import OperationRef
from firedrill.model.secrets import Secrets
from firedrill.model.values import JsonObject
from firedrill.server import messages as m
from firedrill.server.client.connection import ServerClient

_SERVER_TOKEN = b"fdw_"


class Relay:
    """`on_answer` hears of each answer. `on_lost` hears of a call that the server did not record."""

    def __init__(
        self,
        server: ServerClient,
        run_id: str,
        secrets: Secrets,
        on_answer: Callable[[m.Answer], None],
        on_lost: Callable[[FiredrillError], None],
    ) -> None:
        self._server = server
        self._path = f"/api/runs/{run_id}/calls"
        self._secrets = secrets
        self._on_answer = on_answer
        self._on_lost = on_lost
        self._accesses: dict[str, Access] = {}
        self._server_tokens: dict[Hold, str] = {}
        self._own_tokens: dict[str, str] = {}  # by the server's
        self._under_way = 0
        self._quiet = threading.Condition()

    def open(self, actor_id: str, server_token: str) -> Hold:
        access = self._accesses.setdefault(actor_id, Access(actor_id, new_token()))
        self._secrets.add(access.token)
        hold = Hold(access)
        with self._quiet:
            self._server_tokens = dict(self._held()) | {hold: server_token}
            self._own_tokens[server_token] = access.token
        return hold

    def retire(self, actor_id: str) -> None:
        self._accesses.pop(actor_id, None)

    def settle(self) -> None:
        """Wait for calls that are on their way, which belong to the interaction that made them."""
        with self._quiet:
            self._quiet.wait_for(lambda: not self._under_way)

    def answer(self, request: Request) -> Response:
        try:
            response = self.send(lambda secrets: m.HttpCall(request.masked(secrets))).response
        except AccessClosed as closed:
            return error_response(401, closed.message)
        assert response
        return response

    def reject(self, protocol: str, request: str, code: str, reason: str) -> None:
        with suppress(AccessClosed):
            self.send(lambda secrets: m.ForeignHost(secrets.mask_text(request)))

    def send(self, call: Callable[[Secrets], m.WorldCall], access: Access | None = None) -> m.Answer:
        """`call` is given what to replace. Raises AccessClosed or NoReply."""
        with self._counted():
            held = self._held()
            hold, token = next((pair for pair in held if access in (None, pair[0].access)), (None, ""))
            if hold is None:
                raise AccessClosed
            answer = self._exchange(self._masked(call, {h.access.token: t for h, t in reversed(held)}), hold, token)
            self._on_answer(answer)
        if answer.closed:
            raise AccessClosed
        if answer.no_reply:
            raise NoReply(answer.no_reply, hold.access)
        return answer

    def _masked(self, call: Callable[[Secrets], m.WorldCall], tokens: dict[str, str]) -> m.WorldCall:
        plain, sent = call(Secrets().replacing(tokens)), call(self._secrets.replacing(tokens))
        if isinstance(plain, m.HttpCall) and isinstance(sent, m.HttpCall) and plain != sent:
            plain.request.headers = sent.request.headers
            sent.masked = "headers" if plain == sent else "content"
        elif plain != sent:
            sent.masked = "content"
        return sent

    def _as_given(self, answer: m.Answer) -> m.Answer:
        """An agent that stored its token in the world reads back its own, and not the server's."""
        if answer.response and _SERVER_TOKEN in answer.response.body:
            answer.response.body = Secrets().replacing(self._own_tokens).mask_bytes(answer.response.body)
        if _SERVER_TOKEN in (lines := encode_entries(answer.entries)):
            answer.entries = decode_entries(Secrets().replacing(self._own_tokens).mask_bytes(lines))
        return answer

    def _exchange(self, call: m.WorldCall, hold: Hold, token: str) -> m.Answer:
        try:
            return self._as_given(self._server.post(self._path, call, m.Answer, token=token))
        except FiredrillError as error:
            if not (error.code == "control.UNAUTHORIZED" and hold.released.is_set()):  # late, here as there
                self._on_lost(FiredrillError(error.code, f"The server did not record a call: {error.message}"))
            raise AccessClosed from error

    def _held(self) -> list[tuple[Hold, str]]:
        return [(hold, token) for hold, token in self._server_tokens.items() if not hold.released.is_set()]

    @contextmanager
    def _counted(self) -> Iterator[None]:
        with self._quiet:
            self._under_way += 1
        try:
            yield
        finally:
            with self._quiet:
                self._under_way -= 1
                self._quiet.notify_all()


class RemotePort:
    """The `direct` binding."""

    def __init__(self, relay: Relay, access: Access) -> None:
        self._relay = relay
        self._access = access
        self.actor_id = access.actor_id

    def call(
        self, operation: OperationRef, arguments: JsonObject, key: str | None, unreadable: Problem | None
    ) -> list[Entry]:
        def call(secrets: Secrets) -> m.DirectCall:
            named = OperationRef(*secrets.mask([operation.package_id, operation.operation_id]))
            why = unreadable and (unreadable.code, secrets.mask_text(unreadable.message))
            return m.DirectCall(named, secrets.mask(arguments), secrets.mask(key), why)  # type: ignore[arg-type]

        return self._relay.send(call, self._access).entries

    def list_tools(self) -> list[Manifest]:
        return self._relay.send(lambda _: m.ListTools(), self._access).tools
