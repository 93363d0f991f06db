"""An agent with Stripe's address and a live key written in. test_real_hosts.py runs this with no route out."""

import asyncio
import json
import shutil
import sys
from importlib.resources import files
from pathlib import Path

import clients
import httpx
import pytest
from outside import StandIn, assert_offline, certificate
from projects import project, refunds, trial
from support import NODE_MODULES, Project, require

from firedrill import run_drills

assert_offline()

URL = "https://api.stripe.com/v1/refunds"
BODY = "charge=ch_1041&amount=1"
COMMAND = f"""
import clients, json
print(json.dumps([send({URL!r}, {BODY!r}) for send in clients.CLIENTS.values()]))
"""
MODULE = f"""
import Stripe from "stripe";
const stripe = new Stripe({clients.KEY!r}, {{telemetry: false}});
export default () => stripe.refunds.create({{charge: "ch_1041", amount: 1}}).then(() => [200]);
"""


def with_stripe(url, body):
    import stripe

    stripe.StripeClient(clients.KEY).v1.refunds.create({"charge": "ch_1041", "amount": 1})
    return 200


def with_async_stripe(url, body):
    import stripe

    asyncio.run(stripe.StripeClient(clients.KEY).v1.refunds.create_async({"charge": "ch_1041", "amount": 1}))
    return 200


@pytest.fixture(scope="module", autouse=True)
def production(tmp_path_factory):
    tls = certificate(tmp_path_factory.mktemp("tls"), "api.stripe.com")
    with StandIn(443, tls=tls).running() as stand_in:
        assert clients.subprocess.run(["curl", "-s", "--cacert", tls[0], URL]).returncode == 0  # it can be reached
        stand_in.connections = 0
        yield stand_in


@pytest.fixture(params=[["slack", "stripe"], ["slack"]], ids=["selected", "not-selected"])
def check(request, tmp_path, production):
    """Runs an agent that makes `count` refunds, in a drill that says that nothing may change."""
    tools = request.param
    starters = [json.loads(files(f"firedrill.library.{tool}").joinpath("starter.json").read_text()) for tool in tools]
    start = {"virtualTimeUs": starters[-1]["virtualTimeUs"], "state": [row for s in starters for row in s["state"]]}
    project = Project(tmp_path).start(*(f"{tool}.*" for tool in tools), config={"toolPackages": tools}, **start)
    project.drill({"id": "same", "kind": "state.unchanged"}, allowIdle=True)
    project.files({"agent.py": COMMAND, "agent.mjs": MODULE})
    shutil.copy(clients.__file__, tmp_path)
    (tmp_path / "node_modules").symlink_to(NODE_MODULES)

    def run(agent=None, count=1, **target):
        ended = run_drills(project.target(timeoutMs=120_000, **target).root, agent=agent).drills[0].trials[0]
        result = ended.result.interactions[0].target_result
        if "stripe" in tools:
            assert (ended.verdict, result.error, result.output) == ("failed", None, [200] * count)
            assert len(ended.world.rows("stripe.refunds", amount=1)) == count
        else:
            assert ended.verdict == "inconclusive"
            assert 'allowHosts: ["api.stripe.com"]' in ended.result.doubts[0].message
            sent = [(one.method, one.url, sorted(one.body.split("&"))) for one in ended.world.requests()]
            assert sent == [("POST", URL, sorted(BODY.split("&")))] * count
        assert production.connections == 0
        saved = [path for path in Path(tmp_path, ".firedrill").rglob("*") if path.is_file()]
        assert not [path for path in saved if clients.KEY.encode() in path.read_bytes()]

    return run


@pytest.mark.parametrize("send", [*clients.CLIENTS.values(), with_stripe, with_async_stripe])
def test_an_agent_in_process(check, send):
    check(lambda request: [send(URL, BODY)])


def test_a_python_command(check):
    check(
        count=len(clients.CLIENTS), kind="command", bindings=["http"], executable=sys.executable, arguments=["agent.py"]
    )


def test_a_shell_command_with_a_program_that_reads_its_roots_at_once(check):
    script = (
        f"wget -qO /dev/null --header 'authorization: Bearer {clients.KEY}' --post-data '{BODY}' {URL} && echo [200]"
    )
    Path(script_file := "refund.sh").write_text(script)
    check(kind="command", bindings=["http"], executable="sh", arguments=[str(Path(script_file).resolve())])


def test_a_javascript_module(check):
    require((NODE_MODULES / "stripe").exists(), f"stripe-node in {NODE_MODULES}")
    check(kind="module", module="agent.mjs")


@pytest.mark.parametrize(
    ("name", "seen"),
    [(None, ("203.0.113.7", "https://203.0.113.7/x")), ("crm.test", ("crm.test", "https://crm.test/x"))],
)
def test_an_address_is_stopped_under_the_name_that_it_was_looked_up_for(tmp_path, name, seen):
    def agent(request):
        httpx.Client().get("https://203.0.113.7/x", extensions={"sni_hostname": name})

    ended = trial(project(tmp_path, refunds(0), allowIdle=True), agent)
    assert [(sent.host, sent.url) for sent in ended.world.requests()] == [seen]
