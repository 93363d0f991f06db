"""Playing an episode with the real agent and the real callback receivers, wherever its world is."""

from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from firedrill.bindings.receivers import send_callback
from firedrill.episode.callbacks import CallbackSender
from firedrill.episode.episode import WorldAccess
from firedrill.episode.loop import Playable, play
from firedrill.episode.script import Prompt
from firedrill.model.errors import FiredrillError
from firedrill.model.run import TargetResult
from firedrill.model.signal import AbortSignal
from firedrill.runner.context import AttemptAgents, RunContext
from firedrill.runner.forks import FORKED_CALL, ForkGuard

if TYPE_CHECKING:
    from firedrill.bindings.http.listener import Answering


def play_live(
    episode: Playable,
    site: "Answering | None",
    context: RunContext,
    agents: AttemptAgents,
    run_id: str,
    cancel: AbortSignal,
) -> FiredrillError | None:
    """Play an episode until only sealing is left, with `site` on a loopback port if the target needs one.

    Returns the error of the `attempt_started` hook, for the caller to raise once the attempt is saved.
    """
    listener = None
    try:
        agents.open_stores()
        agents.announce()
        if site:
            from firedrill.bindings.http.listener import Listener

            listener = Listener(site)
    except FiredrillError as error:
        episode.fail(error.as_problem())
        return error if "hook" in error.details else None
    sender = CallbackSender(episode.callbacks, partial(send_callback, context.receivers, run_id, cancel), cancel)

    def perform(prompt: Prompt, access: WorldAccess | None) -> TargetResult:
        if access is None:
            return agents.perform(prompt, AbortSignal())
        port = ForkGuard(access.port)
        with ExitStack() as interaction:
            if context.receivers:
                interaction.enter_context(sender.in_background())
            if listener:
                interaction.callback(listener.settle)
            base_url = listener.url if listener else ""
            result = agents.perform(
                prompt, access.signal, base_url=base_url, token=access.token, port=port, revoke=access.release
            )
        if port.was_tried:
            episode.report_loss("A direct call", FORKED_CALL)
        return result

    try:
        play(episode, perform, sender, cancel)
    finally:
        if listener:
            listener.close()
    return None
