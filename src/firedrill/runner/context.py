"""What all the attempts of a command share, in the process that runs their agents."""

import os
import sys
import time
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from firedrill.bindings.receivers import receivers_of
from firedrill.edge.attempt import shared_proxy
from firedrill.edge.models.placeholders import placeholders
from firedrill.edge.row_hosts import with_row_hosts
from firedrill.model.manifest import Manifest
from firedrill.model.secrets import Secrets
from firedrill.model.sensitive import read_dotenv, secrets_in, secrets_in_flags
from firedrill.model.signal import AbortSignal
from firedrill.runner.guards import guards
from firedrill.runner.hooks import Hooks
from firedrill.runner.options import RunOptions
from firedrill.runner.spending import SpendingLimit
from firedrill.runner.storage import Storage
from firedrill.source.build import Build
from firedrill.source.target import Target
from firedrill.targets.agent import TargetHost
from firedrill.targets.agent_thread import AgentThreads
from firedrill.targets.captures.policies import capture_policies
from firedrill.targets.kinds import secrets_of

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from firedrill.runner.background_saving import BackgroundSaver
    from firedrill.stores.copies import Templates


class RunContext:
    """Holds what all attempts of a command share. `hook_fields` are given to every hook."""

    def __init__(
        self, build: Build, options: RunOptions, loop: "AbstractEventLoop | None" = None, **hook_fields: object
    ) -> None:
        self.build = build
        self.options = options
        self.tools = list(build.manifests.values())
        self.host = TargetHost(build.root, _host_environment(options), options.allow_remote_http, loop)
        self.storage = Storage(build.root / options.run_directory, build.root / options.report_directory)
        self.saver: Storage | BackgroundSaver = self.storage
        self.receivers = receivers_of(options.callback_receivers, self.tools)
        self.capture = capture_policies(options.capture)
        self.command_limit = SpendingLimit(options)  # is told of attempts as they end, wherever they ran
        self.process_limit = SpendingLimit(options)  # is told of each call, here or in a worker of this process
        self.overspent = AbortSignal()  # fires once the workers' calls together pass the limit
        self.threads = AgentThreads()
        self.hooks = Hooks(
            options.hooks, self.host, repository_root=str(build.root), build_hash=build.hash, **hook_fields
        )
        self.secrets = Secrets.of_environment(self.host.environment)
        self.dotenv = read_dotenv(build.root / ".env")
        self.secrets.add(*secrets_in(self.dotenv), *secrets_in_flags(options.command or ()))
        self.secrets.add(*(receiver.secret for receiver in self.receivers.values() if receiver.secret))
        self.secrets.add(*(value for target in build.targets.values() for value in secrets_of(target, self.host)))
        self.written_ids = cache(partial(_written_ids, self.host, options, self.storage.reports, time.time()))
        self._tools_with_hosts = cache(partial(_tools_with_hosts, build))
        self._program_target_ids = {drill.target_id for drill in build.drills.values()} if options.command else set()
        self._shares_process = False
        self.templates: Templates | None = None
        if build.store_contents:
            from firedrill.stores import copies

            self.templates = copies.Templates(lambda hash: build.store_contents[hash].read())

    def target(self, id: str) -> Target:
        """Return a target, ready to run. The build has a given program's words only with their secrets masked."""
        target = self.build.targets[id]
        words = self.options.command
        if words and id in self._program_target_ids:
            return replace(target, executable=words[0], arguments=list(words[1:]))
        return target

    def callable_tools(self, drill_id: str) -> list[Manifest]:
        """Return the Tools that some actor of the drill may call, each with all its hosts.

        A build also holds other drills' Tools. They would deny a request for their hosts, and the drill could pass.
        """
        start = self.build.start(drill_id=drill_id)
        granted = frozenset(id for actor in start.actors for id in actor.granted_tools)
        return self._tools_with_hosts(granted, start.baseline_hash)

    def share_process(self) -> None:
        """Make this process fit for an agent that runs in it, until `close`."""
        if not self._shares_process:
            guards.enter(self, self.secrets)
            self._shares_process = True

    def close(self) -> None:
        guards.leave(self)
        shared_proxy.close_if_unused()
        self.threads.close()
        self.host.strays.end()
        if self.templates:
            self.templates.close()
        self.storage.close()


def _host_environment(options: RunOptions) -> Mapping[str, str]:
    """Return the variables that targets may read. With our folder first in PATH, `python` needs no activating."""
    if (given := options.host_environment) is not None:
        return {**given, **placeholders(options.model, given)}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    return os.environ | {"PATH": path}


def _tools_with_hosts(build: Build, ids: frozenset[str], baseline_hash: str) -> list[Manifest]:
    tools = [tool for tool in build.manifests.values() if tool.id in ids]
    return [with_row_hosts(tool, build.baseline(baseline_hash), tools) if tool.hosts_from else tool for tool in tools]


def _written_ids(host: TargetHost, options: RunOptions, reports: Path, began_at: float) -> set[str]:
    from firedrill.edge.models.written_ids import written_ids

    return written_ids(host.root, reports, [*host.environment.values(), *(options.command or ())], began_at)
