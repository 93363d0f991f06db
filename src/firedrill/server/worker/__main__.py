"""A worker: `python -m firedrill.server.worker SOCKET ROOT BUILD_HASH MEMORY_BYTES THREADS HANDLER_SECONDS`.

The server passes it one socket for each conversation, over the first. It ends when the server does.
"""

import os
import resource
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from firedrill.episode.watchdog import POLL_S
from firedrill.model.errors import FiredrillError, problem
from firedrill.server.worker import protocol as p
from firedrill.server.worker.play import Play
from firedrill.source.store import open_build
from firedrill.tools.javascript import pool
from firedrill.tools.tracebacks import summary
from firedrill.tools.watchdog import Interrupted

MAX_NODE_PROCESSES = 8  # they count against the worker's memory
STACK_BYTES = 2 * 2**20

_decode_order = msgspec.json.Decoder(p.Order).decode


class Worker:
    def __init__(self, root: Path, build_hash: str, handler_limit_s: float) -> None:
        self._build = open_build(root, build_hash)
        self._handler_limit_s = handler_limit_s
        self._plays: dict[str, Play] = {}
        self._obeying: dict[socket.socket, str] = {}

    def converse(self, link: socket.socket) -> None:
        """Handlers run on this very thread. If one sticks, `watch` answers, and gives the link to a new thread."""
        with suppress(OSError, Interrupted):
            while True:
                order = _decode_order(p.receive(link))
                self._obeying[link] = order.run_id
                progress = self._progress(order)
                del self._obeying[link]
                p.send(link, progress)

    def watch(self) -> None:
        while True:
            time.sleep(POLL_S)
            for link, run_id in list(self._obeying.items()):
                if (play := self._plays.get(run_id)) and (progress := play.evict_stuck()):
                    del self._obeying[link]
                    with suppress(OSError):
                        p.send(link, progress)
                    _start(self.converse, link)

    def _progress(self, order: p.Order) -> p.Progress:
        try:
            return self._obey(order)
        except Interrupted:
            raise
        except FiredrillError as error:
            cause = error.as_problem()
        except BaseException as error:  # a Tool's code may raise anything, and memory may run out
            cause = problem("control.WORKER_FAILED", f"The run broke in its worker: {summary(error)}")
        self._forget(order.run_id)
        return p.Progress(broken=cause)

    def _obey(self, order: p.Order) -> p.Progress:
        if isinstance(order.input, p.Begin | p.Forget):
            self._forget(order.run_id)
        if isinstance(order.input, p.Forget):
            return p.Progress()
        if isinstance(order.input, p.Begin):
            self._plays[order.run_id] = Play(self._build, order.input.pins, self._handler_limit_s)
        progress = self._plays[order.run_id].obey(order)
        if progress.run:
            del self._plays[order.run_id]
        return progress

    def _forget(self, run_id: str) -> None:
        if play := self._plays.pop(run_id, None):
            play.close()


def _start(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def main(descriptor: str, root: str, build_hash: str, memory_bytes: str, threads: str, handler_limit_s: str) -> None:
    for limit, most in ((resource.RLIMIT_DATA, int(memory_bytes)), (resource.RLIMIT_CORE, 0)):
        resource.setrlimit(limit, (most, most))
    if most := int(threads):
        resource.setrlimit(resource.RLIMIT_NPROC, (most, most))
    threading.stack_size(STACK_BYTES)
    pool.MAX_HOSTS = MAX_NODE_PROCESSES
    control, worker = socket.socket(fileno=int(descriptor)), Worker(Path(root), build_hash, float(handler_limit_s))
    _start(worker.watch)
    while given := socket.recv_fds(control, 1, 1)[1]:
        link = socket.socket(fileno=given[0])
        link.setblocking(True)
        _start(worker.converse, link)
    os._exit(0)  # whatever threads a Tool has left running


if __name__ == "__main__":
    main(*sys.argv[1:])
