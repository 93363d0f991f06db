"""Starting rows, kept in content-addressed pages.

A row's page follows from its id and the size of its table alone. So a hash depends only on the rows, and a scenario
that changes one row of a million shares every other page with its world, in memory and on disk.
"""

from collections.abc import Callable, ItemsView, Iterator, Mapping, Sequence, ValuesView
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias
from zlib import crc32

from firedrill.model.baseline import Baseline
from firedrill.model.names import Table
from firedrill.model.record import Record
from firedrill.model.values import JsonObject, decode, digest, encode_sorted, value_hash

ROWS_PER_PAGE = 8192  # on average, at most. Part of the build format

Changes: TypeAlias = Mapping[str, JsonObject | None]  # None deletes


class Page:
    """Canonical rows in the order of their ids. They stay JSON text, in memory or on disk, until first asked for."""

    def __init__(self, hash: str, read: Callable[[], bytes]) -> None:
        self.hash = hash
        self.read = read

    @cached_property
    def rows(self) -> dict[str, JsonObject]:
        rows: dict[str, JsonObject] = decode(self.read())
        return rows

    def changed(self, changes: Changes) -> "Page":
        text = encode_sorted({row_id: row for row_id, row in {**self.rows, **changes}.items() if row is not None})
        return Page(digest(text), lambda: text)


_BLANK = Page("", lambda: b"{}")


class PagedRows(Mapping[str, JsonObject]):
    """The rows of one table, spread over pages."""

    def __init__(self, pages: Sequence[Page] = (_BLANK,), count: int = 0) -> None:
        self.pages = pages
        self._count = count

    def changed(self, changes: Changes) -> "PagedRows":
        replaced = sum(map(self.__contains__, changes)) if self else 0
        count = len(self) - replaced + sum(row is not None for row in changes.values())
        pages = self.pages
        wanted = 1 << (max(count - 1, 0) // ROWS_PER_PAGE).bit_length()
        if wanted != len(pages):
            pages = [_BLANK] * wanted
            if self:
                changes = {**dict(self.items()), **changes}
        parts = zip(pages, _split_by_page(changes, wanted), strict=True)
        return PagedRows([page.changed(part) if part or page is _BLANK else page for page, part in parts], count)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row_id: str) -> JsonObject:
        return self._page_of(row_id)[row_id]

    def __contains__(self, row_id: Any) -> bool:
        return row_id in self._page_of(row_id)

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(page.rows for page in self.pages)

    def items(self) -> ItemsView[str, JsonObject]:
        return _Items(self)

    def values(self) -> ValuesView[JsonObject]:
        return _Values(self)

    def _page_of(self, row_id: str) -> dict[str, JsonObject]:
        return self.pages[crc32(row_id.encode(errors="replace")) % len(self.pages)].rows


# The inherited views would look each row up again by its id.
class _Items(ItemsView[str, JsonObject]):
    _mapping: PagedRows

    def __iter__(self) -> Iterator[tuple[str, JsonObject]]:
        return chain.from_iterable(page.rows.items() for page in self._mapping.pages)


class _Values(ValuesView[JsonObject]):
    _mapping: PagedRows

    def __iter__(self) -> Iterator[JsonObject]:
        return chain.from_iterable(page.rows.values() for page in self._mapping.pages)


def _split_by_page(changes: Changes, pages: int) -> Sequence[Changes]:
    if pages == 1:
        return [changes]
    parts: list[dict[str, JsonObject | None]] = [{} for _ in range(pages)]
    for row_id, row in changes.items():
        parts[crc32(row_id.encode()) % pages][row_id] = row
    return parts


class TableIndex(Record):
    package_id: str
    namespace: str
    count: int
    pages: list[str]


class Tables:
    """Every table of one start. Empty ones are left out."""

    def __init__(self, tables: Mapping[Table, PagedRows]) -> None:
        self._tables = {table: tables[table] for table in sorted(tables) if tables[table]}
        self.index = [
            TableIndex(*table, len(rows), [page.hash for page in rows.pages]) for table, rows in self._tables.items()
        ]
        self.hash = value_hash(self.index)

    @classmethod
    def from_index(cls, index: list[TableIndex], page: Callable[[str], Page]) -> "Tables":
        return cls({(t.package_id, t.namespace): PagedRows([page(hash) for hash in t.pages], t.count) for t in index})

    def changed(self, changes: Mapping[Table, Changes]) -> "Tables":
        changed = {table: self._tables.get(table, PagedRows()).changed(rows) for table, rows in changes.items()}
        return Tables(self._tables | changed) if changed else self

    def replacing(self, package_id: str, other: "Tables") -> "Tables":
        """Return these tables with the other's in place of all that one package has."""
        return Tables({table: rows for table, rows in self._tables.items() if table[0] != package_id} | other._tables)

    def pages(self) -> Iterator[Page]:
        return (page for rows in self._tables.values() for page in rows.pages)

    @cached_property
    def baseline(self) -> Baseline:
        # A table of one page is handed out as a plain dict, which is quicker to read.
        tables = {table: rows if rows.pages[1:] else rows.pages[0].rows for table, rows in self._tables.items()}
        return Baseline(self.hash, tables)
