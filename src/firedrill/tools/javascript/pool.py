"""The long-lived Node processes that host Tools.

A handler blocks its whole process, so each live world gets one to itself, and leaves it warm for the next. Drills that
run one after another therefore start Node once.
"""

import atexit
import os
import threading
from itertools import count
from pathlib import Path
from weakref import WeakSet

from firedrill.tools.behavior import CodeError
from firedrill.tools.javascript.node import Node

MAX_HOSTS = 32  # past this many worlds at once, they share
MAX_PROGRAMS = 200  # a host remembers every version of the code that it was given, so `--watch` must renew it
_SCRIPT = Path(__file__).with_name("host") / "main.mjs"
_STDERR = 2


class NodeHost:
    """One Node process, with the programs and instances that it holds."""

    def __init__(self, needed_by: str) -> None:
        # V8's compilation cache would keep the modules of every world that ever was.
        flags = ["--experimental-vm-modules", "--no-warnings", "--no-compilation-cache"]
        # Reading extra certificates can double the time that Node takes to start, and a Tool has no use for them.
        environment = {name: value for name, value in os.environ.items() if name != "NODE_EXTRA_CA_CERTS"}
        self.node = Node(_SCRIPT, needed_by=needed_by, flags=flags, stdout=_STDERR, env=environment)
        self._turn = threading.Lock()
        self.slots: WeakSet[Slot] = WeakSet()  # weak, since not every world is closed
        self.programs: set[str] = set()

    def __enter__(self) -> Node:
        """Hold the process for one conversation."""
        self._turn.acquire()
        return self.node

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and not issubclass(kind, CodeError):  # such as Ctrl-C: the next caller would get this one's answer
            self.node.end("Node was stopped, as an earlier call was interrupted.")
        self._turn.release()

    def slot_ids(self) -> list[int]:
        with _lock:
            return [slot.id for slot in self.slots]


class Slot:
    """Places one instance of a Tool's code in a Node host. The slots of one `world` share a host."""

    _ids = count()

    def __init__(self, world: object, needed_by: str) -> None:
        self.id = next(self._ids)
        self.world = world
        with _lock:
            self.host = _host_for(world, needed_by)
            self.host.slots.add(self)

    def close(self) -> None:
        with _lock:
            self.host.slots.discard(self)


def _host_for(world: object, needed_by: str) -> NodeHost:
    for host in _hosts:
        if not host.slots and (len(host.programs) > MAX_PROGRAMS or host.node.child.poll() is not None):
            host.node.end()
    _hosts[:] = [host for host in _hosts if not host.node.ended]
    for host in _hosts:
        if world is not None and any(slot.world is world for slot in host.slots):
            return host
    if all(host.slots for host in _hosts) and len(_hosts) < MAX_HOSTS:
        _hosts.append(NodeHost(needed_by))
    return min(_hosts, key=lambda host: len(host.slots))


def _start_empty() -> None:
    global _hosts, _lock
    _hosts = []
    _lock = threading.RLock()


@atexit.register
def _end_all() -> None:
    for host in _hosts:
        host.node.end()


_hosts: list[NodeHost] = []
_lock = threading.RLock()
os.register_at_fork(after_in_child=_start_empty)  # the parent's sockets are the parent's
