"""This module measures how long the server keeps an agent waiting."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from firedrill.server.messages import Answer, ServerWait

T = TypeVar("T")


class WaitTimer:
    """Times one run's requests. Time that several wait together counts once, and a Tool's own time not at all."""

    def __init__(self) -> None:
        self.waited = ServerWait()
        self._under_way = 0
        self._counted_until = 0.0
        self._lock = threading.Lock()

    def reset(self) -> None:
        self.waited = ServerWait()

    def timed(self, request: Callable[[], T]) -> T:
        with self._lock:
            if not self._under_way:
                self._counted_until = time.monotonic()
            self._under_way += 1
        reply = None
        try:
            reply = request()
            return reply
        finally:
            self._count(reply.tool_ms if isinstance(reply, Answer) else 0)

    def _count(self, tool_ms: float) -> None:
        with self._lock:
            now = time.monotonic()
            wait_ms = max(0, (now - self._counted_until) * 1000 - tool_ms)
            self.waited = ServerWait(self.waited.total_ms + wait_ms, max(self.waited.longest_ms, wait_ms))
            self._counted_until = now
            self._under_way -= 1
