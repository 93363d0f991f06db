"""Accept a Tool's callbacks on loopback while it is tested."""

from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

SECRET = "whsec_ZmlyZWRyaWxsIHRvb2wgdGVzdCBzZWNyZXQ="  # of a form that every kind of signature can use


class _Accepting(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_response(204)
        self.end_headers()

    do_PUT = do_POST

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def accepting_receiver() -> Iterator[dict[str, str]]:
    with HTTPServer(("127.0.0.1", 0), _Accepting) as server:
        Thread(target=server.serve_forever, args=(0.01,), name="firedrill-receiver", daemon=True).start()
        try:
            yield {"base_url": f"http://127.0.0.1:{server.server_port}", "secret": SECRET}
        finally:
            server.shutdown()
