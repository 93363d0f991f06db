"""Run a standalone world from opening to closing: its files, its clock and its callbacks."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from firedrill.bindings.gateway import Gateway
from firedrill.bindings.receivers import Receiver, having_secrets, send_callback
from firedrill.episode.callbacks import CallbackQueue, CallbackSender
from firedrill.episode.watchdog import Watchdog
from firedrill.model.errors import FiredrillError, UsageError, problem
from firedrill.model.evidence import encode_journal
from firedrill.model.secrets import Secrets
from firedrill.model.signal import AbortSignal
from firedrill.reports.bundles.retained import retained_bytes
from firedrill.reports.files import replace_file
from firedrill.runner.job import new_id
from firedrill.runner.options import seed_of
from firedrill.sdk.world.views import Advance, EventFailure, Metadata, in_order
from firedrill.source.build import Build
from firedrill.source.store import save_build
from firedrill.world.clock import EVENT_BUDGET_EXCEEDED, MOVING, TimeStopped, advance
from firedrill.world.world import SimulatedWorld

DEFAULT_TOOL_CALLS = 1000


def new_world(
    build: Build, scenario_id: str | None, drill_id: str | None, seed: int | str | None, max_tool_calls: int | None
) -> SimulatedWorld:
    start = build.start(drill_id=drill_id, scenario_id=scenario_id)
    usual_calls = build.drills[drill_id].full_timeline().max_tool_calls if drill_id else DEFAULT_TOOL_CALLS
    return SimulatedWorld(
        new_id("world"),
        build.tools,
        start,
        build.baseline(start),
        seed=seed_of(build.seed if seed is None else seed),
        max_tool_calls=max_tool_calls or usual_calls,
    )


class StandaloneWorld:
    """Owns the simulated world of a `World`, with its files, its callback sender and whatever was opened on it."""

    def __init__(self, build: Build, world: SimulatedWorld, folder: Path, receivers: Mapping[str, Receiver]) -> None:
        if folder.exists():
            raise UsageError(f"{folder} exists. Name a new directory for the world.")
        self.build = build
        self.world = world
        self.folder = folder
        self.world_file = folder / "world.sqlite"
        self.baseline_file = folder / "baseline.sqlite"
        self.receivers = receivers
        self.opened = ExitStack()  # closed before the world is
        self.secrets = Secrets.of_environment(os.environ)
        self.secrets.add(*(receiver.secret for receiver in receivers.values() if receiver.secret))
        self._closed = AbortSignal()
        save_build(build)
        folder.mkdir(parents=True)
        self._save(self.baseline_file, self.world_file)
        self._watchdog = Watchdog(world, self._closed)
        self.sender = None
        if receivers:
            queue = CallbackQueue(self.new_gateway(), having_secrets(receivers), self._watchdog)
            send = partial(send_callback, receivers, world.id, self._closed)
            self.sender = CallbackSender(queue, send, self._closed)
            self.opened.enter_context(self.sender.in_background())

    @property
    def is_closed(self) -> bool:
        return self._closed.aborted

    def new_gateway(self) -> Gateway:
        """Make a gateway. Each binding has its own, so that no token works at another."""
        return Gateway(self.world, self.secrets)

    def require_open(self) -> None:
        if self.is_closed:
            raise FiredrillError("framework.WORLD_CLOSED", "This world is closed. Make another with from_project.")

    @contextmanager
    def locked(self) -> Iterator[SimulatedWorld]:
        with self.world.lock:
            self.require_open()
            yield self.world

    def advance(self, to_us: int, max_events: int) -> Advance:
        """Move the clock. Callbacks that are due have their answer first, so that retries fall as in a drill."""
        with self.locked() as world:
            if to_us < world.now_us:
                raise UsageError(f"The clock is at {world.now_us:,} µs and never goes back. Times are absolute.")
            first = len(world.journal.entries)
            fired = world.fired_events
        steps = advance(world, to_us, max_events=fired + max_events, sending=self.sender is not None)
        failures = []
        try:
            while True:
                if self.sender:
                    self.sender.drain()
                with world.lock:
                    if world.journal.closed or next(steps, None) is None:
                        break
        except TimeStopped as stop:
            failures.append(self._failure(stop, max_events))
        with world.lock:
            return Advance(to_us, world.now_us, world.fired_events - fired, failures, world.journal.entries[first:])

    def _failure(self, stop: TimeStopped, max_events: int) -> EventFailure:
        if stop.code != EVENT_BUDGET_EXCEEDED:
            return EventFailure(stop.details.get("scheduledEventId", MOVING), stop.as_problem())
        message = f"More than {max_events:,} events fell due. Advance again, or raise max_events."
        with self.world.lock:
            return EventFailure(in_order(self.world.events, "pending")[0].id, problem(EVENT_BUDGET_EXCEEDED, message))

    def close(self) -> None:
        if self.is_closed:
            return
        self._closed.abort()
        self.opened.close()
        self._watchdog.settle()
        with self.world.lock:
            self.world.close()
            if self.folder.is_dir():  # a test may have removed its temporary folder first
                self._save(self.world_file)

    def _save(self, *paths: Path) -> None:
        entries = self.secrets.mask(self.world.journal.entries)
        rows = self.secrets.mask(self.world.state.changes())
        content = retained_bytes(Metadata.of(self.build, self.world), encode_journal(entries), rows)
        for path in paths:
            replace_file(path, content)
