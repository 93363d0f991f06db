"""Turns the tables of a database into rows, and finds those that differ, whatever its engine."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from itertools import count
from typing import Any, TypeAlias

from msgspec import Struct

from firedrill.model.scenario import DATABASE, SCHEMA_TABLE
from firedrill.model.values import Json, JsonObject, encode
from firedrill.stores.base import StoreImage
from firedrill.world.state import ChangedRow

MAX_ROW_ID = 512

_TEXT = {"type": "string"}
_OBJECT_FIELDS = {"definition": _TEXT, "name": _TEXT, "type": _TEXT}


class TableDump(Struct, dict=True):
    """Holds a table as it was read. Records are cheap to compare, and only those that differ are made into rows."""

    columns: dict[str, JsonObject]  # each with its JSON Schema
    key: list[str]  # empty without a primary key
    records: Sequence[Hashable]
    row_of: Callable[[Any], JsonObject]

    @cached_property
    def counts(self) -> Counter[Hashable]:
        return Counter(self.records)

    def rows_besides(self, other: "TableDump | None") -> dict[str, JsonObject]:
        """Return by id the rows that the other lacks. Equal records are numbered, so that each has an id."""
        shared: Mapping[Hashable, int] = {}
        if other and (list(other.columns.items()), other.key) == (list(self.columns.items()), self.key):
            if other.records == self.records:
                return {}
            shared = other.counts
        rows = {}
        for record, number in self.counts.items():
            if (first := shared.get(record, 0)) < number:
                row = self.row_of(record)
                for occurrence in range(first, number):
                    rows[self._id_of(row, occurrence)] = row
        return rows

    def _id_of(self, row: JsonObject, occurrence: int) -> str:
        if len(self.key) == 1 and type(number := row[self.key[0]]) is int:  # the usual key, and far quicker
            return str(number)
        values = [row[name] for name in self.key]
        if values and None not in values:
            if len(values) == 1:
                row_id = _key_text(values[0])
            else:
                row_id = ",".join(re.sub(r"[\\,]", r"\\\g<0>", _key_text(value)) for value in values)
            if 0 < len(row_id) <= MAX_ROW_ID:
                return row_id
        return f"{sha256(encode(row)).hexdigest()[:16]}-{occurrence + 1}"


def _key_text(value: Json) -> str:
    if isinstance(value, str):
        return value
    return encode(value).decode()


# By the name in SQL. The schema's own table has the empty name.
Dump: TypeAlias = dict[str, TableDump]


def schema_dump(objects: Iterable[tuple[str, str, str]]) -> Dump:
    """Return a dump of the schema alone, from the type, name and definition of each of its objects."""

    def row_of(record: tuple[str, str, str]) -> JsonObject:
        kind, name, definition = record
        return {"definition": definition, "name": name, "type": kind}

    return {"": TableDump(_OBJECT_FIELDS, ["type", "name"], sorted(objects), row_of)}


def nullable(*types: str, **keywords: Json) -> JsonObject:
    return {"type": [*types, "null"], **keywords}


def image_of(content: bytes, dump: Dump, migrates: Collection[str]) -> StoreImage:
    """Describe a database for a build. The tables in `migrates` need not exist, and may have any column."""
    namespaces = _Namespaces(dump)
    schemas: dict[str, JsonObject] = {}
    for name, table in dump.items():
        schemas[namespaces.of(name)] = {"type": "object", "properties": table.columns, "additionalProperties": False}
    for name in migrates:
        schemas[name] = {"type": "object", "additionalProperties": True}
    return StoreImage(content, schemas, {namespaces.of(name): table.rows_besides(None) for name, table in dump.items()})


class _Namespaces:
    """Gives each table a name that a check can use, such as order_items for "Order Items"."""

    def __init__(self, names: Iterable[str]) -> None:
        self._given = {"": SCHEMA_TABLE}
        for name in sorted(names, key=lambda name: (_as_id(name) != name, name)):
            self.of(name)

    def of(self, name: str) -> str:
        if name not in self._given:
            wanted = _as_id(name)
            taken = set(self._given.values())
            numbered = (f"{wanted}_{number}" for number in count(2))
            if wanted in taken:
                self._given[name] = next(one for one in numbered if one not in taken)
            else:
                self._given[name] = wanted
        return self._given[name]


def _as_id(name: str) -> str:
    words = "_".join(re.findall("[a-z0-9]+", name.lower()[:80]))
    if words[:1].isalpha():
        return words
    return f"table_{words}".rstrip("_")


class DumpHistory:
    """Remembers a copy's last dump, to tell what the next has changed."""

    def __init__(self, start: Dump) -> None:
        self._last = start
        self._namespaces = _Namespaces(start)

    def changes(self, dump: Dump) -> list[ChangedRow]:
        last, self._last = self._last, dump
        names = sorted(last.keys() | dump.keys())
        return [row for name in names for row in self._changed(name, last.get(name), dump.get(name))]

    def _changed(self, name: str, before: TableDump | None, after: TableDump | None) -> Iterator[ChangedRow]:
        rows: dict[str, JsonObject | None] = dict.fromkeys(before.rows_besides(after) if before else ())
        if after:
            rows |= after.rows_besides(before)
        namespace = self._namespaces.of(name)
        return (ChangedRow(DATABASE, namespace, row_id, row) for row_id, row in rows.items())
