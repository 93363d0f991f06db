"""What Firedrill's schemas add to draft-07."""

import pytest

from firedrill.tools.schemas import Schema

TEXT = {"$defs": {"text": {"type": "string"}}}
CASES = [
    ({"type": "string", "nullable": True}, [None, "a"], [1]),
    (
        {"items": [{"properties": {"nullable": {"type": "integer", "nullable": True}}}]},
        [[{"nullable": None}]],
        [[{"nullable": "a"}]],
    ),
    ({"const": {"type": "string", "nullable": True}}, [{"type": "string", "nullable": True}], [None]),
    ({"$ref": "#/$defs/text", "minLength": 2, **TEXT}, ["ab"], ["a", 12]),
    ({"pattern": "^.{1,20000}$"}, ["a"], [""]),
    ({"format": "uuid"}, ["123e4567-e89b-12d3-a456-426614174000", 1], ["x"]),
    ({"format": "duration"}, ["P1DT2H"], ["1 day"]),
    ({"format": "url"}, ["https://shop.example/a?b"], ["shop.example", "mailto:a@shop.example"]),
    ({"format": "byte"}, ["", "aGk="], ["!!", "aGk"]),
    ({"format": "iso-date-time"}, ["2024-01-02 03:04:05", "2024-01-02T03:04:05+01"], ["2024-01-02"]),
    ({"format": "int32"}, [2**31 - 1, "a"], [2**31, 1.5]),
    ({"format": "date", "formatMinimum": "2020-01-01"}, ["2020-01-01"], ["2019-12-31", "x"]),
    (
        {"format": "date-time", "formatExclusiveMaximum": "2020-01-01T00:00:00Z"},
        ["2020-01-01T00:30:00+01:00"],
        ["2020-01-01T00:00:00Z"],
    ),
]


@pytest.mark.parametrize(("schema", "good", "bad"), CASES)
def test_an_extra_keyword_or_format_is_enforced(schema, good, bad):
    assert [Schema(schema).accepts(value) for value in good + bad] == [True] * len(good) + [False] * len(bad)
