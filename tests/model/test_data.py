"""Users' JSON as the SDK hands it out."""

import copy
import json
import pickle

from hypothesis import given, settings
from hypothesis import strategies as st

from firedrill.model.record import exposed
from firedrill.model.values import canonical

NAMES = st.sampled_from(["items", "keys", "values", "get", "copy", "update", "pop", "total"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.just(0.5) | st.sampled_from(["", "text"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(NAMES, VALUES))
def test_a_key_wins_over_a_method_and_the_row_is_still_a_dict(plain):
    row = exposed(plain)
    for name, value in plain.items():
        assert (getattr(row, name), bool(getattr(row, name))) == (value, bool(value))
        assert copy.deepcopy(getattr(row, name)) == value
    assert json.dumps(row) == json.dumps(row.to_dict()) == json.dumps(plain)
    assert json.dumps(row, indent=1) == json.dumps(plain, indent=1)
    assert [dict(row.items()), {**row}, row.copy(), canonical(row)] == [plain] * 4
    assert [copy.deepcopy(row), pickle.loads(pickle.dumps(row))] == [plain] * 2


def test_a_list_of_items_is_one_list_however_it_is_reached():
    order = exposed({"items": [{"sku": "a"}]})
    held = order["items"]
    json.dumps(order)
    order.items.append("by attribute")
    held.append("by key")
    assert order.items[0].sku == "a"
    assert order.to_dict() == {"items": [{"sku": "a"}, "by attribute", "by key"]}
