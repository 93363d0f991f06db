"""Noting what went unused or unseen in an attempt, which is often why it proves less than its author thinks."""

from collections import Counter

from firedrill.model.evidence import RejectedEntry
from firedrill.model.run import Remark
from firedrill.model.text import counted
from firedrill.world.world import SimulatedWorld


def leftovers(world: SimulatedWorld, receivers: frozenset[str]) -> list[Remark]:
    events = Counter(str(item.event) for item in world.events.items.values() if item.status == "pending")
    deliveries = world.deliveries.items.values()
    retries = Counter(str(item.ref) for item in deliveries if item.status == "pending")
    unheard = sorted({item.callback.receiver_id for item in deliveries} - receivers)
    unused = [scoped.rule.id for scoped in world.start.overrides if not world.overrides.uses[scoped.rule.id]]
    quiet = [f"{fault.package_id}.{fault.id}" for fault in world.faults.armed.values() if not fault.fired]
    rejected = Counter((e.request, e.reason) for e in world.journal.entries if type(e) is RejectedEntry)
    remarks = {
        "REQUESTS_REJECTED": [
            f"{request} was rejected {counted(n, 'time')}, which no check sees. {reason}"
            for (request, reason), n in rejected.most_common(5)
        ],
        "PENDING_EVENTS": [f"{counted(n, f'{name} event')} still waited at the end." for name, n in events.items()],
        "PENDING_CALLBACKS": [
            f"{counted(n, f'{name} callback')} still waited at the end." for name, n in retries.items()
        ],
        "RECEIVER_NOT_GIVEN": [f'No address was given for the callback receiver "{name}".' for name in unheard],
        "OVERRIDE_UNUSED": [f'The override "{name}" never matched a call.' for name in unused],
        "FAULT_UNUSED": [f"The fault {name} never fired." for name in quiet],
    }
    return [Remark(f"framework.{code}", message) for code, messages in remarks.items() for message in messages]
