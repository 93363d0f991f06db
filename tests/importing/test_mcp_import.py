"""`firedrill tool import --mcp`, against the official SDK's servers and against ones that misbehave."""

import json
import shlex
import subprocess
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec
from pathlib import Path
from threading import Thread

import pytest
from importing.imported import act, assert_lints, empty_project, imported, roles
from support import REPOSITORY, cli, require

SERVER = Path(__file__).with_name("notes_server.py")
KEY = {"NOTES_KEY": "Bearer open-sesame"}
HEADER = ["--header-from-env", "Authorization=NOTES_KEY"]


@contextmanager
def serving(python):
    with subprocess.Popen([python, SERVER, "http"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url():
    require(find_spec("mcp"), "mcp")
    with serving(sys.executable) as url:
        yield url


@pytest.fixture(scope="module")
def notes(url, tmp_path_factory):
    root = tmp_path_factory.mktemp("notes")
    return root, imported(root, "--mcp", f"{url}/sse/mcp", *HEADER, env=KEY)


def code(root):
    return (root / "firedrill/notes_tool.py").read_text()


def test_only_plain_tools_are_stateful(notes):
    root, result = notes
    assert roles(result) == {
        "create_note": "create",
        "get_note": "read",
        "update_note": "update",
        "delete_note": "delete",
        "list_notes": "list",
        "add_contact": "create",
        "get_contact": "read",
        "list_contacts": "list",
        "share_note": "unimplemented",
        "get_weather": "unimplemented",
    }
    assert "sesame" not in code(root)
    assert_lints(root / "firedrill/notes_tool.py")


@pytest.mark.parametrize("mode", ["json", "modern"])
def test_every_protocol_gives_the_same_tool(notes, url, tmp_path, mode):
    imported(tmp_path, "--mcp", f"{url}/{mode}/mcp", *HEADER, env=KEY)
    assert code(tmp_path) == code(notes[0])


def test_a_command_gives_the_same_tool(notes, tmp_path):
    imported(tmp_path, "--mcp-command", shlex.join([sys.executable, str(SERVER), "stdio"]))
    assert code(tmp_path) == code(notes[0])


def test_the_sdks_first_major_version_works_too(notes, tmp_path):
    python = REPOSITORY / ".venv-frameworks/bin/python"
    require(python.exists(), "the dependency group `frameworks` in .venv-frameworks")
    with serving(python) as url:
        assert roles(imported(tmp_path, "--mcp", f"{url}/sse/mcp", *HEADER, env=KEY)) == roles(notes[1])


def test_the_tool_keeps_state_under_the_servers_own_names(notes):
    def action(binding):
        tools = binding.tools
        note = tools["create_note"]("Milk", body="2 l")
        id, pinned = note["id"], tools["create_note"](title="Rent", pinned=True)
        assert tools["get_note"](id) == {"id": id, "title": "Milk", "body": "2 l", "pinned": False}
        changed = binding.world.invoke("notes.update_note", {"note_id": id, "title": "Oat milk", "body": None})
        assert changed.outcome.value == note | {"title": "Oat milk"}
        assert tools["list_notes"](pinned=True) == {"result": [pinned]}
        assert tools["delete_note"](id) == {"result": True}
        assert tools["get_note"](id)["error"]["code"] == "tool.NOT_FOUND"
        ann = tools["addContact"](book="work", name="Ann")
        assert tools["getContact"](book="work", contact_id=ann["contact_id"]) == ann
        assert [tools["listContacts"](book) for book in ("work", "home")] == [[ann], []]

    assert act(notes[0], action).verdict == "passed"


def test_an_unimplemented_tool_is_inconclusive(notes):
    run = act(notes[0], lambda binding: binding.tools["share_note"](1, "ann@example.com"))
    assert run.verdict == "inconclusive"
    assert "Write what share_note does" in run.doubts[0].message


def test_an_argument_that_the_server_might_ignore_is_inconclusive(notes):
    run = act(notes[0], lambda binding: binding.tools["create_note"](title="Milk", reason="asked"))
    assert (run.verdict, '"reason"' in run.doubts[0].message) == ("inconclusive", True)


def refusal(root, *words, env=None):
    done = cli(empty_project(root), "tool", "import", *words, env=env)
    assert done.returncode in (1, 2)
    assert "Traceback" not in done.stderr
    assert not list(root.rglob("*.py"))
    return done.stderr


def test_a_missing_key_or_a_wrong_address_is_explained(url, tmp_path):
    assert "401. Send its key with --header-from-env" in refusal(tmp_path, "--mcp", f"{url}/sse/mcp")
    assert "404. Give the server's Streamable HTTP endpoint" in refusal(tmp_path, "--mcp", url)
    assert "Set the variable" in refusal(tmp_path, "--mcp", url, *HEADER)
    assert "takes a URL" in refusal(tmp_path, "--mcp", url.replace("//", "//me:pw@"))


@pytest.mark.parametrize(
    ("command", "words"),
    [("./absent", "Cannot start"), ("true", "without answering"), ("sleep 60", "without answering")],
)
def test_a_command_that_is_no_server_is_explained(tmp_path, command, words):
    assert words in refusal(tmp_path, "--mcp-command", command, "--timeout", "0.2")


class Mock(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append(message["method"])
        status, headers, body = self.server.answer(message, self.headers)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_DELETE(self):
        self.server.seen.append(f"DELETE {self.headers['Mcp-Session-Id']}")
        self.send_error(405)

    def log_message(self, *_):
        pass


@contextmanager
def mock(answer):
    with HTTPServer(("127.0.0.1", 0), Mock) as server:
        server.answer, server.seen = answer, []
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp", server.seen
        server.shutdown()


def streamed(message, result):
    """A priming event, a comment and a log, and then the reply over several lines."""
    reply = json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": result}, indent=1)
    log = json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": {}})
    data = "".join(f"data: {line}\r\n" for line in reply.splitlines())
    body = f"id: 1\r\ndata:\r\n\r\n: ping\r\n\r\ndata: {log}\r\n\r\nevent: message\r\n{data}\r\n"
    return 200, {"Content-Type": "text/event-stream; charset=utf-8", "Mcp-Session-Id": "s1"}, body


def test_every_page_is_read_no_tool_is_called_and_the_session_is_ended(tmp_path):
    def answer(message, headers):
        if message["method"] != "tools/list":
            return streamed(message, {"protocolVersion": "2025-03-26"})
        assert (headers["Mcp-Session-Id"], headers["MCP-Protocol-Version"]) == ("s1", "2025-03-26")
        page = int(message["params"].get("cursor", 0))
        return streamed(
            message, {"tools": [{"name": f"do{page}"}]} | ({"nextCursor": str(page + 1)} if page < 2 else {})
        )

    with mock(answer) as (url, seen):
        assert list(roles(imported(tmp_path, "--mcp", url))) == ["do0", "do1", "do2"]
    assert seen == ["initialize", "notifications/initialized", *["tools/list"] * 3, "DELETE s1"]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda m, h: (200, {}, "<html>"), "did not answer in MCP"),
        (lambda m, h: (307, {"Location": "/elsewhere"}, ""), "redirects to /elsewhere"),
        (lambda m, h: streamed(m, {"tools": []}), "lists no tools"),
        (lambda m, h: streamed(m, {"tools": [], "nextCursor": "again"}), "has no end"),
        (lambda m, h: (400, {}, json.dumps({"error": {"message": f"Bad key {h['Authorization']}"}})), "Bad key"),
    ],
)
def test_a_server_that_misbehaves_is_explained_without_the_key(tmp_path, answer, words):
    with mock(answer) as (url, _):
        message = refusal(tmp_path, "--mcp", url, *HEADER, env=KEY)
    assert words in message
    assert "sesame" not in message
