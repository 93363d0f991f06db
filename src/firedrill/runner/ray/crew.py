"""A command's workers: started when there is work for them, and replaced when they are lost."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Condition, Thread
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from firedrill.model.errors import FiredrillError
from firedrill.model.signal import AbortSignal
from firedrill.runner.ray.config import WorkerConfig
from firedrill.runner.ray.worker import WorkerActor

WAIT_S = 300  # for a first worker; an autoscaler may have to start a machine
CLOSE_S = 5
FAILED_STARTS = 3  # in a row, beyond the loss of a whole crew


@dataclass(eq=False)
class Member:
    actor: Any
    ready: bool = False
    jobs: int = 0


class ActorPool:
    """At most `size` workers, each with one CPU and at most `jobs_each` attempts at once."""

    def __init__(self, shipment: WorkerConfig, size: int, jobs_each: int) -> None:
        self._shipment = ray.put(shipment)
        self._size = size
        self._jobs_each = jobs_each
        self._members: list[Member] = []
        self._demand = 0
        self._failed_starts = 0
        self._error: FiredrillError | None = None
        self._changed = Condition()

    @contextmanager
    def seat(self, cancel: AbortSignal) -> Iterator[Member | None]:
        """Room for one attempt. None if it is cancelled first."""
        with self._changed:
            self._demand += 1
            member = self._wait_for_room(cancel)
        try:
            yield member
        finally:
            with self._changed:
                self._demand -= 1
                if member:
                    member.jobs -= 1
                self._changed.notify()

    def dismiss(self, member: Member) -> None:
        """It may be only out of reach, so make sure that it does not carry on."""
        with self._changed:
            if member not in self._members:
                return
            self._members.remove(member)
            self._changed.notify_all()
        with suppress(RayError, ConnectionError):
            ray.kill(member.actor)

    def close(self) -> None:
        members = list(self._members)
        last_words: list[Future[str]] = [member.actor.close.remote().future() for member in members if member.ready]
        for words in wait(last_words, CLOSE_S).done:
            sys.stderr.write("" if words.exception() else words.result())
        for member in members:
            self.dismiss(member)

    def _wait_for_room(self, cancel: AbortSignal) -> Member | None:
        deadline = time.monotonic() + WAIT_S
        while not cancel.aborted:
            if self._error:
                raise self._error
            while len(self._members) < min(self._size, self._demand):
                self._hire()
            if ready := [member for member in self._members if member.ready]:
                deadline = time.monotonic() + WAIT_S
                if (member := min(ready, key=lambda member: member.jobs)).jobs < self._jobs_each:
                    member.jobs += 1
                    return member
            elif time.monotonic() > deadline:
                message = f"The Ray cluster had no free CPU for {WAIT_S} s. `ray status` shows what uses them."
                raise FiredrillError("framework.CLUSTER_UNAVAILABLE", message)
            self._changed.wait(0.2)
        return None

    def _hire(self) -> None:
        # One thread more than it has jobs, for `cancel`.
        member = Member(ray.remote(WorkerActor).options(num_cpus=1, max_concurrency=self._jobs_each + 1).remote())
        self._members.append(member)
        prepared = member.actor.prepare.remote(self._shipment).future()
        Thread(target=self._admit, args=(member, prepared), name="firedrill-crew", daemon=True).start()

    def _admit(self, member: Member, prepared: "Future[None]") -> None:
        error = prepared.exception()
        with self._changed:
            member.ready = error is None
            self._failed_starts = self._failed_starts + 1 if error else 0
            if error and (isinstance(error, RayTaskError) or self._failed_starts >= self._size + FAILED_STARTS):
                self._error = worker_error(error)
            self._changed.notify_all()
        if error:
            self.dismiss(member)


def worker_error(error: BaseException) -> FiredrillError:
    """What a worker raised, without Ray's traceback."""
    cause = error.cause if isinstance(error, RayTaskError) else error
    if isinstance(cause, FiredrillError):
        return cause
    reason = str(cause).strip().rpartition("\n")[2].rstrip(".")
    message = f"A Ray worker failed: {reason}. Each node needs this version of firedrill-py, and room on its disk."
    return FiredrillError("framework.WORKER_FAILED", message)
