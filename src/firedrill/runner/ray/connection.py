"""Connecting this process to a cluster."""

import logging
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock
from unittest.mock import patch

import ray
from ray._private import ray_constants

from firedrill.model.errors import FiredrillError, UsageError
from firedrill.runner.ray.node import local_cluster

CONNECT_S = 5

_ours = Lock()  # a process has one connection to Ray


@contextmanager
def connected(address: str | None) -> Iterator[bool]:
    """Connect, and yield whether the cluster is our own. A connection that the caller made is used, and left open."""
    with ExitStack() as cleanup:
        if not _ours.acquire(blocking=False):
            raise UsageError("This process is already running drills on Ray. Wait for that run, or use two processes.")
        cleanup.callback(_ours.release)
        if ray.is_initialized():
            if address not in (None, "auto"):
                raise UsageError("This process is already connected to Ray. Leave ray_address out to use that cluster.")
            yield False
            return
        if address not in (None, "auto"):
            _require_listening(str(address))
        reachable = address or cleanup.enter_context(local_cluster())
        cleanup.callback(ray.shutdown)
        _connect(reachable)
        yield address is None


def _require_listening(address: str) -> None:
    """Raise unless something answers at the address, since Ray itself would keep trying for minutes."""
    if not (match := re.fullmatch(r"(?:ray://)?\[?([\w.:-]+?)\]?:([0-9]{1,5})", address)) or int(match[2]) > 65535:
        raise UsageError(f'A Ray address is HOST:PORT, ray://HOST:PORT or auto; not "{address}".')
    try:
        socket.create_connection((match[1], int(match[2])), CONNECT_S).close()
    except (OSError, UnicodeError) as error:
        message = f"No Ray cluster answers at {address}: {error}. Check the address, and that its head node is up."
        raise FiredrillError("framework.CLUSTER_UNAVAILABLE", message) from None


def _connect(address: str) -> None:
    try:
        with patch.multiple(  # not variables, since Ray may have been imported already
            ray_constants,
            ENABLE_RAY_CLUSTER=False,  # as in LOOPBACK_ONLY; a driver takes its node's address anyway
            RAY_ENABLE_UV_RUN_RUNTIME_ENV=False,
            RAY_DISABLE_FAILURE_SIGNAL_HANDLER=True,  # it would answer SIGTERM with a stack dump
        ):
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        message = (
            f"Cannot join the Ray cluster at {address}: {str(error).strip().rstrip('.')}. HOST:PORT and auto work "
            "on one of its nodes; from elsewhere use ray://HOST:10001. Python and Ray must have the cluster's versions."
        )
        raise FiredrillError("framework.CLUSTER_UNAVAILABLE", message) from None
