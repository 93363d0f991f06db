"""Mask the values and the steps that a page shows."""

from collections.abc import Sequence
from typing import TypeVar

from firedrill.model.evidence import Entry
from firedrill.model.redaction import Redactor, declared_names
from firedrill.reports.attempt.steps import Step, StepIndex
from firedrill.source.build import Build

T = TypeVar("T")

RECENT_STEPS = 50


def masked(value: T, build: Build | None) -> T:
    """Mask a value by field name, as a report is masked."""
    manifests = [*build.manifests.values()] if build else []
    return Redactor(declared_names(manifests)).redact(value)


def recent_activity(entries: Sequence[Entry], build: Build) -> list[Step]:
    """Describe the last steps of a journal that is still growing."""
    timeline = StepIndex(entries)
    return masked_steps(timeline, range(len(timeline))[-RECENT_STEPS:], build)


def masked_steps(timeline: StepIndex, positions: range, build: Build | None) -> list[Step]:
    groups = masked([timeline.groups[position] for position in positions], build)
    return timeline.described(zip(positions, groups, strict=True))
