"""Many quick trials are saved by a second process, and none is lost whatever becomes of it."""

from pathlib import Path

import psutil
import pytest
from model_agents import chat_agent, refunding
from projects import REFUND, call, project
from providers import Provider

from firedrill import run_drills, verify_report
from firedrill.runner import background_saving, session
from firedrill.runner.concurrency import cores
from firedrill.runner.session import MANY_TRIALS

pytestmark = pytest.mark.skipif(cores() == 1, reason="one core saves its own attempts")


def savers():
    children = (child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in children if background_saving.__name__ in " ".join(child.cmdline())]


@pytest.mark.parametrize("is_killed", [False, True])
def test_every_trial_has_its_whole_report_when_the_run_returns(tmp_path, monkeypatch, is_killed):
    monkeypatch.setattr(background_saving, "QUICK_ATTEMPT_S", 60)
    seen = []

    def agent(request):
        seen.append(savers() if len(seen) == 20 else [])
        for saver in seen[-1] if is_killed else ():
            saver.kill()
        call(request, "orders.put", {"order_id": "x", "order": {"total": 1, "extra": {"password": "hunter2hunter2"}}})
        if len(seen) % 10:
            call(request, "orders.refund", REFUND)

    result = run_drills(project(tmp_path), agent=agent, trials=MANY_TRIALS)
    assert (len(seen[20]), savers()) == (1, [])
    (drill,) = result.drills
    assert (drill.passed, drill.failed) == (90, 10)
    for trial in drill.trials:
        assert verify_report(trial.report).result.verdict == trial.verdict
        assert "hunter2" not in Path(trial.report.files.json).read_text()
        assert trial.evidence[1].invocation.arguments["order_id"] == "x"
    assert all(trial.result.identity.run_id in Path(result.report_index).read_text() for trial in drill.trials)


def test_every_trial_has_its_replies_recorded(tmp_path, monkeypatch):
    monkeypatch.setattr(background_saving, "QUICK_ATTEMPT_S", 60)
    monkeypatch.setattr(session, "MANY_TRIALS", 2)
    with Provider(refunding) as provider:
        run_drills(project(tmp_path), agent=chat_agent(provider.url), trials=2, model="record").assert_passed()
    assert len(list(tmp_path.rglob("recordings/*.json"))) == 2
