"""The world of an attempt that has ended, as its result gives it."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeVar

from firedrill.checks.check import CheckContext
from firedrill.checks.python.values import ToolTypes
from firedrill.checks.python.view import Member, Reads, WorldView
from firedrill.model.errors import UsageError
from firedrill.model.evidence import StateEntry
from firedrill.model.secrets import MASK, has_mask

T = TypeVar("T")


class RetainedView(WorldView):
    """Refuses to read what had a secret masked before it was saved, as an assert on a leak would then pass."""

    def __init__(self, context: CheckContext) -> None:
        super().__init__(context, ToolTypes(), Reads())

    @property
    def replies(self) -> list[str]:
        return _unmasked(super().replies, "A reply")

    def _writes(self, table: Member, *id: str) -> Mapping[str, list[StateEntry]]:
        writes = super()._writes(table, *id)
        _unmasked([writes[key][-1] for key in id or writes if key in writes], f"A row of {table.schema.name}")
        return writes

    def _about(self, subject: Hashable) -> list[Any]:
        return _unmasked(super()._about(subject), "One of these calls or events")


def _unmasked(value: T, what: str) -> T:
    if has_mask(value):
        raise UsageError(
            f"{what} holds {MASK}, which is how a secret is saved, so an assert here could miss a leak. "
            "Make the assert in the drill, which sees the real value, or read the masked one in `evidence`."
        )
    return value
