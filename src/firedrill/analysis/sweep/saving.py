"""A failing cell, as an ordinary drill beside the one that was swept."""

from pathlib import Path

from msgspec.structs import replace

from firedrill.analysis.base import numbered
from firedrill.analysis.sweep.grid import Cell
from firedrill.analysis.writing import short_form, yaml_text
from firedrill.model.text import shortened
from firedrill.model.values import JsonObject
from firedrill.reports.files import replace_file
from firedrill.source.build import Build
from firedrill.source.drill import Drill
from firedrill.source.reading.reader import Reader


class Saver:
    """A build keeps no inline rows in a drill, so they are read from its file: at once, before anyone can edit it."""

    def __init__(self, build: Build, drill: Drill, seed: int) -> None:
        name, reader = build.source("drill", drill.id).source_path, Reader(build.root)
        if (file := reader.value(name)) is None:
            raise reader.log.failure()
        self._build, self._drill, self._folder = build, drill, (build.root / name).parent
        self._inline: JsonObject = {key: file.spec[key] for key in ("inlineScenario",) if key in file.spec}
        self._note = "" if str(seed) == build.seed else f" It failed with --seed {seed}."

    def save(self, cell: Cell) -> None:
        """Never over another drill. Saving the same cell again changes nothing."""
        stem = f"{self._drill.id}-{cell.failure.rpartition('.')[2]}"[:76].rstrip("-_") + f"-call-{cell.call}"
        for drill_id in numbered(stem):
            path, text = self._folder / f"{drill_id}.drill.yaml", self._text(drill_id, cell).encode()
            if not (path.exists() or drill_id in self._build.drills):
                replace_file(path, text)
            if _holds(path, text):
                cell.saved_drill_id, cell.saved_path = drill_id, str(path)
                return

    def _text(self, drill_id: str, cell: Cell) -> str:
        fault, drill = cell.fault, self._drill
        title = shortened(f"{drill.title or drill.id} ({cell.failure} on {fault.operation})", 200)
        saved = short_form(replace(drill, id=drill_id, title=title, faults=[*drill.faults, fault]))
        document = {"schemaVersion": 1} | saved | self._inline
        return f"# {drill.id}, with a fault that `firedrill sweep` found.{self._note}\n{yaml_text(document)}"


def _holds(path: Path, text: bytes) -> bool:
    return path.is_file() and path.read_bytes() == text
