"""Reads the workspace and the database that a layer names, and lays their rows over a start's."""

import posixpath
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

from firedrill.model.errors import Diagnostic, FiredrillError
from firedrill.model.places import Place, quoted
from firedrill.model.scenario import DATABASE, WORKSPACE, Database, DatabaseSpec, Layer, Store
from firedrill.model.values import digest, encode, value_hash
from firedrill.source.reading.reader import MAX_DATA_BYTES, Reader
from firedrill.source.rows import Page, Tables
from firedrill.stores.base import StoreImage, StoreSourceError
from firedrill.stores.copies import require_psycopg
from firedrill.tools.catalog import Catalog


class _Pinned(NamedTuple):
    image: StoreImage
    content_hash: str
    tables: Tables


class StoreLoader:
    """Reads each folder and runs each list of SQL files once, however many layers name it, into `contents`."""

    def __init__(self, reader: Reader, catalog: Catalog, contents: dict[str, Page]) -> None:
        self._contents = contents
        self._reader = reader
        self._catalog = catalog
        self._pinned: dict[Hashable, _Pinned | None] = {}

    def lay(self, stores: list[Store], tables: Tables, layer: Layer, at: Place) -> tuple[list[Store], Tables]:
        """Return the stores and the rows with those of the layer in place."""
        by_name = {store.name: store for store in stores}
        loaded = []
        if layer.workspace:
            loaded.append(self._workspace(layer.workspace, at / WORKSPACE))
        if layer.database:
            loaded.append(self._database(layer.database, at / DATABASE))
        for store, own_tables in filter(None, loaded):
            by_name[store.name] = store
            tables = tables.replacing(store.name, own_tables)
        if None in loaded:  # so that checks on its tables are not reported too
            self._catalog.add_unreadable()
        return [by_name[name] for name in sorted(by_name)], tables

    def _workspace(self, path: str, at: Place) -> tuple[Store, Tables] | None:
        from firedrill.stores.workspace import pin_workspace

        if not (name := self._find(path, at)):
            return None
        folder = (self._reader.root / name).resolve()
        if not folder.is_dir():
            at.error(f"{quoted(name)} is not a folder", "A workspace is the folder that the agent works in.")
            return None
        if not (pinned := self._pin(WORKSPACE, name, partial(pin_workspace, folder), at)):
            return None
        self._reader.opened.update(f"{name}/{file}" for file in pinned.image.rows["files"])
        store = Store(WORKSPACE, "FIREDRILL_WORKSPACE", pinned.content_hash, pinned.content_hash, pinned.image.schemas)
        return store, pinned.tables

    def _database(self, written: DatabaseSpec, at: Place) -> tuple[Store, Tables] | None:
        spec = written if isinstance(written, Database) else Database(written)
        files_at = at / "files" if isinstance(written, Database) else at
        paths = [spec.files] if isinstance(spec.files, str) else spec.files
        scripts = {}
        for index, path in enumerate(paths):
            name = self._find(path, files_at / index)
            if name is None or (text := self._reader.text(name, MAX_DATA_BYTES)) is None:
                return None
            scripts[name] = text
        key = encode([spec.engine, list(scripts), spec.migrates])
        if not (pinned := self._pin(DATABASE, key, partial(_pin_database, spec, scripts), at)):
            return None
        source_hash = value_hash([spec.engine, *scripts.values()])
        schemas = dict(sorted(pinned.image.schemas.items()))
        store = Store(DATABASE, spec.variable, pinned.content_hash, source_hash, schemas, spec.engine, spec.scheme)
        return store, pinned.tables

    def _find(self, path: str, at: Place) -> str | None:
        return self._reader.find(posixpath.dirname(at.document.name), path, at, may_climb=True)

    def _pin(self, store: str, key: Hashable, read: Callable[[], StoreImage], at: Place) -> _Pinned | None:
        if store in self._catalog.found:
            at.error(f'the rows of a {store} would mix with those of the Tool "{store}"', "Give that Tool another id.")
            return None
        if key not in self._pinned:
            self._pinned[key] = None
            try:
                image = read()
            except StoreSourceError as error:
                self._report(error, at)
            except FiredrillError as error:
                at.error(error.message, code="FD1001")
            else:
                page = Page(digest(image.content), lambda: image.content)
                self._contents[page.hash] = page
                tables = Tables({}).changed({(store, name): rows for name, rows in image.rows.items()})
                self._pinned[key] = _Pinned(image, page.hash, tables)
        return self._pinned[key]

    def _report(self, error: StoreSourceError, at: Place) -> None:
        if error.name is None:
            at.error(str(error), error.remedy)
            return
        before = (self._reader.text(error.name, MAX_DATA_BYTES) or "")[: error.offset]
        diagnostic = Diagnostic("FD1101", str(error), "error", suggestion=error.remedy)
        self._reader.report_at_line(diagnostic, error.name, before.count("\n") + 1, len(before) - before.rfind("\n"))


def _pin_database(spec: Database, scripts: dict[str, str]) -> StoreImage:
    if spec.engine == "postgresql":
        require_psycopg()
        from firedrill.stores.postgres import pin_postgres

        return pin_postgres(scripts, spec.migrates)
    from firedrill.stores.sqlite import pin_sqlite

    return pin_sqlite(scripts, spec.migrates)
