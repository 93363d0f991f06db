"""`binding.tools` in google-genai and anthropic, against loopback stand-ins. Run in the frameworks' environment."""

import json
import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import anthropic
import anthropic_agent
import gemini_agent
import pytest
from google import genai
from support import Project

from firedrill import run_drills

TOOL = """
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack
from firedrill import Context, Tool

tool = Tool("desk")

@dataclass
class Place:
    town: str
    floor: int

Filters = TypedDict("Filters", {"ids[]": list[int], "state": Literal["", "open"]}, total=False)

@tool.operation()
def find(ctx: Context, place: Place | None = None, anything: Any = None, **filters: Unpack[Filters]) -> str:
    "Find things."
    return "found"
"""
CALLS = [
    (
        "desk_find",
        {"ids__": [1, 2], "state": "", "place": {"town": "Oslo", "floor": 3}, "anything": [1, "a"]},
        {"ids[]": [1, 2], "state": "", "place": {"town": "Oslo", "floor": 3}, "anything": [1, "a"]},
    ),
    ("stripe_customers_create", {"name": "Ann", "metadata": '{"a": "b"}'}, {"name": "Ann", "metadata": {"a": "b"}}),
    ("stripe_customers_create", {"metadata": {"a": "b"}, "address": ""}, {"metadata": {"a": "b"}, "address": ""}),
    ("slack_auth_test", {}, {}),
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    tools = ["stripe", "slack", "github"]
    desk = Project(tmp_path_factory.mktemp("desk")).files({"firedrill/desk_tool.py": TOOL})
    desk.start("desk.*", *(f"{tool}.*" for tool in tools), config={"toolPackages": tools}).target(timeoutMs=90_000)
    return desk.drill({"id": "same", "kind": "state.unchanged", "packageId": "github"}).root


@contextmanager
def provider(*replies):
    """Serve these replies in turn. Gives the URL, and the list of the requests' bodies."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(replies[len(bodies) - 1]).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", bodies
        server.shutdown()


def assert_acceptable(node):
    """Gemini refuses an empty string in an enum, and Anthropic a key with other characters than these."""
    if isinstance(node, dict):
        assert "" not in node.get("enum", ())
        assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in node.get("properties", ()))
        node = list(node.values())
    for inner in node if isinstance(node, list) else ():
        assert_acceptable(inner)


def the_call(project, agent):
    result = run_drills(project, agent=agent).assert_passed()
    (entry,) = [entry for entry in result.drills[0].trials[0].evidence if entry.kind == "operation"]
    assert entry.outcome.status == "ok"
    return entry.invocation.arguments


@pytest.mark.parametrize(("name", "sent", "meant"), CALLS)
def test_google_genai(project, name, sent, meant):
    parts = {"functionCall": {"name": name, "args": sent}}, {"text": "Done."}
    with provider(*({"candidates": [{"content": {"role": "model", "parts": [one]}}]} for one in parts)) as (
        url,
        bodies,
    ):
        client = genai.Client(vertexai=False, api_key="none", http_options={"base_url": url})
        assert the_call(project, lambda r: gemini_agent.with_functions(client, "m", "Go.", r.binding.tools)) == meant
    assert_acceptable(bodies[0]["tools"])
    assert '"floor": {"type": "integer"}' in json.dumps(bodies[0]["tools"])
    assert "result" in bodies[1]["contents"][-1]["parts"][0]["functionResponse"]["response"]


@pytest.mark.parametrize(("name", "sent", "meant"), CALLS)
def test_anthropic(project, name, sent, meant):
    blocks = {"type": "tool_use", "id": "1", "name": name, "input": sent}, {"type": "text", "text": "Done."}
    with provider(*({"type": "message", "role": "assistant", "content": [one]} for one in blocks)) as (url, bodies):
        client = anthropic.Anthropic(api_key="none", base_url=url, max_retries=0)
        assert the_call(project, lambda r: anthropic_agent.with_functions(client, "m", "Go.", r.binding.tools)) == meant
    assert_acceptable(bodies[0]["tools"])


def test_anthropics_decorator(project):
    def agent(request):
        assert_acceptable([anthropic.beta_tool(function).to_dict() for function in request.binding.tools])
        return anthropic.beta_tool(request.binding.tools["desk_find"]).call({"ids__": ["7"]})

    assert the_call(project, agent) == {"ids[]": [7]}
