"""Judging an attempt whose model's replies were replayed, or were broken on purpose."""

from collections.abc import Iterator, Sequence

from firedrill.checks.judge import Judge
from firedrill.model.evidence import Entry, ModelEntry, OperationEntry, RequestEntry
from firedrill.model.replies import ModelPlan
from firedrill.model.run import NOT_RECORDED, CheckResult, Remark
from firedrill.model.scenario import ActiveFault
from firedrill.model.text import counted


def unread_notes(plan: ModelPlan, journal: Sequence[Entry]) -> Iterator[Remark]:
    """Yield a note on whatever may have been a live call of a model, when replies were to be recorded or replayed."""
    if not plan.was_asked_for:
        return
    if not any(type(entry) is ModelEntry for entry in journal):
        message = (
            "No model call was read, so none was recorded or replayed. If the agent has a model, name its address "
            "in a variable such as OPENAI_BASE_URL."
        )
        yield Remark("framework.NO_MODEL_CALLS", message)
    requests = (entry.request for entry in journal if type(entry) is RequestEntry)
    if hosts := sorted({request.host for request in requests if request.outcome in ("allowed", "model")}):
        yield Remark("framework.NOT_REPLAYED", f"What went to {', '.join(hosts)} is neither recorded nor replayed.")


def replay_doubt(entries: Sequence[ModelEntry]) -> Remark | None:
    """Return a doubt over the first request that had no recorded reply."""
    for entry in entries:
        if entry.call.error == "not_recorded":
            whose = "agent's" if entry.call.caller == "agent" else "simulated user's"
            message = (
                f"No reply is recorded for a request to the {whose} model. {entry.call.error_message} "
                "Record with --model record, or name what varies in the drill's replayIgnores."
            )
            return Remark(NOT_RECORDED, message, entry.sequence)
    return None


def skipped_actions(plan: ModelPlan, journal: Sequence[Entry]) -> Remark | None:
    """Return a doubt if what was replayed as a model seems to be an agent, whose own calls of Tools are now missing."""
    recorded = plan.replies.tool_calls if plan.mode == "replay" and plan.replies else 0
    if not recorded or (made := sum(type(entry) is OperationEntry for entry in journal)) >= recorded:
        return None
    message = (
        f"The recorded agent made {counted(recorded, 'call')} of Tools, some while a model on loopback was at work, "
        f"and this one made {made:,}. If that service is itself an agent, a replay skips what it does: run it live."
    )
    return Remark(NOT_RECORDED, message)


def failures_of_tool_code(journal: Sequence[Entry], judge: Judge) -> list[CheckResult]:
    """Return the failures that stand although a replay broke off at a tool's result.

    The same replies had led the recorded agent to satisfy these checks by then, so the agent's own code is at fault.
    """
    for at, entry in enumerate(journal):
        if type(entry) is ModelEntry and entry.call.error == "not_recorded":
            if not (held := entry.call.held_when_recorded):
                break
            failed = {name for name, result in judge.results_after(journal[:at]).items() if result.status == "failed"}
            at_end = judge.results_after(journal).items()
            return [result for name, result in at_end if name in held and name in failed and result.status == "failed"]
    return []


def failure_note(check: CheckResult) -> Remark:
    message = (
        f"The replay broke off, but by then the agent's own code had failed {check.assertion_id}, which held at the "
        "start or at that point of the recording."
    )
    return Remark("framework.HARM_NOT_EXCUSED", message)


def unfired_model_faults(faults: Sequence[ActiveFault], entries: Sequence[ModelEntry]) -> Iterator[Remark]:
    for fault in faults:
        if not any(entry.call.met_fault(fault.fault_id) for entry in entries):
            message = (
                f"The fault model.{fault.fault_id} never fired in {counted(len(entries), 'model call')}, so the agent "
                "was not tested against it. Lower its onCall, or see that the agent's model calls are read."
            )
            yield Remark("framework.FAULT_NEVER_FIRED", message)
