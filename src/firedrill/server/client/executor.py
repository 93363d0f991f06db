"""Run attempts whose world and checks are on a server."""

import threading
import time
from contextlib import suppress

from firedrill.bindings.receivers import having_secrets
from firedrill.episode.attempt import Job
from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.replies import ModelPlan
from firedrill.model.secrets import Secrets
from firedrill.model.signal import AbortSignal
from firedrill.model.values import encode
from firedrill.reports.results import AttemptResult
from firedrill.runner.agents import AttemptAgents
from firedrill.runner.context import RunContext
from firedrill.runner.live import play_live
from firedrill.server import messages as m
from firedrill.server.client.episode import RemoteEpisode
from firedrill.server.client.heartbeat import Heartbeat
from firedrill.server.client.project import RemoteProject
from firedrill.source.build import Build

LEASE_S = 120

_PINNED = ("run_id", "world_instance_id", "command_id", "seed", "trial", "trial_count", "attempt", "attempt_limit")


class HostedRunner:
    """Takes runs that exist on the server to their end, with the targets of the context's build."""

    def __init__(self, context: RunContext) -> None:
        self.project = RemoteProject(str(context.options.server))
        self.context = context
        context.secrets = _unpublished(context.secrets, context.build)
        context.secrets.add(self.project.token)
        self._heartbeat = Heartbeat(self.project)

    def finish(
        self, run: m.RunView, session: m.SessionView, cancel: AbortSignal, models: ModelPlan | None = None
    ) -> AttemptResult:
        """Play a run to its end, and save its report here."""
        context = self.context
        stop = AbortSignal()  # fires on a cancel here, and when the server has ended the run
        forget = cancel.on_abort(lambda: stop.abort(cancel.reason))
        job = Job(run.pins.identity, "", models=models or ModelPlan())
        agents = AttemptAgents(context, job, stop, capture=run.pins.capture)
        episode = RemoteEpisode(self.project.server, run, agents.secrets, context.receivers)
        agents.on_store_changes = episode.note_stores
        try:
            with self._heartbeat.watching(run.id, session, stop):
                hook_error = play_live(episode, lambda _: episode.relay, context, agents, run.pins.identity, stop)
                if episode.run.status == "awaiting_captures":
                    capture = agents.finish(passed=not episode.run.keeps_failure_captures)
                    episode.seal(capture, {name: path.read_bytes() for name, path in agents.captures.paths.items()})
        finally:
            forget()
            agents.close()
        saved = self.project.download(run.id, context.storage)
        if hook_error:
            raise hook_error
        return saved

    def close(self) -> None:
        self._heartbeat.close()
        self.project.server.close()


class HostedExecutor:
    """Publishes the build, and creates a run for each job."""

    def __init__(self, context: RunContext) -> None:
        self._runner = HostedRunner(context)
        self._project = self._runner.project
        self._sessions: dict[str, tuple[m.SessionView, float]] = {}  # by drill, each with when it was leased
        self._leasing = threading.Lock()
        try:
            self._project.publish(context.build)
        except BaseException:
            self._runner.close()
            raise

    def execute(self, job: Job, cancel: AbortSignal) -> AttemptResult:
        if job.drill or job.start or job.identity.purpose:
            raise UsageError("A server runs drills only as they were published, so an analysis must run locally.")
        context = self._runner.context
        session = self._session(job.identity.drill_id)
        pinned = {name: getattr(job.identity, name) for name in (*_PINNED, "origin_run_id")}
        asked = m.NewRun(
            session.id, capture=context.capture, receivers=having_secrets(context.receivers), reserved=True, **pinned
        )
        run = self._project.server.post(f"{self._project.path}/runs", asked, m.RunView)
        return self._runner.finish(run, session, cancel, job.models)

    def close(self) -> None:
        with suppress(FiredrillError):  # a lease runs out by itself
            for session, _ in self._sessions.values():
                self._project.server.ask("DELETE", f"{self._project.path}/sessions/{session.id}", None, m.Done)
        self._runner.close()

    def _session(self, drill_id: str) -> m.SessionView:
        """Return a session for the drill. Only one with a run under way is renewed, so an old one is replaced."""
        with self._leasing:
            if drill_id not in self._sessions or time.monotonic() - self._sessions[drill_id][1] > LEASE_S / 4:
                asked = m.NewSession(self._runner.context.build.hash, drill_id, self._project.environment, LEASE_S)
                session = self._project.server.post(f"{self._project.path}/sessions", asked, m.SessionView)
                self._sessions[drill_id] = session, time.monotonic()
            return self._sessions[drill_id][0]


def _unpublished(secrets: Secrets, build: Build) -> Secrets:
    """Return the secrets that the build does not spell out. The server has the rest, and its Tools may need them."""
    if not secrets.values:
        return secrets.copy()
    pages = {page.hash: page for tables in build.tables.values() for page in tables.pages()}
    texts = (encode(build.content), *(page.read() for page in pages.values()))
    return secrets.without({value for text in texts for value in secrets.found_in(text)})
