"""What commit 1171874 stored opens whole. record.py made the archive."""

import json
import shutil
import tarfile
from importlib import import_module
from pathlib import Path

import httpx
import pytest
from hosting import Api, Server, postgresql
from support import cli, write

from firedrill import compare_runs, replay, run_drills, start_inspector, verify_report
from firedrill.model.values import digest
from firedrill.source.store import open_build

VERDICTS = {"drill": "passed", "kinds": "passed", "twice": "failed", "stripe": "passed"}


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).with_name("1171874.tar.xz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # which came in Python 3.11.4
        archive.extractall(tmp_path)
    for journal in tmp_path.glob("project/.firedrill/runs/.live/*"):
        journal.write_text(journal.read_text().replace("@TOP@", str(tmp_path)))
    return tmp_path


@pytest.fixture
def facts(stored):
    return json.loads((stored / "facts.json").read_text())


@pytest.fixture
def project(stored):
    return stored / "project"


@pytest.fixture
def reports(project, facts):
    return {drill: project / ".firedrill/reports" / run_id for drill, run_id in facts["runs"].items()}


def test_every_bundle_verifies_and_an_edited_one_does_not(project, reports):
    assert {drill: verify_report(folder).result.verdict for drill, folder in reports.items()} == VERDICTS
    kinds = {json.loads(line)["kind"] for line in (reports["kinds"] / "evidence.jsonl").read_text().splitlines()}
    assert {entry.kind for entry in verify_report(reports["kinds"]).evidence} == kinds
    assert cli(project, "report", "verify", reports["drill"].name).returncode == 0
    next(reports["drill"].glob("attachments/*/note.txt")).write_text("Edited.")
    assert cli(project, "report", "verify", reports["drill"].name).returncode == 1


@pytest.mark.parametrize("drill", VERDICTS)
def test_the_build_runs_without_its_source_as_it_did(project, reports, drill):
    shutil.rmtree(project / "firedrill")
    old = verify_report(reports[drill]).result
    new = run_drills(project, drill=drill, build_hash=old.identity.build_hash).drills[0].trials[0]
    assert (new.result.verdict, new.result.state_hash) == (old.verdict, old.state_hash)
    assert new.result.trajectory_hash == old.trajectory_hash
    assert [check.status for check in new.result.assertion_results] == [check.status for check in old.assertion_results]
    assert compare_runs(reports[drill], new.report).compatibility.status == "exact_inputs"


@pytest.mark.parametrize("name", ["stripe", "slack", "github"])
def test_a_built_in_tool_runs_as_the_build_pinned_it(project, reports, name):
    """Today's has operations and tables that the build's manifest lacks."""
    tool = open_build(project, verify_report(reports["stripe"]).result.identity.build_hash).tools[name]
    assert sorted(tool.program.handlers().operations) == sorted(tool.operations)
    assert tool.program.instantiate(None).handlers is not import_module(f"firedrill.library.{name}").tool


@pytest.mark.parametrize("retained", [True, False])
def test_runs_replay_from_their_retained_worlds_or_their_bundles(project, reports, retained):
    if not retained:
        shutil.rmtree(project / ".firedrill/runs")
    assert {drill: replay(folder, root=project).verdict for drill, folder in reports.items()} == VERDICTS


def test_the_history_keeps_its_runs_and_analyses_when_a_command_is_added(project, reports):
    (sweep,) = project.glob(".firedrill/reports/analyses/*")
    assert cli(project, "run", "drill").returncode == 0
    index = (project / ".firedrill/reports/index.html").read_text()
    assert all(path.name in index for path in (*reports.values(), sweep))
    assert json.loads(cli(project, "audit", "stripe", "--json").stdout)["drills"][0]["runId"] == reports["stripe"].name


def test_the_inspector_shows_a_run_its_rows_and_a_comparison(project, reports):
    with start_inspector(project) as inspector, httpx.Client(trust_env=False, follow_redirects=True) as browser:
        origin = str(browser.get(inspector.url).url.join("/")).rstrip("/")

        def text(path):
            return browser.get(origin + path).raise_for_status().text

        once, twice = reports["drill"].name, reports["twice"].name
        assert twice in text("/results")
        assert "committed, reply lost" in text(f"/runs/{twice}")
        assert "bob" in text(f"/runs/{twice}/state?table=shop.orders")
        assert "check-1" in text(f"/compare?run={once}&run={twice}")


def test_the_journal_of_a_killed_runner_is_reported(project):
    before = set(project.glob(".firedrill/reports/run_*"))
    assert cli(project, "clean", "--keep", 100).returncode == 0
    (folder,) = set(project.glob(".firedrill/reports/run_*")) - before
    run = verify_report(folder).result
    assert (run.identity.drill_id, run.verdict, run.budget_usage.tool_calls.attempted) == ("killed", None, 2)


EXPIRED_RUN = "run_" + "e" * 32


@pytest.fixture(params=["sqlite", "postgresql"])
def database_flags(request, stored):
    """The stored database, with a disabled person's token and an expired run added, in either kind of store."""
    sqlalchemy = pytest.importorskip("sqlalchemy")
    source = sqlalchemy.create_engine(f"sqlite:///{stored}/server/server.sqlite", poolclass=sqlalchemy.NullPool)
    with source.begin() as connection:
        for statement in (
            "users VALUES ('bo', 'bo@example.com', NULL, 0, 1)",
            f"tokens VALUES ('t', '{digest(b'fda_bo')}', 'api', 'bo', 'CI', NULL, NULL, 0, 1e12, NULL)",
            f"audit (at, actor, action, subject) VALUES (0, 'bo@example.com', 'run.created', '{EXPIRED_RUN}')",
        ):
            connection.exec_driver_sql(f"INSERT INTO {statement}")
    if request.param == "sqlite":
        yield []
        return
    (tables := sqlalchemy.MetaData()).reflect(source)
    with postgresql() as url:
        from firedrill.server.store.database import ServerDatabase

        target = ServerDatabase(url, stored / "unused")
        target.migrate("0001")
        with source.connect() as reading, target.engine.begin() as writing:
            for table in set(tables.sorted_tables) - {tables.tables["alembic_version"]}:
                if rows := reading.execute(table.select()).mappings().all():
                    writing.execute(table.insert(), rows)
            writing.exec_driver_sql("SELECT setval('audit_id_seq', max(id)) FROM audit")
        target.engine.dispose()
        (stored / "server/server.sqlite").unlink()
        yield ["--database", url]


def test_a_server_starts_on_the_database_and_serves_its_runs_and_builds(stored, facts, database_flags):
    known = facts["server"]
    with Server(stored / "server", "--no-sandbox", *database_flags) as server:
        admin = Api(server.ready(), known["token"])
        unfinished = admin.ended(admin("POST", f"/api/runs/{known['runs']['open']}/cancel", {}))
        assert unfinished["verdict"] != "passed"
        assert len(admin.evidence(unfinished, "operation")) == 1
        listed = admin("GET", "/api/projects/default/runs")["runs"]
        assert sorted(run["status"] for run in listed) == sorted(["sealed", "sealed", "uploaded", unfinished["status"]])
        for verdict in ("passed", "failed"):
            run = admin("GET", f"/api/runs/{known['runs'][verdict]}")
            assert run["verdict"] == verdict
            manifest = json.loads(admin.file(run, "manifest.json"))
            names = ["manifest.json", "attestation.json", *(file["path"] for file in manifest["artifacts"])]
            folder = write(stored / verdict, {name: admin.file(run, name) for name in names})
            done = cli(stored, "report", "verify", folder, "--server", server.url, env={"FIREDRILL_TOKEN": admin.token})
            assert done.returncode == 0, done.stdout + done.stderr
            assert "Attested" in done.stdout and run["playedBy"] == "admin@localhost"
        hosted = {run["pins"]["identity"].get("commandId", run["id"]): run for run in listed if run["attested"]}
        commands = admin("GET", "/api/projects/default/commands")["commands"]
        assert [(one["id"], one["verdict"], one["drills"][0]["tally"]["runId"]) for one in commands] == [
            (command_id, run["summary"]["outcome"], run["id"]) for command_id, run in hosted.items()
        ]
        failed = admin("GET", "/api/projects/default/runs?verdict=failed&search=found")["runs"]
        assert known["runs"]["failed"] in [run["id"] for run in failed]
        new = admin.sealed(known["buildHash"])
        assert (new["verdict"], admin.statement(new)["earlierNotPassed"]) == ("passed", 2)
        for run_id in (known["runs"]["passed"], EXPIRED_RUN):
            admin("POST", "/api/projects/default/runs", {"sessionId": new["sessionId"], "runId": run_id}, status=409)
        assert [bool(token["expiresAt"]) for token in admin("GET", "/api/tokens")["tokens"]] == [True]
        admin("PATCH", "/api/people/bo", {"disabled": False})
        Api(server, "fda_bo")("GET", "/api/me", status=401)
