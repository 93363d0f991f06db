"""The heartbeat keeps sessions leased, and notices a run that the server has ended."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from firedrill.model.errors import FiredrillError
from firedrill.model.signal import AbortSignal
from firedrill.server import messages as m
from firedrill.server.client.project import RemoteProject

EVERY_S = 2.0


class Heartbeat:
    """Renews the leases of the sessions that have a run under way."""

    def __init__(self, project: RemoteProject) -> None:
        self._project = project
        self._renewed: dict[str, float] = {}
        self._runs: dict[str, tuple[m.SessionView, AbortSignal, float]] = {}
        self._stop = threading.Event()
        threading.Thread(target=self._work, name="firedrill-heartbeat", daemon=True).start()

    @contextmanager
    def watching(self, run_id: str, session: m.SessionView, ended: AbortSignal) -> Iterator[None]:
        self._runs[run_id] = session, ended, time.monotonic()
        try:
            yield
        finally:
            del self._runs[run_id]

    def close(self) -> None:
        self._stop.set()

    def _work(self) -> None:
        while not self._stop.wait(EVERY_S):
            for run_id, (session, ended, since) in list(self._runs.items()):
                with suppress(FiredrillError):  # the run's own requests will meet it too
                    self._renew(session)
                with suppress(FiredrillError):
                    slow = time.monotonic() - since > EVERY_S
                    if slow and self._project.server.get(f"/api/runs/{run_id}", m.RunView).ended_at:
                        ended.abort("The server ended the run.")

    def _renew(self, session: m.SessionView) -> None:
        if session.id not in self._renewed or time.monotonic() - self._renewed[session.id] > session.lease_s / 8:
            self._project.server.post(f"{self._project.path}/sessions/{session.id}/renew", None, m.Done)
            self._renewed[session.id] = time.monotonic()
