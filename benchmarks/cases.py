"""Running drills through each interface."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from benchmarks.case import Case, Command, run
from benchmarks.project import (
    INPUTS,
    RUN,
    Json,
    amend,
    check,
    compared,
    growing,
    sdk,
    trials,
    write_drills,
    write_project,
)

BUILT_IN: dict[str, tuple[str, Json, str, Json]] = {  # an operation that writes, and one that lists
    "stripe": ("customers.create", {"name": "Ada"}, "customers.list", {"limit": 10}),
    "slack": (
        "chat.post_message",
        {"channel": "C0SUPPORT", "text": "Hi"},
        "conversations.history",
        {"channel": "C0SUPPORT", "limit": 10},
    ),
    "github": (
        "issues.create",
        {"owner": "acme", "repo": "shop", "title": "Bug"},
        "issues.list",
        {"owner": "acme", "repo": "shop", "per_page": 10},
    ),
}
PYTEST = ("pytest", "-q", "--disable-plugin-autoload", "-p", "firedrill.pytest_plugin")
THINKING = {"think": 5_000_000}


def sdk_trials(root: Path, n: int) -> Command:
    write_project(root, target="external")
    return sdk(external=True, trials=n)


def drills(*command: str) -> Callable[[Path, int], Command]:
    def prepare(root: Path, n: int) -> Command:
        write_project(root)
        write_drills(root, n - 1)
        return command

    return prepare


def world_tests(test: str) -> Callable[[Path, int], Command]:
    def prepare(root: Path, n: int) -> Command:
        write_project(root)
        (root / "test_world.py").write_text((INPUTS / "world_tests.py").read_text().replace("N = 1", f"N = {n}"))
        return [*PYTEST, f"test_world.py::{test}"]

    return prepare


def built_in(name: str) -> Callable[[Path, int], Command]:
    write, written, read, page = BUILT_IN[name]

    def prepare(root: Path, n: int) -> Command:
        calls = [(f"{name}.{write}", written), (f"{name}.{read}", page)]
        counts = [{"operation": operation, "outcomes": ["ok"], "comparison": compared(n)} for operation, _ in calls]
        write_project(root, task={"then": calls * n})
        run(root, "firedrill", "tool", "add", name)
        amend(root / "firedrill/world.json", actors=[{"id": "teller", "grants": ["ledger.*", f"{name}.*"]}])
        checks = [check(f"ok-{k}", "operation.count", **count) for k, count in enumerate(counts)]
        amend(root / "firedrill/work.drill.json", assertions=checks)
        return RUN

    return prepare


def openapi(root: Path, n: int) -> Command:
    write_project(root)
    thing = {"type": "object", "properties": {"id": {"type": "string"}, "name": {"type": "string"}}}
    body = {"content": {"application/json": {"schema": thing}}}
    post = {"requestBody": body, "responses": {"201": {"description": "Made", **body}}}
    paths = {f"/things{k}": {"post": {"operationId": f"create{k}", **post}} for k in range(n)}
    document = {"openapi": "3.1.0", "info": {"title": "Things", "version": "1"}, "paths": paths}
    (root / "things.json").write_text(json.dumps(document))
    return ["firedrill", "tool", "import", "--openapi", "things.json"]


def attachments(root: Path, n: int) -> Command:
    write_project(root, task={"attach": "notes.txt"})
    (root / "notes.txt").write_text("A line of the agent's notes.\n" * 35 * n)
    return [*RUN, "--trials", 10]


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response_only(204)
        self.end_headers()


@contextmanager
def callbacks(root: Path, n: int) -> Iterator[Command]:
    delivered = check("told", "callback.count", callback="ledger.deposited", comparison=compared(n))
    write_project(root, calls=2 * n, checks=[delivered])
    with (root / "firedrill/ledger_tool.py").open("a") as tool:
        tool.write('tool.callback(deposited, receiver="app", path="/deposits")\n')
    with ThreadingHTTPServer(("127.0.0.1", 0), _Receiver) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield [*RUN, "--callback-receiver", f"app=http://127.0.0.1:{server.server_port}"]
        finally:
            server.shutdown()


CASES = [
    Case("cli-command", "CLI: {n} trials, command agent over HTTP", 2, trials(target="command", via="http")),
    Case("cli-trials", "CLI: {n} trials of 10 calls, module agent", 50, trials()),
    Case("cli-drills", "CLI: run {n} YAML drills", 50, drills(*RUN)),
    Case("cli-validate", "CLI: validate {n} YAML drills", 500, drills("firedrill", "validate")),
    Case("cli-format", "CLI: format {n} YAML drills", 20, drills("firedrill", "format")),
    Case("cli-import", "CLI: import an OpenAPI document of {n} operations", 20, openapi),
    Case("cli-attachments", "CLI: 10 trials that each attach {n} KB of text", 400, attachments),
    Case("sdk-trials", "SDK: {n} trials of 10 calls", 50, sdk_trials),
    Case("pytest-drills", "pytest: {n} drills as tests", 30, drills(*PYTEST, "--firedrill"), ["pytest"]),
    Case("pytest-worlds", "pytest: {n} tests, each with its own world", 20, world_tests("test_own"), ["pytest"]),
    Case("pytest-resets", "pytest: a world is changed and reset {n} times", 100, world_tests("test_reset"), ["pytest"]),
    Case("pytest-mock", "pytest: {n} calls through `mock_tool`", 1000, world_tests("test_mock"), ["pytest"]),
    Case("binding-direct", "{n} direct calls", 2000, growing("calls")),
    Case("binding-http", "{n} HTTP calls", 500, growing("calls", via="http")),
    Case("binding-route", "{n} calls on a Tool's own routes", 500, growing("calls", via="route")),
    Case("binding-mcp", "{n} MCP calls", 500, growing("calls", via="mcp")),
    Case("binding-cli", "{n} calls by `firedrill world call`", 2, growing("calls", via="cli", target="command")),
    Case("binding-callbacks", "{n} callbacks delivered", 100, callbacks),
    Case("javascript-tool", "{n} calls to a JavaScript Tool", 500, growing("calls", tool="javascript"), ["node"]),
    Case("javascript-agent", "{n} calls by a JavaScript agent", 500, growing("calls", target="javascript"), ["node"]),
    *(Case(f"tool-{name}", "{n} writes, each followed by a page of 10", 50, built_in(name)) for name in BUILT_IN),
    Case("ray-without", "{n} trials of an agent that computes, one at a time", 5, trials(task=THINKING)),
    Case("ray", "The same {n} on Ray, with its start", 5, trials("--engine", "ray", task=THINKING), ["ray"]),
]
