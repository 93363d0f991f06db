"""Playing an episode with the real agent and the real callback receivers, wherever its world is."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import cache, partial
from threading import TIMEOUT_MAX
from typing import TYPE_CHECKING

from firedrill.bindings.receivers import send_callback
from firedrill.edge.attempt import Edge
from firedrill.episode.callbacks import CallbackSender
from firedrill.episode.episode import Episode, WorldAccess
from firedrill.episode.loop import Playable, play
from firedrill.episode.script import Prompt, Together
from firedrill.model.errors import FiredrillError
from firedrill.model.evidence import ModelCall, OutboundRequest
from firedrill.model.run import Identity, TargetResult
from firedrill.model.signal import AbortSignal
from firedrill.model.usage import usage_of_call
from firedrill.runner.agents import AttemptAgents
from firedrill.runner.context import RunContext
from firedrill.runner.forks import FORKED_CALL, ForkFlag, ForkGuard
from firedrill.runner.spending import cost_of
from firedrill.source.target import Target
from firedrill.targets.agent_thread import AgentThread
from firedrill.tools.thread_pool import PooledJob

if TYPE_CHECKING:
    from firedrill.bindings.http.listener import Answering, Listener


def play_live(
    episode: Playable,
    site: "Callable[[Target], Answering]",
    context: RunContext,
    agents: AttemptAgents,
    identity: Identity,
    cancel: AbortSignal,
) -> FiredrillError | None:
    """Play an episode until only sealing is left, inside an edge. `site` gives what answers a target's HTTP.

    Returns the error of the `attempt_started` hook, for the caller to raise once the attempt is saved.
    """
    try:
        agents.open_stores()
        agents.announce()
    except FiredrillError as error:
        episode.fail(error.as_problem())
        return error if "hook" in error.details else None
    with closing(LiveAgents(episode, site, context, agents, identity, cancel)) as live:
        play(episode, live.perform, live.perform_together, live.sender, cancel)
    agents.leave_replies()
    return None


class _Connection:
    """One agent's ways to the world and to the network."""

    def __init__(self, edge: Edge, listener: "Listener | None") -> None:
        self.edge = edge
        self.listener = listener

    def settle(self) -> None:
        if self.listener:
            self.listener.settle()
        self.edge.settle()

    def stop_listening(self) -> None:
        if self.listener:
            self.listener.close()


class LiveAgents:
    """Runs the targets that an episode asks for. Agents that run at once each have a connection of their own."""

    def __init__(
        self,
        episode: Playable,
        site: "Callable[[Target], Answering]",
        context: RunContext,
        agents: AttemptAgents,
        identity: Identity,
        cancel: AbortSignal,
    ) -> None:
        send = partial(send_callback, context.receivers, identity.run_id, cancel)
        self.sender = CallbackSender(episode.callbacks, send, cancel)
        self._episode = episode
        self._site = site
        self._context = context
        self._agents = agents
        self._identity = identity
        self._cancel = cancel
        self._connections: dict[tuple[str, int], _Connection] = {}  # by target and slot
        self._interaction_ids: dict[int, str] = {}  # the latest of each slot
        self._forked_call = ForkFlag()
        self._cleanup = ExitStack()

    def perform(self, prompt: Prompt, access: WorldAccess | None) -> TargetResult:
        if access is None:
            return self._perform_as_user(prompt)
        with self._sending():
            return self._perform(prompt, access)

    def perform_together(self, step: Together) -> None:
        episode = self._episode
        assert isinstance(episode, Episode), "a server refuses such drills"
        scheduler = episode.scheduler_for(step)
        results: list[TargetResult] = []

        def perform_one(prompt: Prompt) -> TargetResult:
            scheduled = scheduler.agents[prompt.interaction_id]
            self._interaction_ids[prompt.slot] = prompt.interaction_id
            with scheduled.running():
                while True:
                    result = self._perform(prompt, episode.admit(prompt, scheduled=scheduled))
                    if episode.dismiss(prompt, result):
                        return result

        def perform_all() -> TargetResult:
            """Return the result that says most about how the stores were left."""
            *others, last = (partial(perform_one, prompt) for prompt in step.prompts)
            jobs = list(map(PooledJob, others))
            here = AgentThread.run_here(last)
            for job in jobs:
                job.is_done_within(TIMEOUT_MAX)
                job.give_thread_back()
            results.extend([*(job.result() for job in jobs), here.result()])
            return max(results, key=lambda result: (result.status != "completed", len(result.left_running)))

        with self._sending():
            self._agents.watching_stores(perform_all)
        episode.note_scheduling(scheduler)
        episode.complete_together(step, results)

    def close(self) -> None:
        self._cleanup.close()
        self._connections.clear()  # with no cycle, a large journal is freed at once

    def _sending(self) -> AbstractContextManager[None]:
        return self.sender.in_background() if self._context.receivers else nullcontext()

    def _perform_as_user(self, prompt: Prompt) -> TargetResult:
        """Get the user's next line. A persona has an edge of its own, which records its calls as the user's."""
        context = self._context
        agents = self._agents
        if not agents.persona:
            return agents.perform(prompt, AbortSignal())
        edge = Edge(
            allowed=[],
            tools=[],
            site=partial(self._site, context.build.targets[prompt.target_id]),
            record=partial(self._record, prompt.slot),
            models=agents.models,
            secrets=agents.secrets,
            environments=[
                context.host.environment,
                context.dotenv,
                {"FIREDRILL_USER_BASE_URL": agents.persona.base_url},
            ],
            world_port=0,
        )
        edge.caller = "user"
        with closing(edge):
            result = agents.perform(prompt, AbortSignal(), edge=edge)
            edge.settle()
        return result

    def _perform(self, prompt: Prompt, access: WorldAccess) -> TargetResult:
        key = (prompt.target_id, prompt.slot)
        if key not in self._connections:
            self._connections[key] = self._connect(prompt)
        connection = self._connections[key]
        connection.edge.world_token = access.token
        if access.scheduled:
            timeout_s = self._context.build.targets[prompt.target_id].timeout_ms / 1000
            access.scheduled.begin(lambda: bool(connection.edge.open_calls), timeout_s)
        port = ForkGuard(access.port, self._forked_call)

        def revoke() -> None:
            if not access.is_restarted:  # else its last call stays unanswered until it is dead
                access.release()

        try:
            result = self._agents.perform(
                prompt,
                access.signal,
                base_url=connection.listener.url if connection.listener else "",
                token=access.token,
                port=port,
                edge=connection.edge,
                revoke=revoke,
                scheduled=access.scheduled,
            )
        finally:
            access.release()
            connection.settle()
        if self._forked_call.take():
            self._episode.report_loss("A direct call", FORKED_CALL)
        if access.is_restarted:  # code that could not be killed must not pass for the new start
            self._connections.pop(key).stop_listening()
            self._agents.restart(prompt)
        return result

    def _connect(self, prompt: Prompt) -> _Connection:
        context = self._context
        drill_id = self._identity.drill_id
        target = context.build.targets[prompt.target_id]
        site = cache(partial(self._site, target))
        listener = None
        if target.listens:
            from firedrill.bindings.http.listener import Listener

            listener = self._cleanup.enter_context(closing(Listener(site())))
        edge = Edge(
            allowed=[*target.allow_hosts, *self._agents.store_hosts],
            tools=context.callable_tools(drill_id),
            site=site,
            record=partial(self._record, prompt.slot),
            models=self._agents.models,
            secrets=self._agents.secrets,
            environments=[context.host.environment, context.dotenv, context.build.variables(drill_id, target)],
            world_port=listener.port if listener else 0,
        )
        return _Connection(self._cleanup.enter_context(closing(edge)), listener)

    def _record(self, slot: int, request: OutboundRequest | ModelCall) -> None:
        """Put a request in the journal. A model's call is priced, and counts toward the command's limits."""
        interaction_id = self._interaction_ids.get(slot)
        if isinstance(request, ModelCall):
            request.cost_usd = cost_of(request)
            self._episode.record_request(request, interaction_id)
            self._context.process_limit.add(usage_of_call(request), self._cancel)
        else:
            self._episode.record_request(request, interaction_id)
