"""`firedrill run DRILL -- COMMAND…`"""

import json
import shlex
import shutil

import pytest
from projects import SHOP, project
from support import cli, write

from firedrill import run_drills

PROGRAM = """
import json, os, sys, urllib.request
print("Thinking about", sys.argv[1:], "in", os.getcwd())
assert sys.stdin.read() == "Refund 10 of o1.\\n"
request = urllib.request.Request(os.environ["SHOP_URL"] + "/orders/o1/refunds", b'{"amount": 10}')
request.add_header("Authorization", "Bearer " + os.environ["FIREDRILL_HTTP_TOKEN"])
request.add_header("Content-Type", "application/json")
for _ in range(int(os.environ["TIMES"])):
    urllib.request.urlopen(request)
"""


@pytest.fixture
def root(tmp_path):
    """The project's own agent is a function, which the command line could not run."""
    target = {"bindingEnvironment": {"SHOP_URL": "FIREDRILL_HTTP_URL"}}
    return project(tmp_path, target=target, files={"bin/program.py": PROGRAM})


def reproduce_line(ended):
    return next(line.split(maxsplit=1)[1] for line in ended.stdout.splitlines() if line.startswith("  Reproduce"))


def result_of(ended):
    return json.loads(ended.stdout)["drills"][0]["trials"][0]["result"]


def test_any_program_is_the_agent_in_the_folder_where_it_was_typed(root):
    words = ["python", "program.py", "{task}", "--json", "--", "--trials", "$HOME"]
    result = result_of(cli(root / "bin", "run", "drill", "--json", "--", *words, env={"TIMES": "1"}))
    said = result["interactions"][0]["targetResult"]["output"]
    assert said == f"Thinking about {['Refund 10 of o1.', *words[3:]]} in {root / 'bin'}"
    assert result["verdict"] == "passed"


@pytest.mark.parametrize("is_saved", [True, False])
def test_the_reproduce_line_carries_it(root, is_saved):
    words = ["python", "bin/program.py", "it's (odd)", "--json"]
    receiver = ["--callback-receiver", "app=http://127.0.0.1:9"]
    first = cli(root, "drill", *receiver, "--", *words, env={"TIMES": "0"})
    line = reproduce_line(first)
    assert line.endswith(f"{shlex.join(receiver)} -- {shlex.join(words)}")
    if not is_saved:
        shutil.rmtree(root / ".firedrill")
    again = cli(root, *shlex.split(line)[1:], env={"TIMES": "0"})
    assert (again.returncode, reproduce_line(again)) == (1, line)


def test_a_secret_in_its_words_reaches_only_the_program(root):
    code = "import sys; open('../got', 'w').write(' '.join(sys.argv[1:])); print(sys.argv)"
    keys = ["--api-key", "typed-by-hand-0123", "from-the-shell-4567"]
    ended = cli(root / "bin", "run", "--", "python", "-c", code, *keys, env={"MODEL_API_KEY": keys[2]})
    assert (root / "got").read_text() == " ".join(keys)
    assert reproduce_line(ended).endswith("--api-key '[REDACTED]' '[REDACTED]'")
    saved = b"".join(file.read_bytes() for file in (root / ".firedrill").rglob("*") if file.is_file())
    assert not any(key.encode() in saved + ended.stdout.encode() for key in keys[1:])


def test_a_sweep_takes_one(root):
    words = ["python", "bin/program.py"]
    line = reproduce_line(cli(root, "sweep", "drill", "--fault", "refused", "--", *words, env={"TIMES": "1"}))
    assert line.startswith("firedrill sweep drill") and line.endswith(" -- python bin/program.py")
    assert reproduce_line(cli(root, *shlex.split(line)[1:], env={"TIMES": "1"})) == line


def test_a_python_drill_then_needs_no_agent_and_replays(tmp_path):
    drills = """
from firedrill import drill
from shop import Order, tool

@drill("Refund.", tools=[tool], rows={"shop.orders": {"o1": Order(100)}})
def test_refund(world):
    assert world.row("shop.orders", "o1").refunded == 10
"""
    write(tmp_path, {"shop.py": SHOP, "test_shop.py": drills})
    call = ["firedrill", "world", "call", "shop", "orders.refund", "--input", '{"order_id": "o1", "amount": 10}']
    result = result_of(cli(tmp_path, "run", "test_shop.py", "--json", "--", *call))
    assert result["verdict"] == "passed"
    assert cli(tmp_path, "replay", result["identity"]["runId"]).returncode == 0


def test_the_sdk_takes_one(root, monkeypatch):
    monkeypatch.setenv("TIMES", "2")
    assert run_drills(root, command=["python", root / "bin/program.py"]).verdict == "failed"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--"], "Name the program to run after --."),
        (["--isolate"], "--isolate is for a program after --."),
        (["--", "python", "x" * 5000], "Put it in a script"),
        (["--", "no-such-program"], "Cannot start no-such-program"),
    ],
)
def test_mistakes(root, words, said):
    ended = cli(root, "run", "drill", *words)
    assert ended.returncode and said in ended.stdout + ended.stderr
