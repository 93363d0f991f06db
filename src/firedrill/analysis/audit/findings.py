"""An audit's result lists the wrong behaviours that each drill lets through, and the checks that would stop them."""

from collections.abc import Iterator

import msgspec

from firedrill.analysis.audit.mutations import Kind
from firedrill.analysis.base import Analysis
from firedrill.analysis.writing import yaml_text
from firedrill.model.record import Record, shown
from firedrill.model.run import Verdict
from firedrill.model.text import counted
from firedrill.model.values import JsonObject, encode

MAX_PRINTED = 12


class Survivor(Record, kw_only=True):
    kind: Kind
    description: str
    call: str | None = None
    effects: list[str] = shown([])  # how its world differs from that of the run that passed
    check: JsonObject | None = None  # seen to pass on that run and to fail on this one
    yaml: str | None = None
    advice: str | None = None  # where there is no such check


class DrillAudit(Record, kw_only=True):
    drill_id: str
    source_path: str
    verdict: Verdict
    run_id: str | None = None  # of the passing run that was varied
    idle_passes: bool
    caught: int
    harmless: int
    survivors: list[Survivor]
    notes: list[str] = shown([])

    @property
    def suggestions(self) -> list[JsonObject]:
        return list({one.check["id"]: one.check for one in self.survivors if one.check}.values())

    @property
    def to_paste(self) -> str:
        """Return the suggestions in the syntax of the drill's own file."""
        if self.source_path.lower().endswith(".json"):
            return ",\n".join(f"    {msgspec.json.format(encode(one), indent=0).decode()}" for one in self.suggestions)
        return yaml_text(self.suggestions).rstrip("\n")

    @property
    def tally(self) -> str:
        return f"{self.caught:,} of {counted(self.caught + len(self.survivors), 'wrong behaviour')} caught"

    def lines(self) -> Iterator[str]:
        yield f"{self.verdict.upper()}  {self.drill_id}  ({self.tally})"
        for one in self.survivors[:MAX_PRINTED]:
            yield f"  Still passes: {one.description}" + (f"  {one.call}" if one.call else "")
            yield from (f"    {effect}" for effect in one.effects)
            yield f"    The check {one.check['id']}, below, would catch it." if one.check else f"    {one.advice}"
        if len(self.survivors) > MAX_PRINTED:
            yield f"  … and {len(self.survivors) - MAX_PRINTED:,} more in the report"
        yield from (f"  Note: {note}" for note in self.notes)
        if self.suggestions:
            yield f"  Add to the assertions in {self.source_path}:\n\n{self.to_paste}\n"


class AuditResult(Analysis, kw_only=True):
    build_hash: str
    attempts: int
    drills: list[DrillAudit]

    @property
    def idle_passes(self) -> list[str]:
        """List the drills that an agent passes by doing nothing."""
        return [drill.drill_id for drill in self.drills if drill.idle_passes]

    def lines(self) -> list[str]:
        drills = sorted(self.drills, key=lambda drill: ("passed", "inconclusive", "failed").index(drill.verdict))
        idle = [f"\nDoing nothing passes {', '.join(self.idle_passes)}"] if self.idle_passes else []
        return [line for drill in drills for line in drill.lines()] + idle
