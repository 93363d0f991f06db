import json
import shutil
from pathlib import Path

import pytest
from support import REPOSITORY, Project, cli

from firedrill import run_drills

OPERATIONS = ["bank.get", "bank.pay", "bank.mark", "bank.enrol"]


class Bank(Project):
    """A project with the Tool `bank`, an external target, and the drill `work`."""

    def __init__(self, root):
        super().__init__(root)
        row = {"action": "upsert", "packageId": "bank", "namespace": "accounts"}
        self.rows = [row | {"rowId": name, "value": {"balance": 100, "status": "open"}} for name in ("ann", "ben")]
        self.actors = [{"id": "clerk", "grants": OPERATIONS}]
        self.start(id="w", actors=self.actors, state=self.rows).target().drill(self.balance(90))
        self.files({"firedrill/bank_tool.py": Path(__file__).with_name("bank_tool.py").read_text()})

    def drill(self, *checks, **fields):
        return super().drill(*checks, instruction="Pay 10 from ann.", **fields)

    def edit_tool(self, old, new):
        path = self.root / "firedrill/bank_tool.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def run(self, agent=None, drill="work", **options):
        return run_drills(self.root, drill=drill, agent=agent, **options).drills[0].trials[0]

    def json(self, *words):
        done = cli(self.root, *words, "--json")
        return done.returncode, json.loads(done.stdout)

    @staticmethod
    def balance(value, operator="equals"):
        row = {"packageId": "bank", "namespace": "accounts", "rowId": "ann", "path": ["balance"]}
        return {"id": "balance", "kind": "state.value", **row, "comparison": {"operator": operator, "value": value}}

    @staticmethod
    def calling(*calls, reply="Done."):
        """An agent that makes these `(operation, arguments, key?)`, whatever comes of them."""

        def agent(request):
            for name, arguments, *key in calls:
                request.binding.world.invoke(f"bank.{name}", arguments, idempotency_key=key[0] if key else None)
            return reply

        return agent


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path)


@pytest.fixture
def example(tmp_path):
    def copy(name):
        return shutil.copytree(
            REPOSITORY / "examples" / name, tmp_path / name, ignore=shutil.ignore_patterns(".firedrill")
        )

    return copy


@pytest.fixture
def refund(example):
    """The README's project, with no fault written in its drills."""
    root = example("refund")
    for path in root.glob("firedrill/*.drill.yaml"):
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(line for line in lines if "fault" not in line.lower()))
    return root


@pytest.fixture(scope="session")
def new_bank():
    return Bank
