"""These rules say when the server has held an agent up so much that a failure may not be the agent's doing."""

import time

from firedrill.server.messages import ServerWait
from firedrill.server.runs.record import WorldGrant

STALL_MS = 1000  # one wait this long may make an agent give up on a call, or repeat it
SHARE_OF_TIMEOUT = 0.25

LATE_RESULT = (
    "The agent's result reached the server after the deadline, so either the agent was slow or the server was out of "
    "reach. Run it again, and if it is only slow, raise timeoutMs."
)


def stall(wait_ms: float) -> str | None:
    """Word one wait for the server, if it was long enough to matter."""
    if wait_ms < STALL_MS:
        return None
    return _excuse(f"The server kept a call waiting for {wait_ms / 1000:.1f} s")


def delay(wait: ServerWait | None, grant: WorldGrant, serving_since: float, *, timed_out: bool = False) -> str | None:
    """Word the delay during a grant, if it matters. Without the runner's `wait`, only an outage can be seen."""
    if wait is None:
        if serving_since > grant.since:
            return _excuse("The server was down during the interaction")
        return None
    elapsed_ms = (time.time() - grant.since) * 1000
    if timed_out and wait.total_ms >= SHARE_OF_TIMEOUT * elapsed_ms:
        return _excuse(f"The agent timed out after waiting {wait.total_ms / 1000:.1f} s for the server")
    return stall(wait.longest_ms)


def _excuse(cause: str) -> str:
    return f"{cause}, so this failure may not be the agent's doing. Run it again."
