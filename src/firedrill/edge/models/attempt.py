"""What an attempt keeps between its model calls. Nothing more is imported until it makes one."""

import time
from collections.abc import Callable, Container, Sequence
from functools import cache, cached_property
from threading import RLock
from typing import TYPE_CHECKING

from firedrill.model.evidence import Entry, FaultEntry, OperationEntry
from firedrill.model.replies import ModelPlan, RecordedReplies
from firedrill.model.scenario import ActiveFault
from firedrill.model.secrets import Secrets
from firedrill.model.signal import AbortSignal

if TYPE_CHECKING:
    from firedrill.edge.models.faults import ModelFaults
    from firedrill.edge.models.recorder import Recorder
    from firedrill.edge.models.replay import Replayer
    from firedrill.edge.models.requests import Conversations


class AttemptModels:
    """Holds an attempt's conversations, recording and model faults, for all its edges. Use them under `lock`.

    `ignored` are the patterns of what may differ from a recorded request. An id in `given_text` or `written_ids`
    may not.
    """

    def __init__(
        self,
        plan: ModelPlan,
        faults: Sequence[ActiveFault],
        ignored: Sequence[str],
        secrets: Secrets,
        given_text: Callable[[], bytes],
        written_ids: Callable[[], Container[str]],
        cancel: AbortSignal,
    ) -> None:
        self.plan = plan
        self.cancel = cancel
        self.lock = RLock()
        self.began_at = time.monotonic()
        self.tool_calls = 0
        may_be_an_agent = plan.replies is not None and plan.replies.tool_calls > 0
        self.is_replaying = plan.mode == "replay" or (plan.mode == "auto" and not may_be_an_agent)
        self.must_read = bool(faults) or plan.was_asked_for
        self._faults = faults
        self._ignored = ignored
        self._secrets = secrets
        self._given_text = given_text
        self._written_ids = written_ids

    @cached_property
    def conversations(self) -> "Conversations":
        from firedrill.edge.models.requests import Conversations

        return Conversations(self._secrets)

    @cached_property
    def faults(self) -> "ModelFaults":
        from firedrill.edge.models.faults import ModelFaults

        return ModelFaults(self._faults)

    @cached_property
    def recorder(self) -> "Recorder":
        from firedrill.edge.models.recorder import Recorder

        return Recorder()

    @cached_property
    def replayer(self) -> "Replayer":
        from firedrill.edge.models.replay import Replayer

        return Replayer(self.plan.replies, self._ignored, cache(self._given_text), self._written_ids)

    def recording(self) -> RecordedReplies | None:
        """Return the replies to save, if the attempt was to record and has any."""
        with self.lock:
            if "recorder" not in vars(self):
                return None
            return self.recorder.replies(self._secrets, self.tool_calls)

    def see(self, transaction: Sequence[Entry]) -> None:
        """Count the calls of Tools, and go live if a fault has fired until which replies were to be replayed."""
        for entry in transaction:
            self.tool_calls += isinstance(entry, OperationEntry)
            if isinstance(entry, FaultEntry):
                self.note_fault(entry.package_id, entry.fault_id)

    def note_fault(self, package_id: str, fault_id: str) -> None:
        if any((fault.package_id, fault.fault_id) == (package_id, fault_id) for fault in self.plan.until):
            self.is_replaying = False
