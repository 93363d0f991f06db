"""Make an attempt's copies of its stores, watch them during each turn, and clear them away."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from threading import Lock

from firedrill.model.errors import FiredrillError
from firedrill.model.run import TargetResult
from firedrill.model.scenario import DATABASE, WORKSPACE, Store
from firedrill.model.secrets import Secrets
from firedrill.model.sensitive import secrets_in
from firedrill.model.signal import AbortSignal
from firedrill.stores.base import STORE_FAILED, StoreCopy, StoreTemplate, wrap_store_errors
from firedrill.stores.early_reads import clear_imported, refuse_early_read
from firedrill.stores.in_process import ProcessTurn, process_lock, shared_folder
from firedrill.stores.scratch import new_folder, remove, remove_contents
from firedrill.world.state import StoreChanges


def require_psycopg() -> None:
    try:
        import psycopg  # noqa: F401
    except ImportError:
        message = "A PostgreSQL database needs psycopg. Run: pip install 'psycopg[binary]'"
        raise FiredrillError(STORE_FAILED, message) from None


class Templates:
    """Makes each of a command's templates on first use. `read` gives the content that a build keeps under a hash."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self._read = read
        self._made: dict[str, StoreTemplate] = {}
        self._lock = Lock()

    def of(self, store: Store) -> StoreTemplate:
        with self._lock:
            if store.content_hash not in self._made:
                self._made[store.content_hash] = _template_kind(store)(self._read(store.content_hash))
            return self._made[store.content_hash]

    def close(self) -> None:
        while self._made:
            self._made.popitem()[1].close()


def _template_kind(store: Store) -> Callable[[bytes], StoreTemplate]:
    if store.engine == "postgresql":
        require_psycopg()
        from firedrill.stores.postgres import PostgresTemplate

        return PostgresTemplate
    if store.engine == "sqlite":
        from firedrill.stores.sqlite import SqliteTemplate

        return SqliteTemplate
    from firedrill.stores.workspace import WorkspaceTemplate

    return WorkspaceTemplate


class AttemptStores:
    """Makes an attempt's copies, and finds what each turn changes. `in_process` says where its agent runs."""

    def __init__(self, stores: list[Store], *, in_process: bool) -> None:
        self.folder: Path | None = None  # holds the workspace and the SQLite file
        self.workspace: Path | None = None
        self.variables: dict[str, str] = {}
        self._stores = stores
        self._in_process = in_process and bool(stores)
        self._is_reused = self._in_process
        self._copies: dict[str, StoreCopy] = {}
        self._cleanup = ExitStack()

    def open(self, root: Path, templates: Templates, secrets: Secrets, cancel: AbortSignal) -> None:
        """Wait until no other attempt has this process to itself, and make the copies. Raises FiredrillError."""
        self._cleanup.enter_context(process_lock.held(cancel, alone=self._in_process))
        for store in self._stores:
            if self._in_process and store.name == DATABASE:
                refuse_early_read(store.variable, root)
                self._cleanup.callback(clear_imported, store.variable)
            with wrap_store_errors(f"copy the {store.name}", OSError):
                template = templates.of(store)
                self._add(store, template.copy(self._own_folder()))
            secrets.add(*template.secrets)
        secrets.add(*secrets_in(self.variables))

    def _own_folder(self) -> Path:
        if self.folder is None and self._in_process:
            self.folder = shared_folder()
            self.folder.mkdir(exist_ok=True)
            remove_contents(self.folder, keep=[DATABASE])  # the last attempt may have written beside its workspace
        elif self.folder is None:
            self.folder = new_folder()
            self._cleanup.callback(remove, self.folder)
        return self.folder

    def _add(self, store: Store, copy: StoreCopy) -> None:
        self._cleanup.callback(lambda: copy.close(is_reused=self._is_reused))
        self._copies[store.name] = copy
        self.variables[store.variable] = copy.address
        if store.scheme:
            self.variables[store.variable] = re.sub(r"^\w+", store.scheme, copy.address)
        if store.name == WORKSPACE:
            self.workspace = Path(copy.address)

    def watch(self, turn: Callable[[], TargetResult]) -> tuple[TargetResult, list[StoreChanges]]:
        """Run a turn, and return its result with what it did to each store that it used."""
        with wrap_store_errors("prepare the workspace or the database", OSError):
            if self.workspace:
                self.workspace.mkdir(parents=True, exist_ok=True)  # an earlier turn may have removed it
            for copy in self._copies.values():
                copy.watch()
        result = self._run_in_process(turn) if self._in_process else turn()
        if result.status == "cancelled":
            return result, []
        with wrap_store_errors("read what the agent left", OSError):
            found = {name: copy.changes() for name, copy in self._copies.items()}
        return result, [StoreChanges(name, rows) for name, rows in found.items() if rows is not None]

    def _run_in_process(self, turn: Callable[[], TargetResult]) -> TargetResult:
        process_turn = ProcessTurn()
        with process_turn.entered(self.workspace, self.variables):
            result = None
            try:
                result = turn()
            finally:
                if result is None or result.left_running or _was_stopped(result):
                    process_turn.fence()
                    self._is_reused = False
        return result

    def close(self) -> None:
        self._cleanup.close()


def _was_stopped(result: TargetResult) -> bool:
    """Say whether a turn was ended from outside, so that its code may still be running."""
    return result.error is not None and result.error.code != "target.EXECUTION_FAILED"
