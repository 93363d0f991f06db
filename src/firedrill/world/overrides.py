"""Choosing the override, if any, that answers a call."""

from collections import Counter
from collections.abc import Sequence

from firedrill.model.evidence import OverrideUse
from firedrill.model.scenario import Override, ReturnError, ReturnValue, ScopedOverride, When
from firedrill.model.values import JsonObject, equal


class Overrides:
    """Finds the override that answers a call, and counts the uses of each."""

    def __init__(self, rules: Sequence[ScopedOverride]) -> None:
        self.uses: Counter[str] = Counter()
        self._by_operation: dict[str, list[ScopedOverride]] = {}
        for scoped in reversed(rules):  # the last rule wins
            self._by_operation.setdefault(str(scoped.rule.operation), []).append(scoped)

    def spend(self, operation: str, actor_id: str, arguments: JsonObject) -> tuple[Override, OverrideUse] | None:
        for scoped in self._by_operation.get(operation, ()):
            rule = scoped.rule
            if (rule.times is None or self.uses[rule.id] < rule.times) and _applies(rule.when, actor_id, arguments):
                self.uses[rule.id] += 1
                outcome = rule.outcome
                use = OverrideUse(rule.id, scoped.scope, "original", self.uses[rule.id])
                if isinstance(outcome, ReturnValue | ReturnError):
                    use.outcome = "return" if isinstance(outcome, ReturnValue) else "error"
                return rule, use
        return None

    def reset(self, packages: set[str]) -> None:
        for rules in self._by_operation.values():
            for scoped in rules:
                if scoped.rule.operation.package_id in packages:
                    del self.uses[scoped.rule.id]


def _applies(when: When | None, actor_id: str, arguments: JsonObject) -> bool:
    if when is None:
        return True
    wanted = (when.arguments or {}).items()
    return when.actor_id in (None, actor_id) and all(k in arguments and equal(arguments[k], v) for k, v in wanted)
