"""A check that is a Python function: what it reads, how its asserts are reported, and that it can always fail."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from browser import overflows
from projects import ORDERS, REFUND, WORLD, module_project, project, scripted, trial
from support import Project, write

from firedrill import SourceError, UsageError, replay, run_drills

ONCE = scripted(("orders.refund", REFUND))
TWICE = scripted(("orders.refund", REFUND), ("orders.get", {"order_id": "o2"}), ("orders.refund", REFUND))
RULE = {"id": "rule", "kind": "python", "function": "rules:rule"}


def rules(body, helpers=""):
    """A file whose function `rule` has this body, from line 3."""
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return (
        f"from shop_tool import Order, Refunded, orders, refunded\ndef rule(world):\n{body}\n{textwrap.dedent(helpers)}"
    )


def judged(root, body, agent=ONCE, helpers="", **fields):
    return trial(project(root, RULE | fields, files={"firedrill/rules.py": rules(body, helpers)}), agent)


def last(ended):
    return ended.result.assertion_results[-1]


def test_each_assert_is_a_check_with_its_line_values_rows_and_calls(tmp_path):
    body = """
        found = world.rows("shop.refunds", order_id="o1")
        assert world.row("shop.orders", "o2").refunded == 0
        assert sum(refund.amount for refund in found) == 10
    """
    assert judged(tmp_path / "good", body).verdict == "passed"
    ended = judged(tmp_path / "bad", body, TWICE)
    passed, failed = ended.result.assertion_results
    assert (passed.assertion_id, passed.status) == ("rule:4", "passed")
    assert (failed.assertion_id, failed.status, ended.verdict) == ("rule:5", "failed", "failed")
    assert failed.message == "expected sum(refund.amount for refund in found) == 10, found 20 == 10"
    assert "found = [Refunded(order_id='o1', amount=10), Refunded(order_id='o1', amount=10)]" in failed.actual
    assert [row["rowId"] for row in failed.location["rows"]] == ["r1", "r2"]
    assert [ended.evidence[sequence - 1].row_id for sequence in failed.evidence_sequences] == ["r1", "r2"]


@pytest.mark.parametrize(
    ("test", "found"),
    [
        (
            "all(o.refunded == 0 for o in rows)",
            "10 == 0 for o = Order(total=100, owner='ann', refunded=10, extra=None)",
        ),
        ("all([o.owner.startswith('b') for o in rows])", "'ann'.startswith('b') for o = Order(total=100, owner='ann'"),
        ("all(c in 'bo' for o in rows for c in o.owner)", "'a' in 'bo' for c = 'a'"),
        ("not any(o.refunded for o in rows)", "not (10 for o = Order(total=100, owner='ann'"),
        ("all(map(lambda o: not o.refunded, rows))", "False for the item at index 0, Order(total=100, owner='ann'"),
    ],
)
def test_a_failed_all_names_the_item_and_links_only_to_it(tmp_path, test, found):
    failed = last(judged(tmp_path, f"rows = world.rows(orders)\nassert {test}"))
    assert failed.status == "failed" and f", found {found}" in failed.message
    assert [row["rowId"] for row in failed.location["rows"]] == ["o1"]


def test_rows_are_of_the_class_that_the_check_imported_and_are_copies(tmp_path):
    body = """
        order = world.row("shop.orders", "o1")
        assert order == Order(100, refunded=10, extra={"a": [1]})
        order.extra["a"].append(2)
        world.calls()[0].arguments["order"]["total"] = 0
        assert world.rows(orders, refunded=10) == [Order(100, refunded=10, extra={"a": [1]})]
        assert world.before.row(orders, "o1") == Order(100)
        assert world.before.rows("shop.refunds") == []
        assert [(c.table, c.id, c.before) for c in world.changes(besides=[orders])] == [("shop.refunds", "r1", None)]
        assert world.changes(orders)[0].after.refunded == 10
        put, refund, missing = world.calls()
        assert (put.arguments.order.total, refund.result["refunded"], refund.committed) == (100, 10, True)
        assert (missing.status, missing.error, missing.result) == ("tool_error", "tool.NOT_FOUND", None)
        assert world.calls("shop.orders.refund", committed=True) == [refund]
        assert [event.payload for event in world.events(refunded)] == [Refunded("o1", 10)]
        assert world.events()[0].payload == Refunded("o1", 10)
        assert "tool.NOT_FOUND" in world.replies[0]
    """
    agent = scripted(
        ("orders.put", {"order_id": "o1", "order": {"total": 100, "extra": {"a": [1]}}}),
        ("orders.refund", REFUND),
        ("orders.refund", {"order_id": "o9", "amount": 1}),
    )
    ended = judged(tmp_path, body, agent)
    assert ended.verdict == "passed", last(ended).message
    assert len(ended.result.assertion_results) == 12


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('assert not world.rows("shop.refund")', 'no table "shop.refund". Did you mean "shop.refunds"?'),
        ('assert not world.changes(besides=["orders"])', 'Did you mean "shop.orders"?'),
        ('assert not world.calls("shop.order.refund")', 'Did you mean "shop.orders.refund"?'),
        ('assert not world.events("shop.order.refund")', 'Did you mean "shop.order.refunded"?'),
        ('assert not world.rows("shop.refunds", order="o1")', 'no field "order". Did you mean "order_id"?'),
        ('assert not world.rows("shop.refunds", amount="10")', 'amount of shop.refunds is never "10"'),
        ('assert not world.row(orders, "o1").refund', "no attribute 'refund'. Did you mean \"refunded\"?"),
        ('assert not world.calls()[0].arguments.get("amont")', 'Did you mean "amount"?'),
        ('assert "amont" not in world.calls()[0].arguments', 'Did you mean "amount"?'),
        ('assert not getattr(world.calls()[0].result, "refund", None)', 'Did you mean "refunded"?'),
        ("assert world.calls()\nassert 1 / 0", "the check is broken: ZeroDivisionError"),
        ("assert world.calls()\nraise SystemExit(0)", "the check is broken: SystemExit"),
        ("world.calls()", "contains no assert"),
        ("assert world.calls()\nreturn False", "returned False"),
        ("assert world.replies", "read only what the agent said"),
        ("assert world.before.rows(orders)", "read nothing that the agent could change"),
        ("assert not world.calls()\nyield", "its body never ran"),
        ("world.calls()\nassert world.changes", "asserts a method, which is always true"),
        ("assert (order.refunded == 0 for order in world.rows(orders))", "asserts a generator"),
        ("calls = world.calls()\nreturn\nassert not calls", "assert on line 5 comes after this"),
        ("assert world.calls()\ndef later():\n    assert not world.calls()", "Nothing calls later"),
        ("assert world.calls()\nasync def f():\n    assert not world.calls()\nf()", "makes a coroutine and drops it"),
        ("assert world.calls()\ndef f(call):\n    assert not call\nmap(f, world.calls())", "makes a map and drops"),
        ("assert world.calls()\nworld.changes() == []", "Put assert before it"),
        ("assert world.calls()\nall(not call.committed for call in world.calls())", "Put assert before it"),
        ("assert reversed(world.calls())", "which is always true"),
        ("world.calls()\nassert world", "which is always true"),
        ("world.calls()\nassert True", "contains no assert"),
        ("assert world.calls()[0].status == 'denied' or 'invalid'", "asserts a string"),
        ("assert [not call.committed for call in world.calls()]", "Put it in all()"),
        ("assert all((not call.committed, 'why') for call in world.calls())", "asserts a tuple"),
        ("async def f():\n    return not world.calls()\nworld.calls()\nassert f()", "asserts a coroutine"),
        ("world.calls()\nassert world.changes != []", "compares a method"),
        ("assert all(c.operation != 'shop.order.refund' for c in world.calls())", 'mean "shop.orders.refund"?'),
        ("assert 'shop.refund' not in [c.table for c in world.changes()]", 'Did you mean "shop.refunds"?'),
        ("assert 'refundd' not in world.changes(orders)[0].fields", 'Did you mean "refunded"?'),
        ("assert world.events()[0].name != 'shop.order.refund'", 'Did you mean "shop.order.refunded"?'),
        ("assert world.calls()[0].status != 'OK'", 'status is never "OK"'),
        ("assert world.row(orders, 'o1').refunded != '10'", "refunded is a number, so it is never '10'"),
        ("assert world.row(orders, 'o1').refunded == '10'", "Compare it with a number"),
        ("assert not any('10' == r.amount for r in world.rows('shop.refunds'))", "r.amount is a number"),
        ("assert world.calls()[0].arguments['amount'] not in ('5', '10')", "is a number, so it is never '5'"),
        ("assert world.changes()[0].id != 1", "is text, so it is never 1"),
        ("assert not world.requests('https://example.com')", "with no scheme or port"),
        (
            "from concurrent.futures import ThreadPoolExecutor\ndef f():\n    assert not world.calls()\n"
            "with ThreadPoolExecutor() as pool:\n    pool.submit(f)",
            "caught the AssertionError",
        ),
        ("try:\n    assert not world.calls()\nexcept Exception:\n    pass", "the function caught the AssertionError"),
    ],
)
def test_a_check_that_cannot_fail_is_inconclusive(tmp_path, body, words):
    ended = judged(tmp_path, body)
    assert ended.verdict == "inconclusive"
    assert words in last(ended).message


@pytest.mark.parametrize(
    "body",
    [
        "if len(world.calls()) > 1:\n    raise AssertionError('twice')",
        "import pytest\nif len(world.calls()) > 1:\n    pytest.fail('twice')",
        "import unittest\nunittest.TestCase().assertEqual(len(world.calls()), 1)",
        "from counting import once\nonce(world.calls())",
        "assert [call.operation for call in world.calls() if call.status != 'denied'] == ['shop.orders.refund']",
    ],
)
def test_other_ways_to_fail_tell_a_correct_agent_from_a_wrong_one(tmp_path, body):
    files = {"firedrill/rules.py": rules(body), "firedrill/counting.py": "def once(calls):\n    assert len(calls) == 1"}
    root = project(tmp_path, RULE, files=files)
    assert [trial(root, agent).verdict for agent in (ONCE, TWICE)] == ["passed", "failed"]


def test_a_number_may_be_compared_with_text_where_that_can_be_right(tmp_path):
    body = """
        order, put = world.row(orders, "o1"), world.calls()[0].arguments
        assert order.extra != "5" and put.order.extra != "5"
        assert order.total not in (5, "5", "") and order.total != "n/a"
        assert order.total != 5 and order.total != "5"
        assert all(put.order[name] != "4242" for name in put.order)
        assert order.total == order.owner
    """
    agent = scripted(("orders.put", {"order_id": "o1", "order": {"total": 100, "owner": "100", "extra": 5}}))
    results = judged(tmp_path, body, agent).result.assertion_results
    assert [result.status for result in results] == ["passed"] * 4 + ["failed"]


def test_an_errors_code_without_its_prefix_is_a_mistake(tmp_path):
    agent = scripted(("orders.refund", {"order_id": "o9", "amount": 1}))
    broken = last(judged(tmp_path, "assert world.calls()[0].error != 'NOT_FOUND'", agent))
    assert broken.status == "inconclusive" and '"tool.NOT_FOUND"' in broken.message


def test_a_helper_that_other_tests_share_keeps_pytests_explanation(tmp_path):
    tests = """
        from firedrill import drill

        def few(items):
            assert len(items) < 2

        def agent(request):
            request.binding.world.invoke("stripe.refunds.create", {"charge": "ch_1041", "amount": 1})

        @drill("Refund.", agent=agent, tools=["stripe"])
        def test_drill(world):
            few(world.calls())

        def test_other():
            few([1, 2])
    """
    write(tmp_path, {"test_shared.py": textwrap.dedent(tests)})
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "1 failed, 1 passed" in done.stdout and "where 2 = len([1, 2])" in done.stdout


@pytest.mark.parametrize("words", [8, 60])
@pytest.mark.parametrize("test", ["text + 'a' == text + 'b'", "'!' not in text + '!'"])
def test_an_excerpt_that_starts_inside_a_secret_shows_none_of_it(tmp_path, monkeypatch, words, test):
    monkeypatch.setenv("SHOP_PASSWORD", " ".join(f"horse{number}" for number in range(words)))
    body = f'import os\nworld.calls()\ntext = "word " * 90 + os.environ["SHOP_PASSWORD"]\nassert {test}'
    ended = judged(tmp_path, body)
    saved = b"".join(file.read_bytes() for file in Path(ended.report.directory).iterdir() if file.is_file())
    assert ended.verdict == "failed" and b"[REDACTED]" in saved
    assert b"horse" not in saved


def test_a_broken_check_has_its_traceback(tmp_path):
    broken = last(judged(tmp_path, "assert half(world.calls())", helpers="def half(x):\n    return x / 2"))
    assert broken.assertion_id == "rule:5"
    assert "    return x / 2" in broken.actual and broken.actual[-1].startswith("TypeError")


def test_a_loop_over_an_empty_read_passes(tmp_path):
    body = 'for refund in world.rows("shop.refunds"):\n    small(refund)'
    helpers = "def small(refund):\n    assert refund.amount < 5, 'too much'"
    assert judged(tmp_path / "none", body, scripted(("orders.get", {"order_id": "o1"})), helpers).verdict == "passed"
    failed = last(judged(tmp_path / "one", body, ONCE, helpers))
    assert failed.message == "too much: expected refund.amount < 5, found 10 < 5"
    assert (failed.assertion_id, failed.actual[-1]) == ("rule:6", "called from firedrill/rules.py:4")


def test_no_changes_proves_nothing_while_the_agents_scheduled_work_waits(tmp_path):
    ended = judged(tmp_path, "assert world.changes() == []", scripted(("orders.later", REFUND | {"after_us": 5})))
    assert (ended.verdict, ended.result.doubts[0].code) == ("inconclusive", "framework.EVENTS_STILL_WAITING")


def test_a_missing_row_fails(tmp_path):
    ended = judged(tmp_path, 'assert world.row(orders, "o3").total')
    assert (ended.verdict, last(ended).message) == ("failed", "expected the row shop.orders/o3, found no such row")


@pytest.mark.parametrize("waiting", ["while True:\n    pass", "import time\ntime.sleep(20)"])
def test_a_check_that_never_returns_is_stopped(tmp_path, waiting):
    ended = judged(tmp_path, f"assert world.calls()\n{waiting}", timeoutMs=200)
    assert ended.verdict == "inconclusive" and "had not returned after 0.2 s" in last(ended).message


def test_an_assert_in_a_loop_is_one_result(tmp_path):
    ended = judged(tmp_path, "calls = world.calls()\nfor n in range(10_001):\n    assert n < 10_000 * len(calls)")
    (failed,) = ended.result.assertion_results
    assert failed.diff.details == {"times": 10_001} and "n = 10000" in failed.actual


@pytest.mark.parametrize(
    ("function", "words"),
    [("rule:rule", 'Did you mean "rules"?'), ("rules:rul", 'Did you mean "rule"?'), ("broken:rule", "broken.py:1: ")],
)
def test_a_wrong_reference_is_a_mistake_in_the_source(tmp_path, function, words):
    files = {"firedrill/rules.py": rules("pass"), "firedrill/broken.py": "import nowhere"}
    with pytest.raises(SourceError) as raised:
        trial(project(tmp_path, RULE | {"function": function}, files=files), ONCE)
    assert words in str(raised.value)


AGENT = """
def run(request):
    for _ in range(2):
        request.binding.world.invoke("shop.orders.refund", {"order_id": "o1", "amount": 10})
"""


def test_a_failure_reads_well_by_build_hash_and_with_asserts_optimised_away(tmp_path):
    body = 'found = world.rows("shop.refunds")\nLimits().check(found)'
    helpers = "class Limits:\n    def check(self, found):\n        assert [one.amount for one in found] == [10]"
    root = module_project(tmp_path, AGENT, RULE, files={"firedrill/rules.py": rules(body, helpers)})
    build_hash = run_drills(root).build_hash
    (root / "firedrill/rules.py").write_text("def rule(world):\n    assert world.calls()")
    command = [sys.executable, "-O", "-m", "firedrill", "run", "--build-hash", build_hash]
    ran = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    assert ran.returncode == 1
    assert (
        """
  rule:7: expected [one.amount for one in found] == [10], found [10, 10] == [10]
    the left has 2 items, and the right 1
    [one.amount for one in found] = [10, 10]
    found = [Refunded(order_id='o1', amount=10), Refunded(order_id='o1', amount=10)]
    called from firedrill/rules.py:4
    at firedrill/rules.py:7
    #1  shop.orders.refund {amount: 10, order_id: o1}"""
        in ran.stdout
    )
    assert "the left has 2 items" in (root / ".firedrill/reports/junit.xml").read_text()


def test_replay_calls_todays_function_without_the_agent(tmp_path):
    ended = judged(tmp_path, 'assert world.rows("shop.refunds")', TWICE)
    assert ended.verdict == "passed"
    (tmp_path / "firedrill/rules.py").write_text(rules('assert len(world.rows("shop.refunds")) == 1'))
    (again,) = replay(ended.report, root=tmp_path).replays
    assert again.verdict == "failed" and "found 2 == 1" in again.cause


@pytest.mark.parametrize(
    "test",
    [
        "order.extra is None",
        'order.extra["api_key"] == "other"',
        "key * 30 == key * 29 + 'x'",
        "all(text == '' for text in order.extra.values())",
        "known not in 'word ' * 50 + known",
    ],
)
def test_secrets_in_an_asserts_values_are_masked(tmp_path, monkeypatch, test):
    monkeypatch.setenv("SHOP_API_KEY", "known-0123456789")
    body = (
        'import os\nknown = os.environ["SHOP_API_KEY"]\norder = world.row(orders, "o2")\nkey = order.extra["api_key"]\n'
    )
    root = project(tmp_path, RULE, files={"firedrill/rules.py": rules(f"{body}assert {test}")})
    row = {"action": "upsert", **ORDERS, "rowId": "o2", "value": {"total": 1, "extra": {"api_key": "start-9876543210"}}}
    Project(root).start(**WORLD | {"state": [WORLD["state"][0], row]})
    ended = trial(root, ONCE)
    saved = b"".join(file.read_bytes() for file in Path(ended.report.directory).iterdir() if file.is_file())
    assert ended.verdict == "failed" and b"[REDACTED]" in saved
    assert b"start-98" not in saved and b"known-01" not in saved and b"543210" not in saved


def test_the_page_shows_each_assert_and_leads_to_its_calls(tmp_path, page):
    ended = judged(
        tmp_path, 'assert world.row(orders, "o1").total\nassert not world.rows("shop.refunds"), "<b>"', TWICE
    )
    page.goto(Path(ended.report.directory, "index.html").as_uri())
    failed = page.locator("article.finding")
    assert "<b>: expected not" in failed.inner_text() and "# firedrill/rules.py:4" in failed.inner_text()
    assert failed.locator(".behind .n").all_inner_texts() == ["#1", "#3"]
    page.get_by_text("Source and values").click()
    assert page.locator(".evidence .facts a").all_inner_texts() == ["shop.orders/o1"]
    assert not overflows(page)


def test_every_result_has_the_world(tmp_path):
    root = project(tmp_path)
    result = run_drills(root, agent=ONCE)
    drill = result.drills[0]
    for world in (result.world, drill.world, drill.trials[0].world, drill.trials[0].attempts[0].world):
        assert (world.before.row("shop.orders", "o1").refunded, world.row("shop.orders", "o1").refunded) == (0, 10)
        assert [(change.id, change.fields) for change in world.changes()] == [("o1", ["refunded"]), ("r1", [])]
        assert (len(world.calls()), len(world.events()), world.replies) == (1, 1, ["ann"])
    with pytest.raises(UsageError, match=r"2 trials, and each has a world of its own.*\.trials\[0\]\.world"):
        run_drills(root, agent=ONCE, trials=2).world  # noqa: B018
    with pytest.raises(UsageError, match="2 attempts"):
        run_drills(root, agent=TWICE, retries=1).world  # noqa: B018


def test_a_results_world_does_not_hide_a_leak_behind_a_mask(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "known-0123456789")
    agent = scripted(("orders.put", {"order_id": "o2", "order": {"total": 1, "owner": "known-0123456789"}}))
    world = run_drills(project(tmp_path), agent=agent).world
    assert world.row("shop.orders", "o1").owner == "ann"
    with pytest.raises(UsageError, match="could miss a leak"):
        world.rows("shop.orders", owner="known-0123456789")
