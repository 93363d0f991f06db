"""Each problem on the troubleshooting page, met for real: the message is the page's, and it gives the remedy."""

import re
from html import unescape
from pathlib import Path

import pytest
from support import REPOSITORY, cli, write

from firedrill import run_drills


@pytest.fixture
def says():
    def check(heading, output):
        section = (REPOSITORY / "docs/troubleshooting.md").read_text().split(f"## {heading}\n")[1]
        quoted = re.search(r"```text\n(.*?)\n```", section, re.DOTALL)[1]
        for part in " ".join(quoted.split()).split("…"):
            assert part.strip() in " ".join(output.split())

    return check


def test_no_drills_found(project, says):
    (project / "firedrill/refund.drill.json").unlink()
    says("No drills found", cli(project).stderr)


def test_external_handler_required(project, add_drill, says):
    add_drill("refund", "outside")
    says("External handler required", cli(project).stdout)


def test_no_tool_activity(project, add_drill, says):
    add_drill("refund", refunded=0)
    says("No tool activity", cli(write(project, {"agent.py": "def run(request): pass"})).stdout)


def test_agent_timeout(project, add_target, says):
    add_target("agent", kind="module", module="agent.py", timeoutMs=100)
    says("Agent timeout", cli(write(project, {"agent.py": "def run(request): request.signal.wait()"})).stdout)


def test_report_cannot_be_verified(project, says):
    cli(project)
    (evidence,) = project.glob(".firedrill/reports/run_*/evidence.jsonl")
    evidence.write_text(evidence.read_text().replace("refunded", "refounded"))
    says("Report cannot be verified", cli(project, "report", "verify", evidence.parent).stderr)


def test_capture_unavailable(project, add_drill, says):
    add_drill("refund", "outside")

    def agent(request):
        request.capture.screenshot("missing.png")

    trial = run_drills(project, agent=agent, capture={"screenshots": "always"}).drills[0].trials[0]
    says("Capture unavailable", unescape(Path(trial.report.files.html).read_text()))
