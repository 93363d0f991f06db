"""This module puts SQLite and PostgreSQL behind one kind of transaction."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import msgspec
from alembic.command import upgrade
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, Engine, Executable, Table, create_engine, event, make_url, text
from sqlalchemy.exc import DataError, IntegrityError, OperationalError

from firedrill.model.errors import FiredrillError, UsageError
from firedrill.server.messages import ApiError

T = TypeVar("T")

LOCK_WAIT_S = 5
# A handler holds a connection for as long as its Tool runs. PostgreSQL allows 100 by default, for all replicas.
POSTGRESQL_THREADS = 32
SQLITE_THREADS = 128

_LOCK = text("SELECT true FROM pg_advisory_xact_lock(:key)")
_TRY_LOCK = text("SELECT pg_try_advisory_xact_lock(:key)")


class ServerDatabase:
    """Opens transactions on the server's SQLite or PostgreSQL database."""

    def __init__(self, url: str | None, file: Path) -> None:
        self.shared = url is not None
        self.threads = POSTGRESQL_THREADS if self.shared else SQLITE_THREADS
        self.engine = _postgresql(url) if url else _sqlite(file)
        self.writing = nullcontext() if self.shared else threading.Lock()  # SQLite would wait by sleeping
        self._locks: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._locks_lock = threading.Lock()
        self._wal_has_secrets = not self.shared  # the server may have died before it could truncate the log

    def migrate(self, revision: str = "head") -> None:
        config = Config()
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        try:
            with self.engine.begin() as connection:
                # Replicas take turns; and SQLite's driver would not begin a transaction for a change of schema.
                turn = "SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(0)"
                connection.exec_driver_sql(turn if self.shared else "BEGIN IMMEDIATE")
                config.attributes["connection"] = connection
                upgrade(config, revision)
        except CommandError as error:
            message = f"A newer release of Firedrill wrote this database ({error}). Upgrade Firedrill."
            raise FiredrillError("control.DATABASE_TOO_NEW", message) from None
        except OperationalError as error:
            raise FiredrillError("control.DATABASE_UNAVAILABLE", f"Cannot open the database: {error.orig}") from None

    @contextmanager
    def transaction(self) -> Iterator["DatabaseTransaction"]:
        try:
            with ExitStack() as exits:
                transaction = DatabaseTransaction(self, exits)
                yield transaction
                transaction.commit()
            if transaction.erases_secrets:
                self.truncate_wal()
        except IntegrityError:
            raise ApiError(409, "CONFLICT", "That exists already.") from None
        except DataError:
            raise ApiError(422, "REQUEST_INVALID", "A value is out of range, or holds a NUL character.") from None
        except OperationalError as error:
            raise ApiError(503, "BUSY", "The database is busy or out of reach. Try again shortly.") from error

    def local_lock(self, name: str) -> threading.RLock:
        with self._locks_lock:
            return self._locks.setdefault(name, threading.RLock())

    def checkpoint(self) -> None:
        """Run SQLite's slow checkpoint now, so that it does not fall in the commit of an agent's call."""
        if self._wal_has_secrets:
            self.truncate_wal()
        elif not self.shared:
            with self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")

    def truncate_wal(self) -> None:
        """Empty SQLite's write-ahead log, in which deleted rows linger. If a reader blocks it, `checkpoint` retries."""
        if not self.shared:
            with self.writing, self.engine.connect() as connection:
                is_blocked = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
                self._wal_has_secrets = bool(is_blocked)


class DatabaseTransaction:
    """Takes named locks and reads at once, but holds its writes back until it commits.

    That way SQLite's one writer is never held while a Tool's code runs.
    """

    def __init__(self, database: ServerDatabase, exits: ExitStack) -> None:
        self._database = database
        self._exits = exits
        self._writes: list[tuple[Executable, Mapping[str, Any]]] = []
        self._committed = False
        self.erases_secrets = False

    @cached_property
    def _connection(self) -> Connection:
        return self._exits.enter_context(self._database.engine.connect())

    def lock(self, name: str) -> None:
        """Lock a name against every replica until the transaction ends. Read what it guards only afterwards."""
        if not self._take(name, LOCK_WAIT_S, _LOCK):
            raise ApiError(503, "BUSY", "Another request is still working on this. Try again shortly.")

    def try_lock(self, name: str) -> bool:
        return self._take(name, 0, _TRY_LOCK)

    def _take(self, name: str, wait_s: float, statement: Executable) -> bool:
        lock = self._database.local_lock(name)
        if not lock.acquire(timeout=wait_s):
            return False
        self._exits.callback(lock.release)
        if not self._database.shared:
            return True
        return bool(self.value(statement, key=int.from_bytes(sha256(name.encode()).digest()[:8], signed=True)))

    def rows(self, statement: Executable, **parameters: Any) -> Sequence[Any]:
        return self._connection.execute(statement, parameters).all()

    def row(self, statement: Executable, **parameters: Any) -> Any:
        return self._connection.execute(statement, parameters).first()

    def value(self, statement: Executable, **parameters: Any) -> Any:
        return self._connection.execute(statement, parameters).scalar()

    def records(self, shape: type[T], statement: Executable) -> list[T]:
        return [record_of(shape, row) for row in self.rows(statement)]

    def write(self, statement: Executable, **parameters: Any) -> None:
        self._writes.append((statement, parameters))

    def insert(self, table: Table, /, **values: Any) -> None:
        self.write(table.insert(), **values)

    def unless_committed(self, undo: Callable[[], object]) -> None:
        """Call `undo` if the transaction fails, before the locks that it now holds are released."""
        self._exits.callback(lambda: self._committed or undo())

    def commit(self) -> None:
        if self._writes:
            connection = self._connection
            with self._database.writing:
                try:
                    for statement, parameters in self._writes:
                        connection.execute(statement, parameters)
                    connection.commit()
                except BaseException:
                    connection.rollback()
                    raise
        self._committed = True


def record_of(shape: type[T], row: object) -> T:
    """Build a record from anything with its fields as attributes. Seconds become datetimes."""
    return msgspec.convert(row, shape, from_attributes=True, strict=False)


def _postgresql(url: str) -> Engine:
    if not url.startswith(("postgresql://", "postgres://")):
        raise UsageError("--database takes postgresql://USER:PASSWORD@HOST/NAME.")
    engine = create_engine(
        make_url(url).set(drivername="postgresql+psycopg"),
        isolation_level="READ COMMITTED",
        pool_size=POSTGRESQL_THREADS,
        hide_parameters=True,
        connect_args={"connect_timeout": 10},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(f"SET lock_timeout = '{LOCK_WAIT_S}s'")
        connection.commit()

    return engine


def _sqlite(file: Path) -> Engine:
    url = make_url("sqlite://").set(database=str(file))
    engine = create_engine(url, pool_size=SQLITE_THREADS, pool_use_lifo=True, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
        connection.execute("PRAGMA wal_autocheckpoint = 10000")  # for when `checkpoint` never finds a pause

    return engine
