"""What it costs to list a drill with very many cases, and to run one of them."""

from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.case import Figure, Probe, run
from benchmarks.project import RUN, write_project

LISTING_LIMIT_S = 2
TURNS = 3

YAML = """\
schemaVersion: 1
id: work
targetId: agent
actorId: teller
cases: {file: cases.csv, columns: {deposits: integer}}
task: {instruction: "Pay into {deposits} accounts of {owner}."}
assertions:
  - {id: paid, kind: operation.count, operation: ledger.accounts.deposit, committed: true,
     comparison: {operator: equals, value: "{deposits}"}}
  - {id: nothing-else, kind: state.unchanged, except: [{packageId: ledger, namespace: accounts}]}
"""
PYTHON = """\
from dataclasses import dataclass

from firedrill import drill


@dataclass
class Case:
    deposits: int


@drill("Pay into {deposits} accounts of {owner}.", agent="agent:run", cases="cases.csv")
def work(world, case: Case):
    assert len(world.calls("ledger.accounts.deposit", committed=True)) == case.deposits
    assert world.changes(besides=["ledger.accounts"]) == []
"""
FORMS = {"YAML": ("work.drill.yaml", YAML), "Python": ("work_drill.py", PYTHON)}


def list_and_run_one(root: Path, scaled: Callable[[int], int]) -> Iterator[Figure]:
    count = scaled(10_000)
    rows = "".join(f"direct,{1 + number % 5},owner {number}\n" for number in range(count))
    for form, (name, text) in FORMS.items():
        folder = root / form
        write_project(folder)
        (folder / "firedrill/work.drill.json").unlink()
        (folder / "firedrill" / name).write_text(text)
        (folder / "firedrill/cases.csv").write_text(f"via,deposits,owner\n{rows}")
        listing_s = min(run(folder, *RUN[:-1], "plan").cpu_s for _ in range(TURNS))
        running_s = min(run(folder, *RUN, "work.1").cpu_s for _ in range(TURNS))
        yield Figure(f"Listing {count:,} cases in {form}", listing_s, "s", LISTING_LIMIT_S)
        yield Figure(f"Running one of them, over listing them, in {form}", running_s / listing_s, "x", 2)


PROBES = [Probe("bound-cases", list_and_run_one)]
