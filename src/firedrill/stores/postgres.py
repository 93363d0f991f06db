"""Give each attempt a clone of a PostgreSQL database."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import psycopg
from psycopg.sql import SQL, Composable, Identifier

from firedrill.model.values import MAX_SAFE_INTEGER, Json, JsonObject, encode_sorted
from firedrill.stores.base import StoreImage, StoreSourceError, wrap_store_errors
from firedrill.stores.postgres_server import APPLICATION, ScratchServer, scratch_server
from firedrill.stores.tables import Dump, DumpHistory, TableDump, image_of, nullable, schema_dump
from firedrill.world.state import ChangedRow

_OBJECTS = Path(__file__).with_name("postgres_objects.sql").read_bytes()
_TABLES = """
SELECT nspname::text, relname::text, relkind = 'p',
  (SELECT coalesce(json_object_agg(attname, typname ORDER BY attnum), '{}') FROM pg_attribute
   JOIN pg_type t ON t.oid = atttypid WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
  ARRAY(SELECT attname::text FROM pg_constraint, unnest(conkey) WITH ORDINALITY AS k(number, place), pg_attribute
        WHERE conrelid = c.oid AND contype = 'p' AND (attrelid, attnum) = (c.oid, number) ORDER BY place),
  ARRAY(SELECT attname::text FROM pg_attribute
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '')
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^pg_' AND nspname <> 'information_schema'
  AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'e')
"""
_OTHERS_SESSIONS = """
SELECT count(*), max(state_change) FROM pg_stat_activity
WHERE datname = %s AND backend_type = 'client backend' AND application_name <> %s
"""
# One that we have closed may not have ended yet, and would later be counted as the agent's.
_END_OWN_SESSIONS = """
SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s AND application_name = %s
"""
_END_OPEN_WRITES = """
SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND backend_xid IS NOT NULL
"""
_SEQUENCES = """
SELECT format('%I.%I', schemaname, sequencename), coalesce(last_value, start_value), last_value IS NOT NULL
FROM pg_sequences
"""
_INSERT = """
INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE
SELECT {columns} FROM json_populate_recordset(NULL::{table}, {rows})
"""
_SEPARATOR = "\x1e"  # which JSON text cannot hold
_PSQL_GUARDS = re.compile(r"(?m)^\\(?:u(?=nrestrict )|r(?=estrict ))")  # the start of two lines that pg_dump writes

_SCHEMAS = {
    **dict.fromkeys(["int2", "int4", "int8"], nullable("integer")),
    **dict.fromkeys(["text", "varchar", "bpchar", "bytea"], nullable("string")),
    "bool": nullable("boolean"),
    "date": nullable("string", format="date"),
    "timestamptz": nullable("string", format="date-time"),
    "uuid": nullable("string", format="uuid"),
}

_kept: set[str] = set()  # the databases to which an agent in this process has kept a connection


class PinnedSql(NamedTuple):
    """Holds a database as a build keeps it. The records are there because `now()` and `random()` do not repeat."""

    scripts: list[tuple[str, str]]
    records: dict[str, list[str]]


class _Use(NamedTuple):
    connections: int
    last_active: datetime | None
    sessions: int  # ever


class _PostgresTable(NamedTuple):
    schema: str
    name: str
    is_partitioned: bool
    types: dict[str, str]  # by column
    key: list[str]
    writable: list[str]

    @property
    def full_name(self) -> str:
        if self.schema == "public":
            return self.name
        return f"{self.schema}.{self.name}"

    @property
    def own_rows(self) -> Composable:
        """The table, with its partitions but without the tables that inherit from it."""
        template = "{}" if self.is_partitioned else "ONLY {}"
        return SQL(template).format(Identifier(self.schema, self.name))


def pin_postgres(scripts: Mapping[str, str], migrates: Collection[str]) -> StoreImage:
    """Run SQL files, given by name, on the scratch server. Raises StoreSourceError and FiredrillError."""
    server = scratch_server()
    database = server.name_for(os.urandom(8).hex())
    with wrap_store_errors("make a database on the scratch server", psycopg.Error):
        server.create(database)
        try:
            _run_scripts(server, database, list(scripts.items()))
            dump = _dump(server, database)
        finally:
            server.drop(database)
    records = {name: list(map(str, table.records)) for name, table in sorted(dump.items()) if name}
    unnamed = [("", script) for script in scripts.values()]  # so that renaming a file gives the same build
    return image_of(msgspec.msgpack.encode(PinnedSql(unnamed, records)), dump, migrates)


def _run_scripts(server: ScratchServer, database: str, scripts: list[tuple[str, str]]) -> None:
    for name, script in scripts:
        with server.connect(database) as connection:  # a new one, since pg_dump's files change the session
            try:
                connection.execute(_PSQL_GUARDS.sub("--", script).encode())
            except psycopg.DatabaseError as error:
                message = f"PostgreSQL says: {error.diag.message_primary or error}"
                remedy = error.diag.message_detail or error.diag.message_hint
                offset = int(error.diag.statement_position or 1) - 1
                raise StoreSourceError(message, remedy, name=name, offset=offset) from None


def _tables(connection: psycopg.Connection[Any]) -> list[_PostgresTable]:
    return [_PostgresTable(*found) for found in connection.execute(_TABLES)]


def _dump(server: ScratchServer, database: str) -> Dump:
    with server.connect(database, for_reading=True) as connection:
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        dump = schema_dump(connection.execute(_OBJECTS))
        for table in _tables(connection):
            query = SQL("SELECT string_agg(row_to_json(t.*)::text, chr(30)) FROM {} t").format(table.own_rows)
            ((text,),) = connection.execute(query)
            columns = {column: _SCHEMAS.get(kind, {}) for column, kind in table.types.items()}
            lines = text.split(_SEPARATOR) if text else []
            dump[table.full_name] = TableDump(columns, table.key, lines, _row_of)
    return dump


def _exact_number(text: str) -> Json:
    """Return a number, or its digits as text if a float would lose some of them."""
    number = float(text)
    if Decimal(repr(number)) != Decimal(text):
        return text
    if number.is_integer() and abs(number) <= MAX_SAFE_INTEGER:
        return int(number)
    return number


_decode = msgspec.json.Decoder(float_hook=_exact_number).decode


def _row_of(record: str) -> JsonObject:
    row: JsonObject = _decode(encode_sorted(_decode(record)))
    return row


def _put_back(connection: psycopg.Connection[Any], dump: Dump, wanted: Mapping[str, Sequence[Any]]) -> None:
    """Give each table of a dump its wanted records, with triggers and foreign keys off, which takes a superuser."""
    for table in _tables(connection):
        records = wanted.get(table.full_name, [])
        if dump[table.full_name].records != records:
            connection.execute("SET session_replication_role = replica")
            connection.execute(SQL("DELETE FROM {}").format(table.own_rows))
            insert = SQL(_INSERT).format(
                table=Identifier(table.schema, table.name),
                columns=SQL(", ").join(map(Identifier, table.writable)),
                rows=f"[{','.join(records)}]",
            )
            connection.execute(insert)


class PostgresTemplate:
    """Makes a database on the scratch server from what a build keeps, and clones it."""

    secrets = ()

    def __init__(self, content: bytes) -> None:
        pinned = msgspec.msgpack.decode(content, type=PinnedSql)
        self.server = scratch_server()
        self.name = self.server.name_for(os.urandom(8).hex())
        with wrap_store_errors("make the template database", psycopg.Error, StoreSourceError):
            self.server.create(self.name)
            _run_scripts(self.server, self.name, pinned.scripts)
            self.dump = _dump(self.server, self.name)
            with self.server.connect(self.name, for_reading=True) as connection:
                self._sequences = connection.execute(_SEQUENCES).fetchall()
                if any(table.records != pinned.records.get(name) for name, table in self.dump.items() if name):
                    action = "restore the rows that the SQL makes anew each time, which takes a superuser"
                    with wrap_store_errors(action, psycopg.Error):
                        _put_back(connection, self.dump, pinned.records)
                    self.dump = _dump(self.server, self.name)

    def copy(self, folder: Path) -> "PostgresCopy":
        name = self.server.name_for(folder.name)
        with wrap_store_errors("clone the template database", psycopg.Error):
            if name in _kept and not self._reset(name):
                _kept.remove(name)
                self.server.drop(name)
            if name not in _kept:
                self.server.create(name, self.name)
            return PostgresCopy(self, name)

    def _reset(self, name: str) -> bool:
        """Reset the last attempt's database in place if its schema allows, so that kept connections go on working."""
        with suppress(psycopg.Error), self.server.connect(name, for_reading=True) as connection:
            connection.execute(_END_OPEN_WRITES)
            dump = _dump(self.server, name)
            if dump[""].records != self.dump[""].records:
                return False
            _put_back(connection, dump, {name: table.records for name, table in self.dump.items()})
            for sequence in self._sequences:
                connection.execute("SELECT setval(%s::text::regclass, %s, %s)", sequence)
            return True
        return False

    def close(self) -> None:
        with suppress(psycopg.Error):  # it goes with the process
            self.server.drop(self.name)


class PostgresCopy:
    """Holds one attempt's copy of a PostgreSQL database."""

    def __init__(self, template: PostgresTemplate, name: str) -> None:
        self._server = template.server
        self._name = name
        self._history = DumpHistory(template.dump)
        self._use_before: _Use | None = None
        self.address = self._server.url_of(name)

    def _use(self) -> _Use | None:
        """Return how the database has been used, or None if it is gone."""
        with self._server.connect() as connection:
            connection.execute(_END_OWN_SESSIONS, [self._name, APPLICATION])
            # In this order, since a session is counted before it leaves the list.
            (connected,) = connection.execute(_OTHERS_SESSIONS, [self._name, APPLICATION])
            query = "SELECT sessions FROM pg_stat_database WHERE datname = %s"
            counted = connection.execute(query, [self._name]).fetchone()
        return _Use(*connected, *counted) if counted else None

    def watch(self) -> None:
        with wrap_store_errors("reach the database", psycopg.Error):
            self._use_before = self._use()

    def changes(self) -> list[ChangedRow] | None:
        with wrap_store_errors("read the database after the agent's turn", psycopg.Error):
            use = self._use()
            changes = self._history.changes(_dump(self._server, self._name) if use else {})
        return changes if changes or use != self._use_before else None

    def close(self, *, is_reused: bool) -> None:
        _kept.discard(self._name)
        with suppress(psycopg.Error):  # it goes with the process, as does one that is kept
            if is_reused and (use := self._use()) and use.connections:
                _kept.add(self._name)
            else:
                self._server.drop(self._name)
