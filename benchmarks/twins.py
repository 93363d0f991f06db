"""What a drill in Python costs, beside the same drill in YAML."""

from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.case import Figure, Probe, run
from benchmarks.project import RUN, amend, write_project

LIMIT = 1.2
TURNS = 5

YAML = """\
schemaVersion: 1
id: work_NUMBER
targetId: agent
actorId: teller
task: {instruction: Pay into the accounts., input: {via: direct, deposits: 5}}
assertions:
  - {id: paid, kind: operation.count, operation: ledger.accounts.deposit, committed: true,
     comparison: {operator: equals, value: 5}}
  - {id: funded, kind: state.count, packageId: ledger, namespace: accounts, where: {balance: 1},
     comparison: {operator: equals, value: 5}}
  - {id: nothing-else, kind: state.unchanged, except: [{packageId: ledger, namespace: accounts}]}
"""
PYTHON = """

@drill("Pay into the accounts.", input={"via": "direct", "deposits": 5}, agent=AGENT)
def work_NUMBER(world):
    assert len(world.calls("ledger.accounts.deposit", committed=True)) == 5
    assert len(world.rows("ledger.accounts", balance=1)) == 5
    assert world.changes(besides=["ledger.accounts"]) == []
"""
HEADS = {
    "firedrill/work_drill.py": 'from firedrill import drill\n\nAGENT = "agent:run"\n',
    "test_work.py": "from agent import run as AGENT\n\nfrom firedrill import drill\n",
}
FORMS = {"firedrill/work_drill.py": "in a project", "test_work.py": "in a test file"}


def write_twin(root: Path, file: str | None, drills: int) -> None:
    """Write the drills in a Python file or, with none, in YAML. Each form's agent has every binding."""
    write_project(root)
    (root / "firedrill/work.drill.json").unlink()
    target = {"id": "agent", "kind": "module", "module": "agent.py", "timeoutMs": 300_000}
    amend(root / "firedrill/agent.target.json", target=target | {"bindings": ["direct", "http", "mcp", "cli"]})
    if file:
        (root / file).write_text(HEADS[file] + "".join(PYTHON.replace("NUMBER", str(n)) for n in range(drills)))
        return
    for number in range(drills):
        (root / f"firedrill/work-{number}.drill.yaml").write_text(YAML.replace("NUMBER", str(number)))


def python_over_yaml(root: Path, scaled: Callable[[int], int]) -> Iterator[Figure]:
    """Run the forms in turns, and compare the least CPU time of each."""
    many = scaled(200)
    loads = [("One drill", 1, 1), (f"{many:,} trials", 1, many), (f"{many:,} drills", many, 1)]
    for index, (what, drills, trials) in enumerate(loads):
        folders = {file: root / f"{index}-{number}" for number, file in enumerate([None, *FORMS])}
        seconds = dict.fromkeys(folders, float("inf"))
        for file, folder in folders.items():
            write_twin(folder, file, drills)
        for _ in range(TURNS):
            for file, folder in folders.items():
                cost = run(folder, *RUN, *filter(None, [file]), "--trials", trials)
                seconds[file] = min(seconds[file], cost.cpu_s)
        for file, form in FORMS.items():
            yield Figure(f"{what} in Python, {form}, over YAML", seconds[file] / seconds[None], "x", LIMIT)


PROBES = [Probe("bound-python-drills", python_over_yaml)]
