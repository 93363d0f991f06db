"""Feeding a drill's checks from the journal."""

from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from firedrill.checks.check import Check, Scene
from firedrill.model import evidence as e


class Judge:
    """Holds one attempt's checks, and shows each the entries that it subscribes to."""

    def __init__(self, scene: Scene, invariants: Sequence[Check], assertions: Sequence[Check]) -> None:
        self.scene = scene
        repeated = replace(scene, repeated=True)
        self.invariants = [check.for_attempt(repeated) for check in invariants]
        self.assertions = [check.for_attempt(scene) for check in assertions]
        self.gates = [check for check in (*invariants, *assertions) if check.gate]
        self._watchers: dict[Hashable, list[Check]] = {}
        for check in (*self.invariants, *self.assertions):
            for subject in check.subjects():
                self._watchers.setdefault(subject, []).append(check)
        self.contacts = 0  # calls and listings: proof that the agent reached this world

    def see(self, transaction: Sequence[e.Entry]) -> None:
        watchers = self._watchers
        for entry in transaction:
            for check in watchers.get(entry.subject(), ()):
                check.see(entry)
            for check in watchers.get(type(entry), ()):
                check.see(entry)
        self.contacts += transaction[0].shows_contact

    def accepts(self, subject: Hashable) -> bool:
        """Return whether some check is about this subject, and holds."""
        return any(check.result().status == "passed" for check in self._watchers.get(subject, ()))
