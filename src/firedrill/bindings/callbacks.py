"""Delivering a world's callbacks, one at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from threading import Event, Lock, Thread

from firedrill.bindings.gateway import Gateway
from firedrill.bindings.receivers import Receiver, having_secrets
from firedrill.model.evidence import Entry
from firedrill.model.signal import AbortSignal
from firedrill.tools.watchdog import Interrupted
from firedrill.world.outbox import finish_callback, next_callback


class CallbackSender:
    def __init__(self, gateway: Gateway, receivers: Mapping[str, Receiver], run_id: str, cancel: AbortSignal) -> None:
        self._gateway = gateway
        self._receivers = receivers
        self._run_id = run_id
        self._cancel = cancel
        self._sending = Lock()

    def drain(self) -> None:
        """Send what is due, and whatever that makes due."""
        with self._sending:
            while not self._cancel.aborted and self._send_next():
                pass

    def _send_next(self) -> bool:
        world = self._gateway.world
        with world.lock:
            callback = None if world.journal.closed else next_callback(world, having_secrets(self._receivers))
        if callback is None:
            return False
        from firedrill.bindings.sending import send

        hold = self._gateway.open(callback.actor_id)  # so that the receiver's handler can call Tools
        try:
            reply = send(callback, self._receivers[callback.receiver_id], self._run_id, self._cancel)
        finally:
            hold.release()
        with world.lock:
            finish_callback(world, callback, reply)
        return True

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Send each callback as soon as its cause commits, since an agent may be waiting for it.

        A delivery may still be under way afterwards; `drain` waits for it.
        """
        if not self._receivers:
            yield
            return
        world, wake, over = self._gateway.world, Event(), Event()

        def notice(_: Sequence[Entry]) -> None:
            if world.deliveries.is_due(world.now_us):
                wake.set()

        def work() -> None:
            with suppress(Interrupted):
                while wake.wait() and not over.is_set():
                    wake.clear()
                    self.drain()
                    if over.is_set():
                        return

        world.journal.listeners.append(notice)
        Thread(target=work, name="firedrill-courier", daemon=True).start()
        try:
            yield
        finally:
            world.journal.listeners = [listener for listener in world.journal.listeners if listener is not notice]
            over.set()
            wake.set()
