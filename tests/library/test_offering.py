"""Which operations an agent is shown."""

import httpx
import pytest
from providers import Provider, Refuse, Say
from support import Project, cli, write

from firedrill import World

DRILLS = """
from firedrill import drill

def agent(request):
    request.binding.world.invoke("stripe.customers.delete", {"id": "cus_ben"})
    return " ".join(function.__name__ for function in request.binding.tools)

@drill("Go.", agent=agent, tools=["stripe.refunds.*", "slack.chat.post_message", "stripe.refunds.list"])
def test_part(world):
    assert sorted(world.replies[0].split()) == [
        "slack_chat_post_message", *(f"stripe_refunds_{name}" for name in ("create", "list", "retrieve", "update"))
    ]
    assert world.row("stripe.customers", "cus_ben").deleted  # what is not offered is not hidden from checks

@drill("Go.", agent=agent, tools=["stripe"])
def test_not_other_drills_tools(world):
    assert {name.split("_")[0] for name in world.replies[0].split()} == {"stripe"}
    assert world.changes("slack.messages") == []

@drill("Go.", agent=agent, tools=["stripe", "slack", "github"])
def test_all(world):
    assert world.changes() == []
"""


def test_a_drill_offers_what_it_names_and_says_when_that_is_too_many(tmp_path):
    write(tmp_path, {"test_offer.py": DRILLS})
    shown = cli(tmp_path, "run", "test_offer.py").stdout
    assert "PASSED  test_part" in shown and "PASSED  test_not_other" in shown, shown
    assert shown.count("OpenAI takes at most 128") == 1


def test_a_misspelt_offer_is_an_error(tmp_path):
    misspelt = DRILLS.replace("refunds.*", "refund.*").replace("post_message", "post-message", 1)
    write(tmp_path, {"test_offer.py": misspelt})
    result = cli(tmp_path, "run", "test_offer.py")
    shown = result.stdout + result.stderr
    assert 'Did you mean "refunds.*"' in shown and 'Did you mean "chat.post_message"' in shown, shown
    assert shown.count("error FD") == 2


def test_every_listing_follows_the_actor(tmp_path):
    actors = [{"id": "few", "grants": ["slack.chat.*"], "offered": ["slack.reactions.*"]}, {"id": "ungranted"}]
    with World.from_project(Project(tmp_path).start(config={"toolPackages": ["slack"]}, actors=actors).root) as world:
        for actor, count in {"few": 3, "ungranted": 39}.items():
            names = world.listen(actor_id=actor).environment
            key = {"authorization": f"Bearer {names['FIREDRILL_HTTP_TOKEN']}"}
            (tool,) = httpx.get(f"{names['FIREDRILL_HTTP_URL']}/v1/tools", headers=key, verify=False).json()["tools"]
            asked = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
            listed = httpx.post(names["FIREDRILL_MCP_URL"], json=asked, headers=key, verify=False).json()["result"]
            assert len(tool["operations"]) == len(listed["tools"]) == count


TOO_MANY = "Invalid 'tools': array too long. Expected an array with maximum length 128, but got an array with length"


@pytest.mark.parametrize(
    ("answers", "crashes", "verdict"),
    [
        ([Refuse(400, TOO_MANY)], True, "inconclusive"),
        ([Refuse(400, "'tools' : maximum number of items is 128")], False, "inconclusive"),
        ([Refuse(400, TOO_MANY), Say("With fewer.")], False, "passed"),
        ([Refuse(400, "Invalid 'tools[3].function.name'.")], True, "failed"),
    ],
)
def test_the_agent_is_not_judged_when_its_model_refuses_so_many_operations(hands_off, answers, crashes, verdict):
    def agent(request):
        tools = [{"type": "function", "function": {"name": function.__name__}} for function in request.binding.tools]
        for seed in range(len(answers)):
            body = {"model": "m", "messages": [{"role": "user", "content": "Go."}], "tools": tools, "seed": seed}
            reply = httpx.post(f"{provider.url}/v1/chat/completions", json=body, verify=False)
        assert reply.is_success or not crashes

    with Provider(lambda asked: answers[asked.body["seed"]]) as provider:
        result = hands_off(agent)
    remedies = ["`offered`" in doubt.message for doubt in result.drills[0].trials[0].result.doubts]
    assert (result.verdict, remedies) == (verdict, [True] if verdict == "inconclusive" else [])
