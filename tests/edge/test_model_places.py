"""Models at places that are otherwise passed on unread. A replay reads them, or says that it cannot."""

import asyncio
import json
import os
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from importlib.util import find_spec
from threading import Event, Thread

import aiohttp
import httplib2
import httpx
import pytest
import requests
from model_agents import ask, call_tool, model_calls
from outside import StandIn
from projects import REFUND, command_project, output, project, refunds, trial
from providers import Provider, Say
from support import require, require_program

from firedrill import sweep

HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}
GATEWAY = "https://model.test/v1/chat/completions"
UPGRADE = {"connection": "upgrade", "upgrade": "websocket"}
HEALTH = "https://model.test/health"


def program(root, executable, *arguments):
    target = {"executable": executable, "arguments": arguments, "allowHosts": ["*.test"]}
    return command_project(root, "", refunds(0), target=target, allowIdle=True)


def sources(ended):
    return [call.source for call in model_calls(ended)]


@pytest.fixture
def allowing(tmp_path):
    return project(tmp_path, refunds(0), allowIdle=True, target={"allowHosts": ["*.test"]})


@pytest.mark.parametrize("client", [requests, httpx])
def test_a_gateway_in_allow_hosts_is_recorded_and_other_hosts_are_named(allowing, outside, client):
    def agent(request):
        return [client.post(url, json=HELLO).json() for url in (GATEWAY, "https://docs.test/search")]

    assert sources(trial(allowing, agent, model="record")) == ["live"]
    outside.requests.clear()
    ended = trial(allowing, agent, model="replay")
    assert (ended.verdict, sources(ended), outside.requests) == ("passed", ["replayed"], ["POST docs.test/search"])
    assert ended.result.leftovers[0].message == "What went to docs.test is neither recorded nor replayed."


@pytest.mark.parametrize("client", ["requests", "httpx", "aiohttp", "httplib2"])
def test_a_gateways_rate_limit_is_not_blamed_on_the_agent(allowing, outside, client):
    async def with_aiohttp():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=ssl.create_default_context())) as session:
            await (await session.get(HEALTH)).read()
            await session.post(GATEWAY, json=HELLO)

    def agent(request):
        """Asks on a connection that was opened for something else."""
        if client == "aiohttp":
            asyncio.run(with_aiohttp())
        elif client == "httplib2":
            with closing(httplib2.Http(ca_certs=os.environ["SSL_CERT_FILE"], proxy_info=None)) as session:
                session.request(HEALTH)
                session.request(GATEWAY, "POST", json.dumps(HELLO))
        else:
            with {"requests": requests.Session, "httpx": httpx.Client}[client]() as session:
                session.get(HEALTH)
                session.post(GATEWAY, json=HELLO)
        raise RuntimeError("no answer")

    outside.status = 429
    ended = trial(allowing, agent)
    assert (ended.verdict, ended.result.provider_failed) == ("inconclusive", True)
    assert outside.requests == ["GET model.test/health", "POST model.test/v1/chat/completions"]


def test_a_gateway_is_verified_as_its_client_would_verify_it(allowing, outside, tls, monkeypatch):
    def run(url=GATEWAY, **settings):
        ended = trial(allowing, lambda _: requests.post(url, json=HELLO, **settings).status_code)
        return ended.verdict, sources(ended)

    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    assert run() == ("failed", [])
    assert run(GATEWAY.replace("model", "impostor"), verify=tls[0]) == ("failed", [])
    assert outside.requests == []
    assert run(verify=tls[0]) == ("passed", ["live"])
    assert run(verify=tls[0], proxies={"https": "http://proxy.invalid:3128"}) == ("passed", ["live"])
    with pytest.warns(match="Unverified"):
        assert run(verify=False) == ("passed", ["live"])
    outside.context.verify_mode = ssl.CERT_REQUIRED
    outside.context.load_verify_locations(tls[0])
    assert run(verify=tls[0], cert=tls) == ("passed", [])  # only the client has its key


def test_a_gateway_that_is_down_is_not_blamed_on_the_agent(allowing, outside):
    with Provider() as stopped:
        outside.proxy.leads_to = stopped.server_address
    ended = trial(allowing, lambda _: requests.post(GATEWAY, json=HELLO).raise_for_status())
    assert (ended.verdict, [call.error for call in model_calls(ended)]) == ("inconclusive", ["outage"])


def test_another_port_of_a_gateways_host_is_left_alone(allowing, outside):
    def agent(request):
        requests.post(GATEWAY, json=HELLO)
        with socket.create_connection(("model.test", 6379)) as plain:
            ssl.create_default_context().wrap_socket(plain, server_hostname="model.test").close()
        return requests.get("https://model.test:8443/search").status_code

    assert output(trial(allowing, agent)) == 200


PYTHON_POST = f"import requests; requests.post({GATEWAY!r}, json={HELLO}).raise_for_status()"
NODE_POST = f"fetch({GATEWAY!r}, {{method: 'POST', body: {json.dumps(HELLO)!r}}}).then((reply) => reply.text())"


@pytest.mark.parametrize("words", [["python", "-c", PYTHON_POST], ["node", "-e", NODE_POST]], ids=["python", "node"])
def test_a_programs_gateway_is_read_too(tmp_path, outside, words):
    require_program("node")
    outside.status = 429
    assert trial(program(tmp_path, *words), None).result.provider_failed


def test_a_replay_stops_what_it_cannot_read(allowing, outside, tls):
    def over_tls_on_loopback(request):
        httpx.post(f"https://localhost:{local.server_port}/v1/chat/completions", json=HELLO, verify=False)

    def by_websocket_on_loopback(request):
        requests.get(f"http://127.0.0.1:{plain.server_port}/v1/realtime", headers=UPGRADE)

    def by_websocket(request):
        requests.get("https://model.test/live?model=m", headers=UPGRADE)

    async def by_async_websocket(request):
        async with aiohttp.ClientSession() as session:
            await session.ws_connect("wss://model.test/openai/realtime", ssl=False)

    with StandIn(tls=tls).running() as local, StandIn().running() as plain:
        for agent in (over_tls_on_loopback, by_websocket_on_loopback, by_websocket, by_async_websocket):
            (doubt,) = trial(allowing, agent, model="replay").result.doubts
            assert "cannot be read" in doubt.message
    assert (outside.requests, plain.requests, local.connections) == ([], [], 0)
    trial(allowing, by_websocket)
    trial(allowing, lambda _: requests.get("https://docs.test/updates", headers=UPGRADE).text, model="replay")
    assert outside.requests == ["GET model.test/live?model=m", "GET docs.test/updates"]


def test_a_replay_stops_a_models_grpc_and_no_other(allowing):
    require(find_spec("grpc"), "grpcio")
    import grpc

    class Echo(grpc.GenericRpcHandler):
        def service(self, details):
            reached.append(details.method)
            return grpc.unary_unary_rpc_method_handler(lambda data, _: data)

    async def with_aio(request):
        async with grpc.aio.insecure_channel(address) as its_channel:
            await its_channel.unary_unary(model)(b"")

    reached, model, other = [], "/xai_api.Chat/GetCompletion", "/qdrant.Points/Search"
    server = grpc.server(ThreadPoolExecutor(1), [Echo()])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    with grpc.insecure_channel(address) as channel:
        ask_model, search = channel.unary_unary(model), channel.unary_unary(other)  # as on import, before any hook
        for agent in (lambda _: ask_model(b"").decode(), lambda _: ask_model.future(b"").result().decode(), with_aio):
            (doubt,) = trial(allowing, agent, model="replay").result.doubts
            assert "xai_api.Chat cannot be read" in doubt.message
        assert trial(allowing, lambda _: search(b"").decode(), model="replay").verdict == "passed"
        assert trial(allowing, lambda _: ask_model(b"").decode()).verdict == "passed"
    server.stop(0).wait()
    assert reached == [other, model]


NODE_UNREAD = """
const options = {host: "model.test", port: 443, rejectUnauthorized: false};
const upgrading = {path: "/v1/realtime", headers: {Connection: "Upgrade", Upgrade: "websocket"}};
const connecting = (module) => ({createConnection: (given) => require(module).connect({...given, path: undefined})});
const send = (module, given) => require(module).request(given, (reply) => reply.resume()).on("error", () => {}).end();
send("https", {...options, path: "/v1/chat/completions", method: "POST"});
send("https", {...options, host: "docs.test", ...upgrading, ...connecting("tls")});
send("http", {host: "127.0.0.1", port: PORT, ...upgrading, ...connecting("net")});
"""


def test_a_replay_stops_nodes_websockets_and_calls_with_tls_settings_of_their_own(tmp_path, outside):
    require_program("node")
    with StandIn().running() as local:
        code = NODE_UNREAD.replace("PORT", str(local.server_port))
        ended = trial(program(tmp_path, "node", "-e", code), None, model="replay")
    assert (ended.verdict, outside.requests, local.requests) == ("inconclusive", [], [])
    assert {call.host for call in model_calls(ended)} == {"model.test", "docs.test", "127.0.0.1"}


def test_a_thread_that_outlives_a_replay_does_not_go_live(allowing, monkeypatch):
    def later():
        has_ended.wait(60)
        with suppress(RuntimeError, OSError):
            ask(provider.url, HELLO["messages"])

    def release(*_, **__):
        has_ended.set()
        thread.join()

    monkeypatch.setattr("firedrill.targets.left_running.GRACE_S", 0)
    has_ended, thread = Event(), Thread(target=later, daemon=True)
    with Provider() as provider:
        trial(allowing, lambda _: thread.start(), model="replay", hooks={"after_trial": release})
    assert provider.asked == []


def test_curl_is_replayed_on_loopback_and_at_an_allowed_host(tmp_path, outside, monkeypatch):
    require_program("curl")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://model.test/v1")
    with Provider() as provider:
        words = ["-s", "-d", '{"model": "e"}', f"{provider.url}/v1/embeddings", "-o", "/dev/null"]
        target = {"executable": "curl", "arguments": [*words, "https://model.test/v1/embeddings"]}
        root = command_project(tmp_path, "", refunds(0), target=target | {"allowHosts": ["model.test"]}, allowIdle=True)
        assert trial(root, None, model="record").verdict == "passed"
    ended = trial(root, None, model="replay")
    assert (output(ended), sources(ended), len(outside.requests)) == ({"from": "the stand-in"}, ["replayed"] * 2, 1)


def test_an_agent_that_is_served_in_a_models_format_is_not_skipped(tmp_path):
    def agent(request):
        def serve(asked):
            with suppress(OSError):
                call_tool(request, "orders.refund", REFUND)
            return Say("Refunded.")

        service.answer = serve
        return ask(service.url, HELLO["messages"])["content"]

    root = project(tmp_path)
    with Provider() as service:
        assert trial(root, agent, model="record").verdict == "passed"
        (doubt,) = trial(root, agent, model="replay").result.doubts
        assert "itself an agent" in doubt.message
        assert trial(root, agent, model="auto").verdict == "passed"
        result = sweep(root, drill="drill", agent=agent, faults=["refused"])
    assert (len(result.cells), result.model_usage.replayed) == (1, 0)
