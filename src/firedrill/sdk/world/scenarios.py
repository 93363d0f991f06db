"""Turn a world's rows into a scenario file."""

import posixpath
from collections.abc import Iterator
from pathlib import Path

import msgspec

from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.record import Record, shown
from firedrill.model.scenario import Delete, Upsert
from firedrill.model.values import JsonObject, decode, digest, encode
from firedrill.source.build import Build
from firedrill.source.reading.files import ScenarioFile
from firedrill.source.reading.reader import Reader
from firedrill.source.reading.resources import Outline, Resources
from firedrill.world.world import SimulatedWorld

_OMITTED = [
    "actors", "clock", "faults", "pending events", "callbacks", "history", "random position", "idempotency receipts",
]  # fmt: skip


class Export(Record, kw_only=True):
    """Holds a world's state, exported as a scenario."""

    schema_version: int = shown(1)
    world_instance_id: str
    build_hash: str
    generation: int
    source_hash: str
    packages: list[str]
    record_count: int
    deletion_count: int
    scenario: JsonObject
    omitted: list[str] = shown(_OMITTED)


class SavedScenario(Record):
    """Describes a scenario file that was written."""

    id: str
    path: str
    source_hash: str
    record_count: int
    deletion_count: int


def export(
    build: Build, world: SimulatedWorld, generation: int, id: str, title: str | None, packages: list[str]
) -> Export:
    heading: JsonObject = {"schemaVersion": 1, "id": id}
    if title is not None:
        heading["title"] = title
    try:
        msgspec.convert(heading, ScenarioFile)
    except msgspec.ValidationError:
        message = "Give an id in lower case, such as after-refund, and a title of 1 to 200 characters."
        raise UsageError(message) from None
    deletions = list(_deletions(build, world, packages))
    rows = list(_rows(world, packages))
    text = encode(heading | {"actors": [], "state": [*deletions, *rows], "faults": [], "initialEvents": []})
    return Export(
        world_instance_id=world.id,
        build_hash=build.hash,
        generation=generation,
        source_hash=digest(text),
        packages=packages,
        record_count=len(rows),
        deletion_count=len(deletions),
        scenario=decode(text),
    )


def _deletions(build: Build, world: SimulatedWorld, packages: list[str]) -> Iterator[Delete]:
    """Yield the world file's rows that are gone. A scenario is laid over that, whatever this world started from."""
    below = build.baseline(build.start())
    for table in (table for table in below.tables if table[0] in packages):
        yield from (Delete(*table, id) for id in below.ordered_ids(table) if world.state.get(table, id) is None)


def _rows(world: SimulatedWorld, packages: list[str]) -> Iterator[Upsert]:
    for table in sorted((package, namespace) for package in packages for namespace in world.tools[package].rows):
        yield from (Upsert(*table, id, row) for id, row in world.state.rows(table))


def save(root: Path, exported: Export) -> SavedScenario:
    """Write the scenario file, unless the source, as it is now, has a scenario of that id."""
    id = exported.scenario["id"]
    reader = Reader(root)
    outline = Outline(reader)
    name = posixpath.normpath(f"{outline.source_root}/scenarios/{id}.scenario.json")
    if id in Resources(reader, outline).scenarios.found or (root / name).exists():
        raise FiredrillError("framework.SCENARIO_EXISTS", f'There is already a scenario "{id}". Choose another id.')
    (root / name).parent.mkdir(exist_ok=True)
    with (root / name).open("xb") as file:
        file.write(msgspec.json.format(encode(exported.scenario)) + b"\n")
    return SavedScenario(id, name, exported.source_hash, exported.record_count, exported.deletion_count)
