"""Feeding a drill's checks from the journal, and deciding what a pass is worth."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from firedrill.checks.check import Check, Scene
from firedrill.model import evidence as e
from firedrill.model.errors import NOT_IMPLEMENTED, RUNNER_FAILED
from firedrill.model.run import Remark
from firedrill.world.pipeline import BUDGET_EXCEEDED

_BROKEN = "A Tool is broken"
_UNTESTED = {
    NOT_IMPLEMENTED: "A Tool does not cover what was asked of it",
    RUNNER_FAILED: "A request was lost",
    BUDGET_EXCEEDED: "A call was refused for want of budget",
} | dict.fromkeys(
    [f"framework.HTTP_{code}" for code in ("CODEC_INVALID", "RESPONSE_MAPPING_FAILED")]
    + [f"framework.CALLBACK_{code}" for code in ("CODEC_FAILED", "REQUEST_INVALID", "REQUEST_TOO_LARGE")],
    _BROKEN,
)


class Judge:
    def __init__(self, scene: Scene, invariants: Sequence[Check], assertions: Sequence[Check]) -> None:
        self.scene = scene
        repeated = replace(scene, repeated=True)
        self.invariants = [check.for_attempt(repeated) for check in invariants]
        self.assertions = [check.for_attempt(scene) for check in assertions]
        self._gates = [spec for spec in (*invariants, *assertions) if spec.gate]
        self._watchers: dict[Hashable, list[Check]] = {}
        for check in (*self.invariants, *self.assertions):
            for subject in check.subjects():
                self._watchers.setdefault(subject, []).append(check)
        self.contacts = 0  # calls and listings: proof that the agent reached this world
        self._defects: dict[str, Remark] = {}

    def see(self, transaction: Sequence[e.Entry]) -> None:
        watchers = self._watchers
        for entry in transaction:
            for check in watchers.get(entry.subject(), ()):
                check.see(entry)
            for check in watchers.get(type(entry), ()):
                check.see(entry)
        first = transaction[0]
        self.contacts += first.shows_contact
        if isinstance(first, e.OperationEntry) and (error := first.outcome.error):
            is_doubt = first.tool_defect or error.code in _UNTESTED
            if is_doubt and not any(spec.expects(transaction) for spec in self._gates):
                self._note(error.code, error.message, first)
        elif isinstance(first, e.RejectedEntry) and first.code in _UNTESTED:
            self._note(first.code, first.reason, first)
        elif isinstance(first, e.CallbackEntry) and (error := first.error):
            is_expected = any(spec.expects(transaction) for spec in self._gates)
            if error.code in _UNTESTED and not is_expected:
                self._note(error.code, error.message, first)

    def _note(self, code: str, reason: str, entry: e.Entry) -> None:
        message = f"{_UNTESTED.get(code, _BROKEN)}, so the agent was not tested. {reason}"
        self._defects.setdefault(code, Remark(code, message, entry.sequence))

    def doubts(self, *, allow_idle: bool) -> list[Remark]:
        """Why checks that all hold would still prove nothing."""
        doubts = list(self._defects.values())
        if not self.contacts and not allow_idle:
            message = (
                "No tool activity: the agent made no call and listed no tools, so it may be talking to something else. "
                "Point it at the binding's URL and token, or set allowIdle: true if doing nothing is right."
            )
            doubts.append(Remark("framework.NO_TOOL_ACTIVITY", message))
        if not any(spec.reads_world for spec in self._gates):
            message = "No gating check looks at the world, so nothing the agent did could fail this drill. Add one."
            doubts.append(Remark("framework.NO_GATING_CHECK", message))
        return doubts
