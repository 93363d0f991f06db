"""Making a worker that serves a queue work for whoever put each item there, since it may outlive any one attempt."""

from __future__ import annotations

import sys
import threading
from weakref import WeakSet

from firedrill.edge.hooks.link import Link, links
from firedrill.edge.hooks.ownership import is_ours

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_users_threads: WeakSet[threading.Thread] = WeakSet()  # that no agent started, and that have served one
_serving_all: WeakSet[Any] = WeakSet()  # threads and tasks that are known not to be one attempt's own


def patch_queue(queue: Any) -> None:
    links.follow_queue(queue.Queue, "put", "get", _switch_thread)


def patch_async_queue(queues: Any) -> None:
    links.follow_queue(queues.Queue, "put_nowait", "get_nowait", _switch_task)


def _switch_thread(link: Link | None) -> None:
    thread = threading.current_thread()
    if thread is threading.main_thread() or is_ours(thread):
        return
    own = links.of_threads.get(thread)
    if own is None and thread not in _serving_all:
        _users_threads.add(thread)
    if link and thread in _users_threads:
        link.borrowed.add(thread)
    links.of_threads[thread] = _next_owner(thread, own, link)


def _switch_task(link: Link | None) -> None:
    own = links.current()
    if own is None or own is link:
        return
    asyncio = sys.modules["asyncio"]
    task = asyncio._get_running_loop() and asyncio.current_task()
    if task and not task.get_name().startswith("firedrill"):
        links.in_context.set(_next_owner(task, own, link or own))


def _next_owner(worker: object, own: Link | None, items: Link | None) -> Link | None:
    """Return whom a worker works for, now that it has taken an item that belongs to `items`."""
    if own is None or own.is_over or worker in _serving_all:
        _serving_all.add(worker)
        return items
    if items is None or items.token == own.token:
        return own
    return own.unknown()  # the item may be another attempt's job, or something that both of them use
