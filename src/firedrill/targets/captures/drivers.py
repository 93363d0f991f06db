"""A harness's functions for taking a screenshot and a recording, each run within its time."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from firedrill.model.record import Data
from firedrill.model.signal import AbortSignal, wait_for
from firedrill.model.spellings import member
from firedrill.targets.agent_thread import AgentThread
from firedrill.targets.captures.files import NotKeptError

STEPS = ("screenshot", "start_video", "stop_video", "dispose")


@dataclass
class CaptureDriver:
    """Runs the steps of one driver, on the thread that registered it where that can be."""

    steps: dict[str, Callable[[Any], Any]]
    run_id: str
    interaction_id: str | None
    timeout_ms: int
    resolve: Callable[[Any], Any]
    thread: AgentThread | None  # where it was registered: a synchronous Playwright page works on that thread alone
    recording: bool = False

    def run(self, step: str, cancel: AbortSignal | None = None) -> Any:
        """Run a step and return its result, or None if the driver lacks it. Raises NotKeptError."""
        if step not in self.steps:
            return None
        signal = AbortSignal()
        timer = threading.Timer(self.timeout_ms / 1000, signal.abort, ["The capture driver ran out of time."])
        forget = cancel.on_abort(signal.abort) if cancel else lambda: None
        timer.start()
        try:
            outcome = self._wait(step, signal)
        finally:
            timer.cancel()
            forget()
        if not outcome.done():
            raise self._unfinished(step, cancelled=bool(cancel and cancel.aborted))
        if error := outcome.exception():
            raise NotKeptError("UNAVAILABLE", f"The driver's {step} raised {type(error).__name__}: {error}")
        return outcome.result()

    def _wait(self, step: str, signal: AbortSignal) -> Future[Any]:
        context = Data(runId=self.run_id, signal=signal)
        if self.interaction_id:
            context["interactionId"] = self.interaction_id
        outcome = self._start(lambda: self.resolve(self.steps[step](context)))
        wait_for(outcome, signal)
        return outcome

    def _start(self, job: Callable[[], Any]) -> Future[Any]:
        if self.thread and self.thread.idle:
            return self.thread.submit(job)
        if self.thread and self.thread is AgentThread.current() and _hosts_event_loop():
            return AgentThread.run_here(job)
        with AgentThread() as spare:  # its own is busy, perhaps for good with an agent that timed out
            return spare.submit(job)

    def _unfinished(self, step: str, *, cancelled: bool) -> NotKeptError:
        if cancelled:
            return NotKeptError("DRIVER_CANCELLED", f"The interaction was stopped during the driver's {step}.")
        message = f"The driver's {step} took over {self.timeout_ms} ms. Raise driver_timeout_ms if it needs longer."
        return NotKeptError("DRIVER_TIMEOUT", message)


def _hosts_event_loop() -> bool:
    """Say whether a library has tied itself to this thread, as Playwright does, by running a loop beneath it."""
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False


def steps_of(driver: object, given: Mapping[str, Any]) -> dict[str, Callable[[Any], Any]]:
    """Return the functions of an object or a mapping, in either case, overlaid by those given by keyword."""
    found = {step: given.get(step) or member(driver, step) for step in STEPS}
    steps = {step: function for step, function in found.items() if function is not None}
    if not steps or not all(map(callable, steps.values())):
        raise NotKeptError("DRIVER_INVALID", f"A driver needs at least one of the functions {', '.join(STEPS)}.")
    if "start_video" in steps and "stop_video" not in steps:
        raise NotKeptError("DRIVER_INVALID", "A driver with start_video also needs stop_video.")
    return steps
