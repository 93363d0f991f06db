"""An audit's result lists the wrong behaviours that each drill lets through, and the checks that would stop them."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from textwrap import dedent, indent

from firedrill.analysis.audit.mutations import Kind
from firedrill.analysis.base import Analysis
from firedrill.analysis.writing import yaml_text
from firedrill.model.record import Judged, Record, shown
from firedrill.model.run import Verdict
from firedrill.model.text import counted
from firedrill.model.values import JsonObject, brief
from firedrill.source.reading.reader import Reader

MAX_PRINTED = 12

_LAST_DASH = re.compile(r"^ *-(\s|#.*\n)+\Z", re.MULTILINE)  # that begins the item which follows


class Survivor(Record, kw_only=True):
    """Describes a wrong behaviour that a drill still passes."""

    kind: Kind
    description: str
    call: str | None = None
    effects: list[str] = shown([])  # how its world differs from that of the run that passed
    check: JsonObject | None = None  # seen to pass on that run and to fail on this one
    yaml: str | None = None
    python: str | None = None  # the asserts that were seen to, for a drill that is written in Python
    advice: str | None = None  # where there is no such check


class ListStyle(Record):
    """Says how a drill's file lays out its assertions, or a Python drill's function its statements."""

    indent: str
    bracketed: bool  # as in JSON, or a YAML flow sequence
    function: str | None = None

    @classmethod
    def of(cls, root: Path, source_path: str) -> "ListStyle":
        file = Reader(root).value(source_path)
        extent = None
        if file:
            extent = file.at.document.extent(("assertions", 0), key=False)
        if file is None or extent is None:  # it has changed or gone since the build
            return cls("  ", source_path.lower().endswith(".json"))
        before = file.at.document.text[: extent[0]]
        dash = _LAST_DASH.search(before)
        line = dash[0] if dash else before.rpartition("\n")[2]
        return cls(line.removesuffix(line.lstrip()), bracketed=dash is None)

    def format(self, items: list[JsonObject]) -> str:
        if self.bracketed:
            return ",\n".join(self.indent + brief(item, sys.maxsize) for item in items)
        return indent(dedent(yaml_text(items)), self.indent).rstrip("\n")


class DrillAudit(Judged, kw_only=True):
    """Reports how many wrong behaviours one drill caught, and which survived."""

    drill_id: str
    source_path: str
    list_style: ListStyle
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
        """Return the suggestions in the syntax and indentation of the drill's own file."""
        if self.list_style.function is None:
            return self.list_style.format(self.suggestions)
        texts = {one.check["id"]: one.python for one in self.survivors if one.check}
        return indent("\n".join(f"# {id}\n{text}" for id, text in texts.items()), self.list_style.indent)

    @property
    def where_to_paste(self) -> str:
        return f"Add to {self.list_style.function or 'the assertions'} in {self.source_path}"

    @property
    def tally(self) -> str:
        return f"{self.caught:,} of {counted(self.caught + len(self.survivors), 'wrong behaviour')} caught"

    def lines(self) -> Iterator[str]:
        yield f"{self.verdict.upper()}  {self.drill_id}  ({self.tally})"
        for one in self.survivors[:MAX_PRINTED]:
            call = f"  {one.call}" if one.call else ""
            yield f"  Still passes: {one.description}{call}"
            yield from (f"    {effect}" for effect in one.effects)
            if one.check:
                yield f"    The check {one.check['id']}, below, would catch it."
            else:
                yield f"    {one.advice}"
        if len(self.survivors) > MAX_PRINTED:
            yield f"  … and {len(self.survivors) - MAX_PRINTED:,} more in the report"
        yield from (f"  Note: {note}" for note in self.notes)
        if self.suggestions:
            yield f"  {self.where_to_paste}:\n\n{self.to_paste}\n"


class AuditResult(Analysis, kw_only=True):
    """Reports an audit of one or more drills."""

    build_hash: str
    attempts: int
    drills: list[DrillAudit]

    @property
    def idle_passes(self) -> list[str]:
        """List the drills that an agent passes by doing nothing."""
        return [drill.drill_id for drill in self.drills if drill.idle_passes]

    def lines(self) -> list[str]:
        drills = sorted(self.drills, key=lambda drill: ("passed", "inconclusive", "failed").index(drill.verdict))
        idle = []
        if self.idle_passes:
            idle = [f"\nDoing nothing passes {', '.join(self.idle_passes)}"]
        return [line for drill in drills for line in drill.lines()] + idle
