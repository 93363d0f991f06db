"""Serving an ASGI app, for the inspector and the team server."""

import socket
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from firedrill.model.errors import FiredrillError


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        message = f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another, or port 0 for a free one."
        raise FiredrillError("framework.PORT_IN_USE", message) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else each answer on a kept connection waits 40 ms
    return listener


def quiet_server(app: ASGIApp, **options: Any) -> uvicorn.Server:
    """Make a server that logs only errors. `options` are uvicorn's."""
    return uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_config=None, access_log=False, **options))
