"""Decide who may use the inspector. It can run code, so being on this machine is not enough."""

from hmac import compare_digest

from starlette.datastructures import URL, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "cache-control": "no-store",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


class Guard:
    """Refuses requests without the token, which comes in the launch URL and then in an HttpOnly cookie."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app = app
        self._token = token
        self._hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
        self._cookie = f"firedrill_inspector_{port}"  # browsers share cookies between ports

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        launching = self._is_token(request.query_params.get("token"))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if launching and not refusal:
                    headers.append("set-cookie", f"{self._cookie}={self._token}; Path=/; HttpOnly; SameSite=Strict")
                    if "location" in headers and "sec-fetch-mode" not in request.headers:  # a script keeps no cookies
                        headers["location"] = str(URL(headers["location"]).include_query_params(token=self._token))
            await send(message)

        refusal = self._refusal(request, launching)
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request, launching: bool) -> PlainTextResponse | None:
        host = request.headers.get("host")
        origin = request.headers.get("origin")
        if host not in self._hosts:
            return PlainTextResponse(f"The inspector answers only at {self._hosts[0]}.", 403)
        if not (launching or self._is_token(request.cookies.get(self._cookie))):
            return PlainTextResponse("Open the whole link that `firedrill inspect` printed, with its token.", 401)
        # A browser always says which page a POST came from; a script that has the token need not.
        if origin != f"http://{host}" and (origin or (request.method == "POST" and not launching)):
            return PlainTextResponse("The inspector takes requests only from its own pages.", 403)
        return None

    def _is_token(self, given: str | None) -> bool:
        return compare_digest((given or "").encode(errors="replace"), self._token.encode())
