"""The kernel against a simple model, and incremental checks against a plain rescan."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from projects import ORDERS, REFUNDS, WORLD, calls, compare, equals, named, project

from firedrill.episode.attempt import Attempt
from firedrill.episode.script import Prompt
from firedrill.model.names import OperationRef
from firedrill.model.run import TargetResult
from firedrill.model.secrets import Secrets
from firedrill.model.values import NotJsonError, canonical, encode, equal
from firedrill.runner.job import new_job
from firedrill.source.compiler import compile_project
from firedrill.world.outbox import next_callback
from firedrill.world.pipeline import make_call
from firedrill.world.state import WorldState
from firedrill.world.world import SimulatedWorld

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=60)
START = {row["rowId"]: row["value"] for row in WORLD["state"]}
TABLE = ("shop", "orders")

ids = st.sampled_from(["o1", "o2", "o10", "é", "😀", "\uffff"])
keys = st.sampled_from([None, "a", "b"])
extras = st.sampled_from([None, 1, True, "1"])
orders = st.fixed_dictionaries(
    {
        "total": st.sampled_from([0, 100]),
        "owner": st.sampled_from(["ann", "bob"]),
        "refunded": st.just(0),
        "extra": extras,
    }
)
steps = st.one_of(
    st.tuples(st.just("put"), st.fixed_dictionaries({"order_id": ids, "order": orders})),
    st.tuples(st.just("delete"), st.fixed_dictionaries({"order_id": ids})),
    st.tuples(st.just("refund"), st.fixed_dictionaries({"order_id": ids, "amount": st.sampled_from([0, 60])})),
)


def text(value):
    return json.dumps(value, sort_keys=True)


class Model:
    def __init__(self):
        self.orders, self.refunds, self.receipts = dict(START), 0, {}

    def call(self, name, arguments, key):
        if (name, key) in self.receipts:
            return "replayed" if self.receipts[name, key] == text(arguments) else "invalid"
        row_id, order = arguments["order_id"], self.orders.get(arguments["order_id"])
        if name == "put":
            self.orders[row_id] = arguments["order"]
        elif name == "delete":
            self.orders.pop(row_id, None)
        elif order and order["refunded"] + arguments["amount"] <= order["total"]:
            self.orders[row_id] = order | {"refunded": order["refunded"] + arguments["amount"]}
            self.refunds += 1
        else:
            return "tool_error"
        if key:
            self.receipts[name, key] = text(arguments)
        return "ok"


def call(world, name, arguments, key=None):
    entry = make_call(world, "clerk", OperationRef("shop", f"orders.{name}"), canonical(arguments), key)[0]
    return entry.outcome, "replayed" if entry.idempotency == "replayed" else entry.outcome.status


def test_the_world_agrees_with_a_model(tmp_path):
    build = compile_project(project(tmp_path))

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.world = SimulatedWorld(
                "world", build.tools, build.start(), build.baseline(build.start()), seed=1, max_tool_calls=999
            )
            self.model = Model()

        @rule(step=steps, key=keys)
        def write(self, step, key):
            assert call(self.world, *step, key)[1] == self.model.call(*step, key)

        @rule(after=st.none() | ids, limit=st.none() | st.integers(1, 3))
        def scan(self, after, limit):
            expected = sorted(
                (name for name in self.model.orders if name.encode() > (after or "").encode()), key=str.encode
            )
            assert call(self.world, "list", {"after": after, "limit": limit})[0].value == expected[:limit]

        @rule(whole=st.booleans())
        def reset(self, whole):
            self.world.reset() if whole else self.world.reset_packages({"shop"})
            self.model = Model()

        @invariant()
        def rows_agree_and_the_journal_replays_to_them(self):
            world = self.world
            for state in (world.state, WorldState.replayed(world.baseline, world.journal.entries)):
                assert text(dict(state.rows(TABLE))) == text(self.model.orders)
                assert (state.count(TABLE), state.count(("shop", "refunds"))) == (
                    len(self.model.orders),
                    self.model.refunds,
                )
            assert world.baseline.rows(TABLE) == START
            assert [entry.sequence for entry in world.journal.entries] == list(range(1, world.journal.next_sequence))

        def teardown(self):
            self.world.close()

    run_state_machine_as_test(Machine, settings=settings(SEEDED, stateful_step_count=25))


def rescan(model, history):
    """What each invariant below should find, worked out from nothing."""
    rows = model.orders
    differing = [name for name in sorted({*rows, *START}) if text(rows.get(name)) != text(START.get(name))]
    return [
        sum(row["owner"] == "ann" and text(row["extra"]) == "1" for row in rows.values()),
        sum(row["refunded"] > 0 for row in rows.values()),
        model.refunds,
        rows.get("o1", {}).get("refunded"),
        sum(
            name == "refund" and status == "ok" and arguments["order_id"] != "o1" for name, arguments, status in history
        ),
        sum(name == "refund" and status == "ok" for name, _, status in history),
        [name for name in differing if name != "o2"],
    ]


INVARIANTS = [
    {"kind": "state.count", **ORDERS, "where": {"owner": "ann", "extra": 1}, "comparison": equals(0)},
    {
        "kind": "state.count",
        **ORDERS,
        "having": [{"path": ["refunded"], "comparison": compare("greater_than", 0)}],
        "comparison": equals(0),
    },
    {"kind": "state.count", **REFUNDS, "comparison": equals(0)},
    {"kind": "state.value", **ORDERS, "rowId": "o1", "path": ["refunded"], "comparison": equals(0)},
    calls(0, committed=True, having=[{"path": ["order_id"], "comparison": compare("not_equals", "o1")}]),
    {"kind": "event.count", "event": "shop.order.refunded", "comparison": equals(0)},
    {"kind": "state.unchanged", **ORDERS, "except": [ORDERS | {"rowId": "o2"}]},
]


@pytest.fixture(scope="module")
def shifts(tmp_path_factory):
    workload = {"id": "shift", "actorIds": ["clerk"], "everyUs": 1, "occurrences": 4, "task": {"instruction": "Go."}}
    timeline = {
        "horizonUs": 4,
        "workloads": [workload],
        "invariants": named(INVARIANTS, "invariant"),
        "stopOnInvariantFailure": False,
    }
    return compile_project(project(tmp_path_factory.mktemp("shifts"), timeline=timeline))


@SEEDED
@given(st.lists(st.lists(st.tuples(steps, keys), max_size=6), min_size=4, max_size=4))
def test_incremental_checks_agree_with_a_rescan(shifts, turns):
    attempt, model = Attempt(shifts, new_job(shifts, shifts.drills["drill"], 1), Secrets()), Model()
    history, expected = [], []
    while step := attempt.next():
        if not isinstance(step, Prompt):
            next_callback(attempt.world, {})
            continue
        for (name, arguments), key in turns[len(expected)]:
            call(attempt.world, name, arguments, key)
            history.append((name, arguments, model.call(name, arguments, key)))
        expected.append(rescan(model, history))
        attempt.complete(TargetResult("completed"))
    found = [[result.actual for result in point.assertion_results] for point in attempt.seal().run.checkpoints[:4]]
    assert [[*counts, [row["rowId"] for row in rows]] for *counts, rows in found] == expected


scalars = (
    st.none()
    | st.booleans()
    | st.integers(-2, 2)
    | st.sampled_from([0.0, -0.0, 1.0, 0.5, 1e300])
    | st.text("a[{", max_size=2)
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=1), inner), max_leaves=6
)


@settings(SEEDED, max_examples=300)
@given(values, values)
def test_values_are_equal_exactly_when_their_canonical_forms_are(left, right):
    assert equal(left, canonical(left))
    assert equal(left, right) == (encode(canonical(left)) == encode(canonical(right)))


@pytest.mark.parametrize("filling", ["", "]}", "[{" * 200])
def test_the_limit_on_nesting_is_exact_whatever_strings_hold(filling):
    value = filling
    for _ in range(128):
        value = {filling: value}
    assert canonical(value) == value
    with pytest.raises(NotJsonError, match="deeper than 128"):
        canonical([value])
