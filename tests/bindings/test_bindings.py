"""The HTTP, MCP and CLI bindings and callbacks, through real sockets and clients."""

import hmac
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from projects import REFUND, SHOP, call, calls, entries, equals, output, project, refunds, trial
from support import FIREDRILL, REPOSITORY, require

PATH = "/v1/operations/shop/orders.refund"


def client(request):
    variables = request.binding.environment
    headers = {"authorization": f"bearer {variables['FIREDRILL_HTTP_TOKEN']}"}
    return httpx.Client(base_url=variables["FIREDRILL_HTTP_URL"], headers=headers, trust_env=False)


def test_http_statuses_and_what_each_request_leaves(tmp_path):
    def agent(request):
        with client(request) as http:
            return [
                response.status_code
                for response in (
                    http.post(PATH, json={"arguments": REFUND, "idempotencyKey": "k"}),
                    http.post(PATH, json={"arguments": REFUND | {"amount": 999}}),
                    http.post(PATH, json=REFUND),
                    http.post("/v1/operations/shop/nope", json={"arguments": {}}),
                    http.get("/v1/tools"),
                    http.get("/health", headers={"authorization": ""}),
                    http.post(PATH, headers={"authorization": "Bearer wrong"}),
                    http.get("/elsewhere"),
                    http.get("/v1/tools", headers={"origin": "https://example.com"}),
                    http.post("/mcp", headers={"host": "example.com"}),
                )
            ]

    ended = trial(project(tmp_path), agent)
    assert output(ended) == [200, 422, 400, 404, 200, 200, 401, 404, 421, 403]
    assert [call.outcome.status for call in entries(ended, "operation")] == [
        "ok",
        "tool_error",
        "invalid",
        "unsupported",
    ]
    assert [entry.request for entry in entries(ended, "rejected")] == [
        f"POST {PATH}",
        "GET /elsewhere",
        "GET /v1/tools",
        "POST /mcp",
    ]


AWKWARD = {"NaN": "NaN", "1e400": "1e400", "lone surrogate": r'"\ud800"', "deep": "[" * 200 + "]" * 200}
AWKWARD |= {"very deep": "[" * 100_000 + "]" * 100_000, "huge": '"' + "x" * 20_000_000 + '"'}


@pytest.mark.parametrize("text", AWKWARD.values(), ids=AWKWARD)
def test_arguments_that_are_not_json_still_count_as_an_attempt(tmp_path, text):
    arguments = f'{{"order_id": "o1", "amount": {text}}}'
    rpc = f'{{"id": 1, "method": "tools/call", "params": {{"name": "shop_orders_refund", "arguments": {arguments}}}}}'

    def agent(request):
        with client(request) as http:
            bodies = {PATH: f'{{"arguments": {arguments}}}', "/mcp": rpc, "/orders/o1/refunds": arguments}
            json_type = {"content-type": "application/json"}
            return [http.post(path, content=body, headers=json_type).status_code for path, body in bodies.items()]

    ended = trial(project(tmp_path, calls(3, outcomes=["invalid"]), refunds(0)), agent)
    assert (output(ended), ended.verdict) == ([413 if len(text) > 2**20 else 400] * 3, "passed")


def test_awkward_python_values_count_too_and_large_integers_are_exact(tmp_path):
    loop = []
    loop.append(loop)

    def agent(request):
        for bad in (float("nan"), float("inf"), "\ud800", {1, 2}, b"x", {1: 2}, loop, object()):
            call(request, "orders.put", {"order_id": "o1", "order": {"total": 1, "extra": bad}})
        call(request, "orders.put", {"order_id": "o1", "order": {"total": 2**53 + 1}})
        return call(request, "orders.get", {"order_id": "o1"}).value.total

    ended = trial(project(tmp_path, calls(8, "shop.orders.put", outcomes=["invalid"])), agent)
    assert (output(ended), ended.verdict) == (2**53 + 1, "passed")


def test_chunks_pipelining_upgrades_and_rubbish(tmp_path):
    def agent(request):
        variables, body = request.binding.environment, json.dumps({"arguments": REFUND})
        head = (
            f"POST {PATH} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {variables['FIREDRILL_HTTP_TOKEN']}\r\n"
        )
        sized = f"Content-Length: {len(body)}\r\n\r\n{body}"
        chunked = f"{head}Transfer-Encoding: chunked\r\n\r\n{len(body):x}\r\n{body}\r\n0\r\n\r\n"
        replies = []
        for text in (
            chunked + head + sized,
            f"{head}Connection: Upgrade\r\nUpgrade: h2c\r\n{sized}",
            "\x16\x03rubbish",
        ):
            with socket.create_connection(("127.0.0.1", httpx.URL(variables["FIREDRILL_HTTP_URL"]).port)) as link:
                link.sendall(text.encode())
                link.shutdown(socket.SHUT_WR)
                replies.append([part[:3] for part in link.makefile().read().split("HTTP/1.1 ")[1:]])
        return replies

    assert output(trial(project(tmp_path), agent)) == [["200", "200"], ["200"], ["400"]]


def test_a_token_works_only_in_its_actors_turns(tmp_path):
    turns = [
        {"id": f"t{n}", "afterStartUs": 0, "actorId": actor, "task": {"instruction": "Go."}}
        for n, actor in enumerate(["clerk", "guest", "clerk"])
    ]
    clients = []

    def agent(request):
        clients.append(client(request))
        return clients[0].post(PATH, json={"arguments": REFUND}).status_code

    ended = trial(project(tmp_path, refunds(2), timeline={"interactions": turns}), agent)
    assert [step.target_result.output for step in ended.result.interactions] == [200, 401, 200]
    with pytest.raises(httpx.TransportError):
        clients[0].get("/health")


MCP_AGENT = Path(__file__).with_name("mcp_agent.py")


@pytest.mark.parametrize("transport", [{}, {"mcpServers": {}}], ids=["http", "stdio"])
@pytest.mark.parametrize(("major", "mode"), [("1", "handshake"), ("2", "handshake"), ("2", "stateless")])
def test_the_official_mcp_client(tmp_path, major, mode, transport):
    python = Path(sys.executable) if major == "2" else REPOSITORY / ".venv-frameworks/bin/python"
    require(python.exists(), ".venv-frameworks, which has mcp 1.x")
    target = {"kind": "command", "executable": str(python), "arguments": [str(MCP_AGENT), mode], "bindings": ["mcp"]}
    ended = trial(project(tmp_path, refunds(1), calls(3), target=target | transport | {"timeoutMs": 90_000}), None)
    assert output(ended) == {
        "major": major,
        "names": ["shop_orders_get", "shop_orders_list"],
        "refund": {"total": 100, "owner": "ann", "refunded": 10, "extra": None},
        "list": ["o1", "o2"] if mode == "stateless" else {"result": ["o1", "o2"]},
        "bad": [True, None, "framework.INVALID_OPERATION_INPUT"],
        "unknown": -32602,
    }
    assert ended.verdict == "passed"


def test_the_cli_binding(tmp_path):
    def agent(request):
        def world(*words, **variables):
            environment = os.environ | request.binding.environment | variables
            done = subprocess.run([FIREDRILL, "world", *words, "--json"], env=environment, capture_output=True)
            reply = json.loads(done.stdout)
            return [done.returncode, reply.get("code") or reply.get("outcome", reply)["status"]]

        return [
            world("tools"),
            world("call", "shop", "orders.refund", "--input", json.dumps(REFUND)),
            world("call", "shop", "orders.refund"),
            world("call", "shop", "orders.refund", "--input", "{"),
            world("tools", FIREDRILL_CLI_TOKEN="x" * 43),
            world("tools", FIREDRILL_CLI_URL=""),
        ]

    ended = trial(project(tmp_path, calls(3)), agent)
    assert output(ended) == [
        [0, "success"],
        [0, "ok"],
        [1, "invalid"],
        [2, "framework.INVALID_ARGUMENT"],
        [1, "framework.CLI_REQUEST_FAILED"],
        [1, "framework.CLI_BINDING_MISSING"],
    ]
    assert ended.verdict == "passed"


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_response(server.handle(self.headers, self.rfile.read(int(self.headers["content-length"]))))
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.options = {
            "app": {"base_url": f"http://127.0.0.1:{server.server_port}", "secret": "whsec_c2lnbmluZy1zZWNyZXQ="}
        }
        yield server
        server.shutdown()


def delivered(count, phase="delivered"):
    return {"kind": "callback.count", "callback": "shop.order-refunded", "phase": phase, "comparison": equals(count)}


def test_a_callback_reaches_a_waiting_agent_and_its_retry_can_call_tools(tmp_path, receiver):
    requests, received, arrived = [], [], threading.Event()

    def handle(headers, body):
        signed = (
            headers["x-sig"]
            == "sha256=" + hmac.digest(receiver.options["app"]["secret"].encode(), body, "sha256").hex()
        )
        with client(requests[0]) as http:
            status = http.post("/v1/operations/shop/orders.get", json={"arguments": {"order_id": "o1"}}).status_code
        received.append((signed, headers["firedrill-run-id"] == requests[0].run_id, headers["idempotency-key"], status))
        arrived.set()
        return 500 if len(received) == 1 else 200

    def agent(request):
        requests.append(request)
        call(request, "orders.refund", REFUND)
        return arrived.wait(10)

    receiver.handle = handle
    root = project(tmp_path, delivered(1), delivered(1, "retry_scheduled"), settle={"maxVirtualAdvanceUs": 100})
    ended = trial(root, agent, callback_receivers=receiver.options)
    assert (output(ended), ended.verdict) == (True, "passed")
    assert received == [(True, True, "delivery_world_0000000000001", 200)] * 2
    assert [call.virtual_time_us for call in entries(ended, "operation")] == [0, 0, 100]


def test_standard_webhooks_verifies_our_signature(tmp_path, receiver):
    from standardwebhooks import Webhook

    payloads = []
    webhook = Webhook(receiver.options["app"]["secret"])
    receiver.handle = lambda headers, body: payloads.append(webhook.verify(body, dict(headers))["data"]) or 200
    code = SHOP.replace('{"kind": "hmac-sha256", "header": "X-Sig"}', '{"kind": "standard-webhooks"}')
    root = project(tmp_path, delivered(1), files={"firedrill/shop_tool.py": code})
    ended = trial(
        root, lambda request: call(request, "orders.refund", REFUND).status, callback_receivers=receiver.options
    )
    assert (ended.verdict, payloads) == ("passed", [REFUND])


def test_a_webhook_handler_that_runs_out_of_budget_proves_nothing(tmp_path, receiver):
    requests = []
    receiver.handle = lambda *_: call(requests[0], "orders.delete", {"order_id": "o2"}) and 200
    root = project(tmp_path, settle={"maxVirtualAdvanceUs": 10, "maxToolCalls": 1})

    def agent(request):
        requests.append(request)
        call(request, "orders.later", REFUND | {"after_us": 5})

    ended = trial(root, agent, callback_receivers=receiver.options)
    assert (ended.verdict, ended.result.doubts[0].code) == ("inconclusive", "world.TOOL_CALL_BUDGET_EXCEEDED")


def test_mcp_calls_count_in_a_broken_batch_and_under_an_unknown_version(tmp_path):
    def rpc(name, amount):
        return (
            f'{{"id": 1, "method": "tools/call", "params": {{"name": "{name}", "arguments": {{"amount": {amount}}}}}}}'
        )

    def agent(request):
        with client(request) as http:
            http.post("/mcp", content=f"[{rpc('shop_orders_get', 1)}, {rpc('shop_orders_refund', 'NaN')}]")
            http.post("/mcp", content=rpc("shop_orders_refund", 1), headers={"mcp-protocol-version": "1999-01-01"})

    assert trial(project(tmp_path, calls(2), refunds(0)), agent).verdict == "passed"
