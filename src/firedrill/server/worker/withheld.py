"""A runner keeps its secrets from the server. Where a local run would have acted on one, a pass proves nothing."""

from firedrill.checks.reply import ReplyText
from firedrill.model.evidence import Entry, OperationEntry
from firedrill.model.run import Remark, Run
from firedrill.model.secrets import MASK
from firedrill.model.values import encode
from firedrill.server.messages import WorldCall
from firedrill.source.drill import Drill


class Withheld:
    def __init__(self, drill: Drill) -> None:
        checks = [*drill.assertions, *drill.full_timeline().invariants]
        self._reads_replies = bool(drill.user) or any(isinstance(check, ReplyText) and check.gate for check in checks)
        self._doubt: Remark | None = None

    def note_call(self, call: WorldCall, entries: list[Entry]) -> None:
        """A header counts only if its route passed it on to the Tool."""
        for entry in entries if call.masked else ():
            if isinstance(entry, OperationEntry) and (
                call.masked == "content" or MASK.encode() in encode(entry.invocation)
            ):
                self._note("a call, so the Tool did not get what the agent sent", entry.sequence)

    def note_reply(self, masked: bool) -> None:
        if masked and self._reads_replies:
            self._note("the agent's reply, so the drill did not read what the agent said")

    def doubting(self, run: Run) -> Run:
        if run.verdict == "passed" and self._doubt:
            run.verdict, run.doubts = "inconclusive", [self._doubt]
        return run

    def _note(self, where: str, sequence: int | None = None) -> None:
        message = f"The runner masked a secret in {where}. Stop the agent from repeating it."
        self._doubt = self._doubt or Remark("control.SECRET_WITHHELD", message, sequence)
