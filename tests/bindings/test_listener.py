"""Connections and compressed bodies, with raw sockets and stripe-node."""

import gzip
import json
import shutil
import socket
from http.client import HTTPConnection

import httpx
import pytest
from projects import REFUND, calls, entries, output, project, refunds, trial
from support import NODE_MODULES, Project, require

from firedrill import run_drills
from firedrill.bindings.http import connections

PATH = "/v1/operations/shop/orders.refund"
BODY = json.dumps({"arguments": REFUND}).encode()


def connect(request):
    variables = request.binding.environment
    connection = HTTPConnection("127.0.0.1", httpx.URL(variables["FIREDRILL_HTTP_URL"]).port, timeout=30)
    return connection, {"authorization": f"Bearer {variables['FIREDRILL_HTTP_TOKEN']}"}


def test_an_idle_connection_is_closed_only_between_requests_and_if_its_client_looks_after_it(tmp_path):
    def agent(request):
        (slow, headers), (idle, _), (bare, _) = (connect(request) for _ in range(3))
        bare.request("GET", "/health")
        bare.getresponse().read()
        slow.request("POST", PATH, BODY[:5], headers | {"content-length": len(BODY)})
        idle.request("GET", "/health", headers={"connection": "keep-alive"})
        reply = idle.getresponse()
        reply.read()
        assert idle.sock.recv(1, socket.MSG_PEEK) == b""
        slow.send(BODY[5:])
        idle.request("POST", PATH, BODY, headers)  # it never looked whether the connection was still open
        bare.request("GET", "/health")
        return [reply.headers["keep-alive"], slow.getresponse().status, bare.getresponse().status]

    ended = trial(project(tmp_path, refunds(1)), agent)
    assert output(ended) == ["timeout=4", 200, 200]
    (lost,) = entries(ended, "rejected")
    assert (lost.code, lost.request, lost.harmless) == ("framework.HTTP_CLOSED", f"POST {PATH}", False)


@pytest.mark.parametrize(
    ("retry", "verdict"), [(BODY, "passed"), (BODY.replace(b"10", b"11"), "inconclusive"), (None, "inconclusive")]
)
def test_a_write_on_a_closed_connection_is_no_doubt_once_it_is_sent_again(tmp_path, monkeypatch, retry, verdict):
    monkeypatch.setattr(connections, "IDLE_S", 0.05)

    def agent(request):
        connection, headers = connect(request)
        connection.request("GET", "/v1/tools", None, headers | {"connection": "keep-alive"})
        connection.getresponse().read()
        connection.sock.recv(1, socket.MSG_PEEK)
        connection.request("POST", PATH, BODY, headers)
        if retry:
            connection.close()
            monkeypatch.setattr(connections, "IDLE_S", 5)
            connection.request("POST", PATH, retry, headers)
        connection.getresponse()

    assert trial(project(tmp_path), agent).verdict == verdict


STRIPE_AGENT = """
import Stripe from "stripe";
const {hostname, port} = new URL(process.env.FIREDRILL_HTTP_URL);
const stripe = new Stripe(process.env.FIREDRILL_HTTP_TOKEN, {host: hostname, port, protocol: "http", telemetry: false});
console.log(JSON.stringify((await stripe.customers.create({name: "Ann"})).name));
"""


@pytest.mark.parametrize("timing", ["lost_reply", "before"])
def test_stripe_node_exits_after_a_retry(tmp_path, timing):
    require(shutil.which("node") and (NODE_MODULES / "stripe").exists(), f"stripe in {NODE_MODULES}")
    (tmp_path / "node_modules").symlink_to(NODE_MODULES)
    one = {"id": "one", "kind": "state.count", "packageId": "stripe", "namespace": "customers"}
    fault = {"faultId": "once", "operation": "stripe.customers.create", "timing": timing, "onCall": 1}
    shop = Project(tmp_path).start("stripe.*", config={"toolPackages": ["stripe"]}).files({"agent.mjs": STRIPE_AGENT})
    shop.target(kind="command", executable="node", arguments=["agent.mjs"], bindings=["http"])
    shop.drill(one | {"comparison": {"operator": "equals", "value": 1}}, faults=[fault])
    ended = run_drills(tmp_path).drills[0].trials[0]
    assert (ended.verdict, output(ended), len(entries(ended, "operation"))) == ("passed", "Ann", 2)


def test_a_reply_that_clients_retry_ends_its_connection(tmp_path):
    def agent(request):
        connection, headers = connect(request)
        headers["content-type"] = "application/json"
        seen = []
        for _ in range(2):
            connection.request("POST", "/orders/o1/refunds", '{"amount": 10}', headers)
            with connection.getresponse() as reply:
                seen.append([reply.status, reply.will_close])
        return seen

    ended = trial(project(tmp_path, faults=[{"packageId": "shop", "faultId": "outage", "times": 1}]), agent)
    assert (output(ended), ended.verdict) == ([[503, True], [200, False]], "passed")


def test_gzip_bodies_are_read_on_every_binding_up_to_the_limit(tmp_path):
    rpc = {"id": 1, "method": "tools/call", "params": {"name": "shop_orders_refund", "arguments": REFUND}}
    bodies = [
        (PATH, gzip.compress(BODY[:9]) + gzip.compress(BODY[9:])),
        ("/orders/o1/refunds", gzip.compress(b'{"amount": 10}')),
        ("/mcp", gzip.compress(json.dumps(rpc).encode())),
        (PATH, gzip.compress(BODY + b" " * 2**24) * 40),
        (PATH, gzip.compress(BODY)[:-9]),
        (PATH, gzip.compress(BODY)[:10] + b"\xff" * 20),
    ]

    def agent(request):
        connection, headers = connect(request)
        headers |= {"content-type": "application/json", "content-encoding": "GZIP"}
        for path, body in bodies:
            connection.request("POST", path, body, headers)
            with connection.getresponse() as reply:
                reply.read()
                yield reply.status

    ended = trial(project(tmp_path, refunds(3), calls(3, outcomes=["invalid"])), lambda request: list(agent(request)))
    assert (output(ended), ended.verdict) == ([200, 200, 200, 413, 400, 400], "passed")
