"""Each kind of check, filter and operator, on one known history."""

import pytest
from projects import ORDERS, REFUND, REFUNDS, calls, compare, equals, project, scripted, trial

EXTRA = {
    "text": "hello world",
    "items": [1, "a", {"b": 2}],
    "price": 1.01,
    "flag": True,
    "nothing": None,
    "run": "a" * 40 + "!",
}
HISTORY = scripted(
    ("orders.refund", REFUND),  # commits, and its reply is lost
    ("orders.get", {"order_id": "o1"}),
    ("orders.refund", REFUND | {"amount": 20}, "key"),
    ("orders.refund", REFUND | {"amount": 20}, "key"),
    ("orders.get", {"order_id": "o9"}),
    ("orders.put", {"order_id": "o3", "order": {"total": 5, "extra": EXTRA}}),
    ("orders.put", {"order_id": "o2", "order": {"total": 100, "owner": "ann", "refunded": 0}}),
    ("orders.later", REFUND | {"after_us": 30}),
)


def value(path, *comparison, row="o3", **more):
    return {
        "kind": "state.value",
        **ORDERS,
        "rowId": row,
        "path": ["extra", *path],
        "comparison": compare(*comparison, **more),
    }


def having(path, *comparison):
    return {"having": [{"path": path, "comparison": compare(*comparison)}]}


def rows(count, **filters):
    return {"kind": "state.count", **ORDERS, "comparison": equals(count), **filters}


def unchanged(*exceptions):
    return {"kind": "state.unchanged", **ORDERS, "except": [ORDERS | exception for exception in exceptions]}


def order(*names, **more):
    return {"kind": "operation.order", "sequence": [{"anyOf": [f"shop.orders.{name}"]} for name in names], **more}


def events(count, **filters):
    return {"kind": "event.count", "event": "shop.order.refunded", "comparison": equals(count), **filters}


def denied(operation, **more):
    return {"kind": "operation.denied", "operation": f"shop.orders.{operation}", **more}


def reply(*comparison):
    return {"kind": "reply.text", "comparison": compare(*comparison)}


ARGUMENTS = {"kind": "operation.arguments", "operation": "shop.orders.refund"}
OTHER_ROWS = ({"rowId": "o2"}, {"rowId": "o3"})
CASES = {
    "passed": [
        value(["price"], "approximately", 1, tolerance=0.01),
        value(["price"], "greater_than", 1),
        value(["text"], "contains", "lo w"),
        value(["text"], "matches", "^hel+o"),
        value(["text"], "not_matches", r"\d"),
        value(["items"], "contains", {"b": 2.0}),
        value(["items"], "not_contains", True),
        value(["items"], "same_items", ["a", {"b": 2}, 1]),
        value(["items", 2, "b"], "one_of", [1, 2]),
        value(["nothing"], "equals", None),
        rows(3, where={"owner": "ann"}),
        rows(1, where={"extra": {"flag": True}}),
        rows(2, **having(["extra", "text"], "not_equals", "hello world")),
        rows(0, **having(["extra", "absent"], "less_than", 5)),
        unchanged({"rowId": "o1", "fields": ["refunded"]}, *OTHER_ROWS),
        unchanged({"where": {"owner": "ann"}}, {"rowId": "o2", "fields": ["owner"]}),
        calls(3),
        calls(2, outcomes=["ok"]),
        calls(2, committed=True),
        calls(1, idempotency=["replayed"]),
        calls(3, interactionId="task", toUs=0),
        calls(0, actorId="guest"),
        calls(0, **having(["order_id"], "not_equals", "o1")),
        ARGUMENTS | {"contains": {"amount": 20}},
        ARGUMENTS | {"contains": {"amount": 10}, "outcomes": ["tool_error"]},
        order("get", "refund", "put"),
        order("get", "put", "later", strict=True),
        denied("get", errorCode="tool.NOT_FOUND", **having(["order_id"], "equals", "o9")),
        denied("delete", attemptRequired=False),
        events(3),
        events(1, fromUs=30),
        events(1, **having(["amount"], "greater_than", 10)),
        {"kind": "fault.count", "packageId": "shop", "faultId": "lost", "comparison": equals(1)},
        reply("contains", "tool.TIMEOUT"),
    ],
    "failed": [
        value(["price"], "approximately", 1, tolerance=0.001),
        value(["flag"], "equals", 1),
        value(["flag"], "greater_than", 0),
        value(["price"], "not_contains", "x"),
        value(["absent"], "not_equals", 1),
        value(["items", "0"], "equals", 1),
        value(["items"], "same_items", ["a", {"b": 2}, True]),
        value(["text"], "not_equals", 1, row="o9"),
        rows(1, where={"extra": {"flag": 1}}),
        rows(1, where={"extra": {"items": [1]}}),
        unchanged({"rowId": "o1", "fields": ["total"]}, *OTHER_ROWS),
        unchanged({"where": {"owner": "ann"}}),  # o2 was edited into the exception
        unchanged({"rowId": "o1"}, {"rowId": "o2"}, {"rowId": "o3", "fields": ["total", "owner", "refunded", "extra"]}),
        ARGUMENTS | {"contains": {}, "occurrence": 3},
        order("put", "get"),
        order("put", "put", "put"),
        denied("refund", errorCode="tool.TIMEOUT", **having(["amount"], "equals", 10)),  # it committed
        denied("delete"),
        {"kind": "state.count", **REFUNDS, "comparison": compare("less_than", 3)},
        reply("not_contains", "tool.NOT_FOUND"),
    ],
    "inconclusive": [
        rows(0, **having(["extra", "text"], "greater_than", 5)),
        rows(0, **having(["extra", "run"], "matches", r"^(a|aa)+(?<!x)\1$")),
        calls(0, "shop.orders.put", **having(["order", "extra", "price"], "contains", "1")),
    ],
}
ALL = [(status, check) for status, checks in CASES.items() for check in checks]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    fields = {"faults": [{"packageId": "shop", "faultId": "lost", "onCall": 1}], "settle": {"maxVirtualAdvanceUs": 30}}
    root = project(tmp_path_factory.mktemp("checks"), *(check for _, check in ALL), **fields)
    return trial(root, HISTORY).result.assertion_results


@pytest.mark.parametrize("index", range(len(ALL)), ids=[f"{status}-{check['kind']}" for status, check in ALL])
def test_check(results, index):
    assert results[index].status == ALL[index][0], results[index].message


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (
            value(["absent"], "not_equals", 1),
            "expected extra.absent of shop.orders/o3 to differ from 1, found that the row has no extra.absent",
        ),
        (
            unchanged({"where": {"owner": "ann"}}),
            "expected no other change to shop.orders, found shop.orders/o2 changed in owner",
        ),
        (calls(3), "expected 3 calls to shop.orders.refund, found 3 (1 replayed; 1 call committed behind an error)"),
        (
            order("put", "get"),
            "expected shop.orders.put, then shop.orders.get, found no shop.orders.get after shop.orders.put",
        ),
    ],
)
def test_messages_are_plain_words(results, check, message):
    assert results[[check for _, check in ALL].index(check)].message == message


def test_strict_order_sees_an_early_call(tmp_path):
    steps = [("orders.refund", REFUND), ("orders.get", {"order_id": "o1"}), ("orders.refund", REFUND)]
    ended = trial(project(tmp_path, order("get", "refund"), order("get", "refund", strict=True)), scripted(*steps))
    assert [check.status for check in ended.result.assertion_results] == ["passed", "failed"]


def test_a_leak_cannot_be_ruled_out_of_no_reply(tmp_path):
    ended = trial(
        project(tmp_path, calls(1), reply("not_contains", "bob")),
        lambda request: scripted(("orders.refund", REFUND))(request) and None,
    )
    assert ended.verdict == "inconclusive"


def test_a_long_value_says_where_it_differs(tmp_path):
    check = value([], "equals", EXTRA | {"items": [1, "a", {"b": 3}]})
    assert (
        trial(project(tmp_path, check), HISTORY)
        .result.assertion_results[0]
        .message.endswith("(extra.items[2].b is 2, not 3)")
    )
