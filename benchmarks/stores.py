"""What a workspace and a database add to an attempt."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bounds import Scaled
from benchmarks.case import Figure, Probe, run
from benchmarks.project import INPUTS

TRIALS = 6
ROWS = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, status TEXT, total INTEGER);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
INSERT INTO orders SELECT i, 'Customer ' || i, 'open', i * 7 FROM n;
"""


def workspace(root: Path, scaled: Scaled) -> Iterator[Figure]:
    for number in range(files := scaled(10_000)):
        path = root / "tree" / str(number // 100) / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"This is a line of file {number}.\n" * 30)
    copies_s = []
    for _ in range(TRIALS - 1):
        started = time.perf_counter()
        run(root, "sh", "-c", "cp -a tree copy && rm -r copy")
        copies_s.append(time.perf_counter() - started)
    once_s, attempt_s = _added_s(root, "files", workspace="../tree")
    copy_s = sorted(copies_s)[len(copies_s) // 2]
    yield Figure(f"A workspace of {files:,} files in an attempt, over `cp -a` and `rm -r`", attempt_s / copy_s, "x", 2)
    yield Figure("Pinning it in the build, once for each command", once_s, "s")


def sqlite(root: Path, scaled: Scaled) -> Iterator[Figure]:
    return _database(root, scaled(100_000), "sqlite")


def postgresql(root: Path, scaled: Scaled) -> Iterator[Figure]:
    return _database(root, scaled(100_000), "postgresql")


def _database(root: Path, rows: int, engine: str) -> Iterator[Figure]:
    (root / "rows.sql").write_text(ROWS.format(rows=rows))
    once_s, attempt_s = _added_s(root, engine, database={"files": "../rows.sql", "engine": engine})
    yield Figure(f"A database of {rows:,} rows adds to an attempt, {engine}", attempt_s, "s", 0.5)
    yield Figure(f"Pinning it and making its template, once for each command, {engine}", once_s, "s")


def _added_s(root: Path, work: str, **stores: object) -> tuple[float, float]:
    """Return what a command costs once, and the median of its whole attempts. Each makes one change."""
    drill = {"id": "work", "targetId": "agent", "actorId": "ops", "task": {"instruction": work}, **stores}
    files = {
        "firedrill.json": {"world": "world.json"},
        "firedrill/world.json": {"id": "world", "actors": [{"id": "ops"}]},
        "firedrill/agent.target.json": {
            "target": {"id": "agent", "kind": "external", "bindings": ["direct"], "timeoutMs": 60_000}
        },
        "firedrill/work.drill.json": drill | {"assertions": [{"id": "same", "kind": "state.unchanged"}]},
    }
    (root / "firedrill").mkdir()
    for name, content in files.items():
        (root / name).write_text(json.dumps({"schemaVersion": 1} | content))
    once_s, attempt_s = map(float, run(root, "python", INPUTS / "store_trials.py", TRIALS).output.split())
    return once_s, attempt_s


PROBES = [
    Probe("store-workspace", workspace),
    Probe("store-sqlite", sqlite),
    Probe("store-postgresql", postgresql, ["psycopg", "initdb"]),
]
