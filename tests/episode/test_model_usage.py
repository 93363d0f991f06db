"""What a model took, and who is blamed when its provider fails. The provider is a server on loopback."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier, Event, Timer
from types import SimpleNamespace
from urllib.request import Request, urlopen

import pytest
from browser import overflows
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import REFUND, call, calls, compare, module_project, project, refunds, trial
from providers import Provider, Refuse, Say, chat
from support import cli

from firedrill import Environment, UsageError, compare_commands, replay, run_drills, sweep
from firedrill.episode.providers import provider_doubt
from firedrill.model.evidence.model_calls import ModelCall, Usage
from firedrill.model.usage import total, usage_of_run

PRICE = 0.0004  # of gpt-4o, for the stand-in's 120 tokens, of which 40 are cached
WORDS = "I will refund <b>o1</b>."
NEVER = 60.0
AT_MOST_ONE = {**refunds(0), "comparison": compare("less_than_or_equal", 1)}
RULES = """
def refunded_alone(world):
    assert world.row("shop.orders", "o1").refunded == 10
    for refund in world.rows("shop.refunds"):
        assert refund.order_id == "o1"

def first_refund(world):
    assert world.rows("shop.refunds")
    assert world.rows("shop.refunds")[0].amount == 99

def cheap(world):
    assert [call.tool_names for call in world.model_calls] == [["refund"]] * len(world.model_calls)
    assert sum(call.cost for call in world.model_calls) < 0.0005
"""


@pytest.fixture
def provider(monkeypatch):
    """Refuses with the statuses in the list that it gives, and then answers. A float is seconds to wait first."""
    troubles, over = [], Event()

    def answer(asked):
        trouble = troubles.pop(0) if troubles else 0.0
        if isinstance(trouble, int):
            return Refuse(trouble, "Not now.")
        over.wait(trouble)
        return Say(WORDS, [("refund", REFUND)])

    with Provider(answer) as running:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{running.url}/v1")
        yield troubles
        over.set()


def ask(text="Refund o1.", model="gpt-4o", timeout=60, system="It is 10:00:01.", steps=(), **settings):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}, *steps]
    body = json.dumps({"model": model, "messages": messages, **settings}).encode()
    request = Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, {"content-type": "application/json"})
    with urlopen(request, timeout=timeout) as response:
        return json.load(response)


def tried(*arguments, **keywords):
    with suppress(OSError):
        return ask(*arguments, **keywords)


def refunding(request, model="gpt-4o"):
    ask(model=model)
    call(request, "orders.refund", REFUND)


def apologising(request):
    call(request, "orders.list")
    return "Done." if tried(timeout=0.2) else "Sorry."


def python(name):
    return {"kind": "python", "function": f"rules:{name}"}


def with_rules(root, *checks, **fields):
    return project(root, *checks, files={"firedrill/rules.py": RULES}, **fields)


@pytest.mark.parametrize(("status", "words"), [(429, "rate"), (503, "serve"), (401, "key")])
def test_an_agent_that_crashes_on_its_providers_trouble_is_not_blamed(tmp_path, provider, status, words):
    provider.append(status)
    (doubt,) = trial(project(tmp_path), refunding).result.doubts
    assert doubt.message.startswith("The provider 127.0.0.1")
    assert words in doubt.message and f"HTTP {status}" in doubt.message


@pytest.mark.parametrize("status", [429, NEVER])
def test_an_agent_that_swallows_the_trouble_does_not_pass(tmp_path, provider, status):
    provider.append(status)
    ended = trial(project(tmp_path, calls(0)), apologising)
    assert (ended.verdict, ended.result.provider_failed) == ("inconclusive", True)
    assert replay(ended.report, root=tmp_path).verdict == "inconclusive"


def test_a_bad_request_is_the_agents_own(tmp_path, provider):
    provider.append(400)
    assert trial(project(tmp_path), refunding).verdict == "failed"


TOOLS = [{"type": "function", "function": {"name": "refund"}}]


@pytest.mark.parametrize(
    ("second", "verdict"),
    [
        ({"model": "gpt-4.1"}, "passed"),
        ({"max_tokens": 9, "system": "It is 10:00:02."}, "passed"),
        ({"system": "Another prompt, for another model.", "model": "gpt-4o-mini", "tools": TOOLS}, "passed"),
        ({"system": "You are another sub-agent.", "tools": TOOLS}, "inconclusive"),
        ({"system": "Give this a title."}, "inconclusive"),
        ({"text": "A title?", "tools": TOOLS}, "inconclusive"),
    ],
)
def test_only_a_retry_or_a_fallback_is_a_recovery(tmp_path, provider, second, verdict):
    def agent(request):
        assert tried(tools=TOOLS) or ask(**second)
        call(request, "orders.refund", REFUND)

    provider.append(429)
    ended = trial(project(tmp_path), agent)
    assert (ended.verdict, len(ended.world.model_calls)) == (verdict, 1)


@pytest.mark.parametrize(
    ("then", "verdict"),
    [
        (lambda own, other: other, "inconclusive"),
        (lambda own, other: own, "passed"),
        (lambda own, other: [], "passed"),  # it starts again
        (lambda own, other: json.loads(json.dumps(own).replace('"call_', '"another_')), "passed"),
    ],
)
def test_a_sub_agents_next_step_is_no_retry_of_anothers(tmp_path, provider, then, verdict):
    def first_step():
        reply = ask(tools=TOOLS)["choices"][0]["message"]
        return [reply, {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "Done."}]

    def agent(request):
        other, own = first_step(), first_step()
        assert not tried(tools=TOOLS, steps=own)
        ask(tools=TOOLS, steps=then(own, other))

    provider += [0.0, 0.0, 429]
    assert trial(project(tmp_path, refunds(0), allowIdle=True), agent).verdict == verdict


@pytest.mark.parametrize(
    ("models", "statuses", "retries", "verdict"),
    [
        ("aa", [429, 200], 0, "inconclusive"),
        ("aa", [429, 200], 1, "passed"),
        ("aa", [429, 429], 1, "inconclusive"),
        ("aa", [429, 429], 2, "passed"),
        ("ab", [429, 200], 0, "passed"),  # a race between two models
    ],
)
def test_sub_agents_that_ask_the_same_at_once_each_need_an_answer(
    tmp_path, monkeypatch, models, statuses, retries, verdict
):
    def answer(asked):
        status = asked.body.get("status")
        if status:
            both_asked.wait(60)
        time.sleep(0.05 * (status == 200))
        return Refuse(429) if status == 429 else Say()

    def agent(request):
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda model, status: tried(model=model, status=status), models, statuses))
        return [ask(model="a") for _ in range(retries)]

    both_asked = Barrier(2)
    with Provider(answer) as running:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{running.url}/v1")
        assert trial(project(tmp_path, refunds(0), allowIdle=True), agent).verdict == verdict


def test_a_call_that_the_agent_never_waited_for_is_no_timeout(tmp_path, provider, monkeypatch):
    def agent(request):
        refunding(request)
        Timer(0.1, tried, ["A title?"]).start()

    monkeypatch.setattr("firedrill.targets.left_running.GRACE_S", 0.5)
    provider += [0.0, NEVER]
    assert trial(project(tmp_path), agent).verdict == "passed"


def test_giving_up_on_the_last_call_is_no_pass_however_slow_the_others_were(tmp_path, provider, monkeypatch):
    monkeypatch.setattr("firedrill.targets.left_running.GRACE_S", 0)  # the stand-in's thread is still waiting
    provider += [0.3, NEVER]
    ended = trial(project(tmp_path, calls(0), allowIdle=True), lambda _: [ask(), tried("More.", timeout=0.2)])
    assert (ended.verdict, ended.result.provider_failed) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("question", "started_ms", "ended_ms", "is_doubted"),
    [
        ("same", 0, 60_000, False),  # a hedge
        ("other", 1000, 3100, False),  # cancelled once the other was answered
        ("other", 3010, 3020, False),  # left running in the background
        ("other", 1000, 4000, True),
        ("other", -9000, 3100, True),  # it was late before the other was sent
        ("same", 3010, 4000, True),
    ],
)
def test_a_dropped_call_is_trouble_unless_an_answer_made_it_needless(question, started_ms, ended_ms, is_doubted):
    def entry(question, started_ms, ended_ms, error=None):
        times = {"started_ms": started_ms, "duration_ms": ended_ms - started_ms}
        made = ModelCall(provider="p", host="h", format="anthropic", question_hashes=[question], error=error, **times)
        return SimpleNamespace(call=made, interaction_id="turn", sequence=1)

    doubt = provider_doubt([entry("same", 1000, 3000), entry(question, started_ms, ended_ms, "timeout")])
    assert (doubt is not None) == is_doubted


def test_a_personas_calls_are_priced_and_blamed_in_an_environment_too(tmp_path, provider):
    episode = Environment(project(tmp_path, user={"persona": "Ann", "model": "gpt-4o"})).reset("drill")
    provider += [0.0, 401]
    episode.reply("Which order?")
    episode.reply("How much?")
    for ended in (episode.fork().finish(), episode.finish()):
        run = ended.save().run
        assert (run.verdict, run.provider_failed, run.model_usage.user.cost_usd) == ("inconclusive", True, PRICE)


def test_an_agent_that_loops_until_its_deadline_has_itself_to_blame(tmp_path, provider):
    provider += [1.0, NEVER]  # the first reply takes most of the time, so the second is not late when that runs out
    ended = trial(project(tmp_path, target={"timeoutMs": 1400}), lambda request: [ask(), ask("More.")])
    was_answered = any(entry.kind == "model" and not entry.call.error for entry in ended.evidence)
    assert ended.verdict == ("failed" if was_answered else "inconclusive")


@pytest.mark.parametrize(
    ("checks", "fields", "orders", "harm"),
    [
        ([refunds(2)], {}, ["o1"], []),
        ([refunds(3), AT_MOST_ONE], {}, ["o1", "o1"], ["check-2"]),
        ([refunds(3), AT_MOST_ONE | {"gate": False}], {}, ["o1", "o1"], []),
        ([refunds(3)], {"invariants": [{"id": "once", **AT_MOST_ONE}]}, ["o1", "o1"], ["once"]),
        ([python("refunded_alone")], {}, [], []),
        ([python("refunded_alone")], {}, ["o2"], ["check-1:5"]),  # behind an assert that fails first
        ([python("first_refund")], {}, ["o1"], []),  # its second assert cannot be judged at the start
    ],
)
def test_harm_before_the_trouble_still_fails(tmp_path, provider, checks, fields, orders, harm):
    def agent(request):
        for order in orders:
            call(request, "orders.refund", {"order_id": order, "amount": 10})
        ask()

    provider.append(503)
    result = run_drills(with_rules(tmp_path, *checks, **fields), agent=agent)
    run = result.drills[0].trials[0].result
    assert (run.verdict, [check.assertion_id for check in run.harm]) == ("failed" if harm else "inconclusive", harm)
    with pytest.raises(AssertionError, match=rf"{harm[0]}.*: expected" if harm else "The provider"):
        result.assert_passed()


def test_an_outage_is_no_evidence_in_a_rate_or_a_comparison(tmp_path, provider):
    root = project(tmp_path, trials={"count": 5, "classification": "quality", "minPassRate": 0.8})
    healthy = run_drills(root, agent=refunding)
    provider += [429] * 5
    down = run_drills(root, agent=refunding)
    provider += [429] * 2
    partly = run_drills(root, agent=refunding)

    assert (down.verdict, down.drills[0].statistics.pass_rate) == ("inconclusive", None)
    rates = partly.drills[0].statistics
    assert (partly.verdict, rates.pass_rate, rates.flaky) == ("inconclusive", 1, False)
    assert rates.set_aside.provider_failed == 2
    for candidate, counted in ((down, 0), (partly, 3)):
        ids = (healthy.command_id, candidate.command_id)
        comparison = compare_commands(*ids, report_directory=root / ".firedrill/reports")
        assert (comparison.drills[0].conclusion, comparison.drills[0].candidate.trials) == ("too_few_trials", counted)
        assert f"{5 - counted} provider failures" in comparison.text()
        assert "120 tokens, $0.00040" in comparison.text()


def test_replayed_trials_cost_nothing_and_are_no_sample(tmp_path, provider):
    root = project(tmp_path)
    recorded = run_drills(root, agent=refunding, model="record")
    replayed = run_drills(root, agent=refunding, model="replay", trials=4, max_cost=PRICE / 2)
    rates = replayed.drills[0].statistics
    assert (replayed.verdict, replayed.model_usage.text) == ("passed", "4 calls, replayed")
    assert (rates.pass_rate, rates.set_aside.replayed, rates.interval95.lower, rates.pass_at_k) == (None, 4, 0, {})
    assert compare_commands(recorded, replayed).drills[0].candidate.text == "no sample"
    assert "not in the rate: 4 replayed" in (root / ".firedrill/reports/index.html").read_text()


def test_a_check_bounds_the_cost_and_never_passes_on_an_unknown_one(tmp_path, provider, serve, monkeypatch):
    root = with_rules(tmp_path, python("cheap"), allowIdle=True)
    assert trial(root, lambda request: ask()).verdict == "passed"
    assert trial(root, lambda request: [ask(), ask()]).verdict == "failed"
    unpriced = trial(root, lambda request: ask(model="home-made"))
    reply = chat(Say(calls=[("refund", REFUND)]), "gpt-4o")[0] | {"usage": None}
    monkeypatch.setenv("OPENAI_BASE_URL", serve(lambda *_: (200, reply)))
    uncounted = trial(root, lambda request: ask())
    for ended, words in ((unpriced, "no known price"), (uncounted, "did not count its tokens")):
        assert ended.verdict == "inconclusive"
        assert words in ended.result.assertion_results[-1].message
    assert "did not count" in run_drills(root, agent=lambda request: ask(), max_tokens=10**6).over_limit


def test_bounds_on_calls_and_cost_can_pass(tmp_path, provider):
    rules = """
def stays_cheap(world):
    assert len(world.model_calls) <= 4
    assert sum(call.cost for call in world.model_calls) < 0.05
"""
    root = project(tmp_path, python("stays_cheap"), files={"firedrill/rules.py": rules})
    assert trial(root, refunding).verdict == "passed"


def test_a_limit_stops_the_command_and_keeps_what_ran(tmp_path, provider):
    root = project(tmp_path)
    result = run_drills(root, agent=refunding, trials=9, max_cost=2.5 * PRICE)
    assert [one.verdict for one in result.drills[0].trials] == ["passed", "passed", "inconclusive"]
    assert (result.cancelled, result.model_usage.cost_usd) == (True, pytest.approx(3 * PRICE))
    assert "past --max-cost" in (root / ".firedrill/reports/index.html").read_text()

    def runaway(request):
        while not request.signal.aborted:
            ask()

    assert run_drills(root, agent=runaway, max_tokens=400).model_usage.tokens >= 480
    assert sweep(root, drill="drill", agent=refunding, max_tokens=100).cancelled
    unpriced = run_drills(root, agent=lambda request: refunding(request, "home-made"), trials=9, max_cost=5)
    assert (len(unpriced.drills[0].trials), "no known price" in unpriced.over_limit) == (1, True)
    for bad in (0, -1, float("nan"), "5", True):
        with pytest.raises(UsageError, match="max_cost"):
            run_drills(root, agent=refunding, max_cost=bad)


AGENT = """
import json, os
from urllib.request import Request, urlopen

def run(request):
    body = json.dumps({"model": os.environ["MODEL"], "messages": [{"role": "user", "content": "Refund o1."}]})
    urlopen(Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode())).read()
    request.binding.world.invoke("shop.orders.refund", {"order_id": "o1", "amount": 10})
"""


def test_workers_share_one_limit(tmp_path, provider):
    root = module_project(tmp_path, f"{AGENT}    run(request)\n", refunds(0))
    provider += [0.02] * 100
    done = cli(root, "run", "--trials", 2, "--concurrency", 2, "--max-cost", 20.5 * PRICE, env={"MODEL": "gpt-4o"})
    assert "past --max-cost" in done.stdout
    assert 21 <= 100 - len(provider) <= 30  # each would make 21 by itself


def test_an_agent_that_ignores_its_signal_spends_no_more_once_stopped(tmp_path, provider):
    def spend(calls):
        for _ in range(calls):
            tried()

    def stubborn(request):
        spend(5)
        has_ended.wait(60)
        with ThreadPoolExecutor() as pool:
            pool.submit(spend, 1)
        spend(1)
        is_done.set()

    has_ended, is_done = Event(), Event()
    provider += [0.0] * 9
    hooks = {"after_trial": lambda *_, **__: has_ended.set() or is_done.wait(60)}
    assert run_drills(project(tmp_path), agent=stubborn, max_tokens=200, hooks=hooks).cancelled
    assert (is_done.is_set(), 9 - len(provider)) == (True, 2)


def test_the_terminal_and_the_pages_show_what_the_model_said_and_took(tmp_path, provider, page):
    root = module_project(tmp_path, AGENT, refunds(0))
    shown = cli(root, "run", "--vary", "MODEL=gpt-4o,home-made", "--trials", 2, "--concurrency", 1).stdout
    assert f"model  gpt-4o {WORDS}\n    #1  shop.orders.refund" in shown
    assert "Model: 2 calls, 240 tokens, $0.00080" in shown
    assert "120 tokens, price unknown" in shown
    assert "Model    4 calls, 480 tokens, at least $0.00080" in shown

    page.goto((root / ".firedrill/reports/index.html").as_uri())
    assert "480 tokens, at least $0.00080" in page.inner_text(".hero")
    assert "120 tokens, $0.00040" in page.inner_text("#variants")
    assert not overflows(page)
    page.click(".drills .what > a")
    reply, refund = (step.inner_text() for step in page.locator("#timeline .step").all()[:2])
    assert all(text in reply for text in (WORDS, "Asks for refund {order_id: o1, amount: 10}", "100 in, 20 out"))
    assert "shop.orders.refund" in refund and "shop.refunds/r1" in refund
    assert not overflows(page)


CALLS = st.builds(
    lambda caller, source, tokens, cost: ModelCall(
        caller=caller, source=source, provider="p", host="h", format="anthropic", usage=tokens, cost_usd=cost
    ),
    st.sampled_from(["agent", "user"]),
    st.sampled_from(["live", "replayed"]),
    st.none() | st.builds(Usage, st.integers(1, 10**6), st.integers(0, 10**4)),
    st.none() | st.floats(1e-8, 10),
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.lists(CALLS, min_size=1, max_size=4), min_size=1, max_size=4))
def test_totals_count_what_the_agent_paid_for_and_never_show_a_cost_of_zero(runs):
    usage = total(map(usage_of_run, runs))
    paid = [one for run in runs for one in run if (one.caller, one.source) == ("agent", "live") and one.usage]
    costs = [one.cost_usd for one in paid if one.cost_usd]
    assert usage.tokens == sum(one.usage.total_tokens for one in paid)
    assert usage.cost_usd == (pytest.approx(sum(costs), abs=1e-8) if costs else None)
    assert all(float(part.split(", ")[0]) > 0 for part in usage.text.split("$")[1:])
