"""Stand-ins for what lies outside a world: a TLS server with its own roots, a user's proxy, and no network at all."""

import os
import socket
import ssl
import subprocess
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from support import REPOSITORY, UNUSED_PLUGINS, require

# A namespace with no route out, in which the hosts file is the one given.
_OFFLINE = 'ip link set lo up && mount --bind "$0" /etc/hosts && exec "$@"'


def certificate(folder, *hosts):
    """Write a self-signed certificate and its key, and return their paths."""
    paths = folder / "stand-in.pem", folder / "stand-in.key"
    names = "subjectAltName=" + ",".join(f"DNS:{host}" for host in hosts)
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", "/CN=stand-in", "-addext", names, "-out", paths[0], "-keyout", paths[1]]
    subprocess.run(command, check=True, capture_output=True)
    return paths


class _Answering(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(f"{self.command} {self.headers['host']}{self.path}")
        self.send_response(self.server.status)
        self.send_header("content-type", "application/json")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in self.server.answer(self):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST

    def do_CONNECT(self):
        self.server.requests.append(f"CONNECT {self.path} {self.headers['proxy-authorization']}")
        with socket.create_connection(self.server.leads_to) as host:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            Thread(target=_copy, args=(host, self.connection), daemon=True).start()
            _copy(self.connection, host)
        self.close_connection = True

    def log_message(self, *_):
        pass


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class StandIn(ThreadingHTTPServer):
    """Counts its connections and lists its requests. As a proxy, it takes every CONNECT to `leads_to`."""

    def __init__(self, port=0, *, tls=None, leads_to=None):
        super().__init__(("127.0.0.1", port), _Answering)
        self.connections = 0
        self.requests = []
        self.leads_to = leads_to
        self.status = 200
        self.answer = lambda request: [b'{"from": "the stand-in"}']
        self.context = None
        if tls:
            self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.context.load_cert_chain(*tls)

    def finish_request(self, connection, address):
        self.connections += 1
        with suppress(OSError):
            if self.context:
                connection = self.context.wrap_socket(connection, server_side=True)
            with connection:
                super().finish_request(connection, address)

    @contextmanager
    def running(self):
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        with self:
            yield self
            self.shutdown()


def run_offline(folder, hosts, *command):
    """Run a command where there is no route out, these hosts are loopback, and no variable names a proxy."""
    hosts_file = folder / "hosts"
    hosts_file.write_text(f"127.0.0.1 localhost {' '.join(hosts)}\n")
    offline = ["unshare", "-rnm", "sh", "-c", _OFFLINE, hosts_file]
    require(subprocess.run(["env", *offline, "true"], capture_output=True).returncode == 0, "unshare and ip")
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "CI") if name in os.environ}
    environment = kept | {
        "PYTHONPATH": f"{REPOSITORY / 'tests'}:{REPOSITORY / 'tests/edge'}",
        "PYTEST_ADDOPTS": UNUSED_PLUGINS,
    }
    return subprocess.run(
        [*offline, *command], cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )


def assert_offline():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w", "v"))] == [], "use run_offline"
    with open("/proc/net/route") as routes:  # noqa: PTH123
        assert routes.readlines()[1:] == [], "use run_offline"
