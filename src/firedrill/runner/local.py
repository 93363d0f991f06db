"""Running an attempt whose world is in this process."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING

from firedrill.bindings.receivers import having_secrets
from firedrill.episode.attempt import Job
from firedrill.episode.episode import Episode
from firedrill.model.evidence import Entry
from firedrill.model.signal import AbortSignal
from firedrill.reports.results import AttemptResult
from firedrill.runner.agents import AttemptAgents
from firedrill.runner.context import RunContext
from firedrill.runner.live import play_live
from firedrill.source.target import Target

if TYPE_CHECKING:
    from firedrill.bindings.http.site import Site

Activity = Callable[[Job, Sequence[Entry]], None]


class LocalExecutor:
    """Runs attempts here. `on_activity` is told of each transaction as it commits, with known secrets masked."""

    def __init__(self, context: RunContext, on_activity: Activity | None = None) -> None:
        self._context = context
        self._on_activity = on_activity
        self._save_lock = Lock()  # saving an attempt is mostly computing: threads that take turns waste less on the GIL

    def execute(self, job: Job, cancel: AbortSignal) -> AttemptResult:
        context = self._context
        agents = AttemptAgents(context, job, cancel)
        episode = Episode(context.build, job, agents.secrets, having_secrets(context.receivers), cancel)
        agents.on_store_changes = episode.note_stores
        if job.models.mode != "live":
            episode.world.journal.listeners.append(agents.models.see)
        if watcher := self._on_activity:
            episode.world.journal.listeners.append(lambda entries: watcher(job, agents.secrets.mask(list(entries))))
        with closing(agents), context.storage.journal(agents.secrets.mask(episode.attempt.snapshot())) as append:
            episode.attempt.transcript.follow(append)
            hook_error = play_live(episode, partial(site_of, episode), context, agents, job.identity, cancel)
            sealed = episode.seal()
            sealed.run.capture = agents.finish(passed=sealed.run.verdict == "passed")
            with self._save_lock:
                saved = context.saver.save(sealed, context.tools, agents.captures.paths)
        if hook_error:
            raise hook_error
        return saved

    def close(self) -> None:
        pass


def site_of(episode: Episode, target: Target) -> "Site":
    from firedrill.bindings.http.site import Site

    return Site(episode.gateway, target.bindings)
