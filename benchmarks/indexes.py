"""What a built-in Tool's size costs: that of its tables, and that of the Tools which are not selected."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bounds import Scaled
from benchmarks.case import Figure, Probe, run
from benchmarks.project import INPUTS, write_project

_LOADED = """
import sys, firedrill
firedrill.run_drills().assert_passed()
print(sum(name.startswith("firedrill.library.") and name.split(".")[2][0] != "_" and ".slack" not in name
          for name in sys.modules))
"""


def large_tables(root: Path, scaled: Scaled) -> Iterator[Figure]:
    rows = max(101, scaled(100_000))
    ratios: dict[str, list[tuple[float, str]]] = defaultdict(list)  # by the kind of read
    loading_s = []
    for name in ("stripe", "slack", "slack.files", "github", "linear", "gmail", "calendar", "web"):
        costs = json.loads(run(root, "python", INPUTS / "index_costs.py", name, rows).output)
        for read, (_, ratio) in costs.items():
            ratios[read].append((ratio, name))
        loading_s.append((sum(first_s for first_s, _ in costs.values()), name))
    for read, measured in ratios.items():
        ratio, name = max(measured)
        yield Figure(f"Built-in Tools: {read} on {rows:,} rows, over one on 100, at worst ({name})", ratio, "x", 2)
    seconds, name = max(loading_s)
    yield Figure(f"Loading and indexing those rows, once for each process, at worst ({name})", seconds, "s")


def unselected(root: Path, scaled: Scaled) -> Iterator[Figure]:
    write_project(root)
    run(root, "firedrill", "tool", "add", "slack")
    loaded = int(run(root, "python", "-c", _LOADED).output)
    yield Figure("Modules of other built-in Tools that a run with slack imports", loaded, "modules", 0)


PROBES = [Probe("bound-indexes", large_tables), Probe("bound-unselected", unselected)]
