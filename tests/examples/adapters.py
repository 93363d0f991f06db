"""Runs beside the frameworks, in a folder with the files of docs/recipes/training.md."""

import inspect
import json
import pickle
import runpy
import sys
from types import SimpleNamespace

import pytest
from inspect_ai import eval
from inspect_ai.agent import react
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from transformers.utils.chat_template_utils import get_json_schema

from firedrill import Environment, drill
from firedrill.adapters.inspect_ai import drill_task, drill_tools
from firedrill.adapters.trl import environment_factory
from firedrill.tools.loading import built_in_names

REFUND = {"charge": "ch_1041", "amount": 1500}
SURE = {"max_turns": 3, "replies": [{"when": {"operator": "contains", "value": "sure?"}, "say": "Yes."}]}


@drill("Refund $15.", tools=built_in_names(), user=SURE, agent=["false"])
def asks_first(world):
    assert [call.interaction_id for call in world.calls("stripe.refunds.create")] == ["turn-2"]


def evaluated(task, *script):
    """Return the one sample of a task, for a model that says each text and makes each refund of the script."""
    outputs = [
        ModelOutput.from_content("mock", step)
        if isinstance(step, str)
        else ModelOutput.for_tool_call("mock", "stripe_refunds_create", step)
        for step in script
    ]
    for output in outputs:
        output.usage = ModelUsage()  # or it would fetch a tokenizer to count with
    [log] = eval(task, model=get_model("mockllm/model", custom_outputs=outputs), display="none")
    assert log.status == "success", log.error
    return log.samples[0].scores["verdict"]


def test_inspect_scores_by_the_world():
    task = runpy.run_path("evaluation.py")["refunds"]
    assert evaluated(task(), REFUND, "Done.").value == "C"
    twice = evaluated(task(), REFUND, REFUND, "Done.")
    assert (twice.value, "[1500, 1500]" in twice.explanation) == ("I", True)
    cut_off = evaluated(drill_task(Environment("refunds.py"), message_limit=3), REFUND, "Done.")
    assert (cut_off.value, "limit" in cut_off.explanation) == ("I", True)


def test_inspect_takes_an_agent_only_if_it_has_the_tools():
    environment = Environment("refunds.py")
    agent = react(tools=[drill_tools()], submit=False)
    assert evaluated(drill_task(environment, solver=agent, scorer=includes()), REFUND, "Done.").value == "C"
    with pytest.raises(AssertionError, match="none of the drill's tools"):
        evaluated(drill_task(environment, solver=react(submit=False)), "Done.")


def test_inspect_holds_a_conversation_with_every_built_in_tool():
    score = evaluated(drill_task(Environment([asks_first]), save=True), "Are you sure?", REFUND, "Done.")
    assert score.value == "C"
    assert score.metadata["report"].endswith("index.html")


def tools_of(instance):
    """Find the tools as GRPOTrainer does."""
    names = [name for name, _ in inspect.getmembers(type(instance), inspect.isfunction)]
    methods = [getattr(instance, name) for name in names if name not in ("reset", "get_reward") and name[0] != "_"]
    return {method.__name__: method for method in methods}


def test_trl_reuses_an_instance_and_reads_every_tool():
    instance = pickle.loads(pickle.dumps(environment_factory(Environment([asks_first]))))()
    tools = tools_of(instance)
    schemas = {name: get_json_schema(tool)["function"] for name, tool in tools.items()}
    assert schemas["stripe_refunds_create"]["parameters"]["properties"]["amount"]["type"] == "integer"
    assert all(name == schema["name"] and schema["description"] for name, schema in schemas.items())
    rewards = []
    for asks in (True, False, True):
        assert instance.reset(drill="asks_first", seed=1, prompt=[]) == "Refund $15."
        if asks:
            assert tools["reply_to_user"](message="Are you sure?") == "Yes."
        assert json.loads(tools["stripe_refunds_create"](**REFUND))["amount"] == 1500
        rewards.append(instance.get_reward())
    assert rewards == [1.0, 0.0, 1.0]
    instance.reset()
    assert json.loads(tools["stripe_refunds_create"](self=1))["status"] != "ok"
    assert tools["reply_to_user"](message="Bye.") == tools["reply_to_user"](message="Bye.")


def test_the_page_on_trl():
    page = runpy.run_path("training.py")
    instance = page["factory"]()
    assert "refund $15" in instance.reset(**page["rows"][5])
    assert instance.get_reward() == 0.0


def test_gepa_learns_from_the_feedback(monkeypatch, capsys):
    def run_agent(prompt, task, tools):
        for _ in range(1 if "never retry" in prompt else 2):
            tools["stripe_refunds_create"](**REFUND)
        return "Done."

    def reflection_model(request):
        return "```\nnever retry\n```" if "committed, reply lost" in str(request) else "```\ntry harder\n```"

    monkeypatch.setitem(sys.modules, "support", SimpleNamespace(run_agent=run_agent, reflection_model=reflection_model))
    runpy.run_path("optimise.py")
    assert capsys.readouterr().out.endswith("never retry\n")
