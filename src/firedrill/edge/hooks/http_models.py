"""Noticing that an HTTP client is about to call a model on loopback or at an allowed host, which would go unread.

A socket does not know what it will carry, and the rest of those, such as a database, is best left alone. An idle
connection that was opened before the model was known is closed, so that the client opens one that is read.
"""

from __future__ import annotations

from functools import wraps

from firedrill.edge.hooks.link import is_listed, is_loopback, links, normal_host
from firedrill.edge.hooks.sockets import heading_to, hides_a_model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# How the paths of models' APIs end. `startup/node.cjs` has them too.
MODEL_PATHS = (
    *("/completions", "/responses", "/embeddings", "/v1/models", "/v1/messages", "enerateContent"),
    *("/converse", "/converse-stream", "/api/chat", "/api/generate", "/api/embed"),
    *("/moderations", "/count_tokens", "/rerank", "/audio/speech", "/images/generations"),
)


def patch_http_client(client: Any) -> None:
    """Watch `http.client`, which is beneath urllib, requests and boto3."""
    put_request = client.HTTPConnection.putrequest

    @wraps(put_request)
    def put_watched(connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        host = connection._tunnel_host or connection.host  # else that is a proxy's
        _note_request(connection.default_port == 443, host, connection._tunnel_port or connection.port, url)
        if hides_a_model(connection.sock):
            connection.close()  # it opens again by itself
        return put_request(connection, method, url, *args, **kwargs)

    client.HTTPConnection.putrequest = put_watched


def patch_urllib3(pools: Any) -> None:
    """Watch urllib3 too, since it sets up TLS before `http.client` is told the path."""
    urlopen = pools.HTTPConnectionPool.urlopen
    get_connection = pools.HTTPConnectionPool._get_conn

    @wraps(urlopen)
    def open_watched(pool: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        _note_request(pool.scheme == "https", pool.host, pool.port, url)
        return urlopen(pool, method, url, *args, **kwargs)

    @wraps(get_connection)
    def get_readable_connection(pool: Any, *args: Any, **kwargs: Any) -> Any:
        connection = get_connection(pool, *args, **kwargs)
        if hides_a_model(getattr(connection, "sock", None)):
            connection.close()
        return connection

    pools.HTTPConnectionPool.urlopen = open_watched
    pools.HTTPConnectionPool._get_conn = get_readable_connection


def patch_httpx(httpx: Any) -> None:
    send = httpx.Client.send
    send_async = httpx.AsyncClient.send

    @wraps(send)
    def send_watched(client: Any, request: Any, **options: Any) -> Any:
        _note_url(request.url)
        return send(client, request, **options)

    @wraps(send_async)
    async def send_async_watched(client: Any, request: Any, **options: Any) -> Any:
        _note_url(request.url)
        return await send_async(client, request, **options)

    httpx.Client.send = send_watched
    httpx.AsyncClient.send = send_async_watched


def patch_httpcore(httpcore: Any) -> None:
    """Have httpx take a connection that would hide a model for an expired one."""

    def expiring(has_expired: Any) -> Any:
        @wraps(has_expired)
        def has_expired_or_hides(connection: Any) -> bool:
            origin = connection._origin
            is_wanted = heading_to.get() == (normal_host(origin.host), origin.port) and connection.is_idle()
            if is_wanted and hides_a_model(connection._network_stream.get_extra_info("socket")):
                return True
            return bool(has_expired(connection))

        return has_expired_or_hides

    for kind in (httpcore.HTTP11Connection, httpcore.AsyncHTTP11Connection):
        kind.has_expired = expiring(kind.has_expired)


def patch_aiohttp(aiohttp: Any) -> None:
    connect = aiohttp.BaseConnector.connect

    @wraps(connect)
    async def connect_watched(connector: Any, req: Any, *args: Any, **kwargs: Any) -> Any:
        _note_url(req.url)
        for idle, _ in list(connector._conns.get(req.connection_key, ())):
            if idle.transport and hides_a_model(idle.transport.get_extra_info("socket")):
                idle.close()
        return await connect(connector, req, *args, **kwargs)

    aiohttp.BaseConnector.connect = connect_watched


def _note_url(url: Any) -> None:
    _note_request(url.scheme in ("https", "wss"), url.host, url.port, url.path)


def _note_request(is_secure: bool, host: str, port: int | None, target: str) -> None:
    """Note where a request is going, and have it read if it is a model's."""
    link = links.current()
    if not link:
        return
    host = normal_host(host)
    port = port or (443 if is_secure else 80)
    heading_to.set((host, port))
    if not target.partition("?")[0].endswith(MODEL_PATHS):
        return
    if is_loopback(host) and is_secure:
        link.refuse_if_replayed(host, port)
    elif is_loopback(host):
        link.model_ports.add(port)
    elif is_listed(link.allowed, host, port) and not is_listed(link.served, host, port):
        link.announce_gateway(host, port)
