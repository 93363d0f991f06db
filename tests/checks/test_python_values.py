"""What a Python check is handed by each style of Tool, and that rewriting an assert never changes what it means."""

import random

import pytest
from projects import trial
from support import Project

from firedrill.checks.python.instrumenting import instrument

ROW = {"items": [{"sku": "a"}], "from": "ann", "unitPrice": 2, "labels": {"k": "v"}}
LINE = {"type": "object", "properties": {"sku": {"type": "string"}, "note": {"type": "string"}}}
SCHEMA = {
    "type": "object",
    "properties": {
        "items": {"type": "array", "items": LINE},
        "from": {"type": "string"},
        "unitPrice": {"type": "number"},
        "labels": {"type": "object", "additionalProperties": {"type": "string"}},
        "closed": {"type": "boolean"},
        "pin": {"type": "integer", "writeOnly": True},
    },
}
MANIFEST = {
    "schemaVersion": 1,
    "id": "shop",
    "version": "1.0.0",
    "engine": ">=0.1.0",
    "capabilities": [],
    "state": [{"namespace": "carts", "schema": SCHEMA}],
    "operations": [
        {
            "id": "ping",
            "inputSchema": {"type": "object"},
            "outputSchema": {},
            "idempotency": "none",
            "fidelity": "contract",
        }
    ],
}
PLAIN = {
    "shop.tool.json": {"module": "shop.py", "manifest": MANIFEST},
    "shop.py": "operations = {'ping': lambda arguments, ctx: None}",
}
TYPED = """
from firedrill import Context, Tool
from models import Cart

tool = Tool("shop")
tool.table("carts", Cart)

@tool.operation()
def ping(ctx: Context) -> None: ...
"""
MODELS = {
    "pydantic": """
import pydantic
class Cart(pydantic.BaseModel):
    unit_price: int = pydantic.Field(alias="unitPrice")
""",
    "msgspec": """
import msgspec
class Cart(msgspec.Struct, rename="camel"):
    unit_price: int
""",
    "typed dict": """
from typing import NotRequired, TypedDict
class Cart(TypedDict):
    unitPrice: int
    note: NotRequired[str]
""",
}


def judged(root, files, row, test, head=""):
    state = [{"action": "upsert", "packageId": "shop", "namespace": "carts", "rowId": "c", "value": row}]
    rules = f"{head}\ndef rule(world):\n    cart = world.row('shop.carts', 'c')\n    assert {test}"
    made = (
        Project(root)
        .start("shop.*", state=state)
        .target()
        .drill({"id": "rule", "kind": "python", "function": "rules:rule"})
    )
    made.files({f"firedrill/{name}": text for name, text in (files | {"rules.py": rules}).items()})
    return trial(root, lambda request: request.binding.world.invoke("shop.ping", {}) and None).result.assertion_results[
        -1
    ]


@pytest.mark.parametrize(
    ("test", "status", "words"),
    [
        (f"cart == {ROW} == json.loads(json.dumps(cart)) == copy.deepcopy(cart)", "passed", ""),
        ("cart.items[0].sku == 'a' and cart['from'] == 'ann' and len(cart.items) == 1", "passed", ""),
        ("cart.closed is None and cart.items[0].note is None and cart.get('closed', 1) == 1", "passed", ""),
        ("cart.labels.get('other') is None and 'other' not in cart.labels", "passed", ""),
        ("world.rows('shop.carts', unitPrice=2.0, closed=None, **{'from': 'ann'}) == [cart]", "passed", ""),
        ("not world.rows('shop.carts', labels={})", "passed", ""),
        ("not cart.closd", "inconclusive", 'shop.carts has no field "closd". Did you mean "closed"?'),
        (
            "not cart.items[0].get('nots')",
            "inconclusive",
            'items[0] of shop.carts has no field "nots". Did you mean "note"?',
        ),
        ("not cart.labels.kk", "inconclusive", 'Did you mean "k"?'),
    ],
)
def test_rows_of_a_tool_with_a_manifest(tmp_path, test, status, words):
    result = judged(tmp_path, PLAIN, ROW, test, "import copy, json")
    assert result.status == status and words in result.message, result.message


@pytest.mark.parametrize(
    ("test", "status"),
    [
        ("cart.values.data[0].sku == 'a' and list(cart.values()) == [{'data': [{'sku': 'a'}]}]", "passed"),
        ("copy.deepcopy(cart.values) == pickle.loads(pickle.dumps(cart.values)) == cart['values']", "passed"),
        ("not cart.values.dta", "inconclusive"),
    ],
)
def test_a_mapping_may_be_named_like_a_method_of_dict(tmp_path, test, status):
    schema = {"properties": {"values": {"properties": {"data": {"type": "array", "items": LINE}}}}}
    manifest = MANIFEST | {"state": [{"namespace": "carts", "schema": schema}]}
    files = PLAIN | {"shop.tool.json": {"module": "shop.py", "manifest": manifest}}
    result = judged(tmp_path, files, {"values": {"data": [{"sku": "a"}]}}, test, "import copy, pickle")
    assert result.status == status and "TypeError" not in result.message, result.message


def test_a_field_that_a_tool_marks_as_sensitive_is_masked_even_as_a_number(tmp_path):
    result = judged(tmp_path, PLAIN, ROW | {"pin": 987654}, "cart.pin == 1")
    assert result.status == "failed" and "987654" not in str(result.to_dict())


@pytest.mark.parametrize("style", ["pydantic", "msgspec"])
def test_a_row_is_of_the_class_that_the_check_imports_from_the_tools_models(tmp_path, style):
    files = {"shop_tool.py": TYPED, "models.py": MODELS[style]}
    test = "type(cart) is Cart and world.rows('shop.carts', unit_price=2) == [cart]"
    result = judged(tmp_path, files, {"unitPrice": 2}, test, "from models import Cart")
    assert result.status == "passed", result.message


def test_a_typed_dict_refuses_a_misspelt_key_too(tmp_path):
    files = {"shop_tool.py": TYPED, "models.py": MODELS["typed dict"]}
    result = judged(tmp_path, files, {"unitPrice": 2}, "cart.get('note') is None and cart.get('nots') is None")
    assert result.status == "inconclusive" and 'Did you mean "note"?' in result.message


FORMS = [
    *("{} and {}", "{} or {}", "not {}", "{} == {}", "{} < {} <= {}", "{} in [{}, *xs]", "{} if {} else {}", "{} + {}"),
    *("all({} for x in xs)", "any([x > {} for x in xs if x])", "all(map(see, xs))", "sum(x for x in xs if {})"),
    *(
        "see({})",
        "see(value={})",
        "xs[{} % 3]",
        "len(xs[:{}])",
        "len({{{}: 1, **{{}}}})",
        "(lambda: {})()",
        "len(f'{{x}}')",
    ),
]


def expression(rng, depth):
    if depth == 0:
        return rng.choice(["0", "1", "x", "see(0)", "see(2)"])
    return "(" + rng.choice(FORMS).format(*(expression(rng, depth - 1) for _ in range(3))) + ")"


def test_a_rewritten_assert_has_the_outcome_and_the_effects_of_the_original():
    rng = random.Random(14)
    for number in range(300):
        text = f"def rule(xs, see):\n    for x in xs[:2]:\n        assert {expression(rng, 3)}, see('message')\n"
        scope = {}
        exec(compile(text, f"rule{number}.py", "exec"), scope)
        xs = [rng.randrange(3) for _ in range(3)]

        def outcome(xs=xs, rule=scope["rule"]):
            seen = []
            try:
                rule(xs, lambda value: seen.append(value) or value)
            except AssertionError as error:
                return error.args, seen
            return None, seen

        before = outcome()
        instrumented = instrument([scope["rule"]], {f"rule{number}.py": text})
        assert instrumented.has_assert, text
        with instrumented.swapped_in():
            assert outcome() == before, text
