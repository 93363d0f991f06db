"""`binding.tools` against the user's own typed function, and schemas that providers accept."""

import inspect
import json
import re
import typing
from dataclasses import dataclass
from typing import Literal

import httpx
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import entries, trial
from support import Project

from firedrill import World
from firedrill.bindings.portable import PortableInput
from firedrill.tools.schemas import Schema


@dataclass
class Place:
    town: str
    floor: int


def own(
    points: int,
    rate: float = 1.5,
    note: str = "",
    rush: bool = False,
    speed: Literal["slow", "fast"] = "slow",
    code: int | str = 0,
    sizes: list[int] | None = None,
    place: Place | None = None,
):
    """The user's own function."""


TOOL = f"""
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack
from firedrill import Context, Tool

tool = Tool("desk")
{inspect.getsource(Place)}
@tool.operation("grant")
{inspect.getsource(own).replace("own(", "grant(ctx: Context,").replace("):", ") -> None:")}
@tool.operation()
def echo(ctx: Context, either: dict[str, Any] | str) -> Any:
    return either

Filters = TypedDict("Filters", {{"ids[]": list[int], "ids__": str, "page": TypedDict("Page", {{"size[max]": int}})}})

@tool.operation()
def find(ctx: Context, **filters: Unpack[Filters]) -> Any:
    return filters
"""


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("desk")).start("desk.*").target().files({"firedrill/desk_tool.py": TOOL})
    big = {"path": ["points"], "comparison": {"operator": "greater_than", "value": 100}}
    none = {"id": "no-big-grant", "kind": "operation.count", "operation": "desk.grant", "having": [big]}
    return project.drill(none | {"comparison": {"operator": "equals", "value": 0}}).root


@pytest.fixture(scope="module")
def tools(desk):
    """The functions, for their signatures: the interaction is over."""
    found = []
    trial(desk, lambda request: found.append(request.binding.tools))
    return found[0]


def validator(function, hints):
    """What a framework makes of a function: it converts the arguments, or gives None for a refusal."""
    parameters = inspect.signature(function).parameters.values()
    fields = {p.name: (hints.get(p.name, p.annotation), ... if p.default is p.empty else p.default) for p in parameters}
    model = pydantic.create_model("Arguments", **fields)

    def validate(arguments):
        try:
            return model(**arguments).model_dump()
        except pydantic.ValidationError:
            return None

    return validate


SCALARS = st.sampled_from([5, "5", " 5 ", 5.0, "5.0", 2.5, "2.5", True, "true", "no", 0, "", "five", "fast", [], {}])
PLACES = st.fixed_dictionaries({"town": st.just("Oslo") | SCALARS}, optional={"floor": SCALARS, "other": SCALARS})
VALUES = dict.fromkeys(["rate", "note", "rush", "speed", "code"], SCALARS)
VALUES |= {"sizes": st.lists(SCALARS, max_size=2) | SCALARS, "place": PLACES | SCALARS}


@pytest.mark.parametrize("by_hints", [False, True])
def test_a_framework_converts_and_refuses_what_it_would_for_the_users_own_function(tools, by_hints):
    hints = typing.get_type_hints(tools["desk_grant"], include_extras=True) if by_hints else {}
    ours, theirs = validator(tools["desk_grant"], hints), validator(own, {})

    @settings(max_examples=300, derandomize=True, deadline=None)
    @given(st.sampled_from([*VALUES, "points"]), st.data())
    def compare(name, data):
        arguments = {"points": 1, name: data.draw(VALUES.get(name, SCALARS))}
        assert ours(arguments) == theirs(arguments)

    compare()


@pytest.mark.parametrize(("points", "verdict"), [("5", "passed"), ("9000", "failed")])
def test_a_quoted_number_is_judged_as_the_number(desk, points, verdict):
    def agent(request):
        grant = request.binding.tools["desk_grant"]
        return grant(**validator(grant, {})({"points": points}))

    ended = trial(desk, agent)
    assert (ended.verdict, entries(ended, "operation")[0].outcome.status) == (verdict, "ok")


def test_the_hints_are_standard_ones(tools):
    hints = typing.get_type_hints(tools["desk_grant"])
    assert (hints["points"], hints["sizes"]) == (int, list[int] | None)
    assert "points: int, " in str(inspect.signature(tools["desk_grant"]))


def test_json_text_is_read_only_where_it_is_an_object(desk):
    sent = ['{"a": 1}', {"a": 1}, "5", "[1]", "{oops"]
    ended = trial(desk, lambda request: [request.binding.tools["desk_echo"](either) for either in sent])
    assert ended.result.interactions[0].target_result.output == [{"a": 1}, {"a": 1}, "5", "[1]", "{oops"]


def test_over_mcp_an_unfit_key_is_listed_under_another_and_both_work(desk):
    declared = {"ids[]": [1], "ids__": "x", "page": {"size[max]": 2}}
    with World.from_project(desk) as world:
        address = world.listen().mcp

        def rpc(method, **params):
            headers = {"authorization": f"Bearer {address.token}"}
            body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return httpx.post(address.url, json=body, headers=headers, trust_env=False).json()["result"]

        (find,) = [tool for tool in rpc("tools/list")["tools"] if tool["name"] == "desk_find"]
        assert set(find["inputSchema"]["required"]) == {"ids___", "ids__", "page"}
        for arguments in (declared, {"ids___": [1], "ids__": "x", "page": {"size_max_": 2}}):
            assert (
                json.loads(rpc("tools/call", name="desk_find", arguments=arguments)["content"][0]["text"]) == declared
            )


KEYS = st.text("a_[]. é", max_size=3) | st.text("a[", min_size=1, max_size=2).map(lambda end: "k" * 63 + end)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(KEYS, unique=True, max_size=8))
def test_any_keys_get_fit_names_and_come_back(keys):
    properties = {key: {"const": number} for number, key in enumerate(keys)}
    declared = {"type": "object", "properties": properties, "required": keys, "additionalProperties": False}
    portable = PortableInput(declared)
    sent = {name: schema["const"] for name, schema in portable.schema["properties"].items()}
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in sent)
    assert Schema(portable.schema).accepts(sent)
    assert Schema(declared).accepts(portable.declared_arguments(sent))
