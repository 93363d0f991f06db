"""Driving the inspector in a browser."""

from playwright.sync_api import expect

from firedrill import run_drills

expect.set_options(timeout=15_000)


def visit(page, inspector, path):
    page.goto(inspector.url.replace("/?", f"{path}{'&' if '?' in path else '?'}"))


def follow(page, *names):
    for name in names:
        page.get_by_role("link", name=name, exact=True).first.press("Enter")
        page.wait_for_load_state()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).press("Enter")


def shows(page, selector, words):
    expect(page.locator(selector).first).to_contain_text(words)


def run(project, drill, **options):
    return run_drills(project, drill=drill, **options).drills[0].trials[0]


def run_path(trial):
    return f"/runs/{trial.result.identity.run_id}"
