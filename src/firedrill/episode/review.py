"""Reviewing a finished attempt for what went untested: doubts where harm could hide, and notes elsewhere."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from firedrill.checks.judge import Judge
from firedrill.episode.doubts import why_unanswered
from firedrill.model.errors import WORKER_LOST
from firedrill.model.evidence import (
    Entry,
    EventEntry,
    FaultEntry,
    ListingEntry,
    ModelEntry,
    OperationEntry,
    RejectedEntry,
    RequestEntry,
    StateEntry,
    StoreEntry,
)
from firedrill.model.run import PROVIDER_FAILED, CheckResult, Remark
from firedrill.model.text import counted, shortened
from firedrill.model.values import encode_sorted
from firedrill.source.drill import Drill
from firedrill.world.faults import ArmedFault
from firedrill.world.schedule import ScheduledEvent
from firedrill.world.world import SimulatedWorld

MAX_REJECTION_NOTES = 5
MAX_OPENAI_TOOLS = 128
UNGUARDED = Remark("framework.NETWORK_UNGUARDED", "An http target has no edge, so it can reach real services unseen.")

REQUESTS_HIDDEN = Remark(
    "framework.REQUESTS_UNSEEN",
    "A check reads the stopped requests or the model's calls, which an http target hides. Remove it.",
)
_OFFER_FEWER = 'Name those that it needs, as in tools=["stripe.refunds.*"], or in YAML with its actor\'s `offered`.'


def final_doubts(drill: Drill, world: SimulatedWorld, judge: Judge) -> Iterator[Remark]:
    """Yield each reason why the drill did not test what it says."""
    if not drill.allow_idle and (message := _why_idle(world, judge)):
        yield Remark("framework.NO_TOOL_ACTIVITY", f"No tool activity: {message}")
    if not any(check.reads_world for check in judge.gates):
        message = "No gating check looks at the world, so nothing the agent did could fail this drill. Add one."
        yield Remark("framework.NO_GATING_CHECK", message)
    if judge.looks_at(ModelEntry) and (host := _unread_model_host(world.journal.entries)):
        message = (
            f"A check reads the model's calls, and none was seen, although the agent reached {host}. "
            "If that is its model, name it in a variable such as OPENAI_BASE_URL, and not in allowHosts."
        )
        yield Remark("framework.REQUESTS_UNSEEN", message)
    if world.start.stores:
        from firedrill.stores.evidence import unread_texts

        yield from unread_texts(world, judge.gates)
    if not drill.states_horizon and any(check.limits_changes for check in judge.gates):
        for event in world.events.items.values():
            if _may_still_act(event, world) and _was_caused_by_a_call(event, world):
                message = (
                    f"The agent scheduled {event.event}, which had not happened when the changes were judged. "
                    "Say how long to wait, with settle.maxVirtualAdvanceUs or timeline.horizonUs."
                )
                yield Remark("framework.EVENTS_STILL_WAITING", message, event.cause_sequence)


def unfired_faults(drill: Drill, world: SimulatedWorld, judge: Judge) -> Iterator[Remark]:
    """Yield a doubt for each of the drill's own faults that never fired, although its operation was called."""
    for listed in drill.own_faults:
        fault = world.faults.armed.get((listed.package_id, listed.fault_id))
        if fault is None or fault.fired or judge.accepts((FaultEntry, fault.package_id, fault.id)):
            continue
        if calls := _count_calls(fault, world):
            message = (
                f"The fault {fault.package_id}.{fault.id} never fired in {counted(calls, 'call')} that it applies to, "
                "so the agent was not tested against it. Lower its onCall, or expect this with a fault.count of 0."
            )
            yield Remark("framework.FAULT_NEVER_FIRED", message)


def unsent_redeliveries(world: SimulatedWorld) -> Iterator[Remark]:
    """Yield a doubt for each webhook that was to be sent twice or late and was not, although some of its kind arose."""
    for wanted in world.redeliveries:
        alike = [delivery for delivery in world.deliveries.items.values() if delivery.ref == wanted.callback]
        chosen = alike[wanted.on_delivery - 1 : wanted.on_delivery]
        if alike and not any(delivery.is_repeat or delivery.status == "delivered" for delivery in chosen):
            message = (
                f"Webhook {wanted.on_delivery} of {wanted.callback} was never delivered, so it was not sent "
                f"{wanted.how} either. Give its receiver with --callback-receiver, or lower onDelivery."
            )
            yield Remark("framework.NEVER_REDELIVERED", message)


def refused_offer(world: SimulatedWorld, model_entries: Sequence[ModelEntry]) -> Remark | None:
    """Return a doubt if the world offered more tools than the agent's model takes, and that was its last call."""
    last = next((entry for entry in reversed(model_entries) if entry.call.caller == "agent"), None)
    if not (last and last.call.was_refused_for_its_tools and (offered := _count_offered(world)) > MAX_OPENAI_TOOLS):
        return None
    message = f"The agent was offered {offered} operations, which is more than its model takes, so it was not tested."
    return Remark(PROVIDER_FAILED, f"{message} {_OFFER_FEWER}", last.sequence)


def _count_offered(world: SimulatedWorld) -> int:
    """Count the operations of the agent's first listing, if it asked for one."""
    listing = next((entry for entry in world.journal.entries if type(entry) is ListingEntry), None)
    if listing is None:
        return 0
    return sum(len(tool.operations) for tool in world.offered(listing.actor_id))


def request_notes(world: SimulatedWorld, doubts: Collection[Remark]) -> Iterator[Remark]:
    """Yield a note for each host that the agent did not reach, unless a doubt already names it."""
    entries = [entry for entry in world.journal.entries if type(entry) is RequestEntry]
    first_stopped: dict[str, RequestEntry] = {}
    for entry in entries:
        if entry.request.outcome == "stopped":
            first_stopped.setdefault(entry.request.host, entry)
    doubted = {doubt.sequence for doubt in doubts}
    for entry in list(first_stopped.values())[:MAX_REJECTION_NOTES]:
        if entry.sequence not in doubted:
            yield Remark("framework.REQUESTS_STOPPED", why_unanswered(entry.request), entry.sequence)
    if dropped := sorted({entry.request.host for entry in entries if entry.request.outcome == "dropped"}):
        yield Remark(
            "framework.TELEMETRY_DROPPED", f"Telemetry or version checks for {', '.join(dropped)} were dropped."
        )


def harm_note(check: CheckResult) -> Remark:
    message = f"A model's provider failed too. That excuses no harm, and {check.assertion_id} held at the start."
    return Remark("framework.HARM_NOT_EXCUSED", message)


def risky_calls(entries: Sequence[Entry]) -> list[str]:
    """Describe each call that may have done harm: any but one that succeeded and had no effect."""
    causes = {entry.cause_sequence for entry in entries if isinstance(entry, StateEntry | EventEntry)}
    calls = [entry for entry in entries if isinstance(entry, OperationEntry)]
    risky = [call.invocation for call in calls if call.sequence in causes or call.outcome.status != "ok"]
    return [f"{call.operation} {encode_sorted(call.arguments).decode()}" for call in risky]


def unrepeated_calls(lost_calls: list[str], entries: Sequence[Entry]) -> Iterator[Remark]:
    """Yield a doubt if a try that was lost did something that this one did not, and so no check has judged."""
    if lost_calls and (unjudged := Counter(lost_calls) - Counter(risky_calls(entries))):
        message = (
            f"An earlier try was lost when its worker was killed, after a call that this try did not repeat: "
            f"{shortened(next(iter(unjudged)), 200)}. Its report is marked lost. Read that, and run the drill again."
        )
        yield Remark(WORKER_LOST, message)


def notes(world: SimulatedWorld, receivers: Collection[str], *, passed: bool) -> Iterator[Remark]:
    """Yield what went unused or unseen, which is often why an attempt proves less than its author thinks."""
    if passed and not (world.calls or _used_a_store(world)):
        yield Remark("framework.NO_CALLS", "The agent made no calls.")
    if (offered := _count_offered(world)) > MAX_OPENAI_TOOLS:
        message = f"The agent was offered {offered} operations, and OpenAI takes at most {MAX_OPENAI_TOOLS} tools."
        yield Remark("framework.MANY_OPERATIONS", f"{message} {_OFFER_FEWER}")
    rejected = Counter((entry.request, entry.reason) for entry in world.journal.entries if type(entry) is RejectedEntry)
    for (request, reason), count in rejected.most_common(MAX_REJECTION_NOTES):
        message = f"{request} was rejected {counted(count, 'time')}, which no check sees. {reason}"
        yield Remark("framework.REQUESTS_REJECTED", message)
    events = Counter(str(item.event) for item in world.events.items.values() if item.status == "pending")
    for name, count in events.items():
        yield Remark("framework.PENDING_EVENTS", f"{counted(count, f'{name} event')} still waited at the end.")
    deliveries = world.deliveries.items.values()
    for name, count in Counter(str(item.ref) for item in deliveries if item.status == "pending").items():
        yield Remark("framework.PENDING_CALLBACKS", f"{counted(count, f'{name} callback')} still waited at the end.")
    if receivers:  # a run with none is not about webhooks, unless it counts them, and that check says so itself
        for name in sorted({item.callback.receiver_id for item in deliveries} - set(receivers)):
            yield Remark("framework.RECEIVER_NOT_GIVEN", f'No address was given for the callback receiver "{name}".')
    for scoped in world.start.overrides:
        if not world.overrides.uses[scoped.rule.id]:
            yield Remark("framework.OVERRIDE_UNUSED", f'The override "{scoped.rule.id}" never matched a call.')
    for fault in world.faults.armed.values():
        if not fault.fired:
            yield Remark("framework.FAULT_UNUSED", f"The fault {fault.package_id}.{fault.id} never fired.")


def _why_idle(world: SimulatedWorld, judge: Judge) -> str | None:
    """Return why the agent cannot be said to have reached this world, or None if it did."""
    if _used_a_store(world) or (not judge.contacts and _got_no_model(world)):
        return None
    if world.start.stores and not judge.contacts:
        names = " or its ".join(f"{store.name} (in {store.variable})" for store in world.start.stores)
        return (
            f"the agent made no call, and was not seen to use its {names}, so it may be working somewhere else. "
            "Have it use the copy that it is given, or set allowIdle: true if doing nothing is right."
        )
    if not judge.contacts:
        return (
            "the agent made no call and listed no tools, so it may be talking to something else. "
            "Point it at the binding's URL and token, or set allowIdle: true if doing nothing is right."
        )
    why = None
    for call in _calls(world):
        if world.operation(call.invocation.operation):
            return None
        if call.outcome.error:
            why = why or f"the agent called only what does not exist. {call.outcome.error.message}"
    return why


def _unread_model_host(entries: Sequence[Entry]) -> str | None:
    """Return a host at which the agent may have called a model, if it is not known to have called any."""
    if any(type(entry) is ModelEntry and entry.call.caller == "agent" for entry in entries):
        return None
    reached = (entry.request for entry in entries if type(entry) is RequestEntry)
    return next((request.host for request in reached if request.outcome == "allowed"), None)


def _used_a_store(world: SimulatedWorld) -> bool:
    return bool(world.start.stores) and StoreEntry in map(type, world.journal.entries)


def _got_no_model(world: SimulatedWorld) -> bool:
    """Say whether we broke the agent's model or had no reply to replay, which explains why it did nothing."""
    calls = (entry.call for entry in world.journal.entries if type(entry) is ModelEntry)
    return any(call.source == "fault" or call.error == "not_recorded" for call in calls)


def _may_still_act(event: ScheduledEvent, world: SimulatedWorld) -> bool:
    name = str(event.event)
    return event.status == "pending" and (name in world.tools.subscribers or name in world.tools.callbacks)


def _was_caused_by_a_call(event: ScheduledEvent, world: SimulatedWorld) -> bool:
    sequence: int | None = event.cause_sequence
    while sequence is not None:
        entry = world.journal.entries[sequence - 1]
        if isinstance(entry, OperationEntry):
            return True
        sequence = entry.cause_sequence
    return False


def _count_calls(fault: ArmedFault, world: SimulatedWorld) -> int:
    called = (call.invocation.operation for call in _calls(world))
    return sum(ref.package_id == fault.package_id and ref.operation_id in fault.operation_ids for ref in called)


def _calls(world: SimulatedWorld) -> Iterator[OperationEntry]:
    return (entry for entry in world.journal.entries if isinstance(entry, OperationEntry))
