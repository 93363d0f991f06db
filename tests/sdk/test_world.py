"""Standalone worlds, and `firedrill serve`."""

import asyncio
import json
import socket
import sqlite3
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import cli, write

from firedrill import FiredrillError, UsageError, World, create_world_async, start_inspector_async


def call(world, name, **arguments):
    package, operation = name.split(".")
    return world.call(actor_id="clerk", package_id=package, operation_id=operation, arguments=arguments)


def rows(world, package="shop", namespace="orders"):
    return {row.row_id: row.value for row in world.state(package_id=package, namespace=namespace)}


def post(endpoint, operation="shop/refund", token=None, **arguments):
    headers = {"authorization": f"Bearer {token or endpoint.token}"}
    body = {"arguments": arguments or {"order_id": "a", "amount": 1}}
    return httpx.post(f"{endpoint.url}/v1/operations/{operation}", json=body, headers=headers, verify=False)


def test_calls_change_state_and_results_are_copies(world):
    named = {"actorId": "clerk", "packageId": "shop", "operationId": "refund"}
    result = world.call(named, arguments={"order_id": "a", "amount": 5})
    assert result.outcome == {"status": "ok", "value": {"total": 100, "refunded": 5}}
    rows(world)["a"]["refunded"] = 99
    world.evidence()[-1].after["refunded"] = 99
    assert rows(world)["a"].refunded == world.evidence()[-1].after.refunded == 5
    assert [row["rowId"] for row in world.state({"packageId": "shop", "namespace": "orders"}, afterRowId="a")] == ["b"]
    assert [entry.kind for entry in world.evidence(from_sequence=2, limit=1)] == ["operation"]
    assert call(world, "shop.nope").outcome.status == "unsupported"


def test_reads_have_no_hidden_limit_and_calls_have_a_budget(project):
    with World.from_project(project, max_tool_calls=1100) as world:
        outcomes = [call(world, "dice.roll").outcome for _ in range(1101)]
        assert outcomes[-1].error.code == "world.TOOL_CALL_BUDGET_EXCEEDED"
        assert len(rows(world, "dice", "rolls")) == 1100
        assert len(world.evidence()) == 1 + 3 * 1100 + 1


@pytest.mark.parametrize(
    ("read", "meant"),
    [
        (lambda world: rows(world, "shop", "order"), "orders"),
        (lambda world: rows(world, "shops", "orders"), "shop"),
        (lambda world: world.faults("shp"), "shop"),
        (lambda world: world.scheduled_events("pendng"), "pending"),
        (lambda world: world.callbacks("deliverd"), "delivered"),
    ],
)
def test_a_misspelt_name_raises_and_never_reads_as_empty(world, read, meant):
    with pytest.raises(UsageError, match=f'Did you mean "{meant}"'):
        read(world)
    assert rows(world, "dice", "rolls") == {}


def test_faults(world):
    assert world.set_fault("shop", "outage").changed
    assert not world.set_fault("shop", "outage").changed
    assert world.faults() == [{"packageId": "shop", "faultId": "outage"}]
    assert call(world, "shop.refund", order_id="a", amount=1).outcome.error.code == "tool.DOWN"
    world.set_fault("shop", "outage", active=False)
    assert call(world, "shop.refund", order_id="a", amount=1).outcome.status == "ok"


def test_time_stops_at_a_budget_or_a_failure(world):
    for order, at_us in (("b", 20), ("a", 10), ("missing", 30)):
        call(world, "shop.expire", order_id=order, at_us=at_us)
    first, second, third = world.scheduled_events()
    short = world.advance_time(100, max_events=1)
    assert (short.reached_us, short.failures[0].scheduled_event_id, list(rows(world))) == (10, second.id, ["b"])
    broken = world.advance_time(100)
    assert (broken.reached_us, broken.failures[0].error.code) == (30, "world.SUBSCRIPTION_FAILED")
    assert [event.id for event in world.scheduled_events("failed")] == [third.id]
    assert world.advance_time(100).reached_us == world.metadata().virtual_time_us == 100
    assert first.due_us == 10


def test_resets(world):
    roll = call(world, "dice.roll").outcome.value
    call(world, "shop.refund", order_id="a", amount=1)
    world.advance_time(5)
    scoped = world.reset(packages=["shop"])
    assert (scoped.state_changes, scoped.metadata.virtual_time_us, len(rows(world, "dice", "rolls"))) == (1, 5, 1)
    assert world.reset().metadata.virtual_time_us == 0
    assert (call(world, "dice.roll").outcome.value, world.describe().generation) == (roll, 2)


@settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.sampled_from(["refund", "expire", "roll"]), st.sampled_from("ab")), max_size=6))
def test_a_saved_scenario_starts_with_the_rows_that_were_exported(world, project, steps):
    world.reset()
    for at_us, (action, order) in enumerate(steps, 1):
        arguments = {"refund": {"order_id": order, "amount": 3}, "expire": {"order_id": order, "at_us": at_us}}
        call(world, f"{'dice' if action == 'roll' else 'shop'}.{action}", **arguments.get(action, {}))
        world.advance_time(at_us)
    saved = world.save_scenario("later", expected_source_hash=world.export_scenario("later").source_hash)
    with World.from_project(project, scenario="later") as later:
        assert (rows(later), rows(later, "dice", "rolls")) == (rows(world), rows(world, "dice", "rolls"))
    (project / saved.path).unlink()


@pytest.mark.parametrize(
    ("action", "code"),
    [
        ("world.save_scenario('crowd')", "SCENARIO_EXISTS"),
        ("world.save_scenario('new', expected_generation=1)", "SCENARIO_CAPTURE_CHANGED"),
        ("world.save_scenario('new', expected_source_hash='sha256:0')", "SCENARIO_CAPTURE_CHANGED"),
        ("world.save_scenario('../out')", "INVALID_ARGUMENT"),
        ("world.set_fault('shop', 'nope')", "FAULT_NOT_FOUND"),
        ("world.set_fault('nope', 'outage')", "TOOL_NOT_FOUND"),
        ("world.reset(packages=['nope'])", "TOOL_NOT_FOUND"),
        ("world.reset(packages=[])", "INVALID_ARGUMENT"),
        ("world.advance_time(5), world.advance_time(4)", "INVALID_ARGUMENT"),
        ("world.advance_time(1.5)", "INVALID_ARGUMENT"),
        ("world.call(actor_id='nobody', package_id='dice', operation_id='roll')", "INVALID_ARGUMENT"),
        ("world.call('dice.roll')", "INVALID_ARGUMENT"),
        ("world.evidence(limt=1)", "INVALID_ARGUMENT"),
        ("world.listen(protocols=['direct'])", "INVALID_ARGUMENT"),
        ("world.close(), world.close(), world.metadata()", "WORLD_CLOSED"),
        ("World.from_project(world.repository_root, scenario='crowd', drill='refund')", "INVALID_ARGUMENT"),
        ("World.from_project(world.repository_root, scenario='nope')", "SCENARIO_NOT_FOUND"),
        ("World.from_project(world.repository_root, directory='firedrill')", "INVALID_ARGUMENT"),
    ],
)
def test_refusals(world, action, code):
    with pytest.raises(FiredrillError) as refusal:
        eval(action)
    assert refusal.value.code == f"framework.{code}"


def test_bindings_survive_resets_and_keep_their_actors_apart(project):
    with World.from_project(project, scenario="crowd") as world:
        clerk, guest = world.listen(actor_id="clerk"), world.listen(actor_id="guest", protocols=["http"])
        world.reset()
        assert [post(clerk.http).status_code, post(guest.http).status_code] == [200, 403]
        assert post(guest.http, token=clerk.http.token).status_code == 401
        assert guest.environment == {"FIREDRILL_HTTP_URL": guest.http.url, "FIREDRILL_HTTP_TOKEN": guest.http.token}
        assert clerk.http.token not in f"{clerk!r} {clerk.http!r}"
        post(clerk.http, order_id=clerk.http.token, amount=1)
    with pytest.raises(httpx.TransportError):
        post(clerk.http)
    with closing(sqlite3.connect(world.world_file_path)) as file:
        assert file.execute("SELECT row_id FROM changed_rows").fetchall() == [("a",)]
        assert clerk.http.token not in "".join(file.iterdump())


def test_closing_gets_past_a_stuck_handler(world):
    entered = threading.Event()

    def stuck():
        with suppress(BaseException):
            entered.set()
            call(world, "dice.roll", forever=True)

    (thread := threading.Thread(target=stuck, daemon=True)).start()
    entered.wait()
    thread.join(0.3)
    world.close()
    thread.join(20)
    assert not thread.is_alive()


def test_callbacks_are_sent_and_retried_in_virtual_time(project):
    hook = 'tool.callback(due, receiver="app", path="/hook", retry_delays_us=[7])\n'
    write(project, {"firedrill/shop_tool.py": (project / "firedrill/shop_tool.py").read_text() + hook})
    seen = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            seen.append(world.metadata().virtual_time_us)
            self.send_response(500 if len(seen) == 1 else 204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        receivers = {"app": {"base_url": f"http://127.0.0.1:{server.server_port}"}}
        for option, status in ((None, "pending"), (receivers, "delivered")):
            with World.from_project(project, callback_receivers=option) as world:
                call(world, "shop.expire", order_id="a", at_us=10)
                world.advance_time(100)
                assert [callback.status for callback in world.callbacks()] == [status]
        server.shutdown()
    assert seen == [10, 17]


def test_an_async_world_is_driven_as_a_world_is(project):
    async def use():
        async with await create_world_async(project) as world, await world.listen() as binding:
            await asyncio.gather(*(call(world, "shop.refund", order_id="a", amount=1) for _ in range(20)))
            post(binding.http)
            async with await world.inspect(binding=binding) as inspector:
                assert urlopen(inspector.url).status == 200
            async with await start_inspector_async(project) as inspector:
                assert urlopen(inspector.url).status == 200
            return await world.state(package_id="shop", namespace="orders", limit=1)

    assert asyncio.run(use())[0].value.refunded == 21


def test_serve(started):
    with started("serve") as (process, line):
        ready = line()
        http = ready["endpoints"]["http"]
        headers = {"authorization": f"Bearer {http['token']}"}
        httpx.post(f"{http['url']}/v1/operations/dice/roll", json={"arguments": {}}, headers=headers).raise_for_status()
        assert "dice.roll" in urlopen(ready["url"].replace("/?", "/live?")).read().decode()
        assert (ready["status"], ready["actorId"], ready["testsExecuted"]) == ("ready", "clerk", False)
        process.terminate()
        assert (line()["status"], process.wait()) == ("stopped", 143)


def test_serve_refuses(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = cli(project, "serve", "--json", "--port", taken.getsockname()[1])
    assert (busy.returncode, json.loads(busy.stdout)["code"]) == (1, "framework.PORT_IN_USE")
    several = cli(project, "serve", "--scenario", "crowd")
    assert several.returncode == 2
    assert "clerk, guest" in several.stderr


def test_the_world_command_ignores_a_proxy(project, world, serve):
    proxied = []
    proxy = serve(lambda *request: proxied.append(request) or (502, {}))
    variables = dict.fromkeys(("HTTP_PROXY", "http_proxy", "ALL_PROXY"), proxy) | {"NO_PROXY": "", "no_proxy": ""}
    ran = cli(project, "world", "call", "dice", "roll", env=world.listen().environment | variables)
    assert (ran.returncode, proxied, len(rows(world, "dice", "rolls"))) == (0, [], 1)
