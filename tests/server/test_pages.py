"""A team's first day, in a browser."""

import os
from zipfile import ZipFile

from browser import overflows
from hosting import PASSWORD, Person, Server

HOSTILE = '<img src=x onerror="alert(1)">'
# The controls that are beyond a phone's right edge, as those in a box that scrolls sideways are.
OUT_OF_REACH = """[...document.querySelectorAll("header a, .pages a, .rows a, .button, button, input, select")]
    .filter(control => control.getBoundingClientRect().right > innerWidth).map(control => control.outerHTML)"""


def look(page, name):
    """Set FIREDRILL_SCREENSHOTS to a folder to see each page, light and dark."""
    for scheme in ("dark", "light") if (folder := os.environ.get("FIREDRILL_SCREENSHOTS")) else ():
        page.emulate_media(color_scheme=scheme)
        page.screenshot(path=f"{folder}/{name}-{scheme}.png")
    assert not overflows(page), name
    if folder:
        page.screenshot(path=f"{folder}/{name}-phone.png", full_page=True)
    assert page.evaluate(OUT_OF_REACH) == [], name
    page.set_viewport_size({"width": 1200, "height": 640})


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def test_from_the_first_link_to_a_shared_run(page, chromium, runnable, tmp_path):
    with Server(tmp_path / "data") as server, chromium.new_context() as other_browser:
        admin, guest = server.ready().admin, other_browser.new_page()
        page.set_viewport_size({"width": 1200, "height": 640})
        page.goto(server.announced["signInUrl"])
        look(page, "welcome")
        page.get_by_label("Email").fill("ada@example.com")
        page.get_by_label("New password").fill(PASSWORD)
        press(page, "Sign in")
        page.get_by_text("No runs yet").wait_for()
        assert server.http.get(server.announced["signInUrl"]).status_code == 404
        press(page, "Sign out")

        build = admin.publish(runnable)
        passed, claim = admin.sealed(build), admin.claim(admin.start(build))
        failed = admin.complete(claim, {"status": "completed", "output": HOSTILE})
        admin("POST", "/api/projects/default/uploads", admin("GET", f"/api/runs/{passed['id']}/bundle").content)
        page.goto(f"{server.url}/runs/{failed['id']}?from=0")
        page.get_by_label("Email").fill("ada@example.com")
        page.get_by_label("Password").fill(PASSWORD)
        press(page, "Sign in")
        page.get_by_text(HOSTILE).wait_for()
        assert page.url.endswith("?from=0")
        press(page, "Share")
        link = page.locator(".links pre").inner_text()
        look(page, "run")
        press(page, "Compare")
        page.get_by_text("User-produced and unattested").wait_for()
        look(page, "compare")
        page.go_back()
        press(page, "Rerun")
        assert "no verdict" in page.locator(".cause").inner_text() and not page.locator(".passed").count()
        assert f"FIREDRILL_ENVIRONMENT=default firedrill runner --server {server.url}" in page.inner_text("pre")
        look(page, "waiting")
        follow(page, "Runs")
        look(page, "runs")

        follow(page, "Organization")
        page.get_by_label("Email").fill("auditor@example.com")
        page.get_by_label("Project").select_option("")
        press(page, "Invite")
        guest.goto(page.locator("pre").inner_text())
        guest.get_by_label("New password").fill(PASSWORD)
        press(guest, "Sign in")
        guest.get_by_text("no role in any project").wait_for()
        guest.goto(link)
        guest.get_by_label("A note").fill(HOSTILE)
        press(guest, "Request access")
        guest.get_by_text("You have asked").wait_for()
        page.goto(server.url + "/tokens")
        follow(page, "1 waiting")
        page.get_by_text(HOSTILE).wait_for()
        look(page, "requests")
        press(page, "Approve")
        page.get_by_text("approved", exact=True).wait_for()
        guest.goto(link)
        assert guest.url.endswith(failed["id"]) and not guest.get_by_role("button", name="Rerun").count()
        press(page, "Revoke")
        page.get_by_text("revoked", exact=True).wait_for()
        assert guest.reload().status == 404

        follow(page, "Members")
        page.get_by_label("Email").fill("auditor@example.com")
        press(page, "Set role")
        page.get_by_role("button", name="Remove").wait_for()
        look(page, "members")
        assert guest.reload().status == 200
        follow(page, "Tokens")
        page.get_by_label("Name").fill("CI")
        press(page, "Create token")
        bearer = {"authorization": f"Bearer {page.locator('pre').inner_text()}"}
        follow(page, "Done")
        look(page, "tokens")
        assert server.http.get(f"{server.url}/api/me", headers=bearer).status_code == 200
        press(page, "Revoke")
        follow(page, "Organization")
        assert server.http.get(f"{server.url}/api/me", headers=bearer).status_code == 401
        look(page, "people")
        follow(page, "Retention and keys")
        page.get_by_label("Days").fill("30")
        press(page, "Save")
        page.get_by_text("for 30 days").wait_for()
        look(page, "retention")
        follow(page, "Audit log")
        page.get_by_text("access.revoked").wait_for()
        look(page, "audit")
        assert all(url.startswith((server.url, "data:")) for url in page.asked)


def sign_in_as_admin(page, server):
    person = Person(server)
    server.admin("PATCH", f"/api/people/{person.id}", {"admin": True})
    page.context.add_cookies([{"name": "firedrill", "value": person.cookie["cookie"][10:], "url": server.url}])
    page.set_viewport_size({"width": 1200, "height": 640})


def test_a_form_says_what_a_field_must_be(page, server):
    sign_in_as_admin(page, server)
    for path, button in (("/organization", "Add project"), ("/projects/default/members", "Add environment")):
        page.goto(server.url + path)
        page.get_by_label("Name").fill("Support Agent")
        press(page, button)
        assert page.get_by_role("alert").inner_text().endswith("in lower case with no spaces, such as support-agent.")
        look(page, "refused")
        follow(page, "Go back")
        assert page.url == server.url + path
    for path in (
        "/projects/default/runs?environment=Refund",
        "/projects/default/runs?before=x",
        "/compare?baseline=a",
        "/shared/!",
    ):
        page.goto(server.url + path)
        assert "regex" not in (text := page.inner_text("main")) and "^" not in text
    page.errors[:] = [error for error in page.errors if "422" not in error]


def test_grave_changes_are_confirmed_and_disabled_people_are_marked(page, server, admin):
    sign_in_as_admin(page, server)
    person = Person(server, "default", "member")

    def state():
        return person("GET", "/api/me")["admin"], len(admin("GET", "/api/keys")["publicKeys"])

    before = state()
    for path, row, button in (("", person.email, "Make admin"), ("/retention", "Signing keys", "Rotate")):
        for answer in (follow, press):
            page.goto(f"{server.url}/organization{path}")
            page.locator("tr, .heading", has_text=row).get_by_role("button", name=button).click()
            page.get_by_text("Are you sure?").wait_for()
            assert state()[1] == before[1] and (path or not state()[0])
            look(page, "confirm")
            answer(page, "Cancel" if answer is follow else "Confirm")
            page.wait_for_url(f"{server.url}/organization{path}")
    assert state() == (True, before[1] + 1)
    admin("PATCH", f"/api/people/{person.id}", {"disabled": True})
    for path in ("/organization", "/projects/default/members"):
        page.goto(server.url + path)
        assert "disabled" in page.locator("tr", has_text=person.email).inner_text()


def test_the_waiting_page_gives_the_runners_flags_and_export_keeps_the_filter(page, server, admin, runnable):
    sign_in_as_admin(page, server)
    build = admin.publish(runnable, name := server.project())
    admin("POST", f"/api/projects/{name}/environments", {"id": "staging"})
    waiting = admin.start(build, name, session={"environment": "staging"}, receivers={"app": True})
    page.goto(f"{server.url}/runs/{waiting['id']}")
    assert page.inner_text("pre") == (
        f"FIREDRILL_PROJECT={name} FIREDRILL_ENVIRONMENT=staging firedrill runner --server {server.url} --once"
        " --callback-receiver app=ORIGIN --callback-secret-env app=VARIABLE"
    )
    sealed = admin.sealed(build, name)
    admin("POST", f"/api/runs/{waiting['id']}/cancel")
    page.goto(f"{server.url}/projects/{name}/runs?status=sealed")
    with page.expect_download() as download:
        follow(page, "Export")
    with ZipFile(download.value.path()) as archive:
        assert archive.namelist() == [f"{sealed['id']}.zip", "export.json"]
