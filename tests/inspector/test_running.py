"""Running drills from the inspector's pages."""

import json

from browser import overflows
from inspecting import follow, press, run, run_path, shows, visit
from playwright.sync_api import expect
from support import Project, write

from firedrill import start_inspector
from firedrill.reports.summary.history import read_history

HEARD = {"id": "heard", "kind": "callback.count", "callback": "shop.notify"}
HEARD["comparison"] = {"operator": "equals", "value": 1}
CALLBACK = 'tool.callback(refunded, id="notify", receiver="app", path="/hook", signature={"kind": "stripe"})'


def add_webhook_drill(root):
    tool = (root / "firedrill/shop_tool.py").read_text() + CALLBACK
    Project(root).files({"firedrill/shop_tool.py": tool}).drill(HEARD, id="hooked", actorId="support")


def test_a_webhook_drill_is_given_its_receiver_on_the_page(page, project, serve):
    add_webhook_drill(project)
    heard = []
    origin = serve(lambda path, headers, body: heard.append((path, "stripe-signature" in headers)) or (200, {}))
    with start_inspector(project) as inspector:
        visit(page, inspector, "/drills/hooked")
        page.get_by_text("app: none, so its callbacks stay queued").click()
        assert not overflows(page)
        page.get_by_label("URL of app").fill(f"{origin}/mine")
        page.get_by_label("Signing secret of app").fill("whsec_not_for_pages")
        press(page, "Save app")
        shows(page, ".receivers summary", f"app: {origin}/mine")
        assert "not_for_pages" not in page.content()
        press(page, "Run")
        shows(page, ".hero", "passed")
        refused = page.request.post(inspector.url.replace("/?", "/receivers?"), form={"receiver": "app", "url": "x"})
        assert (refused.status, "on this machine" in refused.text()) == (400, True)
    assert heard == [("/mine", True)]


def test_the_command_takes_receivers(page, project, serve, started, monkeypatch):
    add_webhook_drill(project)
    monkeypatch.setenv("HOOK_KEY", "whsec_from_the_environment")
    flags = ["--callback-receiver", f"app={serve(lambda *request: (200, {}))}", "--callback-secret-env", "app=HOOK_KEY"]
    with started("inspect", *flags) as (_, read):
        page.goto(read()["url"])
        press(page, "Run hooked")
        shows(page, ".hero", "passed")


def test_nothing_was_run_leads_back_to_the_drill(inspector, page, project):
    path = project / "firedrill/calm.drill.json"
    source = path.read_text()
    for recover in (lambda: press(page, "Refresh source"), page.reload, lambda: follow(page, "Go back")):
        visit(page, inspector, "/drills/calm")
        path.write_text("{")
        press(page, "Run")
        shows(page, ".hero", "Nothing was run.")
        path.write_text(source)
        recover()
        shows(page, "h1", "Refund a damaged item")
    assert all("409" in error for error in page.errors)
    page.errors.clear()
    assert read_history(project / ".firedrill/reports").runs == []


def test_a_double_click_on_run_starts_one_job(inspector, page):
    visit(page, inspector, "/drills/waits")
    page.get_by_role("button", name="Run", exact=True).dblclick(delay=20)
    shows(page, ".hero", "running")
    again = page.request.post(inspector.url.replace("/?", "/jobs?"), form={"drill": "waits"})
    assert (page.url.endswith("/jobs/1"), again.status, "/jobs/1" in again.url) == (True, 200, True)


def test_repeating_an_old_build_does_not_turn_the_drill_green(inspector, page, project):
    def marks(expected):
        visit(page, inspector, "/drills")
        row = page.locator(".drills > li", has_text="calm")
        expect(row.locator(".drill > .mark")).to_have_attribute("aria-label", expected)
        expect(row.locator(".past a").last).to_have_class("failed")
        follow(page, "calm")
        shows(page, ".statistics", "found 1")

    old = run(project, "calm")
    path = project / "firedrill/calm.drill.json"
    path.write_text(path.read_text().replace('"value": 1', '"value": 2'))
    assert (old.verdict, run(project, "calm").verdict) == ("passed", "failed")
    marks("failed")
    visit(page, inspector, run_path(old))
    press(page, "Repeat")
    shows(page, ".hero.passed", "This repeats an earlier build")
    marks("failed")
    write(project, {"firedrill/calm.drill.json": json.loads(path.read_text()) | {"title": "Edited again"}})
    press(page, "Refresh source")
    shows(page, ".statistics", "earlier build")
    marks("failed")
    visit(page, inspector, "/jobs/1")
    press(page, "Run the current source")
    shows(page, ".hero.failed", "calm")


def test_a_pass_on_an_earlier_build_is_not_shown_as_todays(inspector, page, project):
    run(project, "calm")
    visit(page, inspector, "/drills")
    row = page.locator(".drills > li", has_text="calm")
    expect(row.locator(".drill > .mark")).to_have_attribute("aria-label", "passed")
    path = project / "firedrill/calm.drill.json"
    path.write_text(path.read_text().replace('"value": 1', '"value": 2'))
    press(page, "Refresh source")
    expect(row).to_contain_text("passed on an earlier build")
    expect(row.locator(".drill > .mark.passed")).to_have_count(0)


def test_the_cases_of_a_drill_run_together_and_share_a_rate(page, project):
    calls = {"id": "some", "kind": "operation.count", "operation": "shop.refunds.create"}
    calls["comparison"] = {"operator": "less_than", "value": "{limit}"}
    Project(project).drill(calls, id="many", actorId="support", cases=[{"limit": 99}, {"limit": 98}, {"limit": 1}])
    with start_inspector(project) as inspector:
        visit(page, inspector, "/drills")
        press(page, "Run many")
        shows(page, ".pooled", "2 of 3 cases passed")
        visit(page, inspector, "/drills")
        shows(page, ".pooled", "2 of 3 cases passed")
        assert not overflows(page)
        follow(page, "many.3")
        shows(page, "h1", "many.3")
