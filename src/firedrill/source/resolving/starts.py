"""Resolves how a world starts: each layer is validated and laid over the ones below it."""

from typing import TYPE_CHECKING

from msgspec import Struct

from firedrill.checks.fields import check_subset
from firedrill.model.names import OperationRef
from firedrill.model.places import Place, require_unique
from firedrill.model.replies import MODEL_FAULTS, model_faults
from firedrill.model.scenario import (
    ActiveFault,
    Actor,
    InitialEvent,
    Layer,
    Override,
    ReturnError,
    ReturnValue,
    Scope,
    ScopedOverride,
    Start,
)
from firedrill.source.reading.reader import Reader
from firedrill.source.resolving.seeding import RowLoader
from firedrill.source.rows import Page, Tables
from firedrill.tools.catalog import Catalog, arguments_of, output_of, require_declared

if TYPE_CHECKING:
    from firedrill.source.resolving.stores import StoreLoader


class ResolvedStart(Struct, eq=False):
    """A start with its rows."""

    start: Start
    tables: Tables
    owner: str  # for messages
    is_known: bool = True  # False if a layer of it could not be read

    @classmethod
    def empty(cls, *, is_known: bool = True) -> "ResolvedStart":
        tables = Tables({})
        start = Start(
            baseline_hash=tables.hash, virtual_time_us=0, actors=[], faults=[], initial_events=[], overrides=[]
        )
        return cls(start, tables, "the world", is_known)

    def extend(self, catalog: Catalog, at: Place) -> Catalog:
        """Return a catalog with the tables of its workspace and its database too, for validating checks."""
        if not self.start.stores:
            return catalog
        from firedrill.stores.contracts import catalog_with

        return catalog_with(catalog, self.start.stores, at)

    def require_actor(self, id: str, at: Place) -> None:
        if self.is_known and id not in self.start.actor_ids:
            at.unknown(self.owner, "actor", id, self.start.actor_ids)


class StartResolver:
    """Works out where an attempt starts, by laying each scenario over the one below it."""

    def __init__(self, reader: Reader, catalog: Catalog) -> None:
        self.store_contents: dict[str, Page] = {}  # by hash
        self._reader = reader
        self._catalog = catalog
        self._store_loader: StoreLoader | None = None
        self._row_loader = RowLoader(reader, catalog)

    def lay(
        self, below: ResolvedStart, layer: Layer, scope: Scope, at: Place, owner: str | None = None
    ) -> ResolvedStart:
        lower = below.start
        tables = self._row_loader.lay(below.tables, layer, at)
        stores = lower.stores
        if layer.workspace or layer.database:
            stores, tables = self._stores().lay(stores, tables, layer, at)
        actors = {actor.id: actor for actor in lower.actors + self._actors(layer, scope, at / "actors")}
        replaced = {rule.id for rule in layer.tool_overrides}
        inherited = [override for override in lower.overrides if override.rule.id not in replaced]
        virtual_time_us = lower.virtual_time_us if layer.virtual_time_us is None else layer.virtual_time_us
        scenario_id = None if scope.kind == "run" else scope.scenario_id or lower.scenario_id
        start = Start(
            baseline_hash=tables.hash,
            virtual_time_us=virtual_time_us,
            actors=list(actors.values()),
            faults=list({_fault_name(fault): fault for fault in lower.faults + layer.faults}.values()),
            initial_events=lower.initial_events + layer.initial_events,
            overrides=inherited + [ScopedOverride(rule, scope) for rule in layer.tool_overrides],
            scenario_id=scenario_id,
            stores=stores,
        )
        resolved = ResolvedStart(start, tables, owner or below.owner, below.is_known)
        self._check_faults(layer.faults, scope, at / "faults")
        self._check_events(layer, lower, resolved, at)
        self._check_overrides(layer.tool_overrides, resolved, at / "toolOverrides")
        return resolved

    def _stores(self) -> "StoreLoader":
        from firedrill.source.resolving.stores import StoreLoader

        self._store_loader = self._store_loader or StoreLoader(self._reader, self._catalog, self.store_contents)
        return self._store_loader

    def _actors(self, layer: Layer, scope: Scope, at: Place) -> list[Actor]:
        if scope.kind != "scenario":  # there, the last of a repeated actor wins
            require_unique(at, [actor.id for actor in layer.actors], "actor", "id")
        for index, actor in enumerate(layer.actors):
            if actor.description is not None and not actor.description.strip():
                (at / index / "description").error("description must not be blank")
            require_unique(at / index / "grants", [str(grant) for grant in actor.grants], "grant")
            actor.grants = self._expanded(actor.grants, at / index / "grants")
            if actor.offered:
                actor.offered = self._expanded(actor.offered, at / index / "offered")
        return layer.actors

    def _expanded(self, patterns: list[OperationRef], at: Place) -> list[OperationRef]:
        found = [self._catalog.operations(pattern, at / index) for index, pattern in enumerate(patterns)]
        return list({str(ref): ref for refs in found for ref in refs}.values())

    def _check_faults(self, faults: list[ActiveFault], scope: Scope, at: Place) -> None:
        first: dict[str, ActiveFault] = {}
        for index, fault in enumerate(faults):
            earlier = first.setdefault(_fault_name(fault), fault)
            if earlier is not fault and (earlier != fault or scope.kind in ("drill", "run")):
                remedy = "Switch it on once; onCall and times choose the calls that it hits."
                (at / index).error(f"the fault {_fault_name(fault)} is repeated", remedy, code="FD1202")
            if fault.operation or fault.timing or fault.error:
                self._check_made_up_fault(fault, at / index)
            elif model_faults([fault], self._catalog.found):
                if fault.fault_id not in MODEL_FAULTS:
                    (at / index / "faultId").unknown("the model", "fault", fault.fault_id, MODEL_FAULTS)
            else:
                self._catalog.require_fault(fault.package_id, fault.fault_id, at / index)

    def _check_made_up_fault(self, fault: ActiveFault, at: Place) -> None:
        if not (fault.operation and fault.timing):
            at.error('a fault that no Tool declares needs both "operation" and "timing"')
        elif fault.operation.package_id != fault.package_id:
            (at / "packageId").error(f"packageId differs from the operation's, {fault.operation.package_id}")
        elif self._catalog.operation(fault.operation, at / "operation"):
            declared = self._catalog.found[fault.package_id].spec.contract.manifest.faults
            if any(other.id == fault.fault_id for other in declared):
                remedy = "Give this one another faultId, or leave out operation and timing to switch that one on."
                (at / "faultId").error(f"the Tool already declares {_fault_name(fault)}", remedy, code="FD1202")

    def _check_events(self, layer: Layer, lower: Start, resolved: ResolvedStart, at: Place) -> None:
        for index, event in enumerate(layer.initial_events):
            place = at / "initialEvents" / index
            resolved.require_actor(event.actor_id, place / "actorId")
            _require_not_past(event, resolved.start, place / "atUs")
            if payloads := self._catalog.payloads(event.event, place / "event"):
                payloads.require(event.payload, place / "payload")
        if layer.virtual_time_us is not None:
            for event in lower.initial_events:
                _require_not_past(event, resolved.start, at / "virtualTimeUs")

    def _check_overrides(self, overrides: list[Override], resolved: ResolvedStart, at: Place) -> None:
        require_unique(at, [rule.id for rule in overrides], "override id", "id")
        for index, rule in enumerate(overrides):
            place = at / index
            if rule.when and rule.when.actor_id:
                resolved.require_actor(rule.when.actor_id, place / "when" / "actorId")
            if not (operation := self._catalog.operation(rule.operation, place / "operation")):
                continue
            if isinstance(rule.outcome, ReturnValue):
                output_of(operation).require(rule.outcome.value, place / "outcome" / "value")
            if isinstance(rule.outcome, ReturnError):
                require_declared(rule.outcome.code, operation.declared, place / "outcome" / "code")
            if rule.when and rule.when.arguments:
                is_open = operation.declared.input_schema.get("additionalProperties") is not False
                check_subset(rule.when.arguments, arguments_of(operation), place / "when" / "arguments", warn=is_open)


def _fault_name(fault: ActiveFault) -> str:
    return f"{fault.package_id}.{fault.fault_id}"


def _require_not_past(event: InitialEvent, start: Start, at: Place) -> None:
    if event.at_us < start.virtual_time_us:
        message = f"{event.event} is due at {event.at_us:,} µs, before the clock starts at {start.virtual_time_us:,}"
        at.error(message, "atUs is an absolute time, not an offset from the start.", code="FD1203")
