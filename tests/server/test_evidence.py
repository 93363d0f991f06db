"""Signatures, uploads, sharing, exports and retention."""

import base64
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from hosting import Person, Server
from projects import REFUND, project, scripted, trial
from support import cli, wait_for

from firedrill import verify_report
from firedrill.model.values import digest
from firedrill.server.archives import member, pack_folder, unpack


def downloaded(api, run, folder):
    unpack(api("GET", f"/api/runs/{run['id']}/bundle").content, folder)
    return folder


def verify(folder, *flags):
    done = cli(folder.parent, "report", "verify", folder, "--json", *flags)
    return done.returncode, json.loads(done.stdout).get("attested")


def edit(folder, name, change):
    """As a forger would: the manifest is brought up to date."""
    (folder / name).write_bytes(content := change((folder / name).read_bytes()))
    manifest = json.loads((folder / "manifest.json").read_text())
    next(one for one in manifest["artifacts"] if one["path"] == name).update(bytes=len(content), hash=digest(content))
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_a_signature_is_dsse_and_outlives_its_key(server, admin, build, tmp_path):
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    old = downloaded(admin, admin.sealed(build), tmp_path / "old")
    admin("POST", "/api/keys")
    new = downloaded(admin, admin.sealed(build), tmp_path / "new")
    current, retired, *_ = admin("GET", "/api/keys")["publicKeys"]
    envelope = json.loads((old / "attestation.json").read_text())
    kind, payload = envelope["payloadType"], base64.b64decode(envelope["payload"])
    signed = f"DSSEv1 {len(kind)} {kind} {len(payload)} ".encode() + payload
    load_pem_public_key(retired["publicKey"].encode()).verify(
        base64.b64decode(envelope["signatures"][0]["sig"]), signed
    )
    assert json.loads(payload)["manifestHash"] == digest((old / "manifest.json").read_bytes())

    (tmp_path / "key.pem").write_text(current["publicKey"])
    (tmp_path / "keys.json").write_text(server.http.get(server.url + "/api/keys").text)
    assert verify(old, "--server", server.url) == verify(old, "--key", "keys.json") == (0, True)
    assert verify(new, "--key", "key.pem") == (0, True)
    assert verify(old, "--key", "key.pem") == (1, False)
    assert verify(old) == (0, False)
    assert verify(old, "--server", "")[0] == 2


def test_forgeries_are_not_attested(server, admin, build, tmp_path):
    from cryptography.hazmat.primitives import serialization as s
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    from firedrill.reports.bundles.attestation import signed_bytes

    folder = downloaded(admin, admin.sealed(build), tmp_path / "run")
    edit(folder, "index.html", lambda page: page + b"edited")
    assert (verify(folder), verify(folder, "--server", server.url)) == ((0, False), (1, False))

    key, envelope = Ed25519PrivateKey.generate(), json.loads((folder / "attestation.json").read_text())
    statement = json.loads(base64.b64decode(envelope["payload"]))
    payload = json.dumps(statement | {"manifestHash": digest((folder / "manifest.json").read_bytes())}).encode()
    pem = key.public_key().public_bytes(s.Encoding.PEM, s.PublicFormat.SubjectPublicKeyInfo).decode()
    envelope["payload"] = base64.b64encode(payload).decode()
    envelope["signatures"][0] |= {"sig": base64.b64encode(key.sign(signed_bytes(payload))).decode(), "publicKey": pem}
    (folder / "attestation.json").write_text(json.dumps(envelope))
    assert verify(folder, "--server", server.url) == (1, False)
    assert verify(folder, "--key", folder / "attestation.json")[0] == 2
    (folder / "attestation.json").unlink()
    assert verify(folder, "--server", server.url) == (1, False)


def test_an_upload_is_labelled_everywhere_and_its_html_is_never_served(server, admin, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("FIREDRILL_PROJECT", name := server.project())
    folder = Path(trial(project(tmp_path), scripted(("orders.refund", REFUND))).report.directory)
    hosted = admin.sealed(admin.publish(shop, name), name)
    edit(folder, "index.html", lambda _: b"<script>steal()</script>")
    (folder / "attestation.json").write_bytes(admin.file(hosted, "attestation.json"))
    reply = json.loads(cli(tmp_path, "report", "upload", folder.name, "--server", server.url, "--json").stdout)
    whole = admin("POST", f"/api/projects/{name}/uploads", pack_folder(folder))
    exported = json.loads(member(admin("GET", f"/api/projects/{name}/export").content, "export.json"))
    pair = f"compare?baseline={hosted['id']}&candidate={whole['id']}"
    newest, listed, _ = admin("GET", f"/api/projects/{name}/runs")["runs"]
    assert newest["id"] == hosted["id"]  # it ran after the upload did, although it arrived first
    files = [json.loads(admin.file(whole, name)) for name in ("manifest.json", "run.json", "report.json")]
    assert datetime.fromisoformat(whole["createdAt"]) == datetime.fromisoformat(files[1]["startedAt"])
    for view in (reply, whole, listed, exported["included"][1], admin("GET", f"/api/{pair}")["candidate"], *files):
        assert (view["origin"], view["attested"]) == ("user-produced", False)
    for path in (
        f"/runs/{whole['id']}",
        f"/projects/{name}/runs",
        f"/{pair}",
        f"/api/runs/{whole['id']}/files/index.html",
    ):
        page = admin("GET", path).text
        assert "unattested" in page and "steal" not in page
    again = downloaded(admin, whole, tmp_path / "again")
    assert verify_report(again).result.verdict == "passed" and not (again / "attestation.json").exists()
    admin("POST", f"/api/runs/{whole['id']}/rerun", status=409)

    (folder / "run.json").write_text("{}")
    assert admin("POST", f"/api/projects/{name}/uploads", pack_folder(folder), status=422)["code"].endswith("INVALID")
    assert "run.json" in cli(tmp_path, "report", "upload", folder, "--server", server.url).stderr


def test_a_link_grants_nothing_and_an_approval_one_run(server, admin, build):
    run, other, guest = admin.sealed(build), admin.sealed(build), Person(server)
    share = admin("POST", f"/api/runs/{run['id']}/shares")
    assert server.http.get(share["url"]).headers["location"].startswith("/sign-in")
    assert run["id"] not in server.http.get(share["url"], headers=guest.cookie).text
    asked = guest("POST", f"/api/shares/{share['id']}/requests", {"note": "For the audit."})
    decision = f"/api/projects/default/requests/{asked['id']}"

    def can_read():
        return [guest("GET", f"/api/runs/{one['id']}/bundle", status=None).is_success for one in (run, other)]

    assert can_read() == [False, False]
    guest("POST", decision, {"status": "approved"}, status=404)
    admin("POST", decision, {"status": "approved"})
    assert can_read() == [True, False]
    guest("GET", f"/api/compare?baseline={run['id']}&candidate={other['id']}", status=404)
    assert other["id"] not in server.http.get(f"{server.url}/runs/{run['id']}", headers=guest.cookie).text
    admin("POST", decision, {"status": "revoked"})
    assert guest("POST", f"/api/shares/{share['id']}/requests")["status"] == "revoked"
    assert can_read() == [False, False]
    admin("DELETE", f"/api/runs/{run['id']}/shares/{share['id']}")
    Person(server)("POST", f"/api/shares/{share['id']}/requests", status=404)


def test_an_export_is_bounded_and_says_what_it_left_out(server, admin, shop, tmp_path):
    build = admin.publish(shop, name := server.project())
    oldest, damaged, sound, waiting = [admin.sealed(build, name) for _ in range(3)] + [admin.start(build, name)]
    for path in (server.data / "objects/runs" / name / damaged["id"]).iterdir():
        path.write_bytes(path.read_bytes() + b"!")
    admin("GET", f"/api/runs/{damaged['id']}/files/manifest.json", status=410)

    def export(query):
        archive = admin("GET", f"/api/projects/{name}/export?{query}").content
        return archive, json.loads(member(archive, "export.json"))

    archive, said = export("limit=3")
    assert [run["id"] for run in said["included"]] == [sound["id"]] and not said["complete"]
    assert [one["runId"] for one in said["leftOut"]] == [waiting["id"], damaged["id"]]
    unpack(member(archive, f"{sound['id']}.zip"), tmp_path / "run")
    assert verify(tmp_path / "run", "--server", server.url) == (0, True)
    _, rest = export(f"before={said['next']}")
    assert ([run["id"] for run in rest["included"]], rest["complete"]) == ([oldest["id"]], True)
    admin("GET", f"/api/projects/{name}/export?before=run_{'0' * 32}", status=404)
    _, small = export(f"before={said['next']}&maxBytes=100")
    assert (small["included"], small["complete"], "maxBytes" in small["leftOut"][0]["reason"]) == ([], False, True)


def test_an_export_has_every_run_that_matches_and_names_its_filter(server, admin, shop):
    sealed = admin.sealed(admin.publish(shop, name := server.project()), name)
    bundle = admin("GET", f"/api/runs/{sealed['id']}/bundle").content
    uploads = {admin("POST", f"/api/projects/{name}/uploads", bundle)["id"] for _ in range(52)}
    archive = admin("GET", f"/api/projects/{name}/export?status=uploaded").content
    said = json.loads(member(archive, "export.json"))
    assert ({run["id"] for run in said["included"]}, said["complete"]) == (uploads, True)
    assert said["filter"] == {"status": "uploaded"}
    assert all(member(archive, f"{run_id}.user-produced.unattested.zip") for run_id in uploads)
    assert "export-newest-2.zip" in admin("GET", f"/api/projects/{name}/export?limit=2").headers["content-disposition"]


def test_verify_takes_a_download_and_requires_what_it_is_told(server, admin, shop, tmp_path):
    build = admin.publish(shop, name := server.project())
    admin("PUT", "/api/retention", {"days": 1e-9})
    expired = admin.sealed(build, name, refunds=2)
    admin("PUT", "/api/retention", {})
    wait_for(lambda: not list(server.data.glob(f"objects/runs/{name}/{expired['id']}/*")))
    admin("POST", f"/api/runs/{admin.start(build, name)['id']}/cancel")
    admin.start(build, name)
    runs = {"failed": admin.sealed(build, name, refunds=0), "first": admin.sealed(build, name)}
    for file, run in (runs | {"passed": admin.sealed(build, name)}).items():
        (tmp_path / f"{file}.zip").write_bytes(admin("GET", f"/api/runs/{run['id']}/bundle").content)
    (tmp_path / "export.zip").write_bytes(admin("GET", f"/api/projects/{name}/export").content)

    def check(file, **required):
        flags = [f"--{flag.replace('_', '-')}={value}" for flag, value in required.items()]
        done = cli(tmp_path, "report", "verify", f"{file}.zip", *flags)
        return done.returncode, done.stdout + done.stderr

    right = {"server": server.url, "project": name, "drill": "drill", "build_hash": build, "verdict": "passed"}
    status, text = check("passed", **right)
    assert status == 0 and "3 earlier runs of this drill and build did not pass. 1 other run of" in text
    status, text = check("failed", **right | {"project": "other", "drill": "other", "build_hash": ""})
    assert status == 1
    assert all(f"its {what}" in text for what in ("verdict is failed", "project is", "drill is", "build hash is"))
    assert check("passed", verdict="passed")[0] == 2
    assert "Unzip it" in check("export")[1]


def test_rotation_leaves_the_old_private_key_in_no_file(server, admin):
    admin("POST", "/api/keys")
    with closing(sqlite3.connect(server.data / "server.sqlite")) as database:
        ((pem,),) = database.execute("SELECT private_key FROM signing_keys WHERE private_key IS NOT NULL")

    def holders():
        return [path for path in server.data.glob("server.sqlite*") if pem.splitlines()[1] in path.read_bytes()]

    assert holders()
    admin("POST", "/api/keys")
    assert not holders()


def test_retention_is_stamped_on_new_evidence_and_expiry_deletes(server, admin, build):
    older = admin.sealed(build)
    admin("PUT", "/api/retention", {"days": 1 / 86_400})
    claim = admin.claim(admin.start(build))
    admin.refund(claim)
    again = admin("POST", "/api/projects/default/runs", {"sessionId": claim["run"]["sessionId"]}, key="create")
    admin("POST", f"/api/runs/{again['id']}/cancel")
    brief = admin.complete(claim, {"status": "failed", "error": PROBLEM}, key="brief")
    admin("PUT", "/api/retention", {"days": None})
    assert (older["expiresAt"], admin.sealed(build)["expiresAt"]) == (None, None) and brief["expiresAt"]

    def traces():
        files = [path for path in server.data.glob("server.sqlite*") if b"a private matter" in path.read_bytes()]
        return files + list(server.data.glob(f"objects/runs/*/{brief['id']}/*"))

    wait_for(lambda: not traces())
    admin("GET", f"/api/runs/{brief['id']}", status=404)
    admin("GET", f"/api/runs/{older['id']}/bundle")
    admin("POST", "/api/projects/default/runs", {"sessionId": again["sessionId"], "runId": brief["id"]}, status=409)
    assert admin("POST", "/api/projects/default/runs", {"sessionId": again["sessionId"]}, key="create") != again
    assert ("evidence.expired", brief["id"]) in [
        (e["action"], e["subject"]) for e in admin("GET", "/api/audit")["entries"]
    ]


PROBLEM = {"code": "target.X", "source": "target", "message": "a private matter", "retryable": False, "issues": []}


def test_starting_again(tmp_path):
    locked = {"FIREDRILL_KEY_PASSPHRASE": "a passphrase"}
    with Server(tmp_path / "data", env=locked) as first:
        assert first.ready().announced["signInUrl"].startswith(first.url)
        assert "Another server" in cli(tmp_path, "server", "--data", "data", "--port", 0).stderr
    assert "FIREDRILL_KEY_PASSPHRASE" in cli(tmp_path, "server", "--data", "data", "--port", 0).stderr
    with Server(tmp_path / "data", "--link-for", "admin@localhost", env=locked) as second:
        assert "token" not in second.ready().announced
        assert second.http.get(second.announced["signInUrl"]).status_code == 200
    shutil.copytree(tmp_path / "data", tmp_path / "newer")
    with sqlite3.connect(tmp_path / "newer/server.sqlite") as database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    assert "Upgrade Firedrill" in cli(tmp_path, "server", "--data", "newer", "--port", 0).stderr


def test_the_migrations_make_the_schema(tmp_path):
    pytest.importorskip("alembic")
    from alembic.autogenerate import compare_metadata
    from alembic.migration import MigrationContext

    from firedrill.server.store.database import ServerDatabase
    from firedrill.server.store.schema import metadata

    database = ServerDatabase(None, tmp_path / "server.sqlite")
    database.migrate()
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
