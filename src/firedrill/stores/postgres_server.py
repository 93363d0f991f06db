"""Find the scratch PostgreSQL server: the one that the user names, or else one that this process starts."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import psycopg
from psycopg.sql import SQL, Identifier

from firedrill.model.errors import FiredrillError
from firedrill.model.scenario import POSTGRES_VARIABLE
from firedrill.stores.base import STORE_FAILED, wrap_store_errors
from firedrill.tools.process import REMOVE_FOLDER, Cleanup

OLDEST_VERSION = 14
APPLICATION = "firedrill"

_NOBODY = 65534
_SETTINGS = "fsync=off full_page_writes=off synchronous_commit=off autovacuum=off max_connections=500 jit=off"
# Rows are read in one spelling and one order, whatever the server or the agent has set.
_READING = (
    "search_path=public timezone=UTC datestyle=ISO intervalstyle=iso_8601 bytea_output=hex extra_float_digits=1 "
    "row_security=off lock_timeout=5s statement_timeout=0 synchronize_seqscans=off max_parallel_workers_per_gather=0"
)
_starting = Lock()


class ScratchServer:
    """Creates and drops databases. Their names start with a random prefix, and no other is ever dropped."""

    def __init__(self, url: str, prefix: str) -> None:
        self._url = url
        self._prefix = prefix

    def name_for(self, label: str) -> str:
        return self._prefix + label

    def url_of(self, database: str) -> str:
        parts = urlsplit(self._url)
        query = urlencode([pair for pair in parse_qsl(parts.query) if pair[0] != "dbname"], quote_via=quote)
        return f"postgresql://{parts.netloc}/{database}?{query}".removesuffix("?")

    def connect(self, database: str | None = None, *, for_reading: bool = False) -> psycopg.Connection[Any]:
        options: dict[str, Any] = {"application_name": APPLICATION, "client_encoding": "UTF8", "connect_timeout": 10}
        if for_reading:
            options["options"] = _as_options(_READING)
        return psycopg.connect(self.url_of(database) if database else self._url, autocommit=True, **options)

    def create(self, database: str, template: str = "template0") -> None:
        with self.connect() as connection:
            connection.execute(SQL("CREATE DATABASE {} TEMPLATE {}").format(Identifier(database), Identifier(template)))

    def drop(self, database: str) -> None:
        assert database.startswith(self._prefix)
        with self.connect() as connection:
            connection.execute(SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(Identifier(database)))

    def drop_all(self) -> None:
        with self.connect() as connection:
            # A CREATE DATABASE goes on after its client has died, and would finish unseen.
            connection.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE application_name = %s AND starts_with(query, %s)",
                [APPLICATION, f'CREATE DATABASE "{self._prefix}'],
            )
            query = "SELECT datname FROM pg_database WHERE starts_with(datname, %s)"
            names = connection.execute(query, [self._prefix]).fetchall()
        for (name,) in names:
            self.drop(name)


def scratch_server() -> ScratchServer:
    """Return this process's server. Raises FiredrillError."""
    with _starting:
        return _server_at(os.environ.get(POSTGRES_VARIABLE, ""))


@cache
def _server_at(url: str) -> ScratchServer:
    prefix = f"firedrill_{os.urandom(8).hex()}_"
    if not url:
        return ScratchServer(_start(), prefix)
    if not url.startswith(("postgresql://", "postgres://")):
        message = f"{POSTGRES_VARIABLE} must be a URL, such as postgresql://user:password@localhost:5432/postgres."
        raise FiredrillError(STORE_FAILED, message)
    server = ScratchServer(url, prefix)
    with wrap_store_errors(f"reach the server in {POSTGRES_VARIABLE}", psycopg.Error), server.connect() as connection:
        if connection.info.server_version < OLDEST_VERSION * 10_000:
            raise FiredrillError(STORE_FAILED, f"{POSTGRES_VARIABLE} must name PostgreSQL {OLDEST_VERSION} or later.")
    inherited = {name: value for name, value in os.environ.items() if name.startswith("PG") or name == "HOME"}
    ours = {"PYTHON": sys.executable, "PYTHONPATH": os.pathsep.join(sys.path), "URL": url, "PREFIX": prefix}
    Cleanup(f'"$PYTHON" -m {__name__}', inherited | ours)
    return server


def _start() -> str:
    """Start a server on loopback that ends with this process, and return its URL."""
    programs = _find_programs()
    is_root = os.geteuid() == 0  # PostgreSQL refuses to run as root
    folder = Path(tempfile.mkdtemp(prefix="firedrill-postgres-", dir="/tmp" if is_root else None))
    stop = 'pid=$(head -n 1 "$FOLDER/data/postmaster.pid") && kill -s QUIT "$pid"'
    wait = 'for _ in $(seq 100); do [ -e "$FOLDER/data/postmaster.pid" ] && sleep 0.02; done'
    Cleanup(f"{stop} && {wait}; {REMOVE_FOLDER}", {"FOLDER": str(folder)})
    password = os.urandom(16).hex()
    (folder / "password").write_text(password)
    options: dict[str, Any] = {"cwd": folder, "env": {"PATH": os.defpath, "LC_ALL": "C"}}
    if is_root:
        for path in (folder, folder / "password"):
            os.chown(path, _NOBODY, _NOBODY)
        options |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
    port = _free_port()
    settings = _as_options(f"{_SETTINGS} listen_addresses=127.0.0.1 port={port} unix_socket_directories=")
    commands = {
        "initdb": ["-N", "-U", "postgres", "-E", "UTF8", "-A", "scram-sha-256", "--pwfile", "password"],
        "pg_ctl": ["start", "-l", "log", "-o", settings],
    }
    for program, arguments in commands.items():
        command = [str(programs / program), "-D", str(folder / "data"), *arguments]
        ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
        if ended.returncode:
            remedy = f"Name a scratch server in {POSTGRES_VARIABLE} instead."
            raise FiredrillError(STORE_FAILED, f"PostgreSQL did not start: {' '.join(ended.stderr.split())} {remedy}")
    return f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres"


def _find_programs() -> Path:
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    if packaged := sorted(Path("/usr/lib/postgresql").glob("[1-9][0-9]/bin/initdb")):  # Debian keeps them off PATH
        return packaged[-1].parent
    remedy = f"Install PostgreSQL and put initdb on PATH, or name a scratch server in {POSTGRES_VARIABLE}."
    raise FiredrillError(STORE_FAILED, f"There is no PostgreSQL to start. {remedy}")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _as_options(settings: str) -> str:
    return " ".join(f"-c {setting}" for setting in settings.split())


if __name__ == "__main__":
    ScratchServer(os.environ["URL"], os.environ["PREFIX"]).drop_all()
