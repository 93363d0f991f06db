"""A real Ray cluster on loopback. Nodes are ended by the ids of their own processes."""

import importlib.util
import os
from contextlib import suppress
from tempfile import TemporaryDirectory
from unittest.mock import DEFAULT, patch

import pytest
from support import require

from firedrill.runner.ray.node import LOOPBACK_ONLY

# A token of our own keeps Ray from writing one in the home folder. A dead node is noticed in 2 s, not 20.
SETTINGS = LOOPBACK_ONLY | {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": os.urandom(16).hex(),
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_failure_threshold": "4",
}


@pytest.fixture(scope="module")
def ray_settings():
    require(importlib.util.find_spec("ray"), "Ray")
    with pytest.MonkeyPatch.context() as variables:
        for name, value in SETTINGS.items():
            variables.setenv(name, value)
        variables.delenv("RAY_ADDRESS", raising=False)
        yield


@pytest.fixture(scope="module")
def cluster(ray_settings):
    """Ray's own way to run several nodes on one machine. Each has one CPU."""
    from ray._private import ray_constants
    from ray.cluster_utils import Cluster

    with (
        TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder,
        pytest.MonkeyPatch.context() as variables,
    ):
        variables.setattr(ray_constants, "ENABLE_RAY_CLUSTER", False)  # in case Ray was imported before the settings
        variables.setenv("RAY_TMPDIR", folder)
        variables.setenv("FIREDRILL_RAY_SCRATCH", folder)
        cluster = Cluster(shutdown_at_exit=False)
        try:
            add_node(cluster, "head")
            yield cluster
        finally:
            for node in cluster.list_all_nodes():
                kill(node)


@pytest.fixture
def head(cluster):
    return cluster.address


@pytest.fixture
def kill_second_node(cluster):
    node = add_node(cluster, "second")
    yield lambda: kill(node)
    kill(node)


def without_api_server():
    """Ray's API server would ask cloud metadata addresses where it runs, and the monitors only slow the start."""
    unused = ("start_api_server", "start_monitor", "start_log_monitor")
    return patch.multiple("ray._private.node.Node", **dict.fromkeys(unused, DEFAULT))


def add_node(cluster, name):
    """Its workers have the name in NODE."""
    with without_api_server(), pytest.MonkeyPatch.context() as variables:
        variables.setenv("NODE", name)
        return cluster.add_node(node_ip_address="127.0.0.1", include_dashboard=False, resources={"TPU": 0})


def kill(node):
    """All at once, as a power cut would."""
    import psutil  # Ray brings it

    for _, child in node.live_processes():
        parent = psutil.Process(child.pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        child.wait()
