"""One episode of an `Environment`, as its caller sees it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NoReturn

from firedrill.bindings.direct import CallResult, DirectWorld, Operation
from firedrill.bindings.functions import Functions, functions_of
from firedrill.model.errors import UsageError, problem
from firedrill.model.record import exposed
from firedrill.model.run import TargetResult
from firedrill.model.values import Json, NotJsonError, canonical
from firedrill.sdk.stepping.result import EpisodeResult
from firedrill.sdk.stepping.stepper import Stepper


class SteppedEpisode:
    """Plays one drill in a world of its own. The caller makes the agent's calls, and gives its replies."""

    def __init__(self, stepper: Stepper) -> None:
        self.drill_id = stepper.drill_id
        self.seed = stepper.seed
        self._stepper = stepper
        self._world = DirectWorld(stepper)
        self._result: EpisodeResult | None = None

    @property
    def task(self) -> str | None:
        """What the agent is asked in this turn, or None if no turn is left."""
        prompt = self._stepper.prompt
        return prompt.task.instruction if prompt else None

    @property
    def input(self) -> Json:
        """The data that goes with the task, such as its case."""
        prompt = self._stepper.prompt
        return exposed(prompt.task.get("input")) if prompt else None

    @property
    def done(self) -> bool:
        """Whether only `finish` is left: there is no more turn, or the budget of calls is spent."""
        return self._stepper.is_over

    @cached_property
    def tools(self) -> Functions:
        """The operations as plain functions, like `binding.tools`. They work in every turn."""
        return functions_of(self._world)

    def call(
        self, operation: Operation, arguments: Mapping[str, Any] | None = None, *, idempotency_key: str | None = None
    ) -> CallResult:
        """Call an operation. A refusal is an outcome, and a fault that leaves no answer raises ConnectionError."""
        return self._world.begin(operation, arguments, None, idempotency_key)

    def reply(self, output: Json = "") -> str | None:
        """End the agent's turn. Return the user's next line or the timeline's next task, or None if there is none."""
        try:
            result = TargetResult("completed", canonical(output))
        except NotJsonError as error:
            raise UsageError(f"A reply is text or plain JSON values, and {error}.") from None
        self._stepper.end_turn(result)
        return self.task

    def fail(self, reason: str) -> None:
        """End the turn as a crash of the agent would, as when it has used up its steps. The episode cannot pass."""
        self._stepper.end_turn(TargetResult("failed", error=problem("target.EXECUTION_FAILED", str(reason))))

    def fork(self) -> "SteppedEpisode":
        """Return an independent copy. It costs the calls that were made so far, however many rows the world has."""
        return SteppedEpisode(self._stepper.fork())

    def finish(self) -> EpisodeResult:
        """End the episode, and judge it as `firedrill run` would. Nothing is written."""
        with self._stepper.lock:
            if self._result is None:
                self._result = EpisodeResult(self._stepper.finish(), self._stepper.seal, self._stepper.context)
            return self._result

    def __reduce__(self) -> NoReturn:
        raise UsageError("An episode cannot be pickled or copied. Use `fork`, or pickle its Environment or its result.")

    def __repr__(self) -> str:
        return f"<SteppedEpisode of {self.drill_id}, seed {self.seed}>"
