"""The ways that people write typed Tools."""

import pytest
from projects import call, calls, output, project, scripted, trial

from firedrill import SourceError
from firedrill.tools.python import program

HEAD = """\
from __future__ import annotations
import enum, msgspec, pydantic
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal, TypedDict
from firedrill import Context, Tool
tool = Tool("shop")
"""
INVALID = "framework.INVALID_OPERATION_INPUT"
UNCHANGED = {"kind": "state.unchanged"}


def shop(root, code, *checks, rows=()):
    state = [{"action": "upsert", "packageId": "shop", "namespace": "rows", "rowId": "1", "value": row} for row in rows]
    world = {"id": "world", "actors": [{"id": "clerk", "grants": ["shop.*"]}], "state": state}
    files = {"firedrill/shop_tool.py": HEAD + code, "firedrill/world.json": world}
    return project(root, *(checks or [calls(9, "shop.op")]), files=files)


@pytest.mark.parametrize(
    ("classes", "hint", "good", "returned", "bad"),
    [
        ("@dataclass\nclass A: n: int; m: int = 2", "A", {"n": 1}, {"n": 1, "m": 2}, {"n": 1, "x": 1}),
        ("class A(TypedDict): n: int", "list[A]", [{"n": 1}], [{"n": 1}], [{"n": True}]),
        ("class A(msgspec.Struct, rename='camel'): a_b: int", "A | None", {"aB": 1}, {"aB": 1}, {"a_b": 1}),
        (
            "class A(pydantic.BaseModel): n: int\nclass B(pydantic.BaseModel): s: str",
            "A | B",
            {"s": "x"},
            {"s": "x"},
            {},
        ),
        ("@dataclass\nclass A: n: Annotated[int, pydantic.Field(gt=0)]", "A", {"n": 1}, {"n": 1}, {"n": -1}),
        ("@dataclass\nclass A: kids: list[A]", "A", {"kids": [{"kids": []}]}, {"kids": [{"kids": []}]}, {"kids": [1]}),
        ("class A(enum.Enum): a = 'x'", "A", "x", "x", "a"),
        ("", "pydantic.AwareDatetime", "2024-01-01T00:00:00+00:00", "2024-01-01T00:00:00Z", "yesterday"),
        ("", "dict[int, set[str]]", {"1": ["b", "a"]}, {"1": ["a", "b"]}, {"one": []}),
        ("", "tuple[int, str]", [1, "a"], [1, "a"], ["a", 1]),
    ],
)
def test_hints_go_there_and_back(tmp_path, classes, hint, good, returned, bad):
    root = shop(
        tmp_path, f"{classes}\n@tool.operation()\ndef op(ctx: Context, from_: {hint}) -> {hint}: return from_\n"
    )
    assert output(trial(root, scripted(("op", {"from": good}), ("op", {"from": bad})))) == [returned, INVALID]


TOUCHES = """
@dataclass
class Row:
    at: datetime
    tags: set[str]
    status: str = "open"
rows = tool.table("rows", Row)
@tool.operation()
def op(ctx: Context, id: str) -> bool:
    if row := rows.get(ctx, id):
        rows.put(ctx, id, row)
    return bool(row)
"""


def test_reading_and_putting_a_row_changes_nothing_and_an_empty_id_breaks_nothing(tmp_path):
    root = shop(tmp_path, TOUCHES, UNCHANGED, rows=[{"at": "2024-01-01T00:00:00+00:00", "tags": ["b", "a"]}])
    ended = trial(root, scripted(("op", {"id": "1"}), ("op", {"id": ""})))
    assert (output(ended), ended.verdict) == ([True, False], "passed")


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("@tool.operation()\ndef op(order_id, n=1): ...", "ctx: Context"),
        ("@tool.operation()\nasync def op(ctx): ...", "no `async`"),
        ("@tool.operation()\ndef op(ctx, *ids): ...", "by name"),
        ("@tool.operation()\ndef getOrder(ctx): ...", "not an id"),
        ("@tool.operation()\ndef op(ctx, n: int = pydantic.Field(5)): ...", "Annotated"),
        ("@tool.operation()\ndef op(ctx, n: Missing): ...", "Missing"),
        ("@tool.operation\ndef op(ctx): ...", "@tool.operation("),
        ("while True: len('x')", "still loading"),
    ],
)
def test_mistakes_are_located(tmp_path, monkeypatch, code, says):
    monkeypatch.setattr(program, "LOADING_LIMIT_S", 0.5 if "while" in code else 30)
    with pytest.raises(SourceError) as raised:
        trial(shop(tmp_path, code), None)
    first = raised.value.diagnostics[0]
    assert (first.span.path, first.span.start.line, says in first.message) == ("firedrill/shop_tool.py", 8, True)


def test_a_bad_optional_argument_is_told_what_it_may_be(tmp_path):
    root = shop(
        tmp_path, "@tool.operation()\ndef op(ctx: Context, why: Literal['late', 'broken'] | None = None): ...\n"
    )
    said = output(trial(root, lambda request: call(request, "op", {"why": "bored"}).error.message))
    assert said.endswith('why: "bored" is not one of "broken" or "late"')
