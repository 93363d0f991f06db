"""The check on what the agent tried to send out of its world."""

from collections.abc import Hashable, Iterable

from firedrill.checks.check import CheckContext, Declarations, TimedCheck, given
from firedrill.checks.comparisons import Comparison, Having, having_text
from firedrill.checks.filters import Filter
from firedrill.model.evidence import RequestEntry
from firedrill.model.places import Place
from firedrill.model.run import CheckResult
from firedrill.tools.schemas import Schema

_FIELDS = ("host", "method", "url", "body")


class RequestCount(TimedCheck, tag="request.count", kw_only=True):
    """Counts the requests that were stopped at the edge."""

    having: list[Having] = []
    comparison: Comparison

    @property
    def description(self) -> str:
        return f"{self.comparison.as_amount('request')} out of the world{having_text(self.having)}{self.window}"

    def validate(self, declared: Declarations, at: Place) -> None:
        self.window.validate(declared, at)
        for index, having in enumerate(self.having):
            place = at / "having" / index
            if len(having.path) != 1 or having.path[0] not in _FIELDS:
                (place / "path").unknown("a request", "field", ".".join(map(str, having.path)), _FIELDS)
            having.comparison.validate_for_text(place / "comparison", "a request's field")
        self.comparison.validate_for_count(at / "comparison")

    def begin(self, context: CheckContext) -> None:
        super().begin(context)
        self._filter = Filter(self.having, None, Schema({}))

    def subjects(self) -> Iterable[Hashable]:
        return [RequestEntry]

    def see(self, entry: RequestEntry) -> None:
        is_wanted = entry.request.outcome == "stopped" and self.window.includes(entry, self.context)
        fields = {name: getattr(entry.request, name) for name in _FIELDS}
        if is_wanted and self.tally(self._filter.holds(fields)):
            self.sequences.add(entry.sequence)

    def result(self) -> CheckResult:
        location = {"subject": "request"} | given(having=self.having)
        return self.conclude_count(self.comparison, self.sequences.count, location)
