"""Noticing a call of a model by WebSocket or gRPC. Those cannot be recorded, so a replay must stop them."""

from __future__ import annotations

from functools import wraps

from firedrill.edge.hooks.link import is_listed, is_loopback, links, normal_host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# What the target of a model's WebSocket has. `startup/node.cjs` has it too.
_SOCKET_TARGET = r"/(v1|openai)/(realtime|responses)(\?|$)|BidiGenerateContent|[?&]model="
# Parts of the names of the services of xAI, Gemini, Vertex, and Triton or KServe.
_GRPC_SERVICES = ("xai_api.", "google.ai.generativelanguage.", "PredictionService", "GRPCInferenceService")
_HEAD_BYTES = 16 * 1024


def check_written(data: object, is_secure: bool) -> None:
    """Raise if what is about to be sent opens a model's WebSocket in a replay. It works for any client."""
    if not (isinstance(data, (bytes, bytearray, memoryview)) and data[:4] == b"GET " and (link := links.current())):
        return
    import re

    head = bytes(data[:_HEAD_BYTES]).decode("latin-1")
    if not (re.search(r"\nupgrade: *websocket", head, re.IGNORECASE) and re.search(_SOCKET_TARGET, head.split()[1])):
        return
    if named := re.search(r"\nhost: *(\S+?)(?::(\d+))?\r", head, re.IGNORECASE):
        host = normal_host(named[1])
        port = int(named[2] or (443 if is_secure else 80))
        if is_loopback(host) or is_listed(link.allowed, host, port):  # the proxy reads the others
            link.refuse_if_replayed(host, port)


def patch_grpc(channels: Any) -> None:
    """Watch the calls of `grpcio`, whose sockets are in C. Its channels may be older than the hooks."""
    for name, kind in list(vars(channels).items()):
        if name.endswith("MultiCallable"):
            for method in {"__call__", "with_call", "future"}.intersection(vars(kind)):
                setattr(kind, method, _calling(getattr(kind, method)))


def _calling(call: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(call)
    def call_unless_replayed(stub: Any, *args: Any, **kwargs: Any) -> Any:
        if link := links.current():
            service = stub._method.decode().strip("/").partition("/")[0]
            if any(part in service for part in _GRPC_SERVICES):
                link.refuse_if_replayed(service, 0)
        return call(stub, *args, **kwargs)

    return call_unless_replayed
