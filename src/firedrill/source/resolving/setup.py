"""A run's setup: changes to one drill that the SDK's caller gives as a value, not as a file."""

from msgspec.structs import replace

from firedrill.model.places import Document, Log, Place, require_unique
from firedrill.model.scenario import Layer, Scope
from firedrill.model.values import JsonObject, NotJsonError, canonical, copy, value_hash
from firedrill.source.reading.files import Setup, SetupBindings, SetupTools, TargetFile
from firedrill.source.reading.shapes import convert
from firedrill.source.resolving.starts import Layering, Situation
from firedrill.source.resolving.tool_loader import ToolLoader
from firedrill.source.rules.targets import check_aliases


class RunSetup:
    def __init__(self, drill_id: str, value: JsonObject, log: Log) -> None:
        self.drill_id = drill_id
        self._at = Place(Document(log, "setup"))
        self._value = self._canonical(value)
        spec = None if self._value is None else convert(copy(self._value), Setup, self._at)
        self._layer = (spec and spec.scenario) or Layer()
        self._tools = (spec and spec.tools) or SetupTools()
        self._aliases = ((spec and spec.bindings) or SetupBindings()).environment
        if spec and not log.errors and (self._layer, self._tools, self._aliases) == (Layer(), SetupTools(), {}):
            self._at.error(
                "it changes nothing", "Give it a scenario, tools or bindings, or leave it out.", code="FD1202"
            )

    def _canonical(self, value: JsonObject) -> JsonObject | None:
        try:
            result: JsonObject = canonical(value)
        except NotJsonError as error:
            self._at.error(str(error))
            return None
        return result

    def record(self) -> JsonObject:
        return {
            "schemaVersion": 1,
            "drillId": self.drill_id,
            "setup": self._value,
            "setupHash": value_hash(self._value),
        }

    def change_tools(self, loader: ToolLoader, selected: list[str]) -> None:
        at, overrides = self._at / "tools", self._tools.behavior_overrides
        require_unique(at / "packages", self._tools.packages, "package", seen=set(selected))
        require_unique(at / "behaviorOverrides", [override.package_id for override in overrides], "Tool", "packageId")
        for index, name in enumerate(self._tools.packages):
            if name not in selected:
                loader.add_package(name, at / "packages" / index)
        for index, override in enumerate(overrides):
            loader.replace_code(override, at / "behaviorOverrides" / index)

    def change_start(self, layering: Layering, situation: Situation) -> Situation:
        if self._layer == Layer():
            return situation
        return layering.lay(situation, self._layer, Scope("run", drill_id=self.drill_id), self._at / "scenario")

    def change_target(self, file: TargetFile) -> None:
        check_aliases(self._aliases, file.target, self._at / "bindings" / "environment")
        file.target = replace(file.target, binding_environment=file.target.binding_environment | self._aliases)
