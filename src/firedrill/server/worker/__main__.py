"""Runs a worker: `python -m firedrill.server.worker SOCKET ROOT BUILD_HASH MEMORY_BYTES THREADS HANDLER_SECONDS`.

The server passes it one socket for each conversation, over the first. It ends when the server does.
"""

import os
import resource
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from firedrill.model.errors import FiredrillError, problem
from firedrill.server.worker import protocol as p
from firedrill.server.worker.episode import HostedEpisode
from firedrill.source.store import open_build
from firedrill.tools.javascript import pool
from firedrill.tools.tracebacks import summary

MAX_NODE_PROCESSES = 8  # they count against the worker's memory
STACK_BYTES = 2 * 2**20

_decode_request = msgspec.json.Decoder(p.WorkerRequest).decode


class EpisodeHost:
    """Holds the episodes of one build, by run id."""

    def __init__(self, root: Path, build_hash: str, handler_limit_s: float) -> None:
        self._build = open_build(root, build_hash)
        self._handler_limit_s = handler_limit_s
        self._episodes: dict[str, HostedEpisode] = {}

    def serve(self, link: socket.socket) -> None:
        with suppress(OSError):
            while True:
                p.send(link, self._answer(_decode_request(p.receive(link))))

    def _answer(self, request: p.WorkerRequest) -> p.WorkerReply:
        try:
            return self._apply(request)
        except FiredrillError as error:
            cause = error.as_problem()
        except BaseException as error:  # a Tool's code may raise anything, and memory may run out
            cause = problem("control.WORKER_FAILED", f"The run broke in its worker: {summary(error)}")
        self._forget(request.run_id)
        return p.WorkerReply(broken=cause)

    def _apply(self, request: p.WorkerRequest) -> p.WorkerReply:
        if isinstance(request.input, p.Begin | p.Forget):
            self._forget(request.run_id)
        if isinstance(request.input, p.Forget):
            return p.WorkerReply()
        if isinstance(request.input, p.Begin):
            self._episodes[request.run_id] = HostedEpisode(self._build, request.input.pins, self._handler_limit_s)
        reply = self._episodes[request.run_id].apply(request)
        if reply.run is not None:
            del self._episodes[request.run_id]
        return reply

    def _forget(self, run_id: str) -> None:
        if episode := self._episodes.pop(run_id, None):
            episode.close()


def main(descriptor: str, root: str, build_hash: str, memory_bytes: str, threads: str, handler_limit_s: str) -> None:
    for limit, most in ((resource.RLIMIT_DATA, int(memory_bytes)), (resource.RLIMIT_CORE, 0)):
        resource.setrlimit(limit, (most, most))
    if most := int(threads):
        resource.setrlimit(resource.RLIMIT_NPROC, (most, most))
    threading.stack_size(STACK_BYTES)
    pool.MAX_HOSTS = MAX_NODE_PROCESSES
    control = socket.socket(fileno=int(descriptor))
    host = EpisodeHost(Path(root), build_hash, float(handler_limit_s))
    while given := socket.recv_fds(control, 1, 1)[1]:
        link = socket.socket(fileno=given[0])
        link.setblocking(True)
        threading.Thread(target=host.serve, args=[link], daemon=True).start()
    os._exit(0)  # whatever threads a Tool has left running


if __name__ == "__main__":
    main(*sys.argv[1:])
