"""Shapes of work that each strain one mechanism."""

from collections.abc import Callable
from pathlib import Path

from benchmarks.case import Case, Command
from benchmarks.project import (
    ACCOUNTS,
    DEPOSIT,
    GET,
    RUN,
    Json,
    amend,
    check,
    compared,
    growing,
    save,
    trials,
    write_drills,
    write_project,
    write_twin_tool,
)

MANY = compared(1_000_000, "less_than")


def many_tools(root: Path, n: int) -> Command:
    write_project(root)
    for number in range(1, n):
        write_twin_tool(root, number)
    return [*RUN, "--trials", 20]


def many_scenarios(root: Path, n: int) -> Command:
    write_project(root, rows=10_000)
    write_drills(root, n, "scenarioId: sNUMBER\n")
    for number in range(n):
        row = {"id": "extra", "owner": f"Owner {number}", "balance": 0, "details": {}}
        state = [{"action": "upsert", **ACCOUNTS, "rowId": "extra", "value": row}]
        save(root / f"firedrill/s{number}.scenario.json", id=f"s{number}", state=state)
    return RUN


def many_checks(root: Path, n: int) -> Command:
    rows = [{"rowId": f"a{10 + k}", "path": ["balance"], "comparison": compared(0)} for k in range(n)]
    checks = [check(f"row-{k}", "state.value", **ACCOUNTS, **row) for k, row in enumerate(rows)]
    write_project(root, calls=1000, rows=10 + n, checks=checks)
    return RUN


def scans(root: Path, n: int) -> Command:
    total = check("totals", "operation.count", operation="ledger.accounts.total", committed=True)
    then = [("ledger.accounts.total", {})] * 10
    write_project(root, rows=n, task={"then": then}, checks=[total | {"comparison": compared(10)}])
    return RUN


def event_chain(root: Path, n: int) -> Command:
    fired = check("fired", "event.count", event="ledger.reminded", phase="handled", comparison=compared(n))
    bounded = check("bounded", "event.count", event="ledger.reminded", comparison=MANY)
    then = [("ledger.reminders.start", {"count": n})]
    write_project(root, task={"then": then}, checks=[fired], invariants=[bounded], horizonUs=(n + 1) * 1000)
    return RUN


def faults(root: Path, n: int) -> Command:
    fault = {"packageId": "ledger", "faultId": "dropped"}
    write_project(root, calls=n, checks=[check("fired", "fault.count", **fault, comparison=compared(max(1, n // 2)))])
    amend(root / "firedrill/work.drill.json", faults=[fault])
    return RUN


def conversation(root: Path, n: int) -> Command:
    write_project(root, calls=2, interactions=n)  # for its checks
    task = {"instruction": "Pay in.", "input": {"via": "direct", "deposits": 1}}
    user = {"maxTurns": n, "replies": [{"when": compared("Done", "contains"), "say": "Once more, please."}]}
    settle = {"maxVirtualAdvanceUs": 0, "maxToolCalls": 1_000_000}
    amend(root / "firedrill/work.drill.json", timeline=None, actorId="teller", task=task, user=user, settle=settle)
    return RUN


def timeline(*invariants: Json) -> Callable[[Path, int], Command]:
    return growing("interactions", calls=2, invariants=invariants)


FEW = check("few", "operation.count", operation=DEPOSIT, comparison=MANY)
SAME = check("same", "state.unchanged", **{"except": [ACCOUNTS | {"fields": ["balance"]}]})
ORDER = check("read-first", "operation.order", strict=True, sequence=[{"anyOf": [GET]}, {"anyOf": [DEPOSIT]}])

CASES = [
    Case("shape-rows", "A world of {n} rows", 20_000, growing("rows")),
    Case("shape-wide", "200 calls on rows of {n} fields", 200, growing("fields", calls=200)),
    Case("shape-scans", "10 scans of {n} rows", 2000, scans),
    Case("shape-checks", "{n} checks on 1,000 calls", 300, many_checks),
    Case("shape-tools", "20 trials with {n} Tools", 10, many_tools),
    Case("shape-scenarios", "{n} scenarios over 10,000 rows, each run", 10, many_scenarios),
    Case("shape-events", "A chain of {n} events, with an invariant", 1000, event_chain),
    Case("shape-faults", "{n} calls, half of which lose their reply", 1000, faults),
    Case("shape-timeline", "{n} interactions, 2 invariants", 300, timeline(FEW, SAME)),
    Case("shape-order", "{n} interactions, an order as invariant", 300, timeline(ORDER)),
    Case("shape-turns", "A conversation of {n} turns", 100, conversation),
    Case("shape-concurrency", "{n} trials over HTTP, 100 at once", 20, trials("--concurrency", "100", via="http")),
]
