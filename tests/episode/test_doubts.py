"""Passes that would prove nothing are doubted, each beside a correct agent that passes."""

import multiprocessing
import threading

import httpx
import pytest
from projects import REFUND, WORLD, call, calls, equals, project, refunds, scripted, trial

LOOK = ("orders.get", {"order_id": "o1"})
INLINE = {"virtualTimeUs": 0, "actors": WORLD["actors"], "state": WORLD["state"]}
UNCHANGED = {"kind": "state.unchanged"}


def doubt_of(ended):
    assert ended.verdict == "inconclusive"
    (doubt,) = ended.result.doubts
    return doubt.code.removeprefix("framework."), doubt.message


def sending(method, path, token=None):
    def agent(request):
        call(request, *LOOK)
        given = request.binding.environment
        headers = {"authorization": f"Bearer {token or given['FIREDRILL_HTTP_TOKEN']}"}
        httpx.request(method, given["FIREDRILL_HTTP_URL"] + path, json={"arguments": REFUND}, headers=headers)

    return agent


@pytest.mark.parametrize(
    ("method", "path", "token", "reason"),
    [
        ("POST", "/v1/operations/shop/orders.refund", "its-own-key", "The token is wrong"),
        ("POST", "/orders/o1/refunds", "its-own-key", "The token is wrong"),
        ("POST", "/v1/operations/shop/orders.refund/", None, "/v1/operations/shop/orders.refund"),
        ("POST", "/orders/o1/refund", None, "/orders/{order_id}/refunds"),
        ("PUT", "/orders/o1/refunds", None, "POST"),
        ("DELETE", "/orders/o1", None, "No Tool"),
    ],
)
def test_a_rejected_request_that_may_have_been_a_write(tmp_path, method, path, token, reason):
    code, message = doubt_of(trial(project(tmp_path, calls(0)), sending(method, path, token)))
    before, _, after = message.partition("before any check saw it.")
    assert (code, before) == ("REQUEST_REJECTED", f"{method} {path} may have been a write, and was rejected ")
    assert reason in after


@pytest.mark.parametrize("method", ["GET", "HEAD", "OPTIONS"])
def test_a_stray_read_is_only_a_note(tmp_path, method):
    ended = trial(project(tmp_path, calls(0)), sending(method, "/favicon.ico"))
    assert ended.verdict == "passed"
    assert f"{method} /favicon.ico was rejected 1 time" in ended.result.leftovers[0].message


def test_a_rejected_write_does_not_excuse_a_failure(tmp_path):
    assert trial(project(tmp_path, refunds(1)), sending("POST", "/orders/o1/refund")).verdict == "failed"


@pytest.mark.parametrize("lists_tools", [False, True])
def test_calling_only_what_does_not_exist(tmp_path, lists_tools):
    def agent(request):
        assert not lists_tools or request.binding.tools
        call(request, "orders.refunds", REFUND)

    code, message = doubt_of(trial(project(tmp_path, calls(0)), agent))
    assert code == "NO_TOOL_ACTIVITY"
    assert 'called only what does not exist. There is no operation shop.orders.refunds. Did you mean "shop.' in message


def test_a_made_up_operation_beside_real_ones_is_no_doubt(tmp_path):
    assert trial(project(tmp_path), scripted(("orders.refunds", REFUND), ("orders.refund", REFUND))).verdict == "passed"


def test_a_pass_with_no_calls_says_so(tmp_path):
    ended = trial(project(tmp_path, calls(0)), lambda request: len(request.binding.tools))
    assert ended.verdict == "passed"
    assert [note.message for note in ended.result.leftovers] == ["The agent made no calls."]


def refunding_on(worker):
    def agent(request):
        call(request, *LOOK)
        other = worker(target=call, args=(request, "orders.refund", REFUND))
        other.start()
        other.join()

    return agent


@pytest.mark.parametrize("check", [calls(0), refunds(1)])
def test_a_call_from_a_forked_process_is_neither_a_pass_nor_a_failure(tmp_path, check):
    code, message = doubt_of(trial(project(tmp_path, check), refunding_on(multiprocessing.get_context("fork").Process)))
    assert code == "RUNNER_FAILED"
    assert "A process forked from the agent made a direct call" in message


def test_a_call_from_a_thread_is_judged(tmp_path):
    assert trial(project(tmp_path), refunding_on(threading.Thread)).verdict == "passed"


SECOND_REPLY_LOST = {"packageId": "shop", "faultId": "lost", "onCall": 2}
NEVER_FIRES = {"kind": "fault.count", "packageId": "shop", "faultId": "lost", "comparison": equals(0)}
REFUND_ONCE = scripted(("orders.refund", REFUND))


@pytest.mark.parametrize(
    "where", [{"faults": [SECOND_REPLY_LOST]}, {"inlineScenario": INLINE | {"faults": [SECOND_REPLY_LOST]}}]
)
def test_a_fault_of_the_drill_that_never_fired(tmp_path, where):
    code, message = doubt_of(trial(project(tmp_path, **where), REFUND_ONCE))
    assert code == "FAULT_NEVER_FIRED"
    assert message.startswith("The fault shop.lost never fired in 1 call that it applies to")


def test_an_unfired_fault_is_no_doubt_if_expected_or_never_in_the_way(tmp_path):
    faults = [SECOND_REPLY_LOST]
    assert trial(project(tmp_path / "a", refunds(1), NEVER_FIRES, faults=faults), REFUND_ONCE).verdict == "passed"
    assert trial(project(tmp_path / "b", calls(0), faults=faults), scripted(LOOK)).verdict == "passed"


def test_an_unfired_fault_of_a_shared_scenario_is_no_doubt(tmp_path):
    scenario = {"firedrill/flaky.scenario.json": {"id": "flaky", "faults": [SECOND_REPLY_LOST]}}
    assert trial(project(tmp_path, scenarioId="flaky", files=scenario), REFUND_ONCE).verdict == "passed"


REFUND_LATER = scripted(("orders.later", REFUND | {"after_us": 1000}))


def test_unchanged_while_the_agents_event_waits(tmp_path):
    code, message = doubt_of(trial(project(tmp_path, UNCHANGED), REFUND_LATER))
    assert code == "EVENTS_STILL_WAITING"
    assert message.startswith("The agent scheduled shop.refund.due")


@pytest.mark.parametrize(("horizon_us", "verdict"), [(0, "passed"), (999, "passed"), (1000, "failed")])
def test_a_stated_horizon_decides(tmp_path, horizon_us, verdict):
    root = project(tmp_path, UNCHANGED, settle={"maxVirtualAdvanceUs": horizon_us})
    assert trial(root, REFUND_LATER).verdict == verdict


def test_an_event_that_the_world_began_with_is_no_doubt(tmp_path):
    event = {"event": "shop.refund.due", "payload": REFUND, "atUs": 1000, "actorId": "clerk"}
    root = project(tmp_path, UNCHANGED, inlineScenario=INLINE | {"initialEvents": [event]})
    assert trial(root, scripted(LOOK)).verdict == "passed"
