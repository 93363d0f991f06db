"""What an agent's code needs to reach the proxy as one attempt, in this process or in a child."""

from __future__ import annotations

import _socket
import os

from firedrill.edge.hooks.ownership import Ownership

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from ssl import SSLContext
    from threading import Thread
    from typing import Any

PROXY_HOST = "127.0.0.1"
GREETING = "FIREDRILL"  # starts the line that a hook sends first: FIREDRILL VERB TOKEN HOST PORT
TRUSTS_PROXY = "firedrill"  # a protocol that a hook offers in TLS, to say that it expects the proxy's certificate
VARIABLE = "FIREDRILL_EDGE"
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
TRUST_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE")
STARTUP = os.path.join(os.path.dirname(os.path.dirname(__file__)), "startup")  # noqa: PTH118, PTH120

links = Ownership("firedrill_edge")  # the Link of the attempt whose agent is running, if one is


class Link:
    """Connects one attempt's code to the proxy. `allowed` are its target's hosts, and `served` its Tools'."""

    verb = "open"  # with which it opens a connection

    def __init__(self, token: str, allowed: Sequence[str], served: Sequence[str], port: int = 0, bundle: str = ""):
        self.token = token
        self.allowed = allowed
        self.served = served
        self._port = port
        self._bundle = bundle
        self.is_offline = False  # once it is over: its attempt was cancelled or replayed, and may not call a model
        self.borrowed: set[Thread] = set()  # threads of the user's that took a job from its agent
        self.model_ports: set[int] = set()  # on loopback
        self.gateways: set[tuple[str, int]] = set()  # the allowed hosts and ports at which there is a model
        self._is_refused: dict[tuple[str, int], bool] = {}
        self._noted: set[tuple[str, int]] = set()

    @staticmethod
    def parse(text: str) -> Link:
        token, allowed, served, port, bundle = text.split(" ", 4)
        return Link(token, allowed.split(","), served.split(","), int(port), bundle)

    @property
    def port(self) -> int:
        return self._port

    @property
    def bundle(self) -> str:
        """The file of the roots that the agent's programs trust."""
        return self._bundle

    @property
    def is_over(self) -> bool:
        return False

    def is_intercepted(self, host: str) -> bool:
        """Say whether the proxy answers TLS for a host itself, and does not just pass the bytes on."""
        if is_loopback(host):
            return False
        return is_listed(self.served, host) or not is_listed(self.allowed, host)

    def unknown(self) -> Link:
        """Return a link to the same proxy, for work that may be any attempt's."""
        return Link("unknown", self.allowed, self.served, self.port, self.bundle)

    def give_threads_back(self) -> None:
        for thread in list(self.borrowed):
            if links.of_threads.get(thread) is self:
                del links.of_threads[thread]
        self.borrowed.clear()

    def greeting(self, verb: str, host: str = "-", port: int = 0) -> bytes:
        return f"{GREETING} {verb} {self.token} {'%20'.join(host.split())} {port}\n".encode()

    def note(self, host: str, port: int) -> None:
        """Tell the proxy of something sent that did not go through it. It has no need to hear of the world."""
        world_urls = (os.environ.get(f"FIREDRILL_{binding}_URL") for binding in ("HTTP", "MCP", "CLI"))
        is_the_world = any(f"{url}/".startswith(f"http://{host}:{port}/") for url in world_urls)
        if not is_the_world and (host, port) not in self._noted:
            self._noted.add((host, port))
            self._ask(self.greeting("note", host, port))

    def announce_gateway(self, host: str, port: int) -> None:
        """Tell the proxy of a model at an allowed host, so that it looks at the connections that follow."""
        if self.is_offline:
            raise ConnectionRefusedError(f"Firedrill stopped a call of {host}, since its attempt is over")
        if (host, port) not in self.gateways:
            self._ask(self.greeting("model", host, port))
            self.gateways.add((host, port))

    def hand_over_tls(self, host: str, port: int, context: SSLContext) -> bool:
        """Ask the proxy to verify a gateway as a client's context would, and return whether it will answer for it."""
        if not context.verify_mode:
            return self._ask(self.greeting("unverified-tls", host, port)) == b"read"
        try:
            roots = b"".join(context.get_ca_certs(binary_form=True))
        except NotImplementedError:  # as with truststore, whose roots are the system's
            roots = b""
        return self._ask(self.greeting("tls", host, port) + roots) == b"read"

    def refuse_if_replayed(self, host: str, port: int) -> None:
        """Raise in a replay, for a call of a model that cannot be read."""
        if (host, port) not in self._is_refused:
            self._is_refused[host, port] = self._ask(self.greeting("unread-model", host, port)) == b"refused"
        if self._is_refused[host, port] or self.is_offline:
            raise ConnectionRefusedError(f"Firedrill cannot replay the model at {host}")

    def authority(self) -> str:
        """Return the certificate of the proxy's authority."""
        return self._ask(self.greeting("trust")).decode()

    def environment(self, given: Mapping[str, str], executable: str) -> dict[str, str]:
        """Return the variables with which a program, and whatever it starts, connects through the proxy."""
        variables = dict(given)
        variables.update(dict.fromkeys(PROXY_VARIABLES, f"http://{self.token}:x@{PROXY_HOST}:{self.port}"))
        variables.update(dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1,localhost,::1"))
        variables.update(dict.fromkeys(TRUST_VARIABLES, self.bundle))
        variables["GIT_HTTP_PROXY_AUTHMETHOD"] = "basic"  # else git first asks without the token
        variables["SYSTEM_WGETRC"] = f"{self.bundle}.wgetrc"  # wget reads none of those
        variables[VARIABLE] = str(self)
        if STARTUP not in given.get("PYTHONPATH", ""):
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [STARTUP, given.get("PYTHONPATH")]))
        if STARTUP not in given.get("NODE_OPTIONS", ""):
            variables["NODE_OPTIONS"] = f'--require "{STARTUP}/node.cjs" {given.get("NODE_OPTIONS", "")}'.rstrip()
        return variables

    def _ask(self, greeting: bytes) -> bytes:
        """Send the proxy a message on a connection of its own, and return the answer."""
        link = _socket.socket()
        try:
            link.setblocking(True)
            link.connect((PROXY_HOST, self.port))
            link.sendall(greeting)
            link.shutdown(_socket.SHUT_WR)
            return b"".join(iter(lambda: link.recv(4096), b""))
        except OSError:  # the command is over
            return b""
        finally:
            link.close()

    def __str__(self) -> str:
        return f"{self.token} {','.join(self.allowed)} {','.join(self.served)} {self.port} {self.bundle}"

    def __reduce__(self) -> tuple[Any, ...]:
        from firedrill.edge.hooks.install import link_for_a_worker

        return link_for_a_worker, (str(self),)


def normal_host(host: str | bytes | None) -> str:
    if isinstance(host, bytes):
        host = host.decode(errors="replace")
    return (host or "").lower().strip("[]").rstrip(".")


def is_address(host: str) -> bool:
    return ":" in host or host.replace(".", "").isdigit()


def is_loopback(host: str) -> bool:
    if is_address(host):
        return host.startswith(("127.", "::ffff:127.")) or host in ("::1", "::", "0.0.0.0", "0")
    return host in ("", "localhost", _socket.gethostname().lower()) or host.endswith(".localhost")


def is_listed(patterns: Iterable[str], host: str, port: int | None = None) -> bool:
    """Say whether a host is one of `example.test`, `*.example.test`, `example.test:8443` or `*`."""
    for pattern in patterns:
        name, colon, its_port = pattern.rpartition(":")
        if not colon or pattern.endswith("]"):
            name = pattern
            its_port = ""
        if its_port and port is not None and int(its_port) != port:
            continue
        if normal_host(name) == host or (name.startswith("*") and host.endswith(name[1:].lower())):
            return True
    return False
