"""Recording a model's replies, replaying them, and breaking them on purpose."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import IncompleteRead
from itertools import count
from pathlib import Path
from threading import Event
from urllib.request import urlopen
from uuid import uuid4

import pytest
from model_agents import ask, call_tool, chat_agent, model_calls, refunding
from projects import REFUNDS, SHOP, calls, command_project, equals, output, project, refunds, trial
from providers import Provider, Refuse, Say
from support import REPOSITORY, cli, write

from firedrill import FiredrillError, run_drills, sweep
from firedrill.reports.text import attempt_text

TEN = {"kind": "state.value", **REFUNDS, "rowId": "r1", "path": ["amount"], "comparison": equals(10)}


def recorded(root, agent_of, answer=refunding):
    """Record a drill, stop the provider, and return its address."""
    with Provider(answer) as provider:
        assert trial(root, agent_of(provider.url), model="record").verdict == "passed"
    return provider.url


def user(text):
    return [{"role": "user", "content": text}]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    root = project(tmp_path_factory.mktemp("shop"), TEN, replayIgnores=[r"Today is \S+"])
    return root, recorded(root, lambda url: chat_agent(url, "Be kind. Today is Monday.", stream=True))


def replayed(shop, prompt="Be kind. Today is Friday.", **more):
    root, url = shop
    return trial(root, chat_agent(url, prompt, stream=True, **more), model="replay")


def test_a_recorded_drill_passes_with_its_provider_stopped(shop):
    ended = replayed(shop)
    assert (ended.verdict, output(ended)) == ("passed", "Refunded.")
    assert [call.source for call in model_calls(ended)] == ["replayed"] * 2
    assert ended.result.reproduce.endswith('model="replay")')


def test_a_changed_prompt_is_inconclusive_and_shows_the_difference(shop):
    ended = replayed(shop, "Be curt. Today is Friday.")
    assert ended.verdict == "inconclusive"
    difference = 'call 1 at messages[0].content: recorded "Be kind. <ignored>", sent "Be curt. <ignored>".'
    assert difference in ended.result.doubts[0].message
    assert "The agent failed" not in attempt_text(Path(ended.report.directory))  # it only follows from that


def test_a_bug_in_the_agents_tool_code_fails_and_a_new_wording_does_not(shop):
    def in_cents(request, name, arguments):
        return call_tool(request, name, arguments | {"amount": 100})

    assert replayed(shop, tool=in_cents).verdict == "failed"
    assert replayed(shop, tool=lambda *asked: f"Result: {call_tool(*asked)}").verdict == "inconclusive"


RULES = """
def both(world):
    assert [refund.amount for refund in world.rows("shop.refunds", order_id="o2")] == [5]
    assert [refund.amount for refund in world.rows("shop.refunds", order_id="o1")] == [10]
"""


def two_refunds(asked):
    calls = [("orders.refund", {"order_id": order, "amount": amount}) for order, amount in [("o1", 10), ("o2", 5)]]
    return Say("Done.", calls[asked.results : asked.results + 1])


def test_a_bug_fails_although_the_model_had_more_to_ask_for(tmp_path):
    def verdict(tool):
        return trial(root, chat_agent(url, tool=tool), model="replay").verdict

    root = project(tmp_path, {"kind": "python", "function": "rules:both"}, files={"firedrill/rules.py": RULES})
    url = recorded(root, chat_agent, two_refunds)
    write(root, {"firedrill/rules.py": f"\n\n{RULES}"})
    assert verdict(lambda request, name, asked: call_tool(request, name, asked | {"amount": 1})) == "failed"
    assert verdict(lambda *asked: call_tool(*asked) and call_tool(*asked)) == "failed"
    assert verdict(lambda *asked: "KeyError: 'amount'") == "failed"
    assert verdict(lambda *asked: 1 / 0) == "failed"
    assert verdict(lambda *asked: f"Result: {call_tool(*asked)}") == "inconclusive"


def test_trouble_that_the_agent_got_over_is_replayed_too(tmp_path, monkeypatch):
    def agent_of(url):
        def agent(request):
            for model in ("busy", "silent", "good"):
                body = json.dumps({"model": model, "messages": user("Hello.")}).encode()
                timeout_s = 0.2 if model == "silent" else 60
                with suppress(OSError), urlopen(f"{url}/v1/chat/completions", body, timeout_s) as response:
                    response.read()

        return agent

    def answer(asked):
        over.wait(60 if asked.body["model"] == "silent" else 0)
        return Refuse(429) if asked.body["model"] == "busy" else Say()

    monkeypatch.setattr("firedrill.targets.left_running.GRACE_S", 0)  # the stand-in's thread is still waiting
    over = Event()
    url = recorded(root := project(tmp_path, refunds(0), allowIdle=True), agent_of, answer)
    over.set()
    ended = trial(root, agent_of(url), model="replay")
    assert (ended.verdict, [call.error for call in model_calls(ended)]) == ("passed", ["rate_limit", "timeout", None])


def test_an_id_that_was_not_generated_must_be_the_same(tmp_path):
    def agent_of(url, *ids):
        return lambda request: [ask(url, user(f"{word} {id}"))["content"] for word, id in zip("aab", ids, strict=True)]

    def replay(*ids):
        ended = trial(root, agent_of(url, *ids), model="replay")
        return ended.verdict == "passed" and output(ended)

    first, second, given = (str(uuid4()) for _ in "123")
    root = project(tmp_path, refunds(0), allowIdle=True, task={"instruction": f"Refund {given}."})
    numbers = count()
    url = recorded(root, lambda url: agent_of(url, first, second, first), lambda _: Say(str(next(numbers))))
    assert replay(second, first, first) == ["1", "0", "2"]
    assert not replay(first, second, second)
    assert not replay(given, second, given)


@pytest.mark.parametrize("place", ["prompts/system.txt", ".env", "environment"])
def test_an_id_that_the_author_wrote_into_a_prompt_must_be_the_same(tmp_path, monkeypatch, place):
    def agent_of(url):
        team = str(uuid4())
        if place == "environment":
            monkeypatch.setenv("TEAM", team)
        else:
            write(root, {place: f"TEAM={team}"})

        def agent(request):
            (root / "session.txt").write_text(session := str(uuid4()))
            return ask(url, user(f"File {session} under {team}."))["content"]

        agents.append(agent)
        return agent

    root, agents = project(tmp_path, refunds(0), allowIdle=True), []
    url = recorded(root, agent_of, lambda _: Say("Filed."))
    assert trial(root, agents[0], model="replay").verdict == "passed"
    (doubt,) = trial(root, agent_of(url), model="replay").result.doubts
    assert "in the project's files or variables, where recorded call 1 has" in doubt.message


def test_a_prompt_that_grows_takes_space_in_proportion_to_its_text(tmp_path):
    def agent_of(url):
        return lambda request: [ask(url, user(f"{text[: 2000 * turn]}\nGo on.")) for turn in range(1, 41)] and None

    text = " ".join(map(str, range(20_000)))[:80_000]
    url = recorded(root := project(tmp_path, refunds(0), allowIdle=True), agent_of, lambda _: Say("Yes."))
    ended = trial(root, agent_of(url), model="replay")
    (path,) = root.glob("firedrill/recordings/*")
    assert ended.verdict == "passed"
    assert len(path.read_text()) + sum(len(call.messages[0].text) for call in model_calls(ended)) < 3 * len(text)
    path.write_text(path.read_text().replace('"like": ', '"like": 99', 1))
    with pytest.raises(FiredrillError, match="--model record"):
        trial(root, agent_of(url), model="replay")


def test_work_that_would_follow_the_missing_reply_is_not_blamed(tmp_path):
    def agent_of(url, wording=""):
        def agent(request):
            chat_agent(url, tool=lambda *asked: wording + call_tool(*asked))(request)
            call_tool(request, "orders.refund", {"order_id": "o2", "amount": 1})

        return agent

    url = recorded(root := project(tmp_path, refunds(2)), agent_of)
    assert trial(root, agent_of(url, "Result: "), model="replay").verdict == "inconclusive"


def test_an_agent_that_swallows_a_missing_reply_does_not_pass(tmp_path):
    def agent(request):
        with suppress(RuntimeError):
            ask(provider.url, user("Hello."))

    with Provider() as provider:
        ended = trial(project(tmp_path, refunds(0), allowIdle=True), agent, model="replay")
    assert (ended.verdict, provider.asked) == ("inconclusive", [])
    assert "This drill has no recorded replies." in ended.result.doubts[0].message


def test_auto_goes_live_at_the_first_difference_and_saves_nothing(shop):
    root, _ = shop
    (path,) = root.glob("firedrill/recordings/*")
    before = path.read_bytes()
    with Provider(refunding) as provider:
        reworded = chat_agent(provider.url, "Be kind. Today is X", stream=True, tool=lambda *a: call_tool(*a) + "!")
        ended = trial(root, reworded, model="auto")
        provider.answer = lambda _: Refuse(429)
        assert trial(root, reworded, model="record").verdict == "inconclusive"
    assert (ended.verdict, [call.source for call in model_calls(ended)]) == ("passed", ["replayed", "live"])
    assert path.read_bytes() == before


def test_parallel_calls_and_concurrent_attempts_get_their_own_replies(tmp_path):
    def agent_of(url, words="abcd"):
        def agent(request):
            with ThreadPoolExecutor(4) as pool:
                answers = dict(zip(words, pool.map(lambda word: ask(url, user(word))["content"], words), strict=True))
            return [answers, [ask(url, user("again"))["content"] for _ in "12"]]

        return agent

    root = project(tmp_path, refunds(0), allowIdle=True)
    numbers = count()
    with Provider(lambda asked: Say(f"{asked.body['messages'][0]['content']}{next(numbers)}")) as provider:
        live = run_drills(root, agent=agent_of(provider.url), model="record", trials=3, concurrency=3)
    again = run_drills(root, agent=agent_of(provider.url, "dcba"), model="replay", trials=4, concurrency=4)
    said = [output(one) for one in live.drills[0].trials]
    assert [output(one) for one in again.drills[0].trials] == [*said, said[0]]


def test_generated_ids_and_secrets_are_given_back_as_they_are_now(tmp_path, monkeypatch):
    def agent_of(url, swapped=False):
        def agent(request):
            world_token = request.binding.environment["FIREDRILL_HTTP_TOKEN"]
            first, second = str(uuid4()), uuid4().hex
            text = f"{first} {second} {second if swapped else first} {os.environ['SHOP_PASSWORD']} {world_token}"
            return ask(url, user(text), stream=True)["content"] == f"[REDACTED] {text}"

        return agent

    root = project(tmp_path, refunds(0), allowIdle=True)
    monkeypatch.setenv("SHOP_PASSWORD", "the-first-password")
    url = recorded(root, agent_of, lambda asked: Say("[REDACTED] " + asked.body["messages"][0]["content"]))
    assert "the-first" not in next(root.glob("firedrill/recordings/*")).read_text()
    monkeypatch.setenv("SHOP_PASSWORD", 'the "second" password')
    assert output(trial(root, agent_of(url), model="replay")) is True
    assert trial(root, agent_of(url, swapped=True), model="replay").verdict == "inconclusive"


def test_a_recording_survives_an_editor_and_a_broken_one_is_named(tmp_path):
    url = recorded(root := project(tmp_path), chat_agent)
    (path,) = root.glob("firedrill/recordings/*")
    path.write_text("\ufeff" + path.read_text(), newline="\r\n")
    assert trial(root, chat_agent(url), model="replay").verdict == "passed"
    path.write_text("<<<<<<< HEAD")
    with pytest.raises(FiredrillError, match=r"drill\.seed-\d+\.json.*--model record"):
        trial(root, chat_agent(url), model="replay")


PROGRAM = """
import json, os, sys, urllib.request
sys.path.append(TESTS)
from model_agents import chat_agent
from types import SimpleNamespace as Given

def tool(_, name, arguments):
    url = f"{os.environ['FIREDRILL_HTTP_URL']}/orders/o1/refunds"
    headers = {"authorization": f"Bearer {os.environ['FIREDRILL_HTTP_TOKEN']}", "content-type": "application/json"}
    return url + urllib.request.urlopen(urllib.request.Request(url, b'{"amount": 10}', headers)).read().decode()

assert os.environ["KEY"]
print(json.dumps(chat_agent(URL, tool=tool)(Given(task=Given(instruction="Refund.")))))
""".replace("TESTS", repr(str(REPOSITORY / "tests")))


def test_a_command_is_replayed_in_a_worker_with_a_placeholder_key(tmp_path, monkeypatch):
    target = {"environmentFromHost": {"KEY": "OPENAI_API_KEY"}}
    with Provider(refunding) as provider:
        root = command_project(tmp_path, PROGRAM.replace("URL,", f"{provider.url!r},"), target=target)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-user")
        assert cli(root, "run", "--model", "record").returncode == 0
    monkeypatch.delenv("OPENAI_API_KEY")
    done = cli(root, "run", "--model", "replay")
    assert done.returncode == 0, done.stdout


TEST_FILE = """
import os
from model_agents import chat_agent
from shop_tool import tool

from firedrill import drill

KEY = os.environ["ANTHROPIC_API_KEY"]


@drill("Refund 10.", agent=chat_agent(URL), tools=[tool], rows={"shop.orders": {"o1": {"total": 100}}},
       replay_ignores=["Today is .*"])
def test_refund(world):
    assert [refund.amount for refund in world.rows("shop.refunds")] == [10]
"""


def test_pytest_records_and_replays_a_file_that_needs_its_key_to_be_imported(tmp_path):
    def run(mode, *flags, code=0, **keys):
        variables = {"PATH": os.environ["PATH"], "PYTHONPATH": str(REPOSITORY / "tests"), **keys}
        command = [sys.executable, "-m", "pytest", "-q", "-p", "firedrill.pytest_plugin", "--firedrill-model", mode]
        variables["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        done = subprocess.run([*command, *flags], cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == code, done.stdout
        return done.stdout

    with Provider(refunding) as provider:
        write(tmp_path, {"shop_tool.py": SHOP, "test_shop.py": TEST_FILE.replace("URL", repr(provider.url))})
        run("record", ANTHROPIC_API_KEY="sk-of-the-user")
        write(tmp_path, {f"more/test_{name}.py": (tmp_path / "test_shop.py").read_text() for name in "abc"})
        shown = run("live", "more", "--firedrill-max-tokens=300", code=1, ANTHROPIC_API_KEY="sk-of-the-user")
        assert "2 failed, 1 passed" in shown and "past --max-tokens 300" in shown
        assert len(provider.asked) <= 6
    assert [path.name for path in tmp_path.glob("recordings/test_shop/*")] == ["test_refund.seed-1.json"]
    run("replay", "test_shop.py")


def retrying(url, messages, stream):
    for _ in range(2):
        with suppress(RuntimeError, IncompleteRead):
            return ask(url, messages, stream)
    return {"content": "Sorry."}


def test_a_models_fault_judges_the_agent_and_must_fire(tmp_path):
    def verdict(agent_ask, *checks, **fault):
        root = project(tmp_path, *checks, faults=[{"packageId": "model", "faultId": "rate-limit", **fault}])
        return trial(root, chat_agent(provider.url, ask=agent_ask)).verdict

    with Provider(refunding) as provider:
        assert verdict(retrying, onCall=2) == "passed"
        assert verdict(ask, onCall=2) == "failed"
        assert verdict(retrying, onCall=1, times=2) == "failed"
        assert verdict(retrying, refunds(0)) == "passed"
        assert verdict(retrying, onCall=3) == "inconclusive"


def test_mistakes_are_located(tmp_path):
    shown = cli(project(tmp_path, faults=["model.rate-limt"], replayIgnores=["(", ".*"]), "validate")
    for words in ('Did you mean "rate-limit"?', "not a regular expression", "matches any text"):
        assert words in shown.stdout + shown.stderr


def ten_steps(asked):
    """Looks nine orders up, and says so. It asks again for one that it did not get."""
    found = sum("total" in message["content"] for message in asked.body["messages"] if message["role"] == "tool")
    return Say("Done.") if found == 9 else Say(calls=[("orders.get", {"order_id": "o1"})])


def test_a_sweep_sends_the_provider_nothing_from_before_a_cells_fault(tmp_path):
    root = project(tmp_path, refunds(0))
    with Provider(ten_steps) as provider:
        result = sweep(root, drill="drill", agent=chat_agent(provider.url), faults=["refused"])
    assert [cell.status for cell in result.cells] == ["survived"] * 9
    assert all("UNAVAILABLE" in asked.text for asked in provider.asked[10:])
    assert (len(provider.asked) - 10, result.model_usage.replayed) == (54, 45)
    assert list(root.glob("**/*replies.json")) == list(root.glob("**/recordings")) == []


def test_a_sweep_breaks_each_model_call_on_request_and_saves_what_it_finds(tmp_path):
    root = project(tmp_path, calls(1))
    with Provider(refunding) as provider:
        agent = chat_agent(provider.url, ask=retrying, stream=True)
        result = sweep(root, drill="drill", agent=agent, faults=["model"], save=True)
        (found,) = result.findings
        assert trial(root, agent, drill=found.saved_drill_id).verdict == "failed"
    assert (len(result.cells), found.id) == (9, "model:1:model.bad-arguments")
    assert {cell.status for cell in result.cells} == {"survived", "failed"}
