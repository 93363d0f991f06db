"""Give each attempt a copy of a SQLite database."""

import math
import re
import sqlite3
from collections.abc import Callable, Collection, Mapping
from contextlib import closing, suppress
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from firedrill.model.scenario import DATABASE
from firedrill.model.values import MAX_SAFE_INTEGER, Json, JsonObject, NotJsonError, parse
from firedrill.stores.base import StoreImage, StoreSourceError, wrap_store_errors
from firedrill.stores.scratch import mark_unread, remove, remove_contents
from firedrill.stores.tables import Dump, DumpHistory, TableDump, image_of, nullable, schema_dump
from firedrill.world.state import ChangedRow

LOCK_WAIT_S = 5

_LIBRARY_VERSION = slice(96, 100)  # in the file's header
_OBJECTS = r"SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"
_COLUMNS = "SELECT name, upper(type), pk FROM pragma_table_xinfo(?) WHERE hidden != 1"
# In these, full-text and R*Tree tables keep what is read through the virtual table.
_SHADOWS = ("config", "content", "data", "docsize", "idx", "node", "parent", "rowid", "segdir", "segments", "stat")
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def pin_sqlite(scripts: Mapping[str, str], migrates: Collection[str]) -> StoreImage:
    """Run SQL files, given by name, and keep the database that they make. Raises StoreSourceError."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        connection.execute("PRAGMA user_version = 0")  # a database with no page cannot be serialized
        try:
            for script in scripts.values():
                connection.executescript(script)
            connection.commit()
            dump = _dump(connection)
        except (sqlite3.Error, ValueError) as error:
            raise _located(scripts) or StoreSourceError(f"SQLite says: {error}") from None
        content = bytearray(connection.serialize())
    content[_LIBRARY_VERSION] = bytes(4)  # so that a build's hash is the same on another machine
    return image_of(bytes(content), dump, migrates)


def _located(scripts: Mapping[str, str]) -> StoreSourceError | None:
    """Run the scripts again, a statement at a time, since SQLite does not say where one failed."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        for name, script in scripts.items():
            start = 0
            for end in [*(found.end() for found in re.finditer(";", script)), len(script)]:
                statement = script[start:end]
                try:
                    if end == len(script) or sqlite3.complete_statement(statement):
                        connection.execute(statement)
                        start = end
                except (sqlite3.Error, ValueError) as error:
                    code = re.sub(r"\A(?:\s|--.*)+", "", statement)
                    remedy = "Mend the statement. If it is for PostgreSQL, give the database engine: postgresql."
                    return StoreSourceError(f"SQLite says: {error}", remedy, name=name, offset=end - len(code))
    return None


def _dump(connection: sqlite3.Connection) -> Dump:
    connection.text_factory = partial(str, encoding="utf-8", errors="backslashreplace")
    objects = connection.execute(_OBJECTS).fetchall()
    virtual = [name for _, name, sql in objects if sql.startswith("CREATE VIRTUAL")]
    shadows = {f"{name}_{suffix}" for name in virtual for suffix in _SHADOWS}
    objects = [each for each in objects if each[1] not in shadows]
    if version := connection.execute("PRAGMA user_version").fetchone()[0]:  # where many keep their migration's number
        objects.append(("pragma", "user_version", str(version)))
    return schema_dump(objects) | {name: _dump_table(connection, name) for kind, name, _ in objects if kind == "table"}


def _dump_table(connection: sqlite3.Connection, name: str) -> TableDump:
    columns = sorted(connection.execute(_COLUMNS, [name]))
    names = [column for column, _, _ in columns]
    records = connection.execute(f"SELECT {', '.join(map(_quoted, names))} FROM {_quoted(name)}").fetchall()
    readers: dict[str, Callable[[Any], Json]] = {}  # for the columns whose values are not JSON as they are
    for index, (column, declared, _) in enumerate(columns):
        read = _reader_for(declared)
        if read is not _as_json or not {bytes, float}.isdisjoint(map(type, map(itemgetter(index), records))):
            readers[column] = read

    def row_of(record: tuple[Any, ...]) -> JsonObject:
        row = dict(zip(names, record, strict=True))
        for column, read in readers.items():
            row[column] = read(row[column])
        return row

    key = [column for column, _, position in sorted(columns, key=lambda each: each[2]) if position]
    return TableDump({column: _schema_for(declared) for column, declared, _ in columns}, key, records, row_of)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _schema_for(declared: str) -> JsonObject:
    if "BOOL" in declared:
        return nullable("boolean")
    if "INT" in declared:
        return nullable("number")
    if re.search("CHAR|CLOB|TEXT", declared):
        return nullable("string")
    return {}


def _reader_for(declared: str) -> Callable[[Any], Json]:
    if "BOOL" in declared:
        return _as_boolean
    return _as_parsed if "JSON" in declared else _as_json


def _as_boolean(value: Any) -> Json:
    return bool(value) if value in (0, 1) else _as_json(value)


def _as_parsed(value: Any) -> Json:
    if isinstance(value, str):
        with suppress(NotJsonError):
            return parse(value)
    return _as_json(value)


def _as_json(value: Any) -> Json:
    """Spell bytes and infinities as PostgreSQL does."""
    if type(value) is bytes:
        return f"\\x{value.hex()}"
    if type(value) is not float:
        return value
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    if value.is_integer() and abs(value) <= MAX_SAFE_INTEGER:
        return int(value)
    return value


class SqliteTemplate:
    """Holds the SQLite database that each attempt gets a copy of."""

    secrets = ()

    def __init__(self, content: bytes) -> None:
        self.content = content
        with closing(self.in_memory()) as connection:
            self.dump = _dump(connection)

    def in_memory(self) -> sqlite3.Connection:
        connection = sqlite3.connect(":memory:")
        connection.deserialize(self.content)
        return connection

    def copy(self, folder: Path) -> "SqliteCopy":
        return SqliteCopy(self, folder / DATABASE)

    def close(self) -> None:
        pass


class SqliteCopy:
    """Holds one attempt's database file. The file outlasts the attempt, and goes with its folder."""

    def __init__(self, template: SqliteTemplate, folder: Path) -> None:
        self._file = folder / "database.sqlite"
        self._history = DumpHistory(template.dump)
        self.address = f"sqlite:///{self._file}"
        if not (self._file.is_file() and not self._file.is_symlink() and self._restore(template)):
            remove(folder)
            folder.mkdir()
            self._file.write_bytes(template.content)
        remove_contents(folder, keep=[self._file.name + suffix for suffix in ("", "-wal", "-shm")])

    def _restore(self, template: SqliteTemplate) -> bool:
        """Reset the last attempt's file in place, so that a connection that the agent has kept goes on working."""
        with suppress(sqlite3.Error), closing(sqlite3.connect(self._file, timeout=0)) as connection:
            connection.executescript("PRAGMA synchronous = OFF; BEGIN EXCLUSIVE; ROLLBACK")  # a backup would wait
            with closing(template.in_memory()) as source:
                source.backup(connection)
            return True
        return False

    def watch(self) -> None:
        with suppress(FileNotFoundError):
            mark_unread(self._file)

    def changes(self) -> list[ChangedRow] | None:
        if not self._file.is_file() or self._file.is_symlink():
            return self._history.changes({})
        was_read = self._file.stat().st_atime_ns > 0
        with wrap_store_errors("read the database after the agent's turn", sqlite3.Error):
            changes = self._history.changes(self._dump())
        return changes if changes or was_read else None

    def _dump(self) -> Dump:
        with closing(sqlite3.connect(self._file, timeout=LOCK_WAIT_S)) as connection:
            try:
                connection.execute("BEGIN")
                return _dump(connection)
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode & 0xFF in _DAMAGED:  # the agent has destroyed it
                    return {}
                raise

    def close(self, *, is_reused: bool) -> None:
        pass
