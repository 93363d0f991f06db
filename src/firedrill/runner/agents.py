"""The agents of one attempt, which are the same whether its world is here or on a server."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING

from msgspec.structs import replace

from firedrill.bindings.direct import DirectWorld, Port
from firedrill.edge.attempt import Edge
from firedrill.edge.models.attempt import AttemptModels
from firedrill.episode.attempt import Job
from firedrill.episode.scheduler import ScheduledAgent
from firedrill.episode.script import Prompt
from firedrill.model.attachments import CapturePolicies, CaptureRecord
from firedrill.model.names import DrillName
from firedrill.model.replies import model_faults
from firedrill.model.run import TargetResult
from firedrill.model.signal import AbortSignal
from firedrill.model.values import encode
from firedrill.runner.context import RunContext
from firedrill.runner.hooks import attempt_fields
from firedrill.runner.job import has_agent_in_process
from firedrill.source.build import Build
from firedrill.source.target import CommandTarget, ExternalTarget, Invocation, ModuleTarget, Target
from firedrill.targets.agent import Agent, Turn
from firedrill.targets.agent_thread import AgentThread
from firedrill.targets.captures.attempt import Captures
from firedrill.targets.deadline import perform
from firedrill.targets.kinds import agent_for
from firedrill.world.state import StoreChanges

if TYPE_CHECKING:
    from firedrill.stores.copies import AttemptStores
    from firedrill.targets.persona import PersonaAgent

_URL_HOST = re.compile(r"://(?:[^/]*@)?([\w.-]+(?::\d+)?)/")


def _given_text(build: Build, job: Job) -> bytes:
    """Return a job's tasks and starting rows as JSON, in which to look for the ids that were not made at random."""
    drill = job.drill or build.drills[job.identity.drill_id]
    baseline = build.baseline(job.start or build.start(drill_id=drill.id))
    return encode(drill.full_timeline()) + baseline.derive(
        ("text",), lambda: encode([*map(dict, baseline.tables.values())])
    )


class AttemptAgents:
    """One attempt's targets, their thread and their captures. `capture` overrides the command's policies."""

    def __init__(
        self, context: RunContext, job: Job, cancel: AbortSignal, *, capture: CapturePolicies | None = None
    ) -> None:
        identity = job.identity
        build = context.build
        self.secrets = context.secrets.copy()
        faults = model_faults((job.start or build.start(drill_id=identity.drill_id)).faults, build.manifests)
        ignored = build.drills[identity.drill_id].replay_ignores
        given_text = partial(_given_text, build, job)
        self.models = AttemptModels(job.models, faults, ignored, self.secrets, given_text, context.written_ids, cancel)
        self._thread = context.threads.take()
        self.captures = Captures(
            context.host.root, identity.run_id, capture or context.capture, self.secrets, resolve=context.host.resolve
        )
        self._context = context
        self._identity = identity
        self._cancel = cancel
        self._agents: dict[tuple[str, int], Agent] = {}  # by target and slot
        self._replaced: list[Agent] = []
        self._making = Lock()
        self.persona: PersonaAgent | None = None
        user = build.drills[identity.drill_id].user
        if user and user.persona:
            from firedrill.targets import persona

            self.persona = persona.PersonaAgent(user, {**context.dotenv, **context.host.environment})
            self.secrets.add(self.persona.key)
        self._stores: AttemptStores | None = None
        self.on_store_changes: Callable[[list[StoreChanges]], None] = lambda changes: None

    def open_stores(self) -> None:
        """Make the attempt's copies of its workspace and its database. Raises FiredrillError."""
        build = self._context.build
        templates = self._context.templates
        if templates:
            from firedrill.stores.copies import AttemptStores

            stores = build.start(drill_id=self._identity.drill_id).stores
            in_process = has_agent_in_process(build, build.drills[self._identity.drill_id])
            self._stores = AttemptStores(stores, in_process=in_process)
            self._stores.open(build.root, templates, self.secrets, self._cancel)
            if self._stores.workspace:
                self.captures.roots.append(self._stores.workspace)

    @property
    def store_hosts(self) -> list[str]:
        """The host of the attempt's database, which is part of its world wherever the scratch server is."""
        urls = self._stores.variables.values() if self._stores else ()
        return [host for url in urls for host in _URL_HOST.findall(url)]

    def announce(self) -> None:
        """Call the `attempt_started` hook, on the agent's thread: a Playwright page that it opens works only there."""
        context = self._context
        identity = self._identity
        if "attempt_started" in context.hooks:
            fields = attempt_fields(identity) | {"capture": self.captures.handle(None, self._cancel)}
            world_file = str(context.storage.world_file(identity.run_id))
            self._free_thread().submit(
                lambda: context.hooks.call("attempt_started", world_file_path=world_file, **fields)
            ).result()

    def perform(
        self,
        prompt: Prompt,
        signal: AbortSignal,
        *,
        base_url: str = "",
        token: str = "",
        port: Port | None = None,
        edge: Edge | None = None,
        revoke: Callable[[], None] = lambda: None,
        scheduled: ScheduledAgent | None = None,
    ) -> TargetResult:
        """Run the prompt's target. `signal` is the turn's own; without a token the target gets no world."""
        context = self._context
        task = prompt.task
        target = context.target(prompt.target_id)
        environment = target.environment(base_url, token) if token else {}
        stores = self._stores if token else None
        if stores:
            environment |= stores.variables
        invocation = Invocation(
            run_id=self._identity.run_id,
            interaction_id=prompt.interaction_id,
            actor_id=prompt.actor_id,
            instruction=task.instruction,
            input=task.input,
            task=task,
            history=prompt.history,
            binding_environment=environment | {"FIREDRILL_TOOL_APPS": "[]"},
        )
        name = DrillName.of(self._identity.drill_id)
        world = DirectWorld(port) if port and target.is_direct else None
        turn = Turn(invocation, name.unvaried, target.id, signal, world, self.captures, edge, scheduled)
        if stores:
            turn.workspace = stores.workspace
            turn.store_folder = stores.folder
            turn.store_variables = stores.variables
        agent = self.persona if self.persona and prompt.speaker == "user" else self._agent_of(prompt, target, name)
        if scheduled:
            return self._perform_overlapping(agent, turn, target, revoke)
        run = partial(perform, agent, turn, self._free_thread(), target.timeout_ms, self._cancel, revoke)
        return self.watching_stores(run) if stores else run()

    def watching_stores(self, run: Callable[[], TargetResult]) -> TargetResult:
        """Run agents, and report what they did to the workspace and the database."""
        if not self._stores:
            return run()
        result, changes = self._stores.watch(run)
        self.on_store_changes(changes)
        return result

    def restart(self, prompt: Prompt) -> None:
        """Have a Prompt's target start afresh, without what it kept in memory."""
        with self._making:
            if agent := self._agents.pop(self._key(prompt), None):
                self._replaced.append(agent)

    def _perform_overlapping(
        self, agent: Agent, turn: Turn, target: Target, revoke: Callable[[], None]
    ) -> TargetResult:
        threads = self._context.threads
        with ExitStack() as taken:
            thread = threads.take()
            taken.callback(threads.give_back, thread)
            if turn.world:
                turn.world.submit = taken.enter_context(AgentThread()).submit
            return perform(agent, turn, thread, target.timeout_ms, self._cancel, revoke)

    def _key(self, prompt: Prompt) -> tuple[str, int]:
        """Say which agent serves a Prompt. A Python module serves all that overlap, as it would in one process."""
        target = self._context.build.targets[prompt.target_id]
        is_shared = isinstance(target, ModuleTarget) and target.is_python
        return target.id, 0 if is_shared else prompt.slot

    def _agent_of(self, prompt: Prompt, target: Target, name: DrillName) -> Agent:
        key = self._key(prompt)
        with self._making:
            if key not in self._agents:
                if isinstance(target, ModuleTarget | ExternalTarget):
                    self._context.share_process()
                self._agents[key] = self._agent_for(target, name)
            return self._agents[key]

    def _agent_for(self, target: Target, name: DrillName) -> Agent:
        """Make a target's agent. A variant's variables go over the host's and over the target's own."""
        context = self._context
        host = context.host
        variant = context.build.variant_of(str(name))
        if variant and variant.variables:
            host = replace(host, environment={**host.environment, **variant.variables})
            if isinstance(target, CommandTarget | ModuleTarget):
                target = replace(target, variables=context.build.variables(str(name), target))
        return agent_for(target, host, context.options.agent_of(variant.name if variant else ""))

    def finish(self, *, passed: bool) -> CaptureRecord | None:
        return self.secrets.mask(self.captures.finish(passed))

    def leave_replies(self) -> None:
        """Put the model's replies beside the attempt's world, for whoever asked that they be recorded."""
        if replies := self.models.recording():
            self._context.storage.replies_file(self._identity.run_id).write_bytes(encode(replies))

    def close(self) -> None:
        for agent in [*self._replaced, *self._agents.values()]:
            agent.close()
        self.captures.close()
        if self._stores:
            self._stores.close()
        self._context.threads.give_back(self._thread)

    def _free_thread(self) -> AgentThread:
        if not self._thread.idle:  # an earlier turn was abandoned on it
            self._thread = AgentThread()
        return self._thread
