"""A sweep of depth 2 makes the calls fail that an agent made only to recover from a first failure."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from firedrill.analysis.recording import RecordedRun
from firedrill.analysis.sweep.change import Change, SweepScope, SweptRun
from firedrill.analysis.sweep.faults import CallFault
from firedrill.analysis.sweep.grid import Cell
from firedrill.model.values import encode_sorted


def second_faults(run: SweptRun, clean: RecordedRun, wanted: Sequence[str]) -> Iterator[list[Change]]:
    """Yield a cell for each way to fail each call that a run made beyond those of the clean run."""
    usual = Counter(_requests(clean))
    extra = set()
    for number, call in enumerate(_requests(run.recording), 1):
        usual[call] -= 1
        if usual[call] < 0:
            extra.add(number)
    if extra:
        for fault in CallFault.propose(replace(run, scope=SweepScope()), wanted):
            if fault.call in extra:
                fault.call = None
                yield [*run.changes, fault]


def shrink(cells: Sequence[Cell]) -> None:
    """Point each failed pair at a single fault that fails in the same way, if there is one."""
    singles = {
        (cell.changes[0].summary, cell.cause_key): cell.id
        for cell in reversed(cells)
        if cell.status == "failed" and len(cell.changes) == 1
    }
    for cell in cells:
        if cell.status == "failed" and len(cell.changes) > 1:
            cell.shrunk_to = singles.get((cell.changes[-1].summary, cell.cause_key))


def _requests(recording: RecordedRun) -> Iterator[bytes]:
    return (encode_sorted([str(call.operation), call.arguments]) for call in recording.planned_calls)
