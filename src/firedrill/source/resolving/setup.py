"""A run's setup: changes to one drill that the SDK's caller gives as a value, not as a file."""

from msgspec.structs import replace

from firedrill.model.places import DiagnosticLog, Document, Place, require_unique
from firedrill.model.scenario import Layer, Scope
from firedrill.model.values import JsonObject, NotJsonError, canonical, copy, value_hash
from firedrill.source.reading.files import Setup, SetupTools, TargetFile
from firedrill.source.reading.shapes import convert
from firedrill.source.resolving.starts import ResolvedStart, StartResolver
from firedrill.source.resolving.tool_loader import ToolLoader
from firedrill.source.rules.targets import check_aliases


class RunSetup:
    """Reads the `setup` that one run adds to a drill."""

    def __init__(self, drill_id: str, value: JsonObject, log: DiagnosticLog) -> None:
        self.drill_id = drill_id
        self._at = Place(Document(log, "setup"))
        try:
            self._value = canonical(value)
        except NotJsonError as error:
            self._at.error(str(error))
            self._value = {}
        spec = convert(copy(self._value), Setup, self._at) or Setup()
        self._layer = spec.scenario or Layer()
        self._tools = spec.tools or SetupTools()
        self._aliases = spec.bindings.environment if spec.bindings else {}
        if not log.errors and (self._layer, self._tools, self._aliases) == (Layer(), SetupTools(), {}):
            remedy = "Give it a scenario, tools or bindings, or leave it out."
            self._at.error("it changes nothing", remedy, code="FD1202")

    def record(self) -> JsonObject:
        return {
            "schemaVersion": 1,
            "drillId": self.drill_id,
            "setup": self._value,
            "setupHash": value_hash(self._value),
        }

    def change_tools(self, loader: ToolLoader, selected: list[str]) -> None:
        at = self._at / "tools"
        overrides = self._tools.behavior_overrides
        require_unique(at / "packages", self._tools.packages, "package", seen=set(selected))
        require_unique(at / "behaviorOverrides", [override.package_id for override in overrides], "Tool", "packageId")
        for index, name in enumerate(self._tools.packages):
            if name not in selected:
                loader.add_package(name, at / "packages" / index)
        for index, override in enumerate(overrides):
            loader.replace_code(override, at / "behaviorOverrides" / index)

    def change_start(self, resolver: StartResolver, resolved: ResolvedStart) -> ResolvedStart:
        if self._layer == Layer():
            return resolved
        return resolver.lay(resolved, self._layer, Scope("run", drill_id=self.drill_id), self._at / "scenario")

    def change_target(self, file: TargetFile) -> None:
        check_aliases(self._aliases, file.target, self._at / "bindings" / "environment")
        file.target = replace(file.target, binding_environment=file.target.binding_environment | self._aliases)
