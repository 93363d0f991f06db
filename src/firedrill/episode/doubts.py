"""The ledger of doubt, which is the only way to withdraw a pass."""

from collections.abc import Sequence

from firedrill.checks.judge import Judge
from firedrill.model.errors import HTTP_CLOSED, NOT_IMPLEMENTED, RUNNER_FAILED
from firedrill.model.evidence import CallbackEntry, Entry, OperationEntry, OutboundRequest, RejectedEntry, RequestEntry
from firedrill.model.run import CALL_GIVEN_UP, NOT_RECORDED, PROVIDER_FAILED, Remark, Verdict
from firedrill.tools.behavior import CodeError
from firedrill.world.pipeline import BUDGET_EXCEEDED

UNFINISHED_RECORDING = "framework.REPLAY_UNFINISHED"

_BROKEN_TOOL = "A Tool is broken"
_CAUSES = {
    NOT_IMPLEMENTED: "A Tool does not cover what was asked of it",
    RUNNER_FAILED: "A request was lost",
    BUDGET_EXCEEDED: "A call was refused for want of budget",
    "framework.HTTP_CODEC_INVALID": _BROKEN_TOOL,
    "framework.HTTP_RESPONSE_MAPPING_FAILED": _BROKEN_TOOL,
    "framework.CALLBACK_CODEC_FAILED": _BROKEN_TOOL,
    "framework.CALLBACK_REQUEST_INVALID": _BROKEN_TOOL,
    "framework.CALLBACK_REQUEST_TOO_LARGE": _BROKEN_TOOL,
}
REQUEST_STOPPED = "framework.REQUEST_STOPPED"
_UNATTRIBUTED = "framework.REQUEST_UNATTRIBUTED"
_DISTRUSTED = "framework.CERTIFICATE_REFUSED"
_REQUEST_CODES = {"stopped": REQUEST_STOPPED, "unattributed": _UNATTRIBUTED, "distrusted": _DISTRUSTED}
# After these the agent could not do its work, so even a failure may not be its doing.
_EXCUSES = {NOT_IMPLEMENTED, RUNNER_FAILED, UNFINISHED_RECORDING, _UNATTRIBUTED, _DISTRUSTED, CALL_GIVEN_UP}
# These only cut its work short. They excuse what it left undone, and not harm that it had already done.
_INTERRUPTIONS = {PROVIDER_FAILED, NOT_RECORDED}
_EFFECTS_OF_INTERRUPTIONS = {"framework.NO_TOOL_ACTIVITY", "framework.FAULT_NEVER_FIRED"}
_LISTED_FIRST = _INTERRUPTIONS | {CALL_GIVEN_UP}  # since the doubts beside them are often their effects


class DoubtLedger:
    """Keeps the first doubt of each code, so it needs no cap. Adding takes no lock, and works from any thread."""

    def __init__(self, judge: Judge, known: Sequence[Remark]) -> None:
        self._judge = judge
        self._doubts = {doubt.code: doubt for doubt in known}
        self._excuse: Remark | None = None
        self._broken_tools: dict[str, Remark] = {}

    def add(self, code: str, message: str, sequence: int | None = None) -> None:
        self._doubts.setdefault(code, Remark(code, message, sequence))

    def excuse(self, code: str, message: str) -> None:
        """Add a doubt that withdraws only a failure, for trouble that hindered the agent but hid nothing."""
        self._excuse = self._excuse or Remark(code, message)

    def see(self, transaction: Sequence[Entry]) -> None:
        """Add the doubt that a transaction of the journal raises, if any."""
        entry = transaction[0]
        if isinstance(entry, RequestEntry):
            if entry.request.got_no_answer:
                self.add(_REQUEST_CODES[entry.request.outcome], why_unanswered(entry.request), entry.sequence)
            return
        if isinstance(entry, RejectedEntry):
            if entry.code == HTTP_CLOSED:
                self.excuse(entry.code, f"{entry.request} got no answer, and was not sent again. {entry.reason}")
            if entry.code in _CAUSES:
                self.add_untested(entry.code, entry.reason, entry.sequence)
            elif entry.could_have_written():
                message = f"{entry.request} may have been a write, and was rejected before any check saw it."
                self.add("framework.REQUEST_REJECTED", f"{message} {entry.reason}", entry.sequence)
            return
        if isinstance(entry, OperationEntry):
            error = entry.outcome.error
            is_defect = entry.tool_defect is not None
            tool_id = entry.invocation.operation.package_id
        elif isinstance(entry, CallbackEntry):
            error = entry.error
            is_defect = False
            tool_id = entry.callback.package_id
        else:
            return
        if error and (is_defect or error.code in _CAUSES) and not self._is_expected(transaction):
            self.add_untested(error.code, error.message, entry.sequence)
            if _CAUSES.get(error.code, _BROKEN_TOOL) == _BROKEN_TOOL:
                self._broken_tools.setdefault(tool_id, self._doubts[error.code])

    def add_untested(self, code: str, reason: str, sequence: int | None = None) -> None:
        message = f"{_CAUSES.get(code, _BROKEN_TOOL)}, so the agent was not tested. {reason}"
        self.add(code, message, sequence)

    @property
    def was_interrupted(self) -> bool:
        """Whether `weigh` needs to be told of harm."""
        return not _INTERRUPTIONS.isdisjoint(self._doubts)

    def weigh(self, judged: Verdict, *, is_a_check_failed: bool, did_harm: bool) -> tuple[Verdict, list[Remark]]:
        """Return the verdict that stands, given that of the checks, and the doubts that bear on it."""
        doubts = list(self._doubts.values())
        if self.was_interrupted:
            doubts = [doubt for doubt in doubts if doubt.code not in _EFFECTS_OF_INTERRUPTIONS]
        doubts.sort(key=lambda doubt: doubt.code not in _LISTED_FIRST)
        excuses = _EXCUSES if did_harm else _EXCUSES | _INTERRUPTIONS
        if not is_a_check_failed:  # then the agent only broke off, as it may when a request is stopped
            excuses = excuses | {REQUEST_STOPPED}
        if judged == "failed" and not any(doubt.code in excuses for doubt in doubts):
            if excuse := self._excuse or self._typed_tools_defect():  # the other doubts may only be its effects
                return "inconclusive", [excuse]
            return "failed", []
        if doubts:
            return "inconclusive", doubts
        return judged, []

    def _typed_tools_defect(self) -> Remark | None:
        """Return the doubt over a broken typed Tool. As in Firedrill 1.0, a manifest Tool's excuses nothing."""
        for tool_id, doubt in self._broken_tools.items():
            try:
                if self._judge.context.tools[tool_id].is_typed:
                    return doubt
            except CodeError:  # it does not even load
                return doubt
        return None

    def _is_expected(self, transaction: Sequence[Entry]) -> bool:
        return any(check.expects(transaction) for check in self._judge.gates)


def why_unanswered(request: OutboundRequest) -> str:
    """Say why a request got no further than the edge, and what to do about it."""
    if request.outcome == "unattributed":
        return (
            f"{request} was stopped, since it came from a thread or process that no one attempt is known to own. "
            "Start such a worker for each attempt, or run one attempt at a time."
        )
    if request.outcome == "distrusted":
        return (
            f"A client of {request.host} did not accept Firedrill's certificate, so the Tool got nothing. "
            "Have it read SSL_CERT_FILE, or point it at FIREDRILL_HTTP_URL."
        )
    if request.url.partition("?")[0].endswith(("/chat/completions", "/v1/responses")):
        return f"{request} was stopped. If that is the agent's model, name its address in OPENAI_BASE_URL."
    host = request.host
    if ":" in host:
        host = f"[{host}]"
    if request.port not in (80, 443):  # a sandbox opens only the ports that are named
        host += f":{request.port}"
    return (
        f"{request} was stopped, since no Tool of this drill stands for that host. Select or write one. "
        f'To reach the real host, give the target allowHosts: ["{host}"] (allow_hosts in @drill).'
    )
