"""No cap or error on the agent's path can lose a request without a doubt."""

import socket
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
from projects import SHOP, call, calls, entries, project, refunds, trial

from firedrill import replay
from firedrill.bindings.http import connections

SHORT_OF_FILES = """
import contextlib, os, resource, socket, time, urllib.parse
import firedrill

def agent(request):
    request.binding.world.invoke("shop.orders.get", {"order_id": "o1"})
    address = urllib.parse.urlsplit(request.binding.environment["FIREDRILL_HTTP_URL"])
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with socket.socket() as link:
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
        with contextlib.ExitStack() as files:
            with contextlib.suppress(OSError):
                while True:
                    files.enter_context(open(os.devnull))
            link.connect((address.hostname, address.port))
            time.sleep(0.5)
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        link.sendall(b"GET /health HTTP/1.1\\r\\nhost: localhost\\r\\n\\r\\n")
        return link.recv(12).decode()

run = firedrill.run_drills(agent=agent).drills[0].trials[0].result
print(run.verdict, run.interactions[0].target_result.output, run.doubts[0].message)
"""


def address_of(request):
    url = urlsplit(request.binding.environment["FIREDRILL_HTTP_URL"])
    return url.hostname, url.port


def test_a_listener_that_runs_out_of_files_doubts_the_run_and_goes_on(tmp_path):
    root = project(tmp_path, calls(0))
    printed = subprocess.run([sys.executable, "-c", SHORT_OF_FILES], cwd=root, capture_output=True, text=True).stdout
    assert printed.startswith("inconclusive HTTP/1.1 200 A request was lost")
    assert "Too many open files" in printed


def test_a_surplus_connection_is_a_doubt_that_excuses_a_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 2)

    def agent(request):
        call(request, "orders.get", {"order_id": "o1"})
        with ExitStack() as links:
            *_, surplus = [links.enter_context(socket.create_connection(address_of(request))) for _ in range(3)]
            assert surplus.recv(1) == b""

    ended = trial(root := project(tmp_path, refunds(1)), agent)
    assert ended.verdict == "inconclusive"
    assert "could not serve a connection: 2 are open already" in ended.result.doubts[0].message
    assert replay(ended.report, root=root).verdict == "inconclusive"


def test_a_flood_of_rejections_hides_no_later_doubt(tmp_path):
    shop = SHOP.replace('Tool("shop")', 'Tool("shop", api_paths="/orders/.*")')

    def agent(request):
        call(request, "orders.get", {"order_id": "o1"})
        with httpx.Client(base_url=request.binding.environment["FIREDRILL_HTTP_URL"]) as client:
            for _ in range(1001):
                client.get("/favicon.ico")
            client.post("/orders/o1/cancel")

    ended = trial(project(tmp_path, calls(0), files={"firedrill/shop_tool.py": shop}), agent)
    assert ended.verdict == "inconclusive"
    assert "does not cover POST /orders/o1/cancel" in ended.result.doubts[0].message
    assert len(entries(ended, "rejected")) == 1001


def test_a_request_whose_sender_does_not_wait_is_recorded(tmp_path):
    def agent(request):
        call(request, "orders.get", {"order_id": "o1"})
        token = request.binding.environment["FIREDRILL_HTTP_TOKEN"]
        head = f"POST /orders/o1/refunds HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n"
        with socket.create_connection(address_of(request)) as link:
            link.sendall(f'{head}content-type: application/json\r\ncontent-length: 12\r\n\r\n{{"amount":1}}'.encode())

    root = project(tmp_path, calls(0))
    for _ in range(20):
        ended = trial(root, agent)
        assert len(entries(ended, "operation")) + len(entries(ended, "rejected")) == 2
