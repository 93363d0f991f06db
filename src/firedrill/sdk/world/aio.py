"""`World` and the inspector for async code: the same objects, called off the loop."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from firedrill.sdk.awaitables import off_the_loop
from firedrill.sdk.running import Root
from firedrill.sdk.world.binding import AsyncBinding
from firedrill.sdk.world.control import World

if TYPE_CHECKING:
    from firedrill.inspector.launch import Inspector

T = TypeVar("T")
P = ParamSpec("P")


def _awaited(
    method: Callable[Concatenate[World, P], T],
) -> Callable[Concatenate["AsyncWorld", P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def twin(self: "AsyncWorld", /, *given: P.args, **named: P.kwargs) -> T:
        return await off_the_loop(lambda: method(self.blocking, *given, **named))

    return twin


class _Closing:
    blocking: "World | Inspector"

    async def close(self) -> None:
        await off_the_loop(self.blocking.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class AsyncInspector(_Closing):
    def __init__(self, inspector: "Inspector") -> None:
        self.blocking = inspector
        self.url = inspector.url
        inspector.workspace.jobs.loop = asyncio.get_running_loop()


class AsyncWorld(_Closing):
    blocking: World

    def __init__(self, world: World) -> None:
        self.blocking = world
        self.repository_root = world.repository_root
        self.directory_path = world.directory_path
        self.world_file_path = world.world_file_path
        self.baseline_file_path = world.baseline_file_path
        self.diagnostics = world.diagnostics

    @classmethod
    async def from_project(cls, root: Root = ".", **options: Any) -> Self:
        return cls(await off_the_loop(lambda: World.from_project(root, **options)))

    describe = _awaited(World.describe)
    metadata = _awaited(World.metadata)
    call = _awaited(World.call)
    state = _awaited(World.state)
    evidence = _awaited(World.evidence)
    scheduled_events = _awaited(World.scheduled_events)
    callbacks = _awaited(World.callbacks)
    deliver_callbacks = _awaited(World.deliver_callbacks)
    faults = _awaited(World.faults)
    set_fault = _awaited(World.set_fault)
    advance_time = _awaited(World.advance_time)
    reset = _awaited(World.reset)
    export_scenario = _awaited(World.export_scenario)
    save_scenario = _awaited(World.save_scenario)

    async def listen(self, **options: Any) -> AsyncBinding:
        return AsyncBinding.of(await off_the_loop(lambda: self.blocking.listen(**options)))

    async def inspect(self, **options: Any) -> AsyncInspector:
        return AsyncInspector(await off_the_loop(lambda: self.blocking.inspect(**options)))


create_world_async = create_local_world_async = AsyncWorld.from_project


async def start_inspector_async(root: Root = ".", **options: Any) -> AsyncInspector:
    from firedrill.inspector.launch import start_inspector

    return AsyncInspector(await off_the_loop(lambda: start_inspector(root, **options)))
