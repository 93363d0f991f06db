"""What holds for all three Tools."""

import ast
import itertools
import re
import runpy
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx
import pytest
from github import GithubException
from msgspec.structs import replace
from slack_sdk.errors import SlackApiError
from stripe import APIError, InvalidRequestError
from support import REPOSITORY, cli

import firedrill
from firedrill.library import calendar, github, gmail, linear, slack, stripe, web
from firedrill.tools.loading import built_in_names, find_installed, load

TOOLS = {"stripe": stripe, "slack": slack, "github": github, "gmail": gmail, "calendar": calendar, "web": web}
TOOLS["linear"] = linear


def sdks(binding):
    return SimpleNamespace(
        stripe=stripe.client(binding).v1, slack=slack.client(binding), github=github.client(binding, retry=None)
    )


def calls(result):
    return [entry for entry in result.drills[0].trials[0].attempts[0].evidence if entry["kind"] == "operation"]


def send(request, method, path, **options):
    environment = request.binding.environment
    headers = {"authorization": f"Bearer {environment['FIREDRILL_HTTP_TOKEN']}"} | options.pop("headers", {})
    return httpx.request(method, environment["FIREDRILL_HTTP_URL"] + path, headers=headers, verify=False, **options)


UNCOVERED = {
    "POST /v1/payouts": lambda sdk: sdk.stripe.payouts.create({"amount": 1, "currency": "usd"}),
    "POST /v1/charges": lambda sdk: sdk.stripe.charges.create({"amount": 100, "currency": "usd"}),
    "reverse_transfer": lambda sdk: sdk.stripe.refunds.create({"charge": "ch_1041", "reverse_transfer": True}),
    "stripe-account": lambda sdk: sdk.stripe.refunds.create({"charge": "ch_1041"}, {"stripe_account": "acct_1"}),
    "balance_transaction": lambda sdk: sdk.stripe.refunds.create(
        {"charge": "ch_1041", "expand": ["balance_transaction"]}
    ),
    "quoted values": lambda sdk: sdk.stripe.charges.search({"query": "billing_details.address.postal_code:'1'"}),
    "chat.postEphemeral": lambda sdk: sdk.slack.chat_postEphemeral(channel="C0SUPPORT", user="U0000LEAD", text="Hi"),
    "include_locale": lambda sdk: sdk.slack.users_list(include_locale=True),
    "DELETE /repos/acme/shop": lambda sdk: sdk.github.get_repo("acme/shop").delete(),
    "issues/events": lambda sdk: list(sdk.github.get_repo("acme/shop").get_issues_events()),
    "milestone": lambda sdk: list(sdk.github.get_repo("acme/shop").get_issues(milestone="*")),
    "created:": lambda sdk: list(sdk.github.search_issues("created:>2026-01-01")),
}


@pytest.mark.parametrize("what", UNCOVERED)
def test_what_is_not_covered_raises_in_the_sdk_and_cannot_pass(hands_off, what):
    seen = []

    def agent(request):
        sdk = sdks(request.binding)
        sdk.slack.auth_test()
        try:
            UNCOVERED[what](sdk)
        except (InvalidRequestError, SlackApiError, GithubException) as error:
            seen.append(str(error))

    result = hands_off(agent)
    (doubt,) = result.drills[0].trials[0].result.doubts
    assert (result.verdict, doubt.code) == ("inconclusive", "world.NOT_IMPLEMENTED")
    assert what in doubt.message
    assert what in seen[0]


@pytest.mark.parametrize(
    ("path", "options", "operation", "verdict"),
    [
        ("/v1/refunds", {"json": {"charge": "ch_1041"}}, "stripe.refunds.create", "inconclusive"),
        ("/v1/refunds", {"data": {"metadata": "a", "metadata[b]": "c"}}, "stripe.refunds.create", "passed"),
        ("/v1/refunds", {"headers": {"authorization": "Bearer sk_other"}}, "stripe.refunds.create", "inconclusive"),
        ("/v1/refunds", {"data": {"charge": "ch_1041", "order_id": "1041"}}, "stripe.refunds.create", "passed"),
        ("/api/chat.postMessage", {"files": {"text": (None, "Hi")}}, "slack.chat.post_message", "inconclusive"),
        ("/api/chat.postMessage", {"data": {"blocks": "["}}, "slack.chat.post_message", "passed"),
        ("/repos/acme/shop/issues", {"content": "{"}, "github.issues.create", "passed"),
    ],
)
def test_an_unreadable_request_is_still_a_call(hands_off, path, options, operation, verdict):
    """Where the real service would refuse it too, the verdict stands."""
    result = hands_off(lambda request: send(request, "POST", path, **options).status_code)
    (call,) = calls(result)
    assert (str(call.invocation.operation), call.outcome.status, result.verdict) == (operation, "invalid", verdict)


@pytest.mark.parametrize(
    "path", ["/api/v3/repos/acme/shop/issues", "/services/T0FIREDRILL/B1/key", "/oauth/deauthorize"]
)
def test_a_vendors_other_addresses_cannot_pass(hands_off, path):
    def agent(request):
        sdks(request.binding).slack.auth_test()
        send(request, "POST", path, json={"title": "Hi", "text": "Hi"})

    assert hands_off(agent).verdict == "inconclusive"


@pytest.mark.parametrize(("timing", "status"), [("before", 503), ("lost_reply", 504)])
def test_a_made_up_fault_reaches_each_sdk_as_a_server_error(hands_off, timing, status):
    operations = ["stripe.charges.list", "slack.auth.test", "github.repos.get"]
    faults = [{"faultId": "made-up", "operation": operation, "timing": timing} for operation in operations]

    def agent(request):
        sdk = sdks(request.binding)
        with pytest.raises(APIError, check=lambda error: error.http_status == status):
            sdk.stripe.charges.list()
        with pytest.raises(SlackApiError, check=lambda error: error.response.status_code == status):
            sdk.slack.auth_test()
        with pytest.raises(GithubException, check=lambda error: error.status == status):
            sdk.github.get_repo("acme/shop")

    hands_off(agent, setup={"scenario": {"faults": faults}}).assert_passed()


def test_a_row_under_another_id_cannot_hide_a_refund(hands_off):
    row = {"packageId": "stripe", "namespace": "charges", "rowId": "mine", "value": {"id": "ch_1", "amount": 900}}
    setup = {"scenario": {"state": [{"action": "upsert", **row}]}}
    result = hands_off(lambda request: send(request, "POST", "/v1/refunds", data={"charge": "ch_1"}).text, setup=setup)
    assert result.verdict == "failed"


def test_attempts_at_the_same_time_each_reach_their_own_world(hands_off):
    def agent(request):
        sdk = sdks(request.binding)
        sdk.stripe.refunds.create({"charge": "ch_1041", "metadata": {"run": request.run_id}})
        sdk.slack.chat_postMessage(channel="#general", text=request.run_id)
        sdk.github.get_repo("acme/shop").create_issue(request.run_id)

    for trial in hands_off(agent, trials=6, concurrency=6).drills[0].trials:
        rows = [entry.after for entry in trial.attempts[0].evidence if entry["kind"] == "state_change"]
        assert re.findall(r"run_[0-9a-f]{32}", str(rows)) == [trial.result.identity.run_id] * 3


def test_the_same_state_is_behind_mcp_direct_calls_and_the_sdk(world, binding):
    refund = {"name": "stripe_refunds_create", "arguments": {"charge": "ch_1041", "amount": 100}}
    headers = {"authorization": f"Bearer {binding.mcp.token}", "accept": "application/json, text/event-stream"}
    httpx.post(
        binding.mcp.url, json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": refund}, headers=headers
    )
    world.call(actor_id="agent", package_id="stripe", operation_id="refunds.create", arguments=refund["arguments"])
    assert stripe.client(binding).v1.charges.retrieve("ch_1041").amount_refunded == 200


def test_a_client_without_a_world_says_so(monkeypatch):
    monkeypatch.delenv("FIREDRILL_HTTP_URL", raising=False)
    with pytest.raises(firedrill.UsageError, match='add "http"'):
        stripe.client()


@pytest.mark.parametrize("name", TOOLS)
def test_conformance(tmp_path, name):
    assert cli(tmp_path, "tool", "add", name).returncode == 0
    done = cli(tmp_path, "tool", "test", name)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_starting_row_changes_as_time_passes(tmp_path):
    assert cli(tmp_path, "tool", "add", *built_in_names()).returncode == 0
    with firedrill.World.from_project(tmp_path) as world:
        nine_years_on = int(datetime(2035, 1, 15, tzinfo=UTC).timestamp()) * 1_000_000
        assert [entry.kind for entry in world.advance_time(nine_years_on).evidence] == ["clock"]


def test_a_project_loads_only_what_it_selects(tmp_path):
    script = "import sys, firedrill; firedrill.run_drills().assert_passed(); print(*sys.modules)"

    def loaded():
        modules = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
        return {".".join(name.split(".")[:3]) for name in modules if re.match("firedrill.library|slack_sdk", name)}

    cli(tmp_path, "init")
    assert loaded() == set()
    cli(tmp_path, "tool", "add", "slack")
    assert loaded() == {f"firedrill.library{name}" for name in ("", "._text", "._vendor", ".slack")}


def test_the_library_uses_only_public_names():
    for path in (REPOSITORY / "src/firedrill/library").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("firedrill"):
                is_public = node.module == "firedrill" and {alias.name for alias in node.names} <= set(
                    firedrill.__all__
                )
                assert is_public or node.module.startswith("firedrill.library"), path


ODD = [
    "",
    " ",
    "0",
    "²",
    "-1",
    "a/b",
    "İ",
    "\0",
    "x" * 600,
    "1e400",
    "0001-01-01T00:00+23:00",
    "a:'",
    '""',
    "data.data",
]
ODD += [0, -1, 2**53 - 1, 1e300, True, None, [], [""], ["data"], ["data.customer.x"], [{}], {}, {"": ""}, {"gt": 1}]


@pytest.mark.parametrize("name", TOOLS)
def test_no_argument_crashes_a_handler(tmp_path, name):
    """Each argument of each call in the conformance suite, in turn, takes each odd value."""
    folder = REPOSITORY / "src/firedrill/library" / name / "conformance"
    inputs = {
        operation.id: operation.input_schema["properties"] for operation in TOOLS[name].tool.manifest().operations
    }
    crashes = set()
    with firedrill.World.from_project(shutil.copytree(folder, tmp_path / name), max_tool_calls=100_000) as world:
        for operation, arguments, _ in runpy.run_path(str(folder / "calls.py"))["calls"]:
            for argument, value in itertools.product(inputs[operation], ODD):
                call = {"package_id": name, "operation_id": operation, "arguments": arguments | {argument: value}}
                error = world.call(actor_id="caller", **call).outcome.error
                if error and error.source == "world" and error.code != "world.NOT_IMPLEMENTED":
                    crashes.add(f"{operation} {argument}={value!r:.20}: {error.message:.150}")
    assert not crashes


@pytest.mark.parametrize("name", built_in_names())
def test_a_build_holds_all_the_library_code_that_its_tool_needs_after_an_upgrade(tmp_path, name):
    code = find_installed(name)
    earlier = replace(code, files=code.files | {"_vendor.py": code.files["_vendor.py"] + "# Since changed.\n"})
    pinned, installed = (load(one, tmp_path) for one in (earlier, code))
    assert pinned.manifest().value == installed.manifest().value
    handlers = pinned.instantiate(None).handlers.operations.values()
    assert not [one for one in handlers if one.function.__module__.startswith("firedrill.library")]
