"""What an agent is given, returns and prints, and what its process is like."""

import asyncio
import logging
import os
import socket
import subprocess
import sys
import urllib.request

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import REFUND, call, command_project, module_project, output, project, trial
from support import FIREDRILL, cli, require_program

from firedrill.model.values import canonical
from firedrill.targets.messages import well_formed

KEY = "sk-live-0123456789abcdefghij"
REFUNDS = f"def run(request):\n    request.binding.world.invoke('shop.orders.refund', {REFUND})\n"
OVER_HTTP = f"""
import json, os, urllib.request
def refund(variables):
    body = json.dumps({{"arguments": {REFUND}}})
    headers = {{"authorization": "Bearer " + variables["FIREDRILL_HTTP_TOKEN"]}}
    url = variables["FIREDRILL_HTTP_URL"] + "/v1/operations/shop/orders.refund"
    urllib.request.build_opener().open(urllib.request.Request(url, body.encode(), headers))
def run(request):
    refund(request.binding.environment)
if __name__ == "__main__":
    refund(os.environ)
"""


def failure(ended):
    return ended.result.interactions[0].target_result.error


def test_half_an_emoji_is_a_reply_from_every_kind_of_agent(tmp_path):
    require_program("node")
    files = {"agent.mjs": r"export default () => ({say: ['Done \ud83d', '\\ud83d']})"}
    ended = [
        trial(project(tmp_path / "python"), lambda request: {"say": ["Done \ud83d", "\\ud83d"]}),
        trial(command_project(tmp_path / "command", r"""print(r'{"say": ["Done \ud83d", "\\ud83d"]}')"""), None),
        trial(project(tmp_path / "node", target={"kind": "module", "module": "agent.mjs"}, files=files), None),
    ]
    assert [output(one) for one in ended] == [{"say": ["Done \ufffd", "\\ud83d"]}] * 3


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(), st.text(st.characters(categories=["Cs", "L", "So"])))
def test_mending_keeps_whole_text_and_makes_any_text_json(whole, broken):
    assert well_formed({whole: [whole]}) == {whole: [whole]}
    assert canonical(well_formed(broken)) == well_formed(broken)


def test_a_task_without_input_has_none(tmp_path):
    assert output(trial(project(tmp_path), lambda request: {"input": request.task.input})) == {"input": None}


def test_a_reply_that_is_too_large_gets_advice_that_applies(tmp_path):
    ended = trial(command_project(tmp_path, "print('x' * 2_000_000)", target={"output": "text"}), None)
    assert failure(ended).message.endswith("write logs and large results elsewhere.")


def test_an_exception_group_shows_its_members(tmp_path):
    async def fail(error):
        raise error

    async def agent(request):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(fail(ExceptionGroup("inner", [KeyError("order"), ValueError("401")])))

    assert failure(trial(project(tmp_path), agent)).message == "KeyError: 'order'; ValueError: 401 (in ExceptionGroup)"


@pytest.mark.parametrize("closing", ["| true", ">&-", ">&- 2>&- <&-"])
@pytest.mark.parametrize(("code", "status"), [(REFUNDS, 0), ("def run(request): pass\n", 1)])
def test_a_closed_stdout_changes_no_exit_code(tmp_path, closing, code, status):
    command = ["bash", "-c", f'set -o pipefail; "$0" {closing}', FIREDRILL]
    done = subprocess.run(command, cwd=module_project(tmp_path, "print(1)\n" + code), capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip("1\n")) == (status, "")
    assert (tmp_path / ".firedrill/reports/junit.xml").exists()


def test_an_agent_that_closes_stdout_breaks_no_other_trial(tmp_path):
    root = module_project(tmp_path, f"import sys\nprint('hello')\nsys.stdout.close()\n{REFUNDS}")
    assert cli(root, "--trials", 2).stderr.count("hello") == 2
    assert trial(root, None).verdict == "passed"
    assert not sys.stdout.closed


def test_what_an_agent_prints_is_masked_under_run_drills(tmp_path, monkeypatch, capfd, caplog):
    monkeypatch.setenv("MODEL_API_KEY", KEY)
    before = sys.stdout, os.fstat(1).st_ino

    def agent(request):
        print("printed", KEY)
        sys.stderr.buffer.write(f"bytes {KEY}\n".encode())
        logging.getLogger("agent").warning("logged %s", KEY)
        subprocess.run("echo child $MODEL_API_KEY", shell=True)
        call(request, "orders.refund", REFUND)

    assert trial(project(tmp_path), agent).verdict == "passed"
    shown = "".join(capfd.readouterr()) + caplog.text
    assert (KEY in shown, shown.count("[REDACTED]")) == (False, 4)
    assert (sys.stdout, os.fstat(1).st_ino) == before


def test_a_proxy_never_gets_a_call_to_the_world(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("no_proxy", "NO_PROXY", "http_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        in_process = module_project(tmp_path / "module", OVER_HTTP, timeout_ms=5000)
        mapping = {"environmentFromHost": {"HTTP_PROXY": "HTTP_PROXY"}, "timeoutMs": 5000}
        assert trial(in_process, None).verdict == "passed"
        assert cli(in_process).returncode == 0
        assert trial(command_project(tmp_path / "command", OVER_HTTP, target=mapping), None).verdict == "passed"
    assert not urllib.request.proxy_bypass_environment("127.0.0.1")  # the caller's variables are as they were


def test_a_key_is_masked_when_streamed_or_logged_in_a_traceback(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MODEL_API_KEY", KEY)
    logger = logging.getLogger("agent.of.its.own")
    monkeypatch.setattr(logger, "handlers", [logging.StreamHandler(sys.stderr)])

    def agent(request):
        logger.error("failed", exc_info=ValueError(KEY))
        for piece in f"It is {KEY}, not {KEY[:3]}":
            print(piece, end="", flush=True)
        call(request, "orders.refund", REFUND)

    assert trial(project(tmp_path), agent).verdict == "passed"
    assert tuple(capsys.readouterr()) == (f"It is [REDACTED], not {KEY[:3]}", "failed\nValueError: [REDACTED]\n")
