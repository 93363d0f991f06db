"""Wrap `World` and the inspector for async code, so that each method runs on a thread."""

import asyncio
from typing import TYPE_CHECKING, Any, Self

from firedrill.model.threads import awaitable
from firedrill.sdk.running import Root
from firedrill.sdk.world.binding import AsyncBinding
from firedrill.sdk.world.control import World

if TYPE_CHECKING:
    from firedrill.inspector.launch import Inspector


class _Closing:
    """Closes the blocking object on a thread, also at the end of `async with`."""

    blocking: "World | Inspector"

    async def close(self) -> None:
        await awaitable(self.blocking.close)()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class AsyncInspector(_Closing):
    """Wraps a running inspector for async code."""

    def __init__(self, inspector: "Inspector") -> None:
        self.blocking = inspector
        self.url = inspector.url
        inspector.project.jobs.loop = asyncio.get_running_loop()


class AsyncWorld(_Closing):
    """A `World` whose methods are awaited."""

    blocking: World

    def __init__(self, world: World) -> None:
        self.blocking = world
        self.repository_root = world.repository_root
        self.directory_path = world.directory_path
        self.world_file_path = world.world_file_path
        self.baseline_file_path = world.baseline_file_path
        self.diagnostics = world.diagnostics
        self.describe = awaitable(world.describe)
        self.metadata = awaitable(world.metadata)
        self.call = awaitable(world.call)
        self.state = awaitable(world.state)
        self.evidence = awaitable(world.evidence)
        self.scheduled_events = awaitable(world.scheduled_events)
        self.callbacks = awaitable(world.callbacks)
        self.deliver_callbacks = awaitable(world.deliver_callbacks)
        self.faults = awaitable(world.faults)
        self.set_fault = awaitable(world.set_fault)
        self.advance_time = awaitable(world.advance_time)
        self.reset = awaitable(world.reset)
        self.export_scenario = awaitable(world.export_scenario)
        self.save_scenario = awaitable(world.save_scenario)

    @classmethod
    async def from_project(cls, root: Root = ".", **options: Any) -> Self:
        return cls(await awaitable(World.from_project)(root, **options))

    async def listen(self, **options: Any) -> AsyncBinding:
        return AsyncBinding.of(await awaitable(self.blocking.listen)(**options))

    async def inspect(self, **options: Any) -> AsyncInspector:
        return AsyncInspector(await awaitable(self.blocking.inspect)(**options))


create_world_async = create_local_world_async = AsyncWorld.from_project


async def start_inspector_async(root: Root = ".", **options: Any) -> AsyncInspector:
    from firedrill.inspector.launch import start_inspector

    return AsyncInspector(await awaitable(start_inspector)(root, **options))
