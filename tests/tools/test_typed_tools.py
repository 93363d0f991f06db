"""The ways that people write typed Tools."""

import asyncio
import gc
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import make_dataclass

import pytest
from projects import call, calls, output, project, scripted, trial
from support import Project, cli, wait_for

from firedrill import SourceError, Tool
from firedrill.source.compiler import compile_project
from firedrill.tools.python import program

HEAD = """\
from __future__ import annotations
import enum, msgspec, pydantic
from dataclasses import dataclass, field, make_dataclass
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


SPINS_ON = """
import contextlib, pathlib
def spin(marker):
    try:
        with contextlib.suppress(BaseException):
            while True: len("x")
        while True: len("x")
    finally:
        pathlib.Path(marker).touch()
@tool.operation()
def op(ctx, marker: str) -> None:
    spin(marker)
"""


def test_a_handler_that_swallows_its_interrupt_is_still_stopped(tmp_path):
    marker = tmp_path / "stopped"
    root = shop(tmp_path, SPINS_ON)
    Project(root).target("agent", timeoutMs=500)
    ended = trial(root, scripted(("op", {"marker": str(marker)})))
    assert ended.result.error.code == "world.TOOL_HANDLER_TIMEOUT"
    wait_for(marker.exists)


def test_a_module_that_swallows_its_interrupt_is_still_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(program, "LOADING_LIMIT_S", 0.5)
    with pytest.raises(SourceError, match="still loading"):
        trial(shop(tmp_path, f"{SPINS_ON}spin({str(tmp_path / 'stopped')!r})"), None)


def test_a_bad_optional_argument_is_told_what_it_may_be(tmp_path):
    root = shop(
        tmp_path, "@tool.operation()\ndef op(ctx: Context, why: Literal['late', 'broken'] | None = None): ...\n"
    )
    said = output(trial(root, lambda request: call(request, "op", {"why": "bored"}).error.message))
    assert said.endswith('why: "bored" is not one of "broken" or "late"')


SECRETS = """
class Login(pydantic.BaseModel):
    pin: pydantic.SecretStr = pydantic.Field(alias="PIN")
    spares: dict[str, list[pydantic.SecretBytes]]
rows = tool.table("rows", Login)
@tool.operation()
def op(ctx: Context, login: Login) -> list[Login | str]:
    rows.put(ctx, "1", login)
    stored = rows.get(ctx, "1")
    return [stored, stored.pin.get_secret_value()[::-1], stored.spares["a"][0].get_secret_value().decode()[::-1]]
"""


def test_a_secret_is_stored_whole_and_stays_masked_in_results_and_reports(tmp_path):
    ended = trial(
        shop(tmp_path, SECRETS), scripted(("op", {"login": {"PIN": "hunter-22", "spares": {"a": ["spare-33"]}}}))
    )
    assert output(ended) == [[{"PIN": "**********", "spares": {"a": ["**********"]}}, "22-retnuh", "33-eraps"]]
    saved = b"".join(path.read_bytes() for path in (tmp_path / ".firedrill/reports").rglob("*.*") if path.is_file())
    assert b"22-retnuh" in saved
    assert b"hunter-22" not in saved
    assert b"spare-33" not in saved


SETS = """
Colour = enum.Enum("Colour", {name: name for name in "abcdef"})
class Tags(pydantic.BaseModel):
    words: dict[str, frozenset[str]]
@dataclass
class Row:
    colours: set[Colour]
models, rows = tool.table("models", Tags), tool.table("rows", Row)
@tool.operation()
def op(ctx: Context) -> Tags:
    rows.put(ctx, "1", Row(set(Colour)))
    models.put(ctx, "1", tags := Tags(words={"k": set("abcdef")}))
    return tags
"""
SET_AGENT = """
import pydantic
class Reply(pydantic.BaseModel):
    seen: set[str]
def run(request):
    words = request.binding.world.invoke("shop.op").outcome.value["words"]["k"]
    return [set(words), Reply(seen=words)]
"""


def test_a_set_gives_the_same_trajectory_in_every_process(tmp_path):
    root = Project(shop(tmp_path, SETS, calls(1, "shop.op"))).target(kind="module", module="agent.py").root
    (root / "agent.py").write_text(SET_AGENT)
    for seed in "123":
        assert cli(root, "run", env={"PYTHONHASHSEED": seed}).returncode == 0
    runs = [json.loads(path.read_text()) for path in root.glob(".firedrill/reports/run_*/run.json")]
    assert len(runs) == 3
    assert len({run["trajectoryHash"] for run in runs}) == 1


OPERATION = '@tool.operation("op", errors=["GONE"])\ndef op(ctx: Context, id: str) -> None: ...\n'


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ('@tool.route("GET", "orders/")', "is not a valid path"),
        ('@tool.route("GET", "/health")', "overlaps /health"),
        ('@tool.route("get", "/orders")', 'method cannot be "get"'),
        ('@tool.route("GET", "/orders", auth={"kind": "header"})', 'auth needs "name"'),
        ('@tool.route("GET", "/orders", errors={"GONE": 200})', "at least 400"),
    ],
)
@pytest.mark.parametrize("file", ["shop_tool.py", "routes.py"])
def test_a_routes_mistake_points_at_its_own_line(tmp_path, line, says, file):
    root = shop(tmp_path, "")
    (root / "firedrill/shop_tool.py").write_text("from routes import tool")
    (root / "firedrill" / file).write_text(f'{HEAD}@tool.route("GET", "/good")\n{line}\n{OPERATION}')
    with pytest.raises(SourceError) as caught:
        trial(root, scripted())
    (mistake,) = caught.value.diagnostics
    assert (mistake.span.path, mistake.source_line) == (f"firedrill/{file}", line)
    assert says in f"{mistake.message} {mistake.suggestion}"


def test_an_exception_group_shows_its_members(tmp_path):
    async def agent(request):
        async def fail(error):
            raise error

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(fail(KeyError("city")))
            tasks.create_task(fail(ExceptionGroup("inner", [ConnectionError("401 from the model")])))

    error = trial(project(tmp_path), agent).result.interactions[0].target_result.error
    assert error.message == "KeyError: 'city'; ConnectionError: 401 from the model (in ExceptionGroup)"
    assert "raise error" in error.details["traceback"]
    assert "ConnectionError: 401" in error.details["traceback"]


def test_an_override_that_names_no_argument_of_its_operation_is_refused(tmp_path):
    rule = {"id": "a", "operation": "shop.orders.get", "outcome": {"kind": "original"}}
    with pytest.raises(SourceError, match='Did you mean "order_id"'):
        trial(project(tmp_path, toolOverrides=[rule | {"when": {"arguments": {"orderid": "o1"}}}]), scripted())


EXPORTED = """
class Row(msgspec.Struct):
    total: int
rows = tool.table("rows", Row, from_api=lambda o: {"total": o["amount"]} if o.get("object") == "order" else None)
@tool.operation()
def op(ctx: Context) -> list[tuple[str, Row]]:
    return rows.scan(ctx)
"""


def test_a_starting_row_may_be_the_vendors_own_object(tmp_path):
    root = shop(tmp_path, EXPORTED, rows=[{"object": "order", "amount": 5}])
    (root / "export.json").write_text(json.dumps({"data": [{"id": "o_2", "object": "order", "amount": 7}]}))
    data = [{"packageId": "shop", "namespace": "rows", "file": "../export.json", "pointer": "/data", "idField": "id"}]
    world = root / "firedrill/world.json"
    world.write_text(json.dumps(json.loads(world.read_text()) | {"data": data}))
    assert output(trial(root, scripted(("op", {})))) == [[["1", {"total": 5}], ["o_2", {"total": 7}]]]


@pytest.mark.parametrize(
    ("code", "row", "message"),
    [
        ("", {"totl": 5}, "does not fit shop.rows"),
        ("", {"object": "order"}, "cannot be read as a row of shop.rows: KeyError"),
        ("rows.index('totl')", {"total": 5}, 'An index of rows names "totl"'),
    ],
)
def test_mistakes_in_rows_and_indexes_stop_the_build(tmp_path, code, row, message):
    with pytest.raises(SourceError, match=message):
        trial(shop(tmp_path, EXPORTED + code, rows=[row]), scripted())


def test_hints_that_are_alike_each_get_their_own_schema():
    tool = Tool("alike")
    first, second = make_dataclass("Item", [("a", int)]), make_dataclass("Item", [("b", str)])

    @tool.operation()
    def one(ctx, item: first, id: int | str, size: int = 1): ...

    @tool.operation()
    def two(ctx, item: second, id: str | int, size: int = 2): ...

    found = [operation.input_schema["properties"] for operation in tool.manifest().operations]
    assert [each["item"]["required"] for each in found] == [["a"], ["b"]]
    assert [each["id"]["anyOf"][0]["type"] for each in found] == ["integer", "string"]
    assert [each["size"]["default"] for each in found] == [1, 2]


def test_projects_compile_on_several_threads_while_finalizers_run(tmp_path):
    def finalizer(*_):
        time.sleep(0.0001)  # lets another thread run in the middle of a parse

    def compile_at_depth(depth):
        return compile_at_depth(depth - 1) if depth else compile_project(root).hash

    root = project(tmp_path)
    thresholds = gc.get_threshold()
    gc.callbacks.append(finalizer)
    gc.set_threshold(200, 1_000_000)
    try:
        with ThreadPoolExecutor(4) as pool:
            hashes = set(pool.map(compile_at_depth, range(8)))
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(finalizer)
    assert len(hashes) == 1
