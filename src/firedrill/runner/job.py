"""Making the job for one attempt, and the interface of what executes it."""

import os
from collections.abc import Mapping
from typing import Protocol

from firedrill.bindings.receivers import Receiver
from firedrill.episode.attempt import Job
from firedrill.model.run import Identity
from firedrill.model.signal import AbortSignal
from firedrill.reports.results import AttemptResult
from firedrill.source.build import Build
from firedrill.source.drill import Drill
from firedrill.source.target import ExternalTarget


class Executor(Protocol):
    """Runs jobs somewhere: in this process, in workers, or against a server."""

    def execute(self, job: Job, cancel: AbortSignal) -> AttemptResult:
        """Block until the attempt has ended and its bundle is saved. Called from many threads at once."""

    def close(self) -> None: ...


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(16).hex()}"


def new_job(
    build: Build,
    drill: Drill,
    seed: int,
    *,
    trial: int = 1,
    trial_count: int = 1,
    attempt: int = 1,
    attempt_limit: int = 1,
    command_id: str | None = None,
) -> Job:
    """Return a job with new ids, and the command that reproduces it."""
    start = build.start(drill_id=drill.id)
    identity = Identity(
        run_id=new_id("run"),
        world_instance_id=new_id("world"),
        drill_id=drill.id,
        scenario_id=start.scenario_id,
        target_id=drill.target_id,
        build_hash=build.hash,
        setup_hash=(build.setup or {}).get("setupHash"),
        seed=str(seed),
        trial=trial,
        trial_count=trial_count,
        attempt=attempt,
        attempt_limit=attempt_limit,
        command_id=command_id,
        test_file=build.test_file.path if build.test_file else None,
    )
    needs_process = bool(start.stores) and has_agent_in_process(build, drill)
    return Job(identity, _reproduction(build, drill, seed), needs_process=needs_process)


def _reproduction(build: Build, drill: Drill, seed: int) -> str:
    """Return the command or the call that runs a trial again."""
    if any(isinstance(build.targets[name], ExternalTarget) for name in drill.agent_target_ids):
        return f'run_drills(drill="{drill.id}", build_hash="{build.hash}", seed={seed}, trials=1, agent=agent)'
    if build.test_file and build.test_file.fixtures_of(drill.id):
        return f"pytest {build.test_file.test_of(drill.id)}"
    return f"firedrill run {build.arguments_for(drill.id)} --seed {seed} --trials 1{build.program_arguments}"


def has_agent_in_process(build: Build, drill: Drill) -> bool:
    return any(build.targets[name].is_in_process for name in drill.agent_target_ids)


def with_surroundings(
    reproduce: str, receivers: Mapping[str, Receiver], server: str | None, model: str = "live"
) -> str:
    """Add the receivers, the server and a replay to a command or a call. A secret is left for the reader to name."""
    replays = model in ("replay", "auto")
    if reproduce.endswith(")"):
        call = reproduce.removesuffix(")")
        if receivers:
            call += ", callback_receivers=callback_receivers"
        if server:
            call += f", server={server!r}"
        if replays:
            call += f', model="{model}"'
        return f"{call})"
    reproduce, separator, program = reproduce.partition(" -- ")
    for name, receiver in receivers.items():
        reproduce += f" --callback-receiver {name}={receiver.base_url}"
        if receiver.secret:
            reproduce += f" --callback-secret-env {name}=VARIABLE"
    if server:
        reproduce += f" --server {server}"
    if replays:
        flag = "--firedrill-model" if reproduce.startswith("pytest") else "--model"
        reproduce += f" {flag} {model}"
    return reproduce + separator + program
