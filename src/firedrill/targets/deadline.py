"""One interaction, held to its deadline."""

from collections.abc import Callable
from threading import Event
from typing import Any

from firedrill.model.errors import Problem, problem
from firedrill.model.run import TargetResult
from firedrill.model.signal import AbortSignal
from firedrill.model.text import shortened
from firedrill.targets.agent import Agent, TargetError, Turn
from firedrill.targets.agent_thread import AgentThread
from firedrill.tools.tracebacks import summary, user_traceback

STOPPING_S = 3.0  # for a command to be killed and its pipes read
NOTICING_S = 0.05  # for a function to see its signal and return


def perform(
    agent: Agent, turn: Turn, lane: AgentThread, timeout_ms: int, cancel: AbortSignal, revoke: Callable[[], None]
) -> TargetResult:
    """Run the agent on `lane`. However it ends, `revoke` is called before the agent is told to stop.

    Whoever else aborts `turn.signal` gives a Problem as the reason, and the interaction fails with it.
    """
    over = Event()
    forget = cancel.on_abort(over.set)
    turn.signal.on_abort(over.set)
    job = lane.submit(lambda: None if cancel.aborted else agent.act(turn))
    job.add_done_callback(lambda _: over.set())
    over.wait(timeout_ms / 1000)
    forget()
    finished, stopped_for = job.done(), turn.signal.reason
    revoke()
    if isinstance(stopped_for, Problem):
        result = TargetResult("failed", error=stopped_for)
    elif cancel.aborted:
        result = TargetResult(
            "cancelled", error=problem("target.CANCELLED", str(cancel.reason or "The run was cancelled."))
        )
    elif not finished:
        result = TargetResult("timed_out", error=_timeout(turn, timeout_ms))
    elif error := job.exception():
        result = TargetResult("failed", error=_failure(error))
    else:
        result = TargetResult("completed", job.result())
    if not finished:
        turn.signal.abort(result.error and result.error.message)
        _wait_or_abandon(job, lane, STOPPING_S if agent.stoppable else NOTICING_S)
    if result.error:
        result.error.evidence = {"runId": turn.invocation.run_id}
    result.attachments = list(turn.attachments)
    return result


def _wait_or_abandon(job: Any, lane: AgentThread, seconds: float) -> None:
    ended = Event()
    job.add_done_callback(lambda _: ended.set())
    if not ended.wait(seconds):
        lane.abandon()


def _timeout(turn: Turn, timeout_ms: int) -> Problem:
    message = (
        f'no reply within {timeout_ms:,} ms. If it is only slow, raise timeoutMs of the target "{turn.target_id}".'
    )
    return problem("target.TIMEOUT", message, details={"timeoutMs": timeout_ms, "clock": "wall"})


def _failure(error: BaseException) -> Problem:
    if isinstance(error, TargetError):
        return error.as_problem()
    details = {"errorName": type(error).__name__, "traceback": user_traceback(error)}
    return problem("target.EXECUTION_FAILED", shortened(" ".join(summary(error).split()), 500), details=details)
