"""One drill, with a case for each of tau2-bench's retail tasks."""

import json
from dataclasses import dataclass
from typing import Any

from msgspec import to_builtins

from firedrill import WorldView, drill


@dataclass
class Task:
    id: str
    customer: dict[str, str | None]
    actions: list[Any]
    changes: list[dict[str, Any]]
    goal: str = ""

    def __post_init__(self) -> None:
        self.goal = "\n\n".join(filter(None, map(self.customer.get, ORDER)))


ORDER = ("task_instructions", "reason_for_call", "known_info", "unknown_info")


# A case holds the answers, so the agent's input is only its id.
@drill("{goal}", cases="tasks.jsonl", input=lambda case: {"id": case.id}, allow_idle=lambda case: not case.actions)
def task(world: WorldView, case: Task) -> None:
    """The shop ends as the task's reference calls leave it."""
    wanted = {(f"retail.{change['table']}", change["rowId"]): change["after"] for change in case.changes}
    assert [change.id for change in world.changes() if (change.table, change.id) not in wanted] == []
    for (table, id), after in wanted.items():
        assert to_builtins(world.row(table, id)) == to_the_cent(after)


def to_the_cent(value: Any) -> Any:
    """Round every amount: tau2 records some as 0.04999999999999716."""
    return json.loads(json.dumps(value), parse_float=lambda number: round(float(number), 2))
