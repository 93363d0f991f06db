"""examples/frameworks, run where the frameworks are installed: they pin another `mcp` than the other tests need."""

import json
import os
import shutil
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import manual
import pytest
from support import REPOSITORY, require, write

EXAMPLE = REPOSITORY / "examples/frameworks"
PYTHON = REPOSITORY / ".venv-frameworks/bin/python"


@pytest.fixture
def example(tmp_path):
    require(PYTHON.exists(), "the dependency group `frameworks` in .venv-frameworks")
    return shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns(".*", "__pycache__"))


def python(folder, *words):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST", "MODEL_"))}
    return subprocess.run([PYTHON, *words], cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


def test_the_examples_the_page_and_awkward_arguments_work_in_every_framework(example):
    """All in one process, since importing the frameworks takes longer than the tests."""
    for name in ("support.py", "forking.py"):
        shutil.copy(REPOSITORY / "tests" / name, example)
    for name in ("awkward_arguments.py", "provider_sdks.py"):
        shutil.copy(Path(__file__).with_name(name), example / f"test_{name}")
    write(example, manual.files("reference/frameworks"))
    done = python(example, "-m", "pytest", "-q", "-p", "support", "-W", "error::UserWarning")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "44 passed" in done.stdout


def test_the_page_quotes_the_agents_and_none_imports_firedrill():
    agents = [path.read_text() for path in EXAMPLE.glob("*_agent.py")]
    quotes = manual.scripts("reference/frameworks")
    assert (len(agents), len(quotes)) == (6, 4)
    assert not any("firedrill" in agent.lower() for agent in agents)
    assert all(any(quote in agent for agent in agents) for quote in quotes)


class Model(BaseHTTPRequestHandler):
    """A chat completions endpoint that makes the server's `calls`, one a turn."""

    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        message = {"role": "assistant", "content": "Done."}
        if self.server.calls:
            name, arguments = self.server.calls.pop(0)
            call = {"id": f"c{len(self.server.requests)}", "type": "function"}
            message |= {"content": None, "tool_calls": [call | {"function": {"name": name, "arguments": arguments}}]}
        self.send_response(200 if self.path == "/v1/chat/completions" else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"index": 0, "message": message}]}).encode())

    def log_message(self, *_):
        pass


def loop(example, *calls):
    with HTTPServer(("127.0.0.1", 0), Model) as server:
        server.calls, server.requests = list(calls), []
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        done = python(example, "drill_loop.py", f"http://127.0.0.1:{server.server_port}/v1", "mock")
        server.shutdown()
    return done, server.requests


def test_the_plain_loop_recovers_from_a_models_mistakes(example):
    done, requests = loop(
        example,
        ("refund_everything", "{}"),
        ("refund_order", '{"order_id": '),
        ("refund_order", '{"order_id": "Z9", "cents": 1500}'),
        ("refund_order", '{"order_id": "A1", "cents": 1500}'),
    )
    assert done.stdout == "passed\n", done.stderr
    (tool,) = requests[0]["tools"]
    assert tool["function"]["description"] == "Refund part of an order."
    assert set(tool["function"]["parameters"]["required"]) == {"order_id", "cents"}
    replies = {m["tool_call_id"]: json.loads(m["content"]) for m in requests[-1]["messages"] if m["role"] == "tool"}
    assert replies["c3"]["error"]["code"] == "tool.NOT_FOUND"
    assert replies["c4"] == {"total": 5000, "refunded": 1500}


def test_a_model_that_only_says_done_fails(example):
    done, _ = loop(example)
    assert done.returncode == 1
    assert "FAILED" in done.stderr
    assert "refunded" in done.stderr


def test_the_adapters_and_the_page_on_training(tmp_path):
    require(PYTHON.exists(), "the dependency group `frameworks` in .venv-frameworks")
    write(tmp_path, manual.files("recipes/training"))
    shutil.copy(Path(__file__).with_name("adapters.py"), tmp_path)
    plugins = ["--disable-plugin-autoload", "-p", "support"]
    command = ["unshare", "-rn", PYTHON, "-m", "pytest", "-q", *plugins, "adapters.py"]
    environment = {"HOME": str(tmp_path), "PYTHONPATH": str(REPOSITORY / "tests")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "6 passed" in done.stdout, done.stdout + done.stderr
