"""The kind of check that is a Python function."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Annotated, TypeAlias

from msgspec import Meta

from firedrill.checks.check import Check, CheckContext, Declarations, FirstAndLast, given
from firedrill.model.names import Positive
from firedrill.model.places import Place
from firedrill.model.run import CheckResult, Diff, worst
from firedrill.model.text import shortened
from firedrill.model.values import JsonObject

if TYPE_CHECKING:
    from firedrill.checks.python.evaluation import Evaluation, Finding

MAX_ROWS = 20

Reference: TypeAlias = Annotated[
    str, Meta(pattern=r"^[^:\n]+:\w+(\.\w+)*$(?!\n)", description="a module and a function, such as rules:no_leak")
]
Name: TypeAlias = Annotated[
    str, Meta(pattern=r"^[\w.-]*$(?!\n)", max_length=200, description="a name, such as no-leak")
]


class PythonCheck(Check, tag="python", kw_only=True):
    """Calls a function with the world. Each `assert` that runs is a result of its own.

    The module of `function` is looked for beside the file, and then in each folder up to the source folder.
    `arguments` are its keywords. A drill's own check also gets `case`, if it takes one.
    """

    reads_replies = True
    headings = ("Source", "Values")

    id: Name = ""  # the function's name, unless given
    function: Reference
    arguments: JsonObject = {}
    timeout_ms: Positive = 30_000

    def __post_init__(self) -> None:
        self.id = self.id or self.function.rpartition(":")[2]

    @property
    def description(self) -> str:
        return f"the asserts of {self.function} to hold"

    def validate(self, declared: Declarations, at: Place) -> None:
        if declared.functions:
            self.function = declared.functions.pin(self.function, at / "function") or self.function

    def begin(self, context: CheckContext) -> None:
        super().begin(context)
        self._last: Evaluation | None = None
        self._results: list[CheckResult] = []

    @property
    def hung(self) -> bool:
        return self._last is not None and self._last.hung

    @property
    def limits_changes(self) -> bool:
        return self._last is not None and self._last.reads.changes

    @property
    def has_read_replies(self) -> bool:
        return self._last is not None and self._last.reads.replies

    def watched(self) -> Iterable[Hashable]:
        if self._last and not self.hung:
            return self._last.reads.subjects
        return ()

    def results(self) -> list[CheckResult]:
        return self._evaluated(explains_pass=True)

    def results_unless_passed(self) -> list[CheckResult]:
        return self._evaluated(explains_pass=False)

    def _evaluated(self, *, explains_pass: bool) -> list[CheckResult]:
        from firedrill.checks.python.evaluation import Evaluation

        if not self.hung:  # it would only hang again
            self._last = Evaluation(self.function, self.arguments, self.context, explains_pass=explains_pass)
            self._results = self._named(self._last.run(self.timeout_ms))
        return self._results

    def every_result(self) -> tuple[list[CheckResult], bool]:
        from firedrill.checks.python.evaluation import ExhaustiveEvaluation

        if self.hung:
            return [], False
        evaluation = ExhaustiveEvaluation(self.function, self.arguments, self.context, explains_pass=True)
        return self._named(evaluation.run(self.timeout_ms)), evaluation.reached_end

    def result(self) -> CheckResult:
        results = self.results()
        verdict = worst(result.status for result in results)
        return next(result for result in results if result.status == verdict)

    def _named(self, findings: "list[Finding]") -> list[CheckResult]:
        """Give each finding an id. Of two on one line, such as a pass and then an error, the later stands."""
        own_file = self.function.rpartition(":")[0]
        by_id = {}
        for finding in findings:
            place = [] if finding.file == own_file else [finding.file.rpartition("/")[2]]
            by_id[":".join(filter(None, [self.id, *place, str(finding.line or "")]))] = finding
        return [self._result(id, finding) for id, finding in by_id.items()]

    def _result(self, id: str, finding: "Finding") -> CheckResult:
        writes = self.context.journal.writes()
        sources = dict.fromkeys(finding.sources)
        rows = [source for source in sources if isinstance(source, tuple)]
        written = [row for row in rows if row[2] in writes.get(row[:2], ())]
        behind = [source for source in sources if isinstance(source, int)]
        behind += [write.sequence for row in written for write in writes[row[:2]][row[2]]]
        sequences: FirstAndLast[int] = FirstAndLast(10)
        for sequence in sorted(behind):
            sequences.add(sequence)
        linked = list(dict.fromkeys([*written, *rows[:MAX_ROWS]]))[:MAX_ROWS]
        places = [{"packageId": package_id, "namespace": table, "rowId": id} for package_id, table, id in linked]
        location = {"subject": "python", "function": self.function}
        return CheckResult(
            assertion_id=id,
            kind=self.kind,
            status=finding.status,
            gate=self.gate,
            message=shortened(finding.message, 4000),
            expected=finding.source or self.description,
            actual=finding.details,
            location=location | given(file=finding.file or None, line=finding.line, rows=places),
            diff=Diff("assert", finding.status == "passed", {"times": finding.times}),
            evidence_sequences=sequences.items(),
        )

    @staticmethod
    def expected_text(result: CheckResult) -> str:
        place = result.location
        if "line" in place:
            return f"# {place['file']}:{place['line']}\n{result.expected}"
        return str(result.expected)

    @staticmethod
    def actual_text(result: CheckResult) -> str:
        return "\n".join(result.actual) or result.message

    @staticmethod
    def explanation(result: CheckResult) -> list[str]:
        place = result.location
        if "line" not in place or result.actual[:1] == ["Traceback (most recent call last):"]:
            return list(result.actual)
        is_in_message = result.expected.removeprefix("assert ") in result.message
        source = "" if is_in_message else f": {result.expected}"
        return [*result.actual, f"at {place['file']}:{place['line']}{source}"]

    @staticmethod
    def locations(result: CheckResult) -> list[JsonObject]:
        return list(result.location.get("rows", ()))
