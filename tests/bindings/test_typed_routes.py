"""The default codecs of a typed Tool's routes."""

import httpx
import pytest
from support import Project

from firedrill import World, run_drills

TOOL = """
from dataclasses import dataclass
from typing import Literal

from firedrill import Context, Tool

tool = Tool("shop")


@dataclass
class Line:
    count: int = 1


@dataclass
class Order:
    lines: list[Line]
    owner: str = "ann"


@tool.route("GET", "/echo/{id}")
@tool.route("POST", "/echo/{id}", status=201, errors={"TEAPOT": 418})
@tool.operation(errors=["NOT_FOUND", "TEAPOT", "OTHER"])
def echo(
    ctx: Context,
    id: int,
    code: str = "",
    fail: str = "",
    rush: bool | None = None,
    price: float | None = None,
    sizes: list[int] | None = None,
    level: Literal[1, 2] | None = None,
    order: Order | None = None,
) -> dict:
    if fail:
        ctx.fail(fail, "As asked.")
    given = {"id": id, "code": code, "rush": rush, "price": price, "sizes": sizes, "level": level, "order": order}
    return {name: value for name, value in given.items() if value not in (None, "")}


@tool.route("DELETE", "/echo/id", status=204)
@tool.route("DELETE", "/echo/{id}", status=204)
@tool.operation(idempotency="none")
def forget(ctx: Context, id: int = 0) -> None:
    pass
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("routes")).start("shop.*").files({"firedrill/shop_tool.py": TOOL})
    with World.from_project(project.root) as world:
        endpoint = world.listen().http
        with httpx.Client(base_url=endpoint.url, headers={"authorization": f"Bearer {endpoint.token}"}) as http:
            http.world = world
            yield http


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("code=007", {"code": "007"}),
        ("code=true", {"code": "true"}),
        ("rush=0", {"rush": False}),
        ("rush=True", {"rush": True}),
        ("price=1.5", {"price": 1.5}),
        ("sizes=1", {"sizes": [1]}),
        ("sizes=1&sizes=2", {"sizes": [1, 2]}),
        ("level=2", {"level": 2}),
    ],
)
def test_text_takes_the_type_that_its_schema_wants(shop, text, value):
    form = {"content-type": "application/x-www-form-urlencoded"}
    assert shop.get(f"/echo/7?{text}").json() == {"id": 7} | value
    assert shop.post("/echo/7", content=text, headers=form).json() == {"id": 7} | value


@pytest.mark.parametrize("path", ["/echo/x", "/echo/1.5", "/echo/7?rush=yes", "/echo/7?price=NaN", "/echo/7?other=1"])
def test_text_that_does_not_fit_is_refused(shop, path):
    reply = shop.get(path)
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "INVALID_OPERATION_INPUT")


def test_json_is_not_coerced_and_the_path_wins(shop):
    assert shop.post("/echo/7", json={"price": "1.5"}).status_code == 400
    assert shop.post("/echo/7?id=8", json={"id": 9}).json() == {"id": 7}


def test_a_dataclass_keeps_its_defaults(shop):
    reply = shop.post("/echo/7", json={"order": {"lines": [{}]}})
    assert (reply.status_code, reply.json()["order"]) == (201, {"lines": [{"count": 1}], "owner": "ann"})


def test_statuses_of_errors(shop):
    assert [shop.post(f"/echo/7?fail={code}").status_code for code in ("NOT_FOUND", "TEAPOT", "OTHER")] == [
        404,
        418,
        422,
    ]


def test_a_key_is_passed_on_only_where_the_operation_takes_one(shop):
    key = {"idempotency-key": "k"}
    assert [shop.post(f"/echo/{id}", headers=key).status_code for id in (1, 1, 2)] == [201, 201, 400]
    assert [shop.delete(path, headers=key).status_code for path in ("/echo/1", "/echo/id")] == [204, 204]


def test_an_unreadable_body_is_a_call_with_its_paths_arguments(shop):
    reply = shop.post("/echo/7", json=[1])
    assert (reply.status_code, reply.json()["code"]) == (400, "framework.HTTP_REQUEST_MAPPING_FAILED")
    call = shop.world.evidence()[-1]
    assert (call.outcome.status, call.invocation.arguments) == ("invalid", {"id": 7})


@pytest.mark.parametrize(
    ("decode", "verdict"), [("undefined_name", "inconclusive"), ("{}", "inconclusive"), ("int('x')", "passed")]
)
def test_a_broken_decode_is_not_the_agents_bad_request(tmp_path, decode, verdict):
    tool = f"{TOOL}\ntool.route('PUT', '/echo', decode=lambda request: {decode})(echo)"
    project = Project(tmp_path).start("shop.*").target(bindings=["http"]).files({"firedrill/shop_tool.py": tool})
    project.drill({"id": "same", "kind": "state.unchanged"}, id="forbid")

    def agent(request):
        url, token = (request.binding.environment[f"FIREDRILL_HTTP_{part}"] for part in ("URL", "TOKEN"))
        assert httpx.put(f"{url}/echo", headers={"authorization": f"Bearer {token}"}).status_code == 400

    assert run_drills(project.root, drill="forbid", agent=agent).verdict == verdict
