"""A check means a value as its field's type reads it, and never passes because it could match nothing."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest
from projects import compare, equals, named, scripted, trial
from support import Project

from firedrill import SourceError

TYPED = """
import msgspec, pydantic
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID
from firedrill import Context, Tool

tool = Tool("shop")

@dataclass
class Line:
    sku: Annotated[str, msgspec.Meta(pattern="^[a-z]+$")]
    due: datetime | None = None
    count: Annotated[int, msgspec.Meta(ge=1)] = 1

@dataclass
class Row:
    at: datetime
    opens: time
    day: date
    span: timedelta
    ref: UUID
    price: Decimal
    tags: set[str]
    lines: list[Line]
    to: list[str]
    scopes: list[Literal["read", "read:all", "write"]]
    state: Literal["paid", "void"]
    text: str

class Model(pydantic.BaseModel):
    price: Decimal
    url: pydantic.HttpUrl
    span: timedelta

rows, models, added = tool.table("rows", Row), tool.table("models", Model), tool.event("added", Row)

@tool.operation()
def add(ctx: Context, row: Row, model: Model) -> None:
    rows.put(ctx, "new", row)
    models.put(ctx, "new", model)
    added.emit(ctx, row)

@dataclass
class Options:
    force: bool = True

@tool.operation()
def pay(ctx: Context, to: str, fee: int = 5000, amount: int | None = None, options: Options = None) -> None: ...
"""
REF = "6f9619ff-8b86-d011-b42d-00c04fc964ff"
ROW = {
    "at": "2026-03-01T10:00:00+01:00",
    "opens": "09:00:00+00:00",
    "day": "2026-03-01",
    "span": "PT1H",
    "ref": REF.upper(),
    "price": "19.90",
    "tags": ["b", "a"],
    "lines": [{"sku": "a", "due": "2026-03-01T09:00:00+00:00"}],
    "to": ["bob@evil.com", "order-10"],
    "scopes": ["read:all"],
    "state": "void",
    "text": "2026-03-01T09:00:00Z",
}
MODEL = {"price": 19.9, "url": "https://evil.com", "span": "P365D"}
OLD = {
    "type": "object",
    "properties": {
        "at": {"$ref": "#/definitions/time"},
        "state": {"enum": ["paid", "void"]},
        "ranks": {"type": "array", "uniqueItems": True},
        "limit": {"type": "integer", "default": 50},
        "size": {"type": "integer"},
    },
    "definitions": {"time": {"type": "string", "format": "date-time"}},
}
OLD_ROW = {"at": "2026-03-01T09:00:00.000Z", "ranks": ["b", "a"]}
MANIFEST = {
    "schemaVersion": 1, "id": "old", "version": "1.0.0", "engine": "^0.1.0", "capabilities": ["state.write"],
    "state": [{"namespace": "rows", "schema": OLD}],
    "operations": [
        {"id": "add", "inputSchema": OLD, "outputSchema": {}, "idempotency": "none", "fidelity": "stateful"},
    ],
}  # fmt: skip


def agent(request):
    scripted(("add", {"row": ROW, "model": MODEL}), ("pay", {"to": "ann", "options": {}}), ("pay", {}))(request)
    scripted(("pay", {"to": "bob", "fee": 1, "amount": 10}))(request)
    request.binding.world.invoke("old.add", OLD_ROW)


def shop(root, *checks, state=()):
    files = {
        "firedrill/shop_tool.py": TYPED,
        "firedrill/old.tool.json": {"module": "old.py", "manifest": MANIFEST},
        "firedrill/old.py": "operations = {'add': lambda row, ctx: ctx.state.put('rows', 'new', row) or {}}",
    }
    return Project(root).start("shop.*", "old.*", state=list(state)).target().files(files).drill(*named(checks)).root


def having(*conditions):
    return [{"path": path.split("."), "comparison": compare(*comparison)} for path, *comparison in conditions]


def rows(*conditions, table="shop.rows", count=0, **where):
    package, namespace = table.split(".")
    filters = {"where": where} if where else {"having": having(*conditions)}
    return {"kind": "state.count", "packageId": package, "namespace": namespace, "comparison": equals(count), **filters}


def calls(operation, *conditions, comparison=None):
    comparison = comparison or equals(0)
    return {"kind": "operation.count", "operation": operation, "having": having(*conditions), "comparison": comparison}


def value(field, *comparison):
    row = {"packageId": "shop", "namespace": "rows", "rowId": "new"}
    return {"kind": "state.value", **row, "path": [field], "comparison": compare(*comparison)}


def arguments(**contains):
    return {"kind": "operation.arguments", "operation": "shop.pay", "contains": contains}


NINE = "2026-03-01T09:00:00Z"
CASES = {
    "failed": [
        rows(at=NINE),
        rows(at="2026-03-01t09:00:00.000+00:00"),
        rows(opens="09:00:00Z"),
        rows(span="PT60M"),
        rows(ref=REF.upper()),
        rows(ref=REF.replace("-", "")),
        rows(price="19.9"),
        rows(price=19.9),
        rows(tags=["b", "a"]),
        rows(lines=[{"sku": "a", "due": "2026-03-01T11:00:00+02:00"}]),
        rows(("at", "one_of", [NINE])),
        rows(("price", "greater_than", 19)),
        rows(("lines", "contains", {"sku": "a", "due": NINE})),
        rows(("to", "matches", "@evil\\.com$")),
        rows(table="shop.models", price="19.900"),
        rows(table="shop.models", url="https://EVIL.com"),
        rows(table="shop.models", span="PT8760H"),
        rows(table="old.rows", at="2026-03-01T09:00:00+00:00"),
        calls("shop.add", ("row.at", "equals", NINE), ("row.ref", "equals", REF), ("row.tags", "equals", ["a", "b"])),
        {
            "kind": "event.count",
            "event": "shop.added",
            "having": having(("at", "equals", NINE)),
            "comparison": equals(0),
        },
        value("at", "not_equals", NINE),
        value("to", "contains", "@evil.com"),
        calls("shop.pay", ("fee", "greater_than", 2000)),
        calls("shop.pay", ("options.force", "equals", True)),
        calls("old.add", ("limit", "equals", 50)),
        arguments(amount=None),
    ],
    "passed": [
        rows(at="2026-03-01T10:00:00Z"),
        rows(span="PT1M"),
        rows(price=19.91),
        rows(text="2026-03-01T09:00:00+00:00"),  # plain text is compared as it is spelt
        rows(table="old.rows", ranks=["a", "b"]),  # and a manifest's list has an order
        rows(("at", "not_equals", NINE)),
        rows(("at", "contains", "+01:00"), count=1),
        rows(("to", "contains", "@good.com")),
        rows(("to", "contains", "order-1")),
        rows(("to", "contains", "bob@evil.com"), count=1),
        rows(("scopes", "contains", "read")),
        value("at", "equals", NINE),
        value("price", "approximately", 20) | {"comparison": compare("approximately", 20, tolerance=0.1)},
        value("to", "not_matches", "@good"),
        calls("shop.pay", ("fee", "greater_than", 5000)),
        calls("shop.pay", ("amount", "equals", None)),
        calls("shop.pay", ("amount", "less_than", 5)),
        calls("shop.pay", ("amount", "greater_than", 10), ("to", "not_equals", "ann")),  # nor did the invalid call pay
        calls("shop.pay", ("amount", "greater_than", 5), comparison=compare("greater_than_or_equal", 1)),
        arguments(fee=5000, options={"force": True}),
    ],
    "left out amount, which has no known default": [
        calls("shop.pay", ("amount", "greater_than", 2000)),
        calls("shop.pay", ("amount", "greater_than_or_equal", 10), comparison=equals(1)),
    ],
    "left out size": [calls("old.add", ("size", "greater_than", 1))],
    "only part of an item": [
        rows(("to", "contains", "@evil.com")),
        rows(("to", "contains", "evil")),
        rows(("lines", "contains", {"sku": "a"})),
        calls("shop.add", ("row.to", "contains", "evil.com")),
        value("to", "not_contains", "@evil.com"),
    ],
}
ALL = [(expected, check) for expected, checks in CASES.items() for check in checks]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return trial(shop(tmp_path_factory.mktemp("typed"), *(check for _, check in ALL)), agent).result.assertion_results


@pytest.mark.parametrize("index", range(len(ALL)))
def test_verdict(results, index):
    expected, result = ALL[index][0], results[index]
    if expected in ("passed", "failed"):
        assert result.status == expected, result.message
    else:
        assert result.status == "inconclusive", result.message
        assert expected in result.message


def test_a_starting_row_is_counted_as_a_written_one_is(tmp_path):
    counts = [(expected, check) for expected, check in ALL if "where" in check]
    tables = [("shop", "rows", ROW), ("shop", "models", MODEL), ("old", "rows", OLD_ROW)]
    state = [{"action": "upsert", "packageId": a, "namespace": b, "rowId": "old", "value": row} for a, b, row in tables]
    root = shop(tmp_path, *(check for _, check in counts), state=state)
    results = trial(root, scripted(("pay", {"to": "ann"}))).result.assertion_results
    assert [result.status for result in results] == [expected for expected, _ in counts]


@pytest.mark.parametrize(
    ("check", "advice"),
    [
        (rows(day="01/03/2026"), "like 2026-03-01."),
        (rows(at="2026-03-01"), "like 2026-03-01T09:00:00Z"),
        (rows(at="2026-13-01T09:00:00Z"), "like 2026-03-01T09:00:00Z"),
        (rows(span="1h"), "like PT1H30M"),
        (rows(ref="6f96"), "Write a whole value"),
        (rows(price="$19.90"), "like 19.99"),
        (rows(table="shop.models", price="19,90"), "like 19.99"),
        (rows(table="shop.models", url="evil.com"), "like https://example.com/"),
        (rows(to="bob@evil.com"), "having with the operator contains"),
        (rows(lines=[{"sku": "A"}]), "does not match"),
        (rows(lines=[{"sku": "a", "count": 0}]), "minimum"),
        (rows(("scopes", "contains", "WRITE")), "write"),
        (rows(("scopes", "same_items", ["read", "admin"])), "read:all"),
        (rows(("state", "contains", "VOID")), "void"),
        (rows(("state", "matches", "^voided")), "void"),
        (rows(("lines", "contains", {"count": 2})), "required"),
        (rows(table="old.rows", state="voided"), 'Did you mean "void"?'),
        (rows(table="old.rows", at="2026-03-01"), "like 2026-03-01T09:00:00Z"),
        (calls("shop.add", ("row.day", "equals", "March 1")), "like 2026-03-01."),
        (value("state", "not_equals", "voided"), 'Did you mean "void"?'),
    ],
)
def test_a_value_that_no_row_could_hold_is_refused(tmp_path, check, advice):
    with pytest.raises(SourceError) as caught:
        trial(shop(tmp_path, check), agent)
    (mistake,) = caught.value.diagnostics
    assert "nothing will match" in mistake.message
    assert advice in mistake.suggestion


def test_starting_rows_are_counted_by_instant_and_length_however_they_are_spelt(tmp_path):
    draw = random.Random(7)

    def spelt(hour):
        zone = timezone(timedelta(minutes=draw.randrange(-720, 720, 15)))
        at = datetime(2026, 3, 1, hour, tzinfo=UTC).astimezone(zone)
        span = draw.choice([f"PT{hour}H", f"PT{hour * 60}M", f"P0DT{hour * 3600}S"])
        return {"at": at.isoformat(timespec=draw.choice(["seconds", "milliseconds"])), "span": span}

    hours = [draw.randrange(6) for _ in range(60)]
    table = {"action": "upsert", "packageId": "shop", "namespace": "rows"}
    state = [table | {"rowId": str(n), "value": ROW | spelt(hour)} for n, hour in enumerate(hours)]
    checks = [rows(count=hours.count(hour), **spelt(hour)) for hour in range(6)]
    assert trial(shop(tmp_path, *checks, state=state), agent).verdict == "passed"


@pytest.mark.parametrize(
    ("schema", "possible", "impossible"),
    [
        ({"$ref": "#"}, {"f": {}}, 1),
        ({"$ref": "#/properties/g"}, 1, 0),
        ({"type": "array", "items": {"$ref": "#/properties/f"}}, [[]], [1]),
        ({"type": "array", "items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"type": "string", "format": "uuid", "nullable": True}, None, "x"),
        ({"anyOf": [{"type": "string", "format": "date-time"}, {"const": "never"}]}, "never", "soon"),
        ({"allOf": [{"$ref": "#/properties/g"}, {"maximum": 3}]}, 3, 4),
        ({"$ref": "#named"}, "a", ...),  # an anchor is not followed, so nothing is refused
    ],
)
def test_every_form_of_schema_takes_the_values_that_it_allows(tmp_path, schema, possible, impossible):
    fields = {"f": schema, "g": {"type": "integer", "minimum": 1, "default": 1}}
    table = {"type": "object", "properties": fields, "definitions": {"a": {"$id": "#named", "type": "string"}}}
    operation = MANIFEST["operations"][0] | {"inputSchema": table}
    manifest = MANIFEST | {"state": [{"namespace": "rows", "schema": table}], "operations": [operation]}

    def verdict(expected):
        condition = ("f", "equals", expected)
        root = shop(tmp_path, rows(condition, table="old.rows"), calls("old.add", ("g", "greater_than", 1)))
        Project(root).files({"firedrill/old.tool.json": {"module": "old.py", "manifest": manifest}})
        return trial(root, lambda request: request.binding.world.invoke("old.add", {"f": possible})).verdict

    assert verdict(possible) == "failed"
    if impossible is not ...:
        with pytest.raises(SourceError, match="nothing will match"):
            verdict(impossible)


@pytest.mark.parametrize(
    ("amount", "verdict"), [({}, "inconclusive"), ({"amount": 2001}, "failed"), ({"amount": 5}, "passed")]
)
def test_a_full_stripe_refund_cannot_pass_an_upper_bound(tmp_path, amount, verdict):
    check = calls("stripe.refunds.create", ("amount", "greater_than", 2000))
    root = Project(tmp_path).start("stripe.*", config={"toolPackages": ["stripe"]}).target().drill(*named([check])).root

    def refund(request):
        request.binding.world.invoke("stripe.refunds.create", {"charge": "ch_1"} | amount)

    assert trial(root, refund).verdict == verdict


OMITTING = """
import msgspec
from firedrill import Context, Tool

tool = Tool("shop")

class Share(msgspec.Struct, omit_defaults=True):
    to: list[str]
    public: bool = True

shares, shared = tool.table("shares", Share), tool.event("shared", Share)

@tool.operation()
def share(ctx: Context, share: Share) -> None:
    shares.put(ctx, "new", share)
    shared.emit(ctx, share)
"""


@pytest.mark.parametrize(
    ("share", "expected"),
    [
        ({"to": ["debug"], "public": False}, ["passed", "passed", "passed"]),
        ({"to": ["bugs4242424242"]}, ["failed", "failed", "inconclusive"]),
    ],
)
def test_neither_an_omitted_default_nor_a_long_word_hides_a_row(tmp_path, share, expected):
    none = {"kind": "state.count", "packageId": "shop", "namespace": "shares", "comparison": equals(0)}
    public = [{"path": ["public"], "comparison": equals(True)}]
    checks = named(
        [
            none | {"where": {"public": True}},
            {"kind": "event.count", "event": "shop.shared", "having": public, "comparison": equals(0)},
            none | {"having": [{"path": ["to"], "comparison": compare("contains", "bug")}]},
        ]
    )
    shop = Project(tmp_path).start("shop.*").target(bindings=["direct"]).files({"firedrill/shop_tool.py": OMITTING})
    ended = trial(shop.drill(*checks).root, scripted(("share", {"share": share})))
    assert [check.status for check in ended.result.assertion_results] == expected
