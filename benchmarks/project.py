"""The project that is measured: a ledger, an agent that pays into it, and checks that it did."""

import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.case import Command

Json = dict[str, Any]

INPUTS = Path(__file__).with_name("inputs")
ACCOUNTS = {"packageId": "ledger", "namespace": "accounts"}
DEPOSIT, GET = "ledger.accounts.deposit", "ledger.accounts.get"
TARGETS: dict[str, Json] = {
    "external": {"kind": "external"},
    "module": {"kind": "module", "module": "agent.py"},
    "javascript": {"kind": "module", "module": "agent.mjs"},
    "command": {"kind": "command", "executable": "python", "arguments": ["agent.py"]},
}
MINUTE_US = 60_000_000
RUN = ("firedrill", "run")


def write_project(
    root: Path,
    *,
    calls: int = 10,
    rows: int = 10,
    fields: int = 0,
    via: str = "direct",
    target: str = "module",
    tool: str = "python",
    interactions: int = 1,
    task: Json | None = None,
    checks: Sequence[Json] = (),
    invariants: Sequence[Json] = (),
    **timeline: Any,
) -> None:
    """One drill, `work`. In each interaction its agent reads an account and pays in 1, until it has made `calls`."""
    deposits = max(1, calls // 2)
    save(root / "firedrill.json", world="world.json")
    data = [ACCOUNTS | {"file": "accounts.jsonl", "idField": "id"}]
    save(root / "firedrill/world.json", id="bank", actors=[{"id": "teller", "grants": ["ledger.*"]}], data=data)
    _write_rows(root / "firedrill/accounts.jsonl", max(rows, 10), fields)
    for name in ("ledger_tool.py",) if tool == "python" else ("ledger.tool.yaml", "ledger.mjs"):
        shutil.copy(INPUTS / name, root / "firedrill")
    for script in (*INPUTS.glob("agent.*"), INPUTS / "drive.py"):
        shutil.copy(script, root)
    bindings = [{"route": "http", "retrying": "direct"}.get(via, via)]
    agent = {"id": "agent", "bindings": bindings, "timeoutMs": 900_000} | TARGETS[target]
    save(root / "firedrill/agent.target.json", target=agent)
    work = {"instruction": "Pay into the accounts.", "input": {"via": via, "deposits": deposits} | (task or {})}
    shift = {"id": "shift", "actorIds": ["teller"], "everyUs": MINUTE_US, "occurrences": interactions, "task": work}
    plan = {"horizonUs": interactions * MINUTE_US, "maxToolCalls": 1_000_000, "maxEvents": 1_000_000}
    plan |= {"workloads": [shift], "invariants": list(invariants)} | timeline
    assertions = [*paid_in(deposits * interactions, deposits), *checks]
    save(root / "firedrill/work.drill.json", id="work", targetId="agent", timeline=plan, assertions=assertions)


def write_twin_tool(root: Path, number: int) -> None:
    """A copy of the ledger, called bank1, bank2 and so on."""
    code = (INPUTS / "ledger_tool.py").read_text()
    twin = code.replace('"ledger"', f'"bank{number}"').replace("/bank/", f"/bank{number}/")
    (root / f"firedrill/bank{number}_tool.py").write_text(twin.replace('mcp_name="', f'mcp_name="b{number}_'))


def write_drills(root: Path, count: int, more: str = "") -> None:
    text = (INPUTS / "drill.yaml").read_text() + more
    for number in range(count):
        (root / f"firedrill/d{number}.drill.yaml").write_text(text.replace("NUMBER", str(number)))


def growing(option: str, command: Command = RUN, **fixed: Any) -> Callable[[Path, int], Command]:
    """The usual project, with one option of `write_project` as its size."""

    def prepare(root: Path, n: int) -> Command:
        write_project(root, **{option: n}, **fixed)
        return command

    return prepare


def trials(*command: str, **fixed: Any) -> Callable[[Path, int], Command]:
    """The usual project, with the number of trials as its size."""

    def prepare(root: Path, n: int) -> Command:
        write_project(root, **fixed)
        return [*RUN, "--trials", n, *command]

    return prepare


def paid_in(total: int, each_interaction: int) -> list[Json]:
    positive = [{"path": ["balance"], "comparison": compared(0, "greater_than")}]
    return [
        check("paid", "operation.count", operation=DEPOSIT, committed=True, comparison=compared(total)),
        check("funded", "state.count", **ACCOUNTS, having=positive, comparison=compared(min(each_interaction, 10))),
        check("only-balances", "state.unchanged", **{"except": [ACCOUNTS | {"fields": ["balance"]}]}),
    ]


def check(id: str, kind: str, **fields: Any) -> Json:
    return {"id": id, "kind": kind, **fields}


def compared(value: object, operator: str = "equals") -> Json:
    return {"operator": operator, "value": value}


def save(path: Path, **document: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"schemaVersion": 1, **document}))


def amend(path: Path, **changes: Any) -> None:
    """A change of None removes its key."""
    document = json.loads(path.read_text()) | changes
    save(path, **{key: value for key, value in document.items() if value is not None})


def sdk(**options: Any) -> Command:
    """`run_drills(**options).assert_passed()`."""
    return ["python", "drive.py", json.dumps(options)]


def _write_rows(path: Path, count: int, fields: int) -> None:
    details = json.dumps({f"field{n}": f"value {n}" for n in range(fields)})
    with path.open("w") as file:
        for n in range(count):
            file.write(f'{{"id": "a{n}", "owner": "Owner {n}", "balance": 0, "details": {details}}}\n')
