"""Running cases, and comparing variants."""

import json
import shlex
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from projects import REFUNDS, SHOP, call, command_project, equals, module_project, project
from support import cli, require_program, write

from firedrill import run_drills
from firedrill.model.errors import UsageError

CHECK = {"kind": "state.count", **REFUNDS, "where": {"amount": "{cents}"}, "comparison": equals(1)}
DRILL = {"cases": [{"cents": cents} for cents in range(1, 9)], "task": {"instruction": "Refund {cents}."}}
FILES = {"helper.py": "import os\nLIMIT = int(os.environ.get('LIMIT', 7))\n"}
AGENT = """
from helper import LIMIT
def run(request):
    amount = min(request.task.input["cents"], LIMIT)
    request.binding.world.invoke("shop.orders.refund", {"order_id": "o1", "amount": amount})
"""
TEST_FILE = """
from dataclasses import dataclass
from functools import partial
from firedrill import drill
from shop import tool

@dataclass
class Case:
    order: str
    cents: int
    lost: bool = False

def refund(limit, request):
    case = request.task.input
    assert request.task.instruction == f"Refund {case['cents']} of {case['order']}."
    request.binding.world.invoke("shop.orders.refund", {"order_id": case["order"], "amount": min(limit, case["cents"])})

@drill(
    "Refund {cents} of {order}.",
    agent={"v1.0": partial(refund, 100), "mean": partial(refund, 10)},
    tools=[tool],
    cases="cases.csv",
    rows=lambda case: {"shop.orders": {case.order: {"total": case.cents}}},
    faults=lambda case: ["shop.late"] if case.lost else [],
)
def test_refund(world, case: Case):
    assert world.row("shop.orders", case.order).refunded == case.cents
    assert [each.status for each in world.calls()] == ["tool_error" if case.lost else "ok"]
"""


@pytest.fixture
def root(tmp_path):
    return module_project(tmp_path, AGENT, CHECK, files=FILES, **DRILL)


def verdicts(done):
    return {drill["drillId"]: drill["verdict"] for drill in json.loads(done.stdout)["drills"]}


def suites(root):
    found = ElementTree.parse(root / ".firedrill/reports/junit.xml").iter("testsuite")
    return {suite.get("name"): (int(suite.get("tests")), int(suite.get("failures"))) for suite in found}


def reproduce(done):
    return shlex.split(next(line for line in done.stdout.splitlines() if "Reproduce" in line))[2:]


def test_cases_share_a_rate_and_each_can_be_run_and_analysed_alone(root):
    done = cli(root, "run", "drill", "--summary", "summary.md")
    rate = "7 of 8 cases passed (88%; 95% interval 53% to 98%)"
    assert done.returncode == 1
    assert f"FAILED  drill  {rate}\n  Not passed: 8\n" in done.stdout
    assert rate in (root / "summary.md").read_text()
    assert "7 of 8 cases passed" in (root / ".firedrill/reports/index.html").read_text()
    assert suites(root) == {"drill": (8, 1)}
    assert verdicts(cli(root, *reproduce(done), "--json")) == {"drill.8": "failed"}
    assert "PASSED  drill.2\n" in cli(root, "run", "drill.2").stdout
    assert "name one case or variant, such as drill.1" in cli(root, "sweep", "drill").stderr
    assert "drill.2" in cli(root, "audit", "drill.2").stdout
    swept = cli(root, "sweep", "drill.2", "--save", "--max-attempts", "2")
    assert list(root.glob("firedrill/drill-2-*.drill.yaml")), swept.stdout + swept.stderr
    assert cli(root, "validate").returncode == 0


def test_shards_suites_and_tags_select_cases(tmp_path):
    cases = [{"cents": cents, "size": "small" if cents < 3 else "large"} for cents in range(1, 9)]
    files = {"firedrill/all.suite.json": {"id": "all", "drills": ["drill"]}}
    root = project(tmp_path, CHECK, cases=cases, tags=["{size}"], files=files)

    def selected(**options):
        return run_drills(root, agent=dict.fromkeys("ab", lambda request: None), **options).selection.drill_ids

    assert selected(tags=["small"]) == ["drill.1@a", "drill.2@a", "drill.1@b", "drill.2@b"]
    first, second = (selected(suite="all", shard={"index": index, "total": 2}) for index in (0, 1))
    assert len({*first, *second}) == len(first) + len(second) == 16
    assert {name.replace("@a", "@b") for name in first} <= set(first)


def test_each_value_reaches_a_helper_that_reads_it_at_import(root):
    done = cli(root, "run", "--vary", "LIMIT=8,1,7", "--concurrency", "3", "--summary", "summary.md")
    assert done.returncode == 1, done.stderr
    table = [" ".join(line.split()) for line in done.stdout.partition("\nVariant ")[2].splitlines()[1:4]]
    assert table == [
        "8 8/8 100% 68% to 100%",
        "1 1/8 12% 2% to 47% worse (won 0, lost 7 of 8 cases; p = 0.031)",
        "7 7/8 88% 53% to 98% no clear difference (won 0, lost 1 of 8 cases; p = 1.000)",
    ]
    assert suites(root) == {"drill@1": (8, 7), "drill@7": (8, 1), "drill@8": (8, 0)}
    for name in ("summary.md", ".firedrill/reports/index.html"):
        assert "worse (won 0, lost 7 of 8 cases; p = 0.031)" in (root / name).read_text()
    assert "flaky" not in done.stdout + (root / "summary.md").read_text()

    shutil.rmtree(root / ".firedrill")
    again = cli(root, *reproduce(done), "--json")
    assert list(verdicts(again).values()) == ["failed"]
    report = json.loads(again.stdout)["drills"][0]["trials"][0]["reportDirectory"]
    assert cli(root, "replay", report).stdout.startswith("FAILED  drill.")


def test_merged_shards_compare_with_the_value_that_was_named_first(root):
    for shard in "12":
        cli(root, "run", "--vary", "LIMIT=8,1", "--shard", f"{shard}/2", "--report-dir", f"shard-{shard}")
    assert cli(root, "report", "merge", "shard-1", "shard-2", "--summary", "summary.md").returncode == 1
    assert "worse (won 0, lost 7 of 8 cases; p = 0.016)" in (root / "summary.md").read_text()


def test_python_callers_get_the_variables_too(root):
    result = run_drills(root, drill="drill.5", vary={"LIMIT": ["5", "4"]}, trials=2)
    assert [(rate.name, rate.passed) for rate in result.variants] == [("5", 2), ("4", 0)]
    assert [[trial.seed for trial in drill.trials] for drill in result.drills] == [["1", "2"]] * 2


@pytest.mark.parametrize("kind", ["command", "python", "javascript"])
def test_a_variant_goes_over_a_targets_own_variables(tmp_path, kind):
    environment = {"environment": {"MODEL": "own", "TONE": "dry"}}
    if kind == "command":
        code = "import os\nprint(os.environ['MODEL'], os.environ['TONE'])"
        root = command_project(tmp_path, code, target={"output": "text"} | environment)
    else:
        module, code = (
            "agent.py",
            "import os\nSEEN = os.environ['MODEL'] + ' ' + os.environ['TONE']\nrun = lambda _: SEEN",
        )
        if kind == "javascript":
            require_program("node")
            module, code = "agent.mjs", "export default () => `${process.env.MODEL} ${process.env.TONE}`"
        root = project(tmp_path, target={"kind": "module", "module": module} | environment, files={module: code})

    def outputs(*flags):
        drills = json.loads(cli(root, "run", "--json", *flags).stdout)["drills"]
        return {
            one["drillId"]: one["trials"][0]["result"]["interactions"][0]["targetResult"]["output"] for one in drills
        }

    assert outputs() == {"drill": "own dry"}
    assert outputs("--vary", r"MODEL=acme/a,b\,c") == {"drill@acme-a": "acme/a dry", "drill@b-c": "b,c dry"}


def test_named_agents_are_compared(tmp_path):
    def agent(request):
        assert request.drill_id == f"drill.{request.task.input.cents}"
        call(request, "orders.refund", {"order_id": "o1", "amount": request.task.input.cents})

    def meddler(request):
        call(request, "orders.refund", {"order_id": "o1", "amount": 99})

    result = run_drills(project(tmp_path, CHECK, **DRILL), agent={"old": meddler, "new": agent})
    assert result.verdict == "failed"
    assert [(rate.name, rate.passed) for rate in result.groups] == [("drill@old", 0), ("drill@new", 8)]
    assert result.variants[1].comparison.p_value == pytest.approx(2 / 2**8)


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"MODEL": ["a", "b"]}, "No selected drill has an agent that can read MODEL"),
        ({"MODEL": ["a", "a"]}, "two or more values, each once"),
        ({"MODEL": "ab"}, "must be a list of strings"),
        ({"API_KEY": ["a", "b"]}, "looks like a secret"),
    ],
)
def test_what_would_compare_nothing_or_leak_is_refused(tmp_path, vary, message):
    with pytest.raises(UsageError, match=message):
        run_drills(project(tmp_path), vary=vary)


def test_a_python_drill_has_typed_cases_and_named_agents(tmp_path):
    cases = "id;order;cents;lost\nsmall;007;5;\nlarge;008;50;TRUE\n"
    write(tmp_path, {"shop.py": SHOP, "test_shop.py": TEST_FILE, "cases.csv": cases})
    assert verdicts(cli(tmp_path, "run", "test_shop.py::test_refund", "--json")) == {
        "test_refund.small@v1.0": "passed",
        "test_refund.small@mean": "passed",
        "test_refund.large@v1.0": "passed",
        "test_refund.large@mean": "failed",
    }
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 3 passed" in done.stdout
    assert verdicts(cli(tmp_path, *reproduce(done), "--json")) == {"test_refund.large@mean": "failed"}
    write(tmp_path, {"cases.csv": cases.replace("50", "many")})
    assert "cases.csv:3:11: error FD1203" in cli(tmp_path, "run", "test_shop.py").stderr


def test_under_pytest_a_function_gets_its_variables_before_its_file_is_imported(tmp_path):
    text = """
import os
from firedrill import drill

MODEL = os.environ.get("MODEL")

@drill("Say it.", agent=lambda request: MODEL, tools=["stripe"], environment={"MODEL": "small"}, allow_idle=True)
def test_model(world):
    assert (world.replies, world.changes()) == (["small"], [])
"""
    write(tmp_path, {"test_model.py": text})
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout


def test_a_search_finds_a_case_that_is_folded_away(root, page):
    run_drills(root)
    page.goto((root / ".firedrill/reports/index.html").as_uri())
    shown = page.locator(".drills > li:visible .what b")
    assert shown.all_inner_texts() == ["drill.8"]
    page.get_by_label("Search").fill("drill.3")
    assert shown.all_inner_texts() == ["drill.3"]
