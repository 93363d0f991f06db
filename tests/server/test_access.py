"""Every route against every kind of caller, and the limits on what anyone may send."""

import io
import re
import socket
import subprocess
import zipfile
from uuid import uuid4

import pytest
from hosting import PASSWORD, Person
from support import FIREDRILL, cli, wait_for

from firedrill.server.archives import pack

launch = pytest.importorskip("firedrill.server.launch")

# Written out, and not read from the routes, so that a route that asks for too little is noticed.
PUBLIC = "get_health get_openapi list_keys sign_in_page sign_in_by_password welcome_page sign_in_by_link"
WORLD = "call_world serve_world"
SIGNED_IN = """get_me list_tokens revoke_token get_retention request_access
    home account_page tokens_page shared_page sign_out submit_form"""
GUEST = "get_run download_bundle download_file compare_runs run_page compare_page"
VIEWER = """get_metrics get_project get_build list_runs export_runs list_members runs_page members_page
    list_commands get_command summarize_command list_drills get_comparison
    project_page commands_page command_page comparison_page"""
MEMBER = """publish_build create_session renew_session release_session create_run rerun cancel_run take_run
    claim_interaction complete_interaction take_callback report_callback submit_captures fail_run download_world
    download_build report_late_call begin_command end_command upload_report share_run delete_share"""
MANAGER = "list_requests decide_request set_member remove_member create_environment requests_page"
ADMIN = """list_people invite renew_link update_person create_project set_retention rotate_key read_audit
    update_account create_token people_page retention_page audit_page"""
ALLOWED = {
    "none": [PUBLIC],
    "expired": [PUBLIC],
    "revoked": [PUBLIC],
    "disabled": [PUBLIC],
    "world token": [PUBLIC, WORLD],
    "other project": [PUBLIC, SIGNED_IN, "get_metrics"],
    "guest of another run": [PUBLIC, SIGNED_IN],
    "admin narrowed to another project": [PUBLIC, "get_me get_retention get_metrics home submit_form"],
    "guest": [PUBLIC, SIGNED_IN, GUEST],
    "viewer": [PUBLIC, SIGNED_IN, GUEST, VIEWER],
    "member": [PUBLIC, SIGNED_IN, GUEST, VIEWER, MEMBER],
    "manager": [PUBLIC, SIGNED_IN, GUEST, VIEWER, MEMBER, MANAGER],
}
ANSWERS_ONCE_LET_IN = ["ROUTE_NOT_FOUND", "password is wrong", "did not come", "SANDBOX_UNAVAILABLE"]


def guest_of(server, run):
    guest, share = Person(server), server.admin("POST", f"/api/runs/{run['id']}/shares")
    asked = guest("POST", f"/api/shares/{share['id']}/requests")
    server.admin("POST", f"/api/projects/{run['project']}/requests/{asked['id']}", {"status": "approved"})
    return guest


@pytest.fixture(scope="module")
def scene(server, shop):
    admin, here, elsewhere = server.admin, server.project(), server.project()
    build = admin.publish(shop, here)
    run, waiting = admin.sealed(build, here), admin.claim(admin.start(build, here))
    expired = admin("POST", "/api/tokens", {"name": "brief", "days": 1e-9})["token"]
    revoked, disabled = admin("POST", "/api/tokens", {"name": "old"}), Person(server, here, "manager")
    admin("DELETE", f"/api/tokens/{revoked['id']}")
    admin("PATCH", f"/api/people/{disabled.id}", {"disabled": True})
    tokens = {role: Person(server, here, role).token for role in ("viewer", "member", "manager")} | {
        "none": None,
        "expired": expired,
        "revoked": revoked["token"],
        "disabled": disabled.token,
        "world token": waiting["token"],
        "other project": Person(server, elsewhere, "manager").token,
        "guest": guest_of(server, run).token,
        "guest of another run": guest_of(server, admin.sealed(build, here)).token,
        "admin narrowed to another project": admin("POST", "/api/tokens", {"name": "ci", "project": elsewhere})[
            "token"
        ],
    }
    share = admin("POST", f"/api/runs/{run['id']}/shares")["id"]
    return tokens, {"project": here, "run_id": run["id"], "build_hash": build, "share_id": share}, waiting["run"]["id"]


@pytest.mark.parametrize("caller", ALLOWED)
def test_every_route(server, scene, caller):
    """An id that is malformed, or a body that is, gets 422 only after the caller has been let in."""
    tokens, ids, waiting = scene
    headers = {"authorization": f"Bearer {tokens[caller]}"} if tokens[caller] else {}
    link = server.admin("POST", "/api/invitations", {"email": f"{uuid4()}@example.com"})["link"].rpartition("/")[2]
    let_in = set()
    for route in launch.ROUTES:
        known = ids | {"path": "manifest.json", "link": link} | ({"run_id": waiting} if route.need == "world" else {})
        known |= {"share_id": "!"} if route.method == "DELETE" else {}
        path = route.path.replace(":path", "").format(**{name: known.get(name, "!") for name in route.parameters})
        query = dict.fromkeys(("baseline", "candidate"), ids["run_id"]) if "compare" in route.name else {}
        body = b'{"type": "list"}' if route.need == "world" else b"!"
        reply = server.http.request(
            route.method.replace("*", "GET"), server.url + path, headers=headers, params=query, content=body
        )
        server.http.cookies.clear()
        assert reply.status_code < 500
        refused = reply.status_code in (401, 403, 404) or reply.headers.get("location", "").startswith("/sign-in?")
        if not refused or any(words in reply.text for words in ANSWERS_ONCE_LET_IN):
            let_in.add(route.name)
    assert let_in == set(" ".join(ALLOWED[caller]).split())
    assert {route.name for route in launch.ROUTES} == set(" ".join([*ALLOWED["manager"], WORLD, ADMIN]).split())


def test_forms_need_the_right_role_and_our_own_page(server, scene):
    _, ids, _ = scene
    viewer, member = (Person(server, ids["project"], role) for role in ("viewer", "member"))

    def share(person, token, **headers):
        form = {"_form": token, "path.run_id": ids["run_id"], "_back": "//example.com"}
        return server.http.post(server.url + "/forms/share_run", data=form, headers=person.cookie | headers)

    assert share(viewer, viewer.form_token).status_code == 403
    assert share(member, viewer.form_token).status_code == 403
    assert share(member, member.form_token, origin="http://example.com").status_code == 403
    assert share(member, member.form_token).headers["location"] == "/example.com"
    assert server.http.post(f"{server.url}/api/runs/{ids['run_id']}/shares", headers=member.cookie).status_code == 401


def test_a_token_is_no_more_than_its_owner(server, admin, build):
    person = Person(server, "default", "member")
    narrow, wide = person.mint(role="viewer"), person.mint(role="manager")
    assert [api("GET", "/api/me")["roles"] for api in (narrow, wide)] == [{"default": "viewer"}, {"default": "member"}]
    narrow("POST", "/api/tokens", {"name": "escape"}, status=403)
    person("DELETE", f"/api/tokens/{admin('GET', '/api/tokens')['tokens'][-1]['id']}", status=404)
    renamed = person.submit("update_account", email="ceo@example.com", password=PASSWORD, currentPassword=PASSWORD)
    assert renamed.status_code == 403
    admin("DELETE", f"/api/projects/default/members/{person.id}")
    wide("GET", "/api/projects/default/runs", status=404)
    admin("PATCH", f"/api/people/{admin('GET', '/api/me')['id']}", {"admin": False}, status=409)
    actions = [entry["action"] for entry in admin("GET", "/api/audit?limit=3")["entries"]]
    assert actions == ["member.removed", "token.created", "token.created"]


def test_tokens_and_passwords_are_not_stored(server):
    person = Person(server)
    made = [person.mint(_key="once").token for _ in range(2)]
    stored = b"".join(path.read_bytes() for path in server.data.glob("server.sqlite*"))
    assert made[0] == made[1] and person.email.encode() in stored
    assert not [secret for secret in (made[0], person.token, PASSWORD) if secret.encode() in stored]


def test_repeated_failures_stop_sign_in(server):
    person, bystander = Person(server), Person(server)

    def sign_in(email, password):
        return server.http.post(server.url + "/api/tokens", json={"name": "x"}, auth=(email, password)).status_code

    guess = {"email": person.email, "password": PASSWORD, "currentPassword": "wrong"}
    assert person.submit("update_account", **guess).status_code == 403
    assert [sign_in(person.email, "wrong") for _ in range(5)] == [401] * 4 + [429]
    assert sign_in(person.email.upper(), PASSWORD) == 429
    assert (
        server.http.post(server.url + "/sign-in", data={"email": person.email, "password": PASSWORD}).status_code == 429
    )
    assert sign_in(bystander.email, PASSWORD) == 200


def test_login_saves_a_token_for_that_server_alone(server, tmp_path, monkeypatch):
    server.require_sandbox()
    monkeypatch.delenv("FIREDRILL_TOKEN")
    person, _ = Person(server, "default", "member"), cli(tmp_path, "init")
    assert "firedrill login" in cli(tmp_path, "run", "--server", server.url).stderr
    command = [FIREDRILL, "login", server.url + "/", "--email", person.email]
    assert person.email in subprocess.run(command, input=PASSWORD, text=True, capture_output=True).stdout
    assert (tmp_path / "config/firedrill/credentials.json").stat().st_mode & 0o077 == 0
    assert cli(tmp_path, "run", "--server", server.url).returncode == 0
    assert "TOKEN_MISSING" in cli(tmp_path, "run", "--server", server.url.replace("127.0.0.1", "localhost")).stderr


def first_line(server, path, token, head, body=b""):
    """The reply to a request whose body is never finished."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as link:
        link.sendall(
            f"POST {path} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\n{head}\r\n\r\n".encode() + body
        )
        return link.recv(12).decode()


def test_large_bodies_are_refused_before_they_are_read(server, admin):
    uploads, chunk = "/api/projects/default/uploads", b"10000\r\n" + b"x" * 0x10000 + b"\r\n"
    assert first_line(server, "/api/tokens", admin.token, f"content-length: {2**20 + 1}") == "HTTP/1.1 413"
    assert first_line(server, "/api/tokens", admin.token, "transfer-encoding: chunked", chunk * 17) == "HTTP/1.1 413"
    assert first_line(server, uploads, admin.token, f"content-length: {2**30}") == "HTTP/1.1 413"
    assert first_line(server, uploads, "stranger", f"content-length: {2**27}") == "HTTP/1.1 401"


def test_a_world_route_checks_the_token_before_it_reads_a_body(server, admin, build):
    claim, ended = (admin.claim(admin.start(build)) for _ in range(2))
    admin.refund(claim)
    admin.complete(ended)
    for path in (f"/api/runs/{claim['run']['id']}/calls", claim["worldPath"] + "/mcp"):
        for token in ("stranger", ended["token"], admin.token):
            for head in ("content-length: 10", f"content-length: {2**22}", "transfer-encoding: chunked"):
                assert first_line(server, path, token, head) == "HTTP/1.1 401"


def zipped(name, content=b"x", method=zipfile.ZIP_DEFLATED, mode=0o644):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        item = zipfile.ZipInfo(name)
        item.external_attr = mode << 16
        archive.writestr(item, content, method)
    return stream.getvalue()


def understated():
    size = (2**24).to_bytes(4, "little")
    return zipped("build.json", bytes(2**24)).replace(size, (10).to_bytes(4, "little"))


ARCHIVES = {
    "parent": (lambda: zipped("../escaped"), "ARCHIVE_INVALID"),
    "inner parent": (lambda: zipped("rows/../../escaped"), "ARCHIVE_INVALID"),
    "absolute": (lambda: zipped("/escaped"), "ARCHIVE_INVALID"),
    "backslash": (lambda: zipped("..\\escaped"), "ARCHIVE_INVALID"),
    "file as folder": (lambda: pack({"a": b"", "a/b": b""}), "ARCHIVE_INVALID"),
    "folder as file": (lambda: pack({"a/b": b"", "a": b""}), "ARCHIVE_INVALID"),
    "link": (lambda: zipped("build.json", b"../../server.sqlite", mode=0o120777), "(BUILD|REPORT)_INVALID"),
    "bzip2": (lambda: zipped("build.json", method=zipfile.ZIP_BZIP2), "ARCHIVE_INVALID"),
    "expands": (lambda: zipped("build.json", bytes(2**24)), "ARCHIVE_TOO_LARGE"),
    "understates its size": (understated, "ARCHIVE_INVALID"),
    "many files": (lambda: pack(dict.fromkeys(map(str, range(20_001)), b"")), "ARCHIVE_TOO_LARGE"),
    "no archive": (lambda: b"hello", "ARCHIVE_INVALID"),
}


@pytest.mark.parametrize(("archive", "code"), ARCHIVES.values(), ids=ARCHIVES)
def test_archives_that_expand_or_escape_are_refused(server, admin, archive, code):
    content = archive()
    for method, path in (("PUT", f"builds/sha256:{'0' * 64}"), ("POST", "uploads")):
        assert re.search(code, admin(method, f"/api/projects/default/{path}", content, status=None).json()["code"])
    assert wait_for(lambda: not [*server.data.parent.rglob("escaped"), *server.data.glob("cache/tmp*")])
