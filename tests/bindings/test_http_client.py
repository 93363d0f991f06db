import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from firedrill.bindings.http.client import HttpClient, exchange
from firedrill.model.signal import AbortSignal


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path == "/hang":
            self.server.signal.abort()
            self.rfile.read(1)
            return
        body = f"{self.client_address[1]} {self.path}".encode()
        self.send_response(302 if self.path == "/moved" else 200)
        self.send_header("location", "/")
        self.send_header("content-length", len(body) + (self.path == "/short"))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = self.path == "/short"

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.signal = f"http://127.0.0.1:{server.server_port}", AbortSignal()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_connection_is_kept_only_once_its_reply_has_been_read(site):
    def client_port(size=None):
        with client.request("GET", {}, None, path="/a") as response:
            return response.read(size)[:5]

    with closing(HttpClient(site.url)) as client:
        assert client_port() == client_port() == (abandoned := client_port(5))
        assert client_port() != abandoned


def test_an_exchange_is_direct_and_bounded(site, monkeypatch):
    monkeypatch.setenv("http_proxy", site.url)
    assert exchange("GET", f"{site.url}?a=1#b", {}, None, limit=100)[1].endswith(b" /?a=1")
    assert exchange("GET", f"{site.url}/moved", {}, None, limit=100)[0] == 302
    assert len(exchange("GET", site.url, {}, None, limit=3)[1]) == 4


@pytest.mark.parametrize("path", ["/short", "/hang"])
def test_a_reply_that_is_cut_short_or_aborted_is_an_error(site, path):
    with pytest.raises(ConnectionError):
        exchange("GET", site.url + path, {}, None, limit=100, signal=site.signal if path == "/hang" else None)
