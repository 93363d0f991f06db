"""A one-node cluster on this machine's loopback, for as long as a command runs.

It has a process of its own, since starting Ray takes over the caller's process group and signals.
"""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory, TemporaryFile

from firedrill.model.errors import FiredrillError

LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # else Ray swaps 127.0.0.1 for the address that routes to 8.8.8.8
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # else under `uv run` it uploads the working directory and installs anew
}
# Ray asks cloud metadata addresses where it runs, even with no dashboard and no usage statistics. It has no setting
# against that, so its web requests are sent to a proxy on loopback that refuses them.
NO_WEB = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


def without_web(refusing: socket.socket) -> dict[str, str]:
    """Return the variables that divert web requests to a socket which is bound here, and never listens."""
    refusing.bind(("127.0.0.1", 0))
    proxy = f"http://127.0.0.1:{refusing.getsockname()[1]}"
    return {name: "127.0.0.1" if name.lower() == "no_proxy" else proxy for name in NO_WEB}


@contextmanager
def local_cluster() -> Iterator[str]:
    """Start the node, and yield its address. It ends when its stdin closes, as it does even on `kill -9`."""
    command = [sys.executable, "-P", "-m", __name__]
    with (
        TemporaryFile("w+") as log,
        socket.socket() as refusing,
        Popen(
            command,
            env=os.environ | LOOPBACK_ONLY | without_web(refusing),
            stdin=PIPE,
            stdout=PIPE,
            stderr=log,
            start_new_session=True,
        ) as node,
    ):
        assert node.stdout
        if not (address := node.stdout.readline().decode().strip()):
            log.seek(0)
            cause = log.read().strip().rpartition("\n")[2]
            raise FiredrillError("framework.CLUSTER_UNAVAILABLE", f"Ray did not start on this machine: {cause}")
        yield address


def _serve() -> None:
    import ray

    # A socket's path has about 100 characters at most, which macOS's own temporary folder would use up.
    with TemporaryDirectory(prefix="firedrill-ray-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        os.environ["FIREDRILL_RAY_SCRATCH"] = folder
        with redirect_stdout(sys.stderr):
            ray.init(
                "local",
                num_gpus=0,
                resources={"TPU": 0},  # finding one would make Ray ask the metadata server about it
                include_dashboard=False,
                log_to_driver=False,
                _node_ip_address="127.0.0.1",
                _temp_dir=folder,
            )
        try:
            print(ray.get_runtime_context().gcs_address, flush=True)
            sys.stdin.read()
        finally:
            ray.shutdown()


if __name__ == "__main__":
    _serve()
