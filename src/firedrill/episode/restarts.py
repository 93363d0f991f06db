"""Telling when a restart proved nothing, since the agent's process lived on and may have remembered its work."""

import re
from collections.abc import Iterator, Mapping, Sequence

from firedrill.model.evidence import Entry, FaultEntry, OperationEntry, StoreEntry
from firedrill.model.run import InteractionResult, Remark
from firedrill.model.values import encode
from firedrill.source.drill import Drill
from firedrill.source.target import Target

_RANDOM_UUID = re.compile(r"[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}")


def _restarted_calls(entries: Sequence[Entry]) -> Iterator[OperationEntry]:
    """Yield each call after which its agent was stopped and started again."""
    for place, entry in enumerate(entries):
        if type(entry) is FaultEntry and entry.timing == "restart":
            yield next(call for call in reversed(entries[:place]) if type(call) is OperationEntry)


def memory_doubts(
    entries: Sequence[Entry], turns: Sequence[InteractionResult], drill: Drill, targets: Mapping[str, Target]
) -> Iterator[Remark]:
    """Yield a doubt for each restart after which an agent knew something that its world had not told it."""
    for stopped in _restarted_calls(entries):
        name = stopped.interaction_id
        turn = next((turn for turn in turns if turn.interaction_id == name), None)
        own = (step.target_id for step in drill.full_timeline().schedule() if step.id == name)
        if not (turn and targets[next(own, None) or drill.target_id].keeps_memory):
            continue
        if StoreEntry in map(type, entries):  # it may rightly have read that from its files or its database
            return
        calls = [entry for entry in entries if type(entry) is OperationEntry and entry.interaction_id == name]
        before = [call for call in calls if call.sequence <= stopped.sequence]
        after = calls[len(before) :]
        if sign := _skipped_write(before, after) or _repeated_random_key(before, after, turn):
            message = (
                f"After the restart the agent {sign}. It may have remembered that, since a function or a service keeps "
                "its memory. To restart it really, run it as a command."
            )
            yield Remark("framework.MEMORY_KEPT", message, stopped.sequence)


def _skipped_write(before: list[OperationEntry], after: list[OperationEntry]) -> str | None:
    seen = [(call.invocation.operation, call.outcome) for call in before]
    if any((call.invocation.operation, call.outcome) not in seen for call in after if not call.has_effects):
        return None
    made_again = [call.invocation.operation for call in after]
    for call in before:
        if call.has_effects and call.invocation.operation not in made_again:
            return f"left out {call.invocation.operation}, although no reply showed that it was done"
    return None


def _repeated_random_key(
    before: list[OperationEntry], after: list[OperationEntry], turn: InteractionResult
) -> str | None:
    for place, call in enumerate(before):
        key = call.invocation.idempotency_key or ""
        if (uuid := _RANDOM_UUID.search(key)) and any(later.invocation.idempotency_key == key for later in after):
            given = encode([turn.task, *(earlier.outcome for earlier in before[:place])])
            if uuid[0].encode() not in given:
                return f"sent {call.invocation.operation} with the same random idempotency key"
    return None
