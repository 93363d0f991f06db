"""`World` lets a test drive a world by hand, outside any drill."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

from firedrill.bindings.direct import CallResult, operation_ref, readable_call
from firedrill.bindings.receivers import receivers_of
from firedrill.model.errors import FiredrillError, UsageError, not_found, require_known, wrap_os_errors
from firedrill.model.evidence import Entry
from firedrill.model.record import exposed
from firedrill.model.values import MAX_SAFE_INTEGER
from firedrill.runner.options import RunOptions, require_range
from firedrill.runner.selection import build_for
from firedrill.sdk.running import Root
from firedrill.sdk.world import scenarios
from firedrill.sdk.world import views as v
from firedrill.sdk.world.arguments import (
    chosen_ports,
    keyword_options,
    known_actor,
    known_packages,
    known_table,
    merged,
)
from firedrill.sdk.world.binding import Binding, BindingFields
from firedrill.sdk.world.standalone import StandaloneWorld, new_world
from firedrill.source.project import find_root
from firedrill.targets.python import AgentFunction
from firedrill.world.pipeline import make_call

if TYPE_CHECKING:
    from firedrill.inspector.launch import Inspector

MAX_PAGE = 10_000
MAX_BUDGET = 1_000_000

_EVENT_STATUSES = ("pending", "fired", "failed", "cancelled")
_CALLBACK_STATUSES = ("pending", "in_flight", "delivered", "failed")


class World:
    """A world outside any drill. Make one with `from_project`. Any thread may use it."""

    def __init__(self, inner: StandaloneWorld, drill_id: str | None) -> None:
        self.repository_root = str(inner.build.root)
        self.directory_path = str(inner.folder)
        self.world_file_path = str(inner.world_file)
        self.baseline_file_path = str(inner.baseline_file)
        self.diagnostics = inner.build.diagnostics
        self._inner = inner
        self._build = inner.build
        self._drill_id = drill_id
        self._generation = 0

    @classmethod
    @keyword_options
    def from_project(
        cls,
        root: Root = ".",
        *,
        scenario: str | None = None,
        drill: str | None = None,
        seed: int | str | None = None,
        build_hash: str | None = None,
        directory: Root | None = None,
        max_tool_calls: int | None = None,
        callback_receivers: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> Self:
        """Start from a scenario, from a drill's start or, with neither, from the world file.

        `max_tool_calls` is the drill's budget, or 1,000. Without `callback_receivers`, callbacks are queued and
        never sent. `close` writes the evidence and the changed rows to `world_file_path`, in `directory` or under
        .firedrill/worlds.
        """
        require_range("max_tool_calls", max_tool_calls, 1, MAX_BUDGET)
        with wrap_os_errors():
            build = build_for(find_root(root), RunOptions(build_hash=build_hash))
            receivers = receivers_of(callback_receivers, build.manifests.values())
            world = new_world(build, scenario, drill, seed, max_tool_calls)
            folder = build.root / (directory or f".firedrill/worlds/{world.id}")
            return cls(StandaloneWorld(build, world, folder, receivers), drill)

    def describe(self) -> v.WorldDescription:
        """Return the actors, the Tools, and the `generation`, which counts resets."""
        with self._inner.locked() as world:
            return exposed(v.WorldDescription.of(self._build, world, self._drill_id, self._generation))

    def metadata(self) -> v.Metadata:
        """Return the seed, the random state, and the clock as `virtual_time_us`."""
        with self._inner.locked() as world:
            return v.Metadata.of(self._build, world)

    @keyword_options
    def call(
        self,
        call: Mapping[str, Any] | None = None,
        *,
        actor_id: str | None = None,
        package_id: str | None = None,
        operation_id: str | None = None,
        arguments: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> CallResult:
        """Call an operation as an actor. A refusal is an outcome, not an exception."""
        names = {"package_id": package_id, "operation_id": operation_id}
        if call is not None:
            named = merged(call, actor_id=actor_id, arguments=arguments, idempotency_key=idempotency_key, **names)
            return self.call(**named)
        values, key, unreadable = readable_call(arguments, idempotency_key)
        if unreadable:
            raise UsageError(unreadable.message)
        with self._inner.locked() as world:
            actor = known_actor(world, actor_id)
            operation = operation_ref(names)  # type: ignore[arg-type]
            return CallResult(make_call(world, actor, operation, values, key))

    @keyword_options
    def state(
        self,
        query: Mapping[str, Any] | None = None,
        *,
        package_id: str | None = None,
        namespace: str | None = None,
        after_row_id: str | None = None,
        limit: int | None = None,
    ) -> list[v.StateRow]:
        """Return a table's rows by id: all of them, unless `limit` is given."""
        if query is not None:
            named = merged(query, package_id=package_id, namespace=namespace, after_row_id=after_row_id, limit=limit)
            return self.state(**named)
        require_range("limit", limit, 1, MAX_PAGE)
        if not (isinstance(package_id, str) and isinstance(namespace, str) and isinstance(after_row_id, str | None)):
            raise UsageError("state takes package_id, namespace and perhaps after_row_id, as text.")
        with self._inner.locked() as world:
            rows = islice(world.state.rows(known_table(world, package_id, namespace), after_row_id), limit)
            return [v.StateRow(package_id, namespace, id, exposed(value)) for id, value in rows]

    @keyword_options
    def evidence(self, *, from_sequence: int = 1, limit: int | None = None) -> list[Entry]:
        """Return the journal's entries: all of them, unless `limit` is given."""
        require_range("from_sequence", from_sequence, 1, MAX_SAFE_INTEGER)
        require_range("limit", limit, 1, MAX_PAGE)
        with self._inner.locked() as world:
            return exposed(world.journal.entries[from_sequence - 1 :][:limit])

    def scheduled_events(self, status: str | None = None) -> list[v.EventView]:
        """Return the events that were scheduled, and what became of each."""
        require_known("status", [] if status is None else [status], _EVENT_STATUSES)
        with self._inner.locked() as world:
            return exposed([v.EventView.of(event) for event in v.in_order(world.events, status)])

    def callbacks(self, status: str | None = None) -> list[v.CallbackView]:
        """Return the callbacks that were queued, and what became of each."""
        require_known("status", [] if status is None else [status], _CALLBACK_STATUSES)
        with self._inner.locked() as world:
            return exposed([v.CallbackView.of(delivery) for delivery in v.in_order(world.deliveries, status)])

    def deliver_callbacks(self) -> None:
        """Wait until every callback that is due has been sent and answered."""
        self._inner.require_open()
        if self._inner.sender is None:
            raise UsageError("This world sends no callbacks. Make it with callback_receivers={id: {'base_url': ...}}.")
        self._inner.sender.drain()

    @keyword_options
    def faults(self, package_id: str | None = None) -> list[v.FaultView]:
        """Return the faults that are switched on."""
        with self._inner.locked() as world:
            if package_id is not None:
                known_packages(world, [package_id])
            return [v.FaultView(*key) for key in world.faults.armed if package_id in (None, key[0])]

    @keyword_options
    def set_fault(self, package_id: str, fault_id: str, *, active: bool = True) -> v.FaultChange:
        """Switch one of a Tool's faults on or off, and say whether that `changed` anything."""
        if not isinstance(active, bool):
            raise UsageError(f"active must be True or False, not {active!r}.")
        with self._inner.locked() as world:
            known_packages(world, [package_id])
            known = [fault.id for fault in self._build.manifests[package_id].faults]
            if fault_id not in known and (active or (package_id, fault_id) not in world.faults.armed):
                raise not_found("fault", fault_id, known)
            entry = world.set_fault(package_id, fault_id, active=active)
        was = entry.previously_active
        return v.FaultChange(package_id, fault_id, active, was, was != active, [exposed(entry)])

    @keyword_options
    def advance_time(self, to_us: float, *, max_events: int = 10_000) -> v.Advance:
        """Move the clock to an absolute time. An event that fails stops it there: see `failures`.

        The result also has `reached_us`, `scheduled_events_processed` and `evidence`.
        """
        if isinstance(to_us, float) and to_us.is_integer():  # as `now + 3600e6` is
            to_us = int(to_us)
        require_range("to_us", to_us, 0, MAX_SAFE_INTEGER)
        require_range("max_events", max_events, 1, MAX_BUDGET)
        return exposed(self._inner.advance(int(to_us), max_events))

    def reset(self, *, packages: Sequence[str] | None = None) -> v.Reset:
        """Go back to the start: all of the world, or only these Tools. Bindings stay as they are.

        A Tool's reset covers its rows, faults, events, callbacks, idempotency keys and counts of overrides. A whole
        reset also covers the clock, randomness, evidence and the count of calls.
        """
        with self._inner.locked() as world:
            chosen = None if packages is None else known_packages(world, packages)
            self._generation += 1
            if chosen is None:
                world.reset()
                return v.Reset("world", v.Metadata.of(self._build, world))
            _, *changes = world.reset_packages(set(chosen))
            return v.Reset("packages", v.Metadata.of(self._build, world), chosen, len(changes))

    def export_scenario(
        self, id: str, *, title: str | None = None, packages: Sequence[str] | None = None
    ) -> scenarios.Export:
        """Return the rows as they are now, as a scenario. Nothing is written."""
        with self._inner.locked() as world:
            chosen = sorted(world.tools) if packages is None else known_packages(world, packages, "INVALID_ARGUMENT")
            return exposed(scenarios.export(self._build, world, self._generation, id, title, chosen))

    @keyword_options
    def save_scenario(
        self,
        id: str,
        *,
        title: str | None = None,
        packages: Sequence[str] | None = None,
        expected_source_hash: str | None = None,
        expected_generation: int | None = None,
    ) -> scenarios.SavedScenario:
        """Write the rows as a scenario file. Pass what an export said, to save only what you have reviewed.

        The file has rows only, unmasked, and never overwrites another. `expected_source_hash` takes the export's
        `source_hash`.
        """
        found = self.export_scenario(id, title=title, packages=packages)
        if expected_source_hash not in (None, found.source_hash) or expected_generation not in (None, found.generation):
            message = "The world has changed since that export. Export it again, and review it."
            raise FiredrillError("framework.SCENARIO_CAPTURE_CHANGED", message)
        with wrap_os_errors():
            return scenarios.save(self._build.root, found)

    @keyword_options
    def listen(
        self,
        *,
        actor_id: str | None = None,
        protocols: Sequence[str] = ("http", "mcp", "cli"),
        http_port: int = 0,
        mcp_port: int = 0,
        cli_port: int = 0,
    ) -> Binding:
        """Serve the world on loopback, as this actor or as its only one."""
        ports = chosen_ports(protocols, {"http": http_port, "mcp": mcp_port, "cli": cli_port})
        with self._inner.locked() as world:
            if actor_id is None and len(world.actors) == 1:
                (actor_id,) = world.actors
            binding = Binding.open(self._inner.new_gateway(), known_actor(world, actor_id), ports)
            return self._inner.opened.enter_context(binding)

    def inspect(
        self, *, binding: BindingFields | None = None, agent: AgentFunction | None = None, port: int = 0
    ) -> "Inspector":
        """Show this world in the inspector as it changes."""
        from firedrill.inspector.launch import start_inspector
        from firedrill.inspector.project import LiveWorld

        self._inner.require_open()
        urls = {}
        if binding:
            urls = {protocol: endpoint.url for protocol, endpoint in binding.endpoints.items()}
        live = LiveWorld(self._build, self._inner.world, urls, self._inner.secrets)
        inspector = start_inspector(self._build.root, agent=agent, port=port, live=live)
        inspector.project.jobs.receivers = dict(self._inner.receivers)
        return self._inner.opened.enter_context(inspector)

    def close(self) -> None:
        """Close its bindings and inspectors, and write its file. Calling it again does nothing."""
        with wrap_os_errors():
            self._inner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        closed = ", closed" if self._inner.is_closed else ""
        return f"<World {self._build.world_id}{closed}>"


create_world = create_local_world = World.from_project
