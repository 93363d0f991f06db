"""Leading an agent's sockets to the proxy. Its names are never looked up, unless they are allowed."""

from __future__ import annotations

import _socket
import errno
import os
import sys
import threading
from contextvars import ContextVar
from functools import wraps
from itertools import count

from firedrill.edge.hooks.importing import replace_everywhere
from firedrill.edge.hooks.link import (
    PROXY_HOST,
    PROXY_VARIABLES,
    TRUSTS_PROXY,
    Link,
    is_address,
    is_listed,
    is_loopback,
    links,
    normal_host,
)
from firedrill.edge.hooks.unread_models import check_written

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

ABANDONED = "abandoned"  # stands for the token of an agent that goes on after its attempt
OFFLINE = "offline"  # and for that of its other threads, if the attempt was cancelled or replayed

# The token of whoever last wrote on each connection from this process to its own proxy, by the connection's port.
senders: dict[int, str | None] = {}

# Where the latest request or connection of this thread or task is going, since TLS is not told the port.
heading_to: ContextVar[tuple[str, int]] = ContextVar("firedrill_heading_to", default=("", 0))

_local_ports: dict[int, int] = {}  # of the connections in `senders`, by descriptor
_gateway_ports: set[int] = set()  # the local ports of the connections that were opened for a known gateway
_numbers = count(1)
_placeholders: dict[str, str] = {}  # the address that stands for each name
_names: dict[Any, str] = {}  # by placeholder, or by real address and port
_trusting: dict[int, Any] = {}  # a TLS context that trusts the proxy alone, by the proxy's port


def patch_socket(socket: Any) -> None:
    replace_everywhere(
        {
            socket.getaddrinfo: _looking_up(socket.getaddrinfo),
            socket.gethostbyname: _looking_up_one(socket.gethostbyname),
        }
    )
    for name in ("connect", "connect_ex"):
        setattr(socket.socket, name, _connecting(getattr(socket.socket, name)))
    for name in ("send", "sendall", "sendmsg"):
        setattr(socket.socket, name, _sending(getattr(socket.socket, name)))
    socket.socket.sendto = _sending_to(socket.socket.sendto)


def patch_ssl(ssl: Any) -> None:
    """Give the agent's intercepted connections a context of ours, so that no context of the user's is changed."""
    context_type = ssl.SSLContext
    wrap_socket = ssl.SSLContext.wrap_socket
    wrap_bio = ssl.SSLContext.wrap_bio
    write_to_bio = ssl.SSLObject.write

    def context_for(given: Any, server_hostname: str | bytes | None) -> Any:
        link = links.current()
        if not (link and _ends_at_proxy(link, normal_host(server_hostname), given)):
            return given
        if link.port not in _trusting:
            context = context_type(ssl.PROTOCOL_TLS_CLIENT)
            context.load_verify_locations(cadata=link.authority())
            context.set_alpn_protocols(["http/1.1", TRUSTS_PROXY])
            _trusting[link.port] = context
        return _trusting[link.port]

    @wraps(wrap_socket)
    def wrap_agents_socket(context: Any, sock: Any, *args: Any, **kwargs: Any) -> Any:
        if not _bypasses_proxy(sock):
            context = context_for(context, kwargs.get("server_hostname"))
        return wrap_socket(context, sock, *args, **kwargs)

    @wraps(wrap_bio)
    def wrap_agents_bio(
        context: Any, incoming: Any, outgoing: Any, server_side: bool = False, server_hostname: Any = None, *rest: Any,
        **kwargs: Any,
    ) -> Any:  # fmt: skip
        context = context_for(context, server_hostname)
        return wrap_bio(context, incoming, outgoing, server_side, server_hostname, *rest, **kwargs)

    @wraps(write_to_bio)
    def write_checked(tls: Any, data: Any) -> Any:
        check_written(data, True)
        return write_to_bio(tls, data)

    context_type.wrap_socket = wrap_agents_socket
    context_type.wrap_bio = wrap_agents_bio
    ssl.SSLObject.write = write_checked
    for name in ("send", "write"):
        setattr(ssl.SSLSocket, name, _sending(getattr(ssl.SSLSocket, name), is_secure=True))


def _ends_at_proxy(link: Link, host: str, context: Any) -> bool:
    """Say whether the proxy answers a handshake that a client begins with this context."""
    if link.is_intercepted(host):
        return True
    to = heading_to.get()
    return to[0] == host and to in link.gateways and link.hand_over_tls(*to, context)


def patch_uvloop(uvloop: Any) -> None:
    """Make uvloop, whose lookups and sockets are libuv's, use Python's for the agent."""
    import asyncio
    import socket

    look_up = uvloop.Loop.getaddrinfo
    connect = uvloop.Loop.create_connection

    async def getaddrinfo(loop: Any, host: Any, port: Any, **options: Any) -> Any:
        if link := links.current():
            return await loop.run_in_executor(
                None, lambda: links.call_as(link, socket.getaddrinfo, host, port, **options)
            )
        return await look_up(loop, host, port, **options)

    async def create_connection(loop: Any, protocol: Any, host: Any = None, port: Any = None, **options: Any) -> Any:
        if not (host and links.current()):
            return await connect(loop, protocol, host, port, **options)
        if options.get("ssl") and options.get("server_hostname") is None:
            options["server_hostname"] = host
        options["sock"] = await asyncio.sleep(0, socket.create_connection((host, port)))
        return await connect(loop, protocol, **options)

    uvloop.Loop.getaddrinfo = getaddrinfo
    uvloop.Loop.create_connection = create_connection


def _looking_up(getaddrinfo: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(getaddrinfo)
    def look_up(host: Any, port: Any, family: int = 0, *args: Any, **kwargs: Any) -> Any:
        link = links.current()
        name = normal_host(host)
        if not link or is_address(name) or is_loopback(name):
            return getaddrinfo(host, port, family, *args, **kwargs)
        if not link.is_intercepted(name):  # a driver written in C may be handed the result
            try:
                found = getaddrinfo(host, port, family, *args, **kwargs)
                _names.update((address[:2], name) for *_, address in found)
                return found
            except OSError:  # only the proxy, or the user's own, may be able to look it up
                pass
        kind = args[0] if args else kwargs.get("type", 0)
        return getaddrinfo(_placeholder(name), port, _socket.AF_INET, kind)

    return look_up


def _looking_up_one(gethostbyname: Callable[[str], str]) -> Callable[[str], str]:
    @wraps(gethostbyname)
    def look_up(host: str) -> str:
        name = normal_host(host)
        if links.current() and not (is_address(name) or is_loopback(name)):
            return _placeholder(name)
        return gethostbyname(host)

    return look_up


def _placeholder(name: str) -> str:
    """Return an address for a name, from a reserved block that leads nowhere."""
    if name not in _placeholders:
        address = _socket.inet_ntoa((240 << 24 | next(_numbers)).to_bytes(4, "big"))
        _names[address] = name
        _placeholders[name] = address
    return _placeholders[name]


def _destination(sock: Any, address: Any) -> tuple[str, int] | None:
    """Return the host, by name if it had one, and the port of an internet address."""
    if sock.family not in (_socket.AF_INET, _socket.AF_INET6) or not isinstance(address, tuple) or len(address) < 2:
        return None
    host = normal_host(address[0])
    return _names.get(host) or _names.get((host, address[1]), host), address[1]


def _connecting(connect: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(connect)
    def connect_through_proxy(sock: Any, address: Any) -> Any:
        link = links.current()
        destination = _destination(sock, address)
        if destination is None or sock.type != _socket.SOCK_STREAM:
            return connect(sock, address)
        host, port = destination
        if not link:  # a client that the agent has used may remember a placeholder
            return connect(sock, destination if address[0] in _names else address)
        if not is_loopback(host) or port in link.model_ports:
            if host == heading_to.get()[0]:  # another host may be a proxy on the way there
                heading_to.set(destination)
            return _open(link, sock, connect, host, port)
        if any(os.environ.get(name, "").rstrip("/").endswith(f":{port}") for name in PROXY_VARIABLES):
            return _open(link, sock, connect, "-", 0)  # what it asks of that proxy says where it is going
        link.note(host, port)
        return connect(sock, address)

    return connect_through_proxy


def _open(link: Link, sock: Any, connect: Callable[..., Any], host: str, port: int) -> Any:
    """Connect to the proxy, which takes no time, and tell it where the socket was meant to go."""
    timeout = sock.gettimeout()
    sock.settimeout(None)
    try:
        proxy_host = PROXY_HOST if sock.family == _socket.AF_INET else f"::ffff:{PROXY_HOST}"
        if failure := connect(sock, (proxy_host, link.port)):
            return failure
        verb = "once" if _is_on_uvloop() else link.verb  # its writes cannot be seen, so nobody may share it
        local_port = sock.getsockname()[1]
        if verb == "share":
            _local_ports[sock.fileno()] = local_port
            senders[local_port] = _sender()
        _gateway_ports.discard(local_port)
        if heading_to.get() in link.gateways:
            _gateway_ports.add(local_port)
        _socket.socket.sendall(sock, link.greeting(verb, host, port))
        return failure
    finally:
        sock.settimeout(timeout)


def _is_on_uvloop() -> bool:
    if "uvloop" not in sys.modules:
        return False
    return isinstance(sys.modules["asyncio"]._get_running_loop(), sys.modules["uvloop"].Loop)


def hides_a_model(sock: Any) -> bool:
    """Say whether the request that is about to be made is for a model, and would go unread on this open socket."""
    link = links.current()
    if not (link and sock):
        return False
    host, port = heading_to.get()
    if (host, port) in link.gateways:
        return _bypasses_proxy(sock) or sock.fileno() < 0 or sock.getsockname()[1] not in _gateway_ports
    return port in link.model_ports and is_loopback(host) and _bypasses_proxy(sock)


def _bypasses_proxy(sock: Any) -> bool:
    link = links.current()
    try:
        return not link or sock.getpeername()[1] != link.port
    except OSError:  # it is not connected yet
        return False


def _sending(send: Callable[..., Any], *, is_secure: bool = False) -> Callable[..., Any]:
    @wraps(send)
    def send_as_owner(sock: Any, *args: Any, **kwargs: Any) -> Any:
        local_port = _local_ports.get(sock.fileno())
        if local_port in senders and sock.getsockname()[1:2] == (local_port,):  # descriptors are used again
            senders[local_port] = _sender()
        elif _socket.socket.type.__get__(sock) == _socket.SOCK_DGRAM:  # `sock.type` is far slower
            _check_datagram(sock, args[3] if len(args) > 3 else sock.getpeername())
        if args:
            check_written(args[0], is_secure)
        return send(sock, *args, **kwargs)

    return send_as_owner


def _sender() -> str | None:
    link = links.current()
    if link is None:
        return None
    if link.is_over and threading.current_thread().name == "firedrill-agent":
        return ABANDONED
    if link.is_over and link.is_offline:
        return OFFLINE
    return str(link.token)


def _sending_to(sendto: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(sendto)
    def send_if_allowed(sock: Any, *args: Any) -> Any:
        destination = _check_datagram(sock, args[-1])
        return sendto(sock, *args[:-1], destination if args[-1][0] in _names else args[-1])

    return send_if_allowed


def _check_datagram(sock: Any, address: Any) -> tuple[str, int] | None:
    """Return where a datagram is going, or raise PermissionError if the agent may not send it there."""
    link = links.current()
    destination = _destination(sock, address)
    if link and destination:
        link.note(*destination)
        if not (is_loopback(destination[0]) or is_listed(link.allowed, *destination)):
            raise PermissionError(errno.EPERM, f"Firedrill stopped a datagram for {destination[0]}")
    return destination
