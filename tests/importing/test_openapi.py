"""`firedrill tool import --openapi`, and the Tool that it writes, driven over HTTP."""

import json
import re
from pathlib import Path
from uuid import UUID

import httpx
import manual
import pytest
from importing.imported import act, assert_lints, empty_project, imported, roles
from support import cli, write

HELPDESK = Path(__file__).with_name("helpdesk.yaml")


@pytest.fixture(scope="module")
def helpdesk(tmp_path_factory):
    root = tmp_path_factory.mktemp("helpdesk")
    return root, imported(root, "--openapi", HELPDESK)


def over_http(root, action, drill="free"):
    def run(binding):
        world = binding.environment
        headers = {"X-Key": world["FIREDRILL_HTTP_TOKEN"]}
        with httpx.Client(base_url=world["FIREDRILL_HTTP_URL"], headers=headers, verify=False, trust_env=False) as api:
            action(api)

    return act(root, run, drill)


def opened(api, subject="Help", **fields):
    return api.post("/tickets", json={"subject": subject, **fields}).raise_for_status().json()


def test_only_plain_operations_are_stateful(helpdesk):
    root, result = helpdesk
    assert roles(result) == {
        "list_tickets": "list",
        "create_ticket": "create",
        "get_ticket": "read",
        "update_ticket": "update",
        "replace_ticket": "replace",
        "delete_ticket": "delete",
        "list_notes": "list",
        "add_note": "create",
        "create_team": "create",
        "get_team": "read",
        "update_team": "update",
        "delete_team": "delete",
        **dict.fromkeys(["escalate_ticket", "import_tickets", "get_report"], "unimplemented"),
    }
    assert result["notes"] == []
    assert cli(root, "validate").returncode == 0
    assert_lints(root / "firedrill/helpdesk_tool.py")


def test_a_ticket_is_created_read_updated_replaced_and_deleted(helpdesk):
    def action(api):
        created = api.post("/tickets", json={"subject": "Help", "from": "ann", "country": "NO"})
        ticket, at = created.json(), f"/tickets/{created.json()['id']}"
        assert (created.status_code, ticket["status"], ticket["urgent"]) == (201, "open", False)
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", ticket["created_at"])
        assert api.get(at).json() == ticket
        assert api.patch(at, json={"urgent": True, "from": None}).json() == ticket | {"urgent": True, "from": None}
        kept = {name: ticket[name] for name in ("id", "created_at", "status", "urgent")}
        assert api.put(at, json={"subject": "New"}).json() == kept | {"subject": "New"}
        assert api.delete(at).status_code == 204
        assert [api.request(method, at).status_code for method in ("GET", "PATCH", "DELETE")] == [404] * 3

    run = over_http(helpdesk[0], action, "untouched")
    assert run.verdict == "passed", run.doubts


def test_a_list_filters_and_pages(helpdesk):
    def action(api):
        ids = [opened(api, urgent=n == 0, status="closed" if n == 3 else "open")["id"] for n in range(4)]
        first, second = api.get("/tickets").json(), api.get("/tickets?page=2").json()
        assert (first["total"], first["has_more"], second["has_more"]) == (3, True, False)
        assert [row["id"] for row in first["data"] + second["data"]] == sorted(ids[:3])
        assert [row["id"] for row in api.get("/tickets?urgent=true").json()["data"]] == ids[:1]
        assert len(api.get("/tickets?status=all&page[size]=9").json()["data"]) == 4

    assert over_http(helpdesk[0], action).verdict == "passed"


def test_rows_belong_to_their_parent(helpdesk):
    def action(api):
        one, other = opened(api)["id"], opened(api)["id"]
        note = api.post(f"/tickets/{one}/notes", data={"text": "12", "minutes": "1.5"}).json()
        assert note == {"id": str(UUID(note["id"])), "ticket_id": one, "text": "12", "minutes": 1.5}
        assert [api.get(f"/tickets/{id}/notes").json() for id in (one, other)] == [[note], []]
        assert api.post("/tickets/1/notes", data={"text": "lost"}).status_code == 404
        assert api.post(f"/tickets/{one}/notes", data={"text": "x", "minutes": "0"}).status_code == 400

    assert over_http(helpdesk[0], action).verdict == "passed"


def test_a_key_that_the_caller_chooses_is_taken_once(helpdesk):
    def action(api):
        assert [api.post("/teams", json={"name": "ops"}).status_code for _ in range(2)] == [201, 409]
        assert api.patch("/teams/ops", json={"name": "ops", "size": 3}).status_code == 204
        assert api.get("/teams/ops").json() == {"name": "ops", "size": 3}
        assert api.delete("/teams/ops").json() == {"name": "ops", "deleted": True}

    assert over_http(helpdesk[0], action).verdict == "passed"


def test_the_documents_rules_are_enforced(helpdesk):
    def action(api):
        for body in ({}, {"subject": ""}, {"subject": "a", "status": "lost"}, {"subject": 5}):
            assert api.post("/tickets", json=body).status_code == 400

    run = over_http(helpdesk[0], action, "untouched")
    assert run.verdict == "passed", run.doubts


def two_notes_by_one(api, at):
    for text in "ab":
        api.post(f"{at}/notes", data={"text": text})
    return api.get(f"{at}/notes?limit=1")


def renamed_team(api, _):
    api.post("/teams", json={"name": "ops"})
    return api.patch("/teams/ops", json={"name": "dev"})


@pytest.mark.parametrize("drill", ["free", "untouched"], ids=["checks hold", "a check fails"])
@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (lambda api, at: api.post(f"{at}/escalate"), "Write what POST /tickets/{ticket-id}/escalate does"),
        (lambda api, at: api.post("/imports", json=[{"subject": "a"}]), "Write what POST /imports does"),
        (lambda api, at: api.get("/tickets?sort=age"), 'Write what its argument "sort" does'),
        (lambda api, at: api.post("/tickets", json={"subject": "a", "notify": True}), '"notify"'),
        (lambda api, at: api.get("/reports/2027.csv"), "Write what GET /reports/{year}.csv does"),
        (lambda api, at: api.get("/tickets?colour=red"), "colour"),
        (lambda api, at: api.get(at, headers={"X-Key": "wrong"}), "token"),
        (two_notes_by_one, "next page"),
        (renamed_team, 'a change of "name"'),
    ],
)
def test_what_is_not_implemented_is_refused_and_inconclusive(helpdesk, drill, request_, words):
    def action(api):
        assert request_(api, f"/tickets/{opened(api)['id']}").is_error

    run = over_http(helpdesk[0], action, drill)
    assert run.verdict == "inconclusive"
    assert [(doubt.code, words in doubt.message) for doubt in run.doubts] == [("world.NOT_IMPLEMENTED", True)]


def test_paths_are_chosen_and_the_others_are_inconclusive(tmp_path):
    result = imported(tmp_path, "--openapi", HELPDESK, "--path", "/teams*", "--path", "/imports", "--id", "my-desk")
    assert result["file"] == "firedrill/my_desk_tool.py"
    assert set(roles(result)) == {"create_team", "get_team", "update_team", "delete_team", "import_tickets"}
    assert over_http(tmp_path, lambda api: api.delete("/tickets/1")).verdict == "inconclusive"


def test_it_never_overwrites(tmp_path):
    write(empty_project(tmp_path), {"firedrill/helpdesk_tool.py": "mine"})
    done = cli(tmp_path, "tool", "import", "--openapi", HELPDESK)
    assert (done.returncode, "never overwrites" in done.stderr) == (2, True)
    assert (tmp_path / "firedrill/helpdesk_tool.py").read_text() == "mine"


def test_it_starts_a_project_and_takes_back_a_tool_that_clashes(tmp_path):
    assert cli(tmp_path, "tool", "import", "--openapi", HELPDESK).returncode == 0
    again = cli(tmp_path, "tool", "import", "--openapi", HELPDESK, "--id", "twin")
    assert (again.returncode, "overlaps" in again.stderr) == (1, True)
    assert [path.name for path in tmp_path.glob("firedrill/*.py")] == ["helpdesk_tool.py"]
    assert cli(tmp_path, "validate").returncode == 0


def test_routes_that_cannot_be_declared_are_named(tmp_path):
    paths = {path: {"get": {}} for path in ("/health", "/a/", "/a/{b}", "/a/{c}", "/a/b", "/a/{b}/c", "/a/b/{c}")}
    write(tmp_path, {"api.json": {"openapi": "3.0.0", "paths": paths}})
    notes = imported(tmp_path, "--openapi", "api.json")["notes"]
    assert [note.split()[1] for note in notes] == ["/health", "/a/{c}"]
    assert "Write what GET /a/ does" in over_http(tmp_path, lambda api: api.get("/a/")).doubts[0].message


def test_a_new_rows_status_is_not_guessed(tmp_path):
    fields = {
        "alarms": {"status": {"enum": ["closed", "open"]}},
        "orders": {"status": {"enum": ["cancelled", "paid"], "default": "paid"}},
        "refunds": {"status": {"enum": ["canceled", "succeeded"]}},
        "posts": {"State": {"enum": ["active", "draft"]}},
        "shares": {"access": {"enum": ["private", "public"]}},
    }
    paths = {}
    for noun, own in fields.items():
        sent = {"properties": own | {"name": {"type": "string"}}}
        row = {"required": [*own], "properties": sent["properties"] | {"id": {"type": "string"}}}
        body, reply = ({"content": {"application/json": {"schema": schema}}} for schema in (sent, row))
        paths[f"/{noun}"] = {"post": {"requestBody": body, "responses": {"201": reply}}}
    write(tmp_path, {"api.json": {"openapi": "3.0.0", "paths": paths}})
    (note,) = imported(tmp_path, "--openapi", "api.json")["notes"]
    assert "for posts.State, refunds.status, shares.access." in note

    def created(binding, noun, **arguments):
        return binding.world.invoke(f"service.post_{noun}", {"name": "a", **arguments}).outcome

    def known(binding):
        assert [created(binding, noun).value["status"] for noun in ("alarms", "orders")] == ["open", "paid"]
        assert created(binding, "shares", access="public").value["access"] == "public"

    assert act(tmp_path, known).verdict == "passed"
    (doubt,) = act(tmp_path, lambda binding: created(binding, "refunds")).doubts
    assert 'Write the "status" that a new row gets' in doubt.message


def with_result(schema):
    result = {"content": {"application/json": {"schema": schema}}}
    return json.dumps({"openapi": "3.1.0", "paths": {"/a": {"get": {"responses": {"200": result}}}}})


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("a: [", [], "line 2"),
        (b"\xff\xfe", [], "UTF-8"),
        ("swagger: '2.0'", [], "Swagger 2"),
        ("- a", [], "not an OpenAPI 3 document"),
        ("openapi: 3.1.0", [], "no GET, POST"),
        (with_result({"$ref": "other.yaml#/A"}), [], "Bundle the document"),
        (with_result({"$ref": "#/components/A"}), [], "leads nowhere"),
        (with_result({}), ["--path", "/aa"], 'Did you mean "/a"?'),
        (with_result({}), ["--id", "../up"], "cannot be the id"),
        (with_result({}), ["--mcp-command", "true"], "Give one of"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(tmp_path, text, words, message):
    done = cli(write(empty_project(tmp_path), {"api.yaml": text}), "tool", "import", "--openapi", "api.yaml", *words)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not list(tmp_path.rglob("*.py"))


def test_an_operation_that_is_finished_as_the_manual_shows_works(tmp_path):
    imported(tmp_path, "--openapi", HELPDESK)
    tool, finishing = tmp_path / "firedrill/helpdesk_tool.py", manual.blocks("reference/importing")[-1]
    world = """
schemaVersion: 1
id: support
actors: [{id: agent, grants: [helpdesk.*]}]
state: [{action: upsert, packageId: helpdesk, namespace: tickets, rowId: "7", value: {id: 7, subject: No sound}}]
"""
    write(tmp_path, {tool: finishing.applied_to(tool.read_text()), "firedrill/world.yaml": world})

    def action(api):
        assert api.post("/tickets/7/escalate").json() == {"id": 7, "subject": "No sound", "urgent": True}
        assert api.post("/tickets/8/escalate").status_code == 404

    assert over_http(tmp_path, action).verdict == "passed"
