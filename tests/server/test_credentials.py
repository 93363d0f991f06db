"""Access that is taken away stays gone."""

import pytest
from hosting import PASSWORD, Person, Server

NEW_PASSWORD = "another long password"


def follow(server, link, email, password=NEW_PASSWORD):
    reply = server.http.post(link, data={"email": email, "password": password})
    server.http.cookies.clear()
    return reply.status_code


def disable(server, person):
    for disabled in (True, False):
        server.admin("PATCH", f"/api/people/{person.id}", {"disabled": disabled})


def demote(server, person):
    for admin in (False, True):
        server.admin("PATCH", f"/api/people/{person.id}", {"admin": admin})


def reset(server, person):
    assert follow(server, server.admin("POST", f"/api/people/{person.id}/link")["link"], person.email) == 303


@pytest.mark.parametrize("end", [disable, demote, reset])
def test_claims_tokens_browsers_and_links_end_for_good(server, admin, build, end):
    person, bystander = Person(server, "default", "member"), Person(server, "default", "member")
    admin("PATCH", f"/api/people/{person.id}", {"admin": True})
    claim, untouched = person.claim(person.start(build)), bystander.claim(bystander.start(build))
    person.refund(claim)
    links = [
        person("POST", "/api/invitations", {"email": f"friend-of-{person.email}", "admin": True})["link"],
        person("POST", f"/api/people/{bystander.id}/link")["link"],
        person("POST", f"/api/runs/{untouched['run']['id']}/shares")["url"],
        admin("POST", f"/api/people/{person.id}/link")["link"],
    ]
    assert all(server.http.get(link, headers=bystander.cookie).status_code < 400 for link in links)
    end(server, person)

    person.refund(claim, status=401)
    person("GET", "/api/me", status=401)
    assert server.http.get(server.url + "/tokens", headers=person.cookie).headers["location"].startswith("/sign-in")
    assert [server.http.get(link, headers=bystander.cookie).status_code for link in links] == [404] * 4
    ended = admin.ended(claim["run"])
    assert (ended["status"], ended["verdict"], "revoked" in ended["summary"]["cause"]) == ("cancelled", None, True)
    bystander.refund(untouched)
    assert bystander.complete(untouched)["verdict"] == "passed"


def test_a_lower_role_ends_access_in_that_project_alone(server, admin, build):
    person = Person(server, "default", "member")
    admin("PUT", f"/api/projects/{(other := server.project())}/members", {"email": person.email, "role": "member"})
    here, elsewhere = person.mint(project="default"), person.mint(project=other)
    claim = person.claim(person.start(build))
    share = person("POST", f"/api/runs/{claim['run']['id']}/shares")

    def become(role):
        admin("PUT", "/api/projects/default/members", {"email": person.email, "role": role})

    become("manager")
    person.refund(claim)
    become("viewer")
    become("member")
    person.refund(claim, status=401)
    here("GET", "/api/me", status=401)
    elsewhere("GET", "/api/me")
    assert server.http.get(share["url"], headers=person.cookie).status_code == 404


def test_a_password_change_ends_older_links(server, admin):
    person = Person(server)
    link = admin("POST", f"/api/people/{person.id}/link")["link"]
    changed = person.submit("update_account", email=person.email, password=NEW_PASSWORD, currentPassword=PASSWORD)
    assert (changed.status_code, follow(server, link, person.email)) == (303, 404)
    person("GET", "/api/me")


def test_a_bad_password_uses_up_no_link_and_the_first_token_expires(tmp_path):
    with Server(tmp_path / "data") as server:
        link = server.ready().announced["signInUrl"]
        statuses = [follow(server, link, "admin@localhost", password) for password in ("", "short", PASSWORD, PASSWORD)]
        assert statuses == [422, 422, 303, 404]
        (first,) = server.admin("GET", "/api/tokens")["tokens"]
        assert first["expiresAt"] > first["createdAt"]
