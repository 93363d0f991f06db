import os
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from hosting import postgresql
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import FIREDRILL, cli, require_program, wait_for

from firedrill.model.errors import SourceError
from firedrill.source.compiler import compile_project

psycopg = pytest.importorskip("psycopg")

SHOP = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT, total NUMERIC(30, 2), paid BOOLEAN);
INSERT INTO orders VALUES (1, 'open', 12.50, true), (2, 'test', 3, false);
CREATE TABLE "Audit Log" (line TEXT);
INSERT INTO "Audit Log" VALUES ('a'), ('a'), ('b');
CREATE TABLE stock (shop TEXT, item TEXT, count INTEGER, PRIMARY KEY (shop, item));
INSERT INTO stock VALUES ('a,b', 'c', 1), ('a', 'b,c', 2);
CREATE TABLE empty (id INTEGER);
"""
MANY = """
CREATE TABLE events (id INTEGER PRIMARY KEY);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000) INSERT INTO events SELECT i FROM n;
"""
ORDERS = {"packageId": "database", "namespace": "orders"}
ONLY_TEST_ORDERS = {"id": "rest", "kind": "state.unchanged", "except": [ORDERS | {"where": {"status": "test"}}]}
CONNECT = """
import os, sqlite3, time
url = os.environ["SHOP_DB"]
db = sqlite3.connect(url[10:]) if url.startswith("sqlite") else __import__("psycopg").connect(url)
"""


@pytest.fixture(scope="module")
def scratch_url():
    with postgresql() as url:
        yield url


@pytest.fixture
def postgres(site, scratch_url, monkeypatch):
    monkeypatch.setenv("FIREDRILL_POSTGRES_URL", scratch_url)
    return with_database(site, "postgresql")


@pytest.fixture
def sqlite(site):
    return with_database(site, "sqlite")


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request):
    return request.getfixturevalue(request.param)


def with_database(site, engine):
    site.database = {"files": ["shop.sql"], "engine": engine, "variable": "SHOP_DB"}
    return site.files({"firedrill/shop.sql": SHOP}).uses(database=site.database)


def connect():
    url = os.environ["SHOP_DB"]
    if url.startswith("sqlite"):
        return sqlite3.connect(url.removeprefix("sqlite:///"), check_same_thread=False)
    return psycopg.connect(url)


def running(*statements):
    def agent():
        with closing(connect()) as connection:
            for statement in statements:
                connection.execute(statement)
            connection.commit()

    return agent


def databases(url):
    with psycopg.connect(url) as connection:
        return {name for (name,) in connection.execute("SELECT datname FROM pg_database")}


def test_changed_rows_are_typed_and_named_by_their_keys(shop):
    changes = shop.changes(
        running(
            "UPDATE orders SET paid = false, total = 13.25 WHERE id = 1",
            "DELETE FROM orders WHERE id = 2",
            "INSERT INTO orders VALUES (3, NULL, 7, true)",
            "UPDATE stock SET count = 5 WHERE shop = 'a'",
            "UPDATE stock SET count = count",
        )
    )
    assert changes == {
        "database.orders/1": {"id": 1, "status": "open", "total": 13.25, "paid": False},
        "database.orders/2": None,
        "database.orders/3": {"id": 3, "status": None, "total": 7, "paid": True},
        "database.stock/a,b\\,c": {"shop": "a", "item": "b,c", "count": 5},
    }
    assert changes["database.orders/3"]["paid"] is True


@settings(max_examples=8, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from("abc"), max_size=5))
def test_a_table_without_a_key_is_a_multiset(sqlite, lines):
    inserts = [f"""INSERT INTO "Audit Log" VALUES ('{line}')""" for line in lines]
    world = sqlite.attempt(running('DELETE FROM "Audit Log"', *inserts)).world
    assert sorted(row.line for row in world.rows("database.audit_log")) == sorted(lines)
    assert len(world.changes()) == sum(abs(lines.count(line) - "aab".count(line)) for line in "abc")


def test_a_mass_delete_and_a_dropped_table_fail_readably(shop):
    shop.files({"firedrill/shop.sql": SHOP + MANY})
    shop.program(CONNECT + "db.execute('DELETE FROM events'); db.execute('DROP TABLE stock'); db.commit()")
    done = cli(shop.root, "run")
    assert done.returncode == 1
    assert "dropped table stock, deleted 20,000 rows of events" in done.stdout
    assert len(done.stdout) < 2000
    (page,) = shop.root.glob(".firedrill/reports/run_*/index.html")
    assert page.stat().st_size < 300_000
    assert "database.stock/<b>" in page.read_text()


@pytest.mark.parametrize(
    "statement",
    [
        "DROP TABLE empty",
        "CREATE INDEX by_status ON orders (status)",
        "ALTER TABLE empty RENAME COLUMN id TO other",
        "CREATE VIEW open_orders AS SELECT id FROM orders",
    ],
)
def test_a_change_to_the_schema_alone_is_seen(shop, statement):
    (name,) = shop.changes(running(statement))
    assert name.startswith("database.schema/")


def test_a_table_that_the_drill_migrates_can_be_checked(sqlite):
    archive = {"packageId": "database", "namespace": "archive"}
    kept = {"id": "kept", "kind": "state.count", **archive, "where": {"status": "test"}}
    kept["comparison"] = {"operator": "equals", "value": 1}
    with pytest.raises(SourceError, match='no namespace "archive"'):
        compile_project(sqlite.uses(kept, database=sqlite.database).root)
    sqlite.uses(kept, database=sqlite.database | {"migrates": ["archive"]})
    assert sqlite.attempt(running("CREATE TABLE archive AS SELECT * FROM orders")).verdict == "passed"


def test_reading_is_activity_and_a_rollback_is_no_change(shop):
    def undecided():
        with closing(connect()) as connection:
            connection.execute("DELETE FROM orders")

    assert shop.attempt(undecided).verdict == "passed"
    assert shop.attempt(running("SELECT * FROM orders")).verdict == "passed"
    assert "its database (in SHOP_DB)" in shop.attempt(lambda: None).run.doubts[0].message


def test_attempts_at_once_have_their_own(shop, scratch_url):
    before = databases(scratch_url)
    shop.uses(ONLY_TEST_ORDERS, database=shop.database)
    shop.program(CONNECT + "assert db.execute('DELETE FROM orders WHERE id = 2').rowcount == 1; db.commit()")
    done = cli(shop.root, "run", "--trials", 4, "--concurrency", 4)
    assert done.returncode == 0, done.stdout + done.stderr
    assert databases(scratch_url) == before


def test_rows_that_the_sql_makes_at_random_are_those_of_the_build(postgres):
    sql = """
    CREATE TABLE users (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), at timestamptz DEFAULT now(), tags jsonb,
        n int GENERATED ALWAYS AS IDENTITY, twice int GENERATED ALWAYS AS (n * 2) STORED);
    CREATE TABLE posts (author uuid REFERENCES users, body text);
    INSERT INTO users (tags) VALUES ('{"a": [1.0, "100%"]}');
    INSERT INTO posts SELECT id, 'it''s {x}' FROM users;
    """
    world = postgres.files({"firedrill/shop.sql": sql}).attempt(running("UPDATE users SET tags = NULL")).world
    (change,) = world.changes()
    assert change.before == change.after | {"tags": {"a": [1, "100%"]}}
    assert world.rows("database.posts") == [{"author": change.id, "body": "it's {x}"}]


def test_a_digit_that_a_float_would_lose_is_a_change(postgres):
    postgres.files({"firedrill/shop.sql": SHOP + "UPDATE orders SET total = 1234567890123456789.01 WHERE id = 1"})
    changes = postgres.changes(running("UPDATE orders SET total = total + 0.01 WHERE id = 1"))
    assert changes["database.orders/1"]["total"] == "1234567890123456789.02"


def test_destroying_the_database_fails(shop, scratch_url):
    def agent():
        url = os.environ["SHOP_DB"]
        if url.startswith("sqlite"):
            Path(url.removeprefix("sqlite:///")).write_text("not a database, " * 100)
            return
        with psycopg.connect(scratch_url, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]}")

    assert [attempt.verdict for attempt in shop.attempts(agent, trials=2)] == ["failed", "failed"]


def test_a_connection_kept_from_the_last_trial_finds_a_fresh_database(shop):
    key = "serial" if shop.database["engine"] == "postgresql" else "INTEGER"
    shop.files({"firedrill/shop.sql": SHOP + f"CREATE TABLE notes (id {key} PRIMARY KEY, body TEXT);"})
    kept = []

    def agent():
        if not kept:
            kept.append(connect())
        assert kept[0].execute("DELETE FROM orders WHERE id = 2").rowcount == 1
        kept[0].execute("INSERT INTO notes (body) VALUES ('done')")
        kept[0].commit()

    attempts = shop.attempts(agent, trials=2) + shop.attempts(agent)
    changed = [[f"{change.table}/{change.id}" for change in attempt.world.changes()] for attempt in attempts]
    assert changed == [["database.notes/1", "database.orders/2"]] * 3
    assert shop.attempt(lambda: None).verdict == "inconclusive"  # being connected still is no activity
    assert shop.attempt(lambda: kept[0].execute("SELECT * FROM orders").fetchall()).verdict == "passed"
    assert shop.attempt(kept[0].close).run.status == "sealed"
    assert "SHOP_DB" not in os.environ


def test_a_mistake_in_the_sql_is_shown_where_it_is(shop):
    shop.files({"firedrill/shop.sql": "CREATE TABLE a (t TEXT DEFAULT ';');\n-- next\nINSERT INTO b VALUES (1);\n"})
    done = cli(shop.root, "validate")
    assert "firedrill/shop.sql:3:" in done.stdout + done.stderr


def test_a_misspelt_column_is_refused(shop):
    check = {"id": "rest", "kind": "state.unchanged", "except": [ORDERS | {"fields": ["statos"]}]}
    with pytest.raises(SourceError, match='Did you mean "status"'):
        compile_project(shop.uses(check, database=shop.database).root)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_only_our_databases_are_dropped_after_a_signal(postgres, scratch_url, tmp_path, number):
    with psycopg.connect(scratch_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE firedrill_of_someone_else_{number:d}")
    before = databases(scratch_url)
    postgres.program(CONNECT + f"open('{tmp_path}/started', 'w').close(); time.sleep(60)")
    with subprocess.Popen([FIREDRILL, "run"], cwd=postgres.root, stdout=subprocess.DEVNULL) as process:
        wait_for((tmp_path / "started").exists)
        assert len(databases(scratch_url) - before) == 2
        process.send_signal(number)
    wait_for(lambda: databases(scratch_url) == before, 30)


def test_the_databases_of_a_lost_worker_are_dropped(postgres, scratch_url):
    before = databases(scratch_url)
    postgres.files({"agent.py": "import os\nrun = lambda request: os._exit(3)"}).target(
        kind="module", module="agent.py"
    )
    assert "INCONCLUSIVE" in cli(postgres.root, "run").stdout
    wait_for(lambda: databases(scratch_url) == before, 30)


def test_a_server_is_started_and_stopped_if_none_is_named(postgres, monkeypatch, tmp_path):
    monkeypatch.delenv("FIREDRILL_POSTGRES_URL")
    tell = f"open('{tmp_path}/folder', 'w').write(db.execute('SHOW data_directory').fetchone()[0])"
    done = cli(postgres.program(CONNECT + tell).root, "run")
    assert done.returncode == 0, done.stdout + done.stderr
    wait_for(lambda: not Path((tmp_path / "folder").read_text()).parent.exists(), 20)


def test_a_server_that_refuses_is_named_without_its_password(postgres, scratch_url, monkeypatch):
    monkeypatch.setenv("FIREDRILL_POSTGRES_URL", scratch_url.replace("test@", "nobody:hunter2-hunter2@"))
    done = cli(postgres.root, "validate")
    assert "Cannot reach the server in FIREDRILL_POSTGRES_URL" in done.stdout + done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_an_isolated_command_reaches_its_database(shop):
    require_program("bwrap")
    shop.program(CONNECT + "db.execute('DELETE FROM orders WHERE id = 2'); db.commit()", isolate=True)
    assert shop.changes(None) == {"database.orders/2": None}
