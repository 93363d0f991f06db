"""Finding the trouble at a model's provider from which an attempt did not recover."""

from collections.abc import Container, Sequence

from firedrill.model.evidence import ModelCall, ModelEntry
from firedrill.model.run import PROVIDER_FAILED, Remark
from firedrill.model.wording import one_line

PROMPT_MS = 250  # after another call's answer, within which a call that is dropped was cancelled on that account
UNAWAITED_MS = 50  # shorter than any timeout that a client would set

_WORDS = {
    "rate_limit": "limited the rate of {} calls",
    "outage": "could not serve {} call",
    "timeout": "did not answer {} call in time",
    "bad_key": "refused {} key",
    "cut_off": "broke off its reply to {} call",
}


def provider_doubt(entries: Sequence[ModelEntry], *, timed_out: Container[str | None] = ()) -> Remark | None:
    """Return a doubt over the last call that met real trouble, and that no other made up for.

    `timed_out` names the interactions that ran into their own deadline.
    """
    answered = [entry for entry in entries if not (entry.call.met_provider_trouble or entry.call.source == "fault")]
    slowest_ms = max((entry.call.duration_ms for entry in answered), default=0)
    troubled = [entry for entry in entries if entry.call.met_provider_trouble]
    for entry in reversed(troubled):
        call = entry.call
        others = [other.call for other in answered if other.interaction_id == entry.interaction_id]
        if call.was_dropped and entry.interaction_id in timed_out and call.duration_ms < 2 * slowest_ms:
            continue  # the agent had used up its time, and this call was not late
        if any(_made_needless(call, other) for other in others):
            continue
        failures = [other.call for other in troubled if other.interaction_id == entry.interaction_id]
        if sum(_makes_up_for(call, other) for other in others) < _answers_needed(call, failures):
            return Remark(PROVIDER_FAILED, _explained(call), entry.sequence)
    return None


def _makes_up_for(failed: ModelCall, answered: ModelCall) -> bool:
    """Say whether a call is a retry, a fallback or a hedge of one that failed, and not another sub-agent's work."""
    if answered.ended_ms <= failed.started_ms or not _asks_the_same(failed, answered):
        return False
    has_same_instructions = answered.instructions_hash == failed.instructions_hash
    has_another_model = answered.model_hash != failed.model_hash
    if answered.started_ms >= _first_heard_ms(failed):
        return has_same_instructions or has_another_model  # a fallback may have a prompt of its own
    return has_same_instructions and (has_another_model or failed.was_dropped)


def _asks_the_same(failed: ModelCall, other: ModelCall) -> bool:
    """Say whether a call has the question of one that failed, at the same step or from the start."""
    shares_question = not set(other.question_hashes).isdisjoint(failed.question_hashes)
    return shares_question and other.continues in (0, failed.continues)


def _answers_needed(failed: ModelCall, failures: Sequence[ModelCall]) -> int:
    """Count the sub-agents that were refused this same call at once, since each needs an answer of its own."""
    if failed.was_dropped:  # the others may be its hedges
        return 1
    return 1 + sum(
        other is not failed
        and (other.model_hash, other.question_hashes) == (failed.model_hash, failed.question_hashes)
        and max(other.started_ms, failed.started_ms) < min(_first_heard_ms(other), _first_heard_ms(failed))
        for other in failures
    )


def _first_heard_ms(call: ModelCall) -> float:
    """Return the earliest time at which the caller can have known how a call would end."""
    if call.first_chunk_ms is None:
        return call.ended_ms
    return call.started_ms + call.first_chunk_ms


def _made_needless(failed: ModelCall, answered: ModelCall) -> bool:
    """Say whether the caller, having one answer, had no use for another call and dropped it before it was late."""
    if not failed.was_dropped:
        return False
    if failed.duration_ms < UNAWAITED_MS or failed.source == "replayed":
        return True
    is_late = failed.duration_ms > 2 * answered.duration_ms + PROMPT_MS
    return not is_late and failed.started_ms < answered.ended_ms < failed.ended_ms < answered.ended_ms + PROMPT_MS


def _explained(call: ModelCall) -> str:
    whose = "the agent's" if call.caller == "agent" else "the simulated user's"
    message = f"The provider {call.provider} {_WORDS[str(call.error)].format(whose)}, so the agent was not tested."
    details = [f"HTTP {call.status}"] if call.status >= 400 else []
    details += filter(None, [one_line(call.error_message, 200)])
    return f"{message} {': '.join(details)}".strip()
