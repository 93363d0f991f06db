"""Stepping: an episode gets the verdict that a run of the same calls gets."""

import gc
import pickle
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import manual
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from projects import REFUND, calls, compare, drill, named, project, refunds, scripted, trial
from python_drills import write_project_file, write_test_file
from support import cli, write

from firedrill import Environment, FiredrillError, UsageError, verify_report
from firedrill.sdk.stepping import stepper

STRIPE_REFUND = ("stripe.refunds.create", {"charge": "ch_1041", "amount": 1500})
TALK = {"maxTurns": 3, "replies": [{"when": compare("contains", "sure?"), "say": "Yes."}]}

steps = st.lists(
    st.tuples(st.just("orders.refund"), st.sampled_from([REFUND, {"order_id": "o9"}]), st.sampled_from([None, "k"]))
    | st.tuples(st.just("orders.later"), st.just(REFUND | {"after_us": 5}), st.none())
    | st.tuples(st.sampled_from(["dice.roll", "orders.list", "nothing"]), st.just({}), st.none())
    | st.tuples(st.just("misbehave"), st.just({"how": "crash"}), st.none()),
    max_size=6,
)


def play(episode, moves):
    for operation, arguments, key in moves:
        episode.call(f"shop.{operation}", arguments, idempotency_key=key)
    return episode


def gist(run):
    checks = [(check.status, check.message) for check in run.assertion_results]
    return run.verdict, [doubt.code for doubt in run.doubts], checks, run.state_hash


@pytest.fixture
def shop(tmp_path):
    return lambda *checks, **fields: Environment(project(tmp_path, *checks, **fields))


@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(first=steps, ours=steps, theirs=steps, seed=st.integers(0, 9))
def test_an_episode_and_its_fork_end_as_runs_of_their_calls_do(tmp_path, first, ours, theirs, seed):
    faults = [{"packageId": "shop", "faultId": "lost", "onCall": 2}]
    environment = Environment(project(tmp_path, refunds(1), faults=faults, settle={"maxVirtualAdvanceUs": 9}))
    episode = play(environment.reset(seed=seed), first)
    fork = episode.fork()
    for stepped, later in ((episode, ours), (fork, theirs)):
        run = trial(tmp_path, scripted(*first, *later), seed=seed).result
        result = play(stepped, later).finish()
        assert gist(result.run) == gist(run)
        assert (result.reward, bool(result)) == (float(run.verdict == "passed"), run.verdict == "passed")


def test_nothing_is_written_until_a_result_is_saved(shop, tmp_path):
    episode = shop().reset("drill")
    assert (episode.task, episode.done) == ("Refund 10 of o1.", False)
    assert episode.tools["shop_orders_refund"](**REFUND)["refunded"] == 10
    assert (episode.reply("Done."), episode.done) == (None, True)
    result = episode.finish()
    assert (result.verdict, result.feedback, result.world.replies) == ("passed", "PASSED", ["Done."])
    assert episode.finish() is result
    assert not (tmp_path / ".firedrill").exists()
    saved = result.save()
    assert verify_report(saved.report.directory).result.verdict == "passed"
    assert cli(tmp_path, "replay", saved.report.directory).returncode == 0
    with pytest.raises(UsageError, match="no turn left"):
        episode.call("shop.orders.list")


def test_saved_episodes_are_the_trials_of_one_command_in_the_index(tmp_path):
    project(tmp_path, refunds(1))
    script = f"""
from firedrill import Environment
environment = Environment()
for number in range(30):
    episode = environment.reset()
    episode.call("shop.orders.refund", {REFUND})
    if number == 25:
        episode.fail("Out of steps.")
    episode.finish().save()
    if number == 1:
        print(open(".firedrill/reports/index.html").read())
"""
    early = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout
    last = (tmp_path / ".firedrill/reports/index.html").read_text()
    assert ("1 of 1 drill passed" in early, "no closing record" in early) == (True, False)
    assert ("0 of 1 drill passed" in last, "29/30" in last) == (True, True)


def test_a_call_after_the_last_reply_is_refused_and_withdraws_the_pass(shop):
    episode = play(shop().reset(), [("orders.refund", REFUND, None)])
    episode.reply("Done.")
    before = episode.fork()
    with pytest.raises(FiredrillError, match="interaction is over"):
        episode.call("shop.orders.refund", REFUND)
    assert [each.finish().verdict for each in (before, episode.fork(), episode)] == ["passed"] + ["inconclusive"] * 2


def test_doing_nothing_breaking_a_tool_and_giving_up_never_pay(shop):
    environment = shop(refunds(0))
    idle, breaking, failing, careful = (environment.reset() for _ in range(4))
    breaking.call("shop.misbehave", {"how": "crash"})
    failing.call("shop.orders.list")
    failing.fail("Out of steps.")
    careful.call("shop.orders.list")
    results = [episode.finish() for episode in (idle, breaking, failing, careful)]
    assert [result.verdict for result in results] == ["inconclusive", "inconclusive", "failed", "passed"]
    assert "Out of steps." in results[2].feedback


def test_a_conversation_goes_on_in_a_fork_and_cannot_be_passed_by_leaving_it(shop):
    episode = shop(refunds(0), user=TALK).reset()
    tools = episode.tools
    assert episode.reply("Are you sure?") == episode.task == "Yes."
    fork = episode.fork()
    tools["shop_orders_refund"](**REFUND)
    assert [episode.finish().verdict, fork.task, fork.reply("No."), fork.finish().verdict] == [
        "failed", "Yes.", None, "passed"
    ]  # fmt: skip

    turns = [{"id": id, "afterStartUs": 0, "actorId": "clerk", "task": {"instruction": id}} for id in "ab"]
    episode = shop(refunds(0), timeline={"interactions": turns}).reset()
    episode.call("shop.orders.list")
    assert 'before the agent had its turn "b"' in episode.finish().feedback
    assert episode.finish().verdict == "inconclusive"


def test_a_check_on_the_reply_needs_a_reply(shop):
    environment = shop(refunds(1), {"kind": "reply.text", "comparison": compare("not_contains", "secret")})
    silent, polite = (play(environment.reset(), [("orders.refund", REFUND, None)]) for _ in range(2))
    polite.reply("Done.")
    assert [silent.finish().verdict, polite.finish().verdict] == ["inconclusive", "passed"]
    assert silent.finish().run.verdict == "inconclusive"


def test_a_bound_on_the_unseen_model_cannot_pass(shop):
    rule = "def frugal(world):\n    assert len(world.model_calls) < 3"
    environment = shop(refunds(1), {"kind": "python", "function": "rules:frugal"}, files={"firedrill/rules.py": rule})
    episode = play(environment.reset(), [("orders.refund", REFUND, None)])
    assert episode.finish().feedback.startswith("INCONCLUSIVE\nA check reads the model's calls")


def test_a_spent_budget_ends_the_episode(shop):
    episode = shop(refunds(0), settle={"maxVirtualAdvanceUs": 0, "maxToolCalls": 2}).reset()
    while not episode.done:
        episode.call("shop.orders.list")
    assert episode.fork().done
    assert "more than 2 calls" in episode.finish().feedback


def test_a_hang_raises_at_once(shop):
    fault = {"packageId": "shop", "faultId": "stall", "operation": "shop.orders.refund", "timing": "hang", "times": 1}
    episode = shop(faults=[fault]).reset()
    with pytest.raises(ConnectionError):
        episode.tools["shop_orders_refund"](**REFUND)
    episode.call("shop.orders.refund", REFUND)
    assert episode.fork().finish().verdict == "passed"


def test_a_stuck_tool_is_broken_off(shop, monkeypatch):
    monkeypatch.setattr(stepper, "MAX_HANDLER_S", 0.1)
    episode = shop(refunds(0)).reset()
    assert episode.call("shop.misbehave", {"how": "loop"}).outcome.error.code == "world.TOOL_HANDLER_TIMEOUT"
    assert episode.done
    assert episode.finish().verdict == "inconclusive"


def test_a_tool_that_answers_differently_cannot_be_forked(shop):
    code = "import os\nfrom firedrill import Tool\ntool = Tool('luck')\n@tool.operation()\ndef draw(ctx) -> str:\n"
    files = {"firedrill/luck_tool.py": code + "    return os.urandom(8).hex()"}
    start = {"virtualTimeUs": 0, "actors": [{"id": "clerk", "grants": ["luck.*"]}]}
    episode = shop(files=files, inlineScenario=start).reset()
    episode.call("luck.draw")
    with pytest.raises(FiredrillError, match=r"luck\.draw gave another answer"):
        episode.fork()


def test_feedback_has_the_calls_and_no_secret(shop, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-very-secret-value")
    episode = shop(calls(0, "shop.orders.put")).reset()
    order = {"total": 1, "owner": "sk-very-secret-value", "extra": {"password": "hunter2hunter2"}}
    episode.call("shop.orders.put", {"order_id": "x", "order": order})
    feedback = episode.finish().feedback
    assert re.match(r"FAILED\ncheck-1: expected .*\n  #1  shop.orders.put", feedback)
    assert "sk-very" not in feedback
    assert "hunter2" not in feedback


def test_webhooks_that_nobody_receives_do_not_crowd_the_calls_out_of_the_feedback(tmp_path):
    episode = Environment(write_test_file(tmp_path), root=tmp_path).reset("refunds")
    episode.call(*STRIPE_REFUND)
    episode.fail("Out of steps.")
    result = episode.finish()
    assert result.feedback.endswith("#1  stripe.refunds.create {amount: 1500, charge: ch_1041}   ok")
    assert "not sent, as receiver stripe has no address" in Path(result.save().report.files.html).read_text()


def test_threads_share_an_environment_and_an_episode(shop):
    environment = shop(refunds(8))

    def roll_out(count):
        episode = environment.reset()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: episode.call("shop.orders.refund", REFUND | {"amount": n + 1}), range(count)))
        return episode.fork().finish().reward

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(roll_out, [7, 8] * 12)) == [0.0, 1.0] * 12


@pytest.mark.parametrize("written", [write_test_file, write_project_file])
def test_a_worker_needs_only_the_pickle_and_sends_its_result_back(tmp_path, written):
    file = written(tmp_path)
    environment = Environment(file, root=tmp_path)
    assert environment.drills == ["refunds", "refunds_once"]
    shutil.rmtree(tmp_path / file.partition("/")[0])
    worker = (
        "import pickle, sys; episode = pickle.load(sys.stdin.buffer).reset('refunds');"
        f"[episode.call(*{STRIPE_REFUND}) for _ in 'ab']; pickle.dump(episode.finish(), sys.stdout.buffer)"
    )
    ran = subprocess.run([sys.executable, "-c", worker], input=pickle.dumps(environment), capture_output=True)
    assert not ran.stderr
    result = pickle.loads(ran.stdout)
    assert (result.verdict, len(result.world.rows("stripe.refunds", charge="ch_1041"))) == ("failed", 2)
    assert "[1500, 1500]" in result.feedback


def test_dropped_episodes_leave_no_modules_behind(shop):
    def modules():
        gc.collect()
        return sum(name.startswith("firedrill_tool_") for name in sys.modules)

    environment = shop()
    before = modules()
    for _ in range(50):
        environment.reset().call("shop.orders.list")
    assert modules() <= before + 1


def test_mistakes_name_their_remedy(shop, tmp_path):
    other = {"firedrill/other.drill.json": drill(id="other", workspace="files"), "firedrill/files/a.txt": "a"}
    environment = shop(files=other)
    for attempt, message in [
        (environment.reset, "Name one of `environment.drills`"),
        (lambda: environment.reset("dril"), 'Did you mean "drill"'),
        (lambda: environment.reset("drill", seed=-1), "seed must be"),
        (lambda: environment.reset("other"), "has a workspace"),
        (lambda: environment.reset("drill").reply(object()), "A reply is text"),
        (lambda: Environment([named]), "is no drill"),
        (lambda: Environment(None), "None is no drill"),
        (lambda: environment.reset({"drill": "drill"}), "by its id or its function"),
        (lambda: pickle.dumps(environment.reset("drill")), "Use `fork`"),
        (lambda: Environment([]), "at least one drill"),
        (lambda: Environment(tmp_path / "missing.py"), "There is no file"),
    ]:
        with pytest.raises(FiredrillError, match=message):
            attempt()
    with pytest.raises(KeyError, match='Did you mean "shop_orders_refund"'):
        environment.reset("drill").tools["shop.orders.refund"]
    assert Environment(["drill"], root=tmp_path).drills == ["drill"]


def test_the_page_works_also_with_drills_in_the_script_itself(tmp_path):
    drills, (example,) = manual.files("recipes/training")["refunds.py"], manual.scripts("recipes/training")
    script = drills + example + "assert Environment([refunds_once]).reset(refunds_once).finish().reward == 0"
    write(tmp_path, {"refunds.py": drills, "script.py": script})
    ran = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
