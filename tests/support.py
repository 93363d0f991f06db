"""Helpers that tests of every part share."""

import gc
import json
import os
import shutil
import sys
import time
from pathlib import Path

import pytest
from forking import run_forked

REPOSITORY = Path(__file__).parent.parent
SHARED = REPOSITORY.parent / "shared"
FIREDRILL = str(Path(sys.executable).with_name("firedrill"))
NODE_MODULES = Path(sys.prefix, "node", "node_modules")  # .ci/run installs them
UNUSED_PLUGINS = "-p no:schemathesis -p no:hypothesispytest"  # they would triple the start of each nested pytest
# For an agent that must get somewhere before its time runs out: try each in turn, since a busy machine needs longer.
TIMEOUTS_MS = (600, 2400, 9600, 38_400)

# Else a fifth of the time goes to searching the imported SDKs for garbage. A nested pytest gets this by `-p support`.
gc.set_threshold(100_000)


def pytest_unconfigure():
    gc.freeze()  # pytest and Python would search them several times more on their way out


def require(available, what):
    """Skip a test whose prerequisite is missing. Under CI that is a failure."""
    if not available:
        if os.environ.get("CI"):
            pytest.fail(f"CI must install {what}")
        pytest.skip(f"needs {what}", allow_module_level=True)
    return available


def require_program(name):
    """The path of a program that a machine with only Python and git lacks."""
    return require(shutil.which(name), f"`{name}` on PATH")


def shared(name):
    """A path in the outside data beside the checkout, which is optional everywhere."""
    if not (SHARED / name).exists():
        pytest.skip(f"needs ../shared/{name}", allow_module_level=True)
    return SHARED / name


def write(root, files):
    """Write `{relative path: text, bytes or a JSON document}`. A document gets its schemaVersion."""
    for name, content in files.items():
        if isinstance(content, dict):
            content = json.dumps({"schemaVersion": 1, **content}, indent=1)
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


class Project:
    """Writes a project's source. Each method adds or replaces files, and returns the project."""

    def __init__(self, root):
        self.root = root

    def files(self, files):
        write(self.root, files)
        return self

    def start(self, *grants, config=None, file="world.json", **fields):
        """Write firedrill.json and the world. Its one actor, `clerk`, has the grants, unless `actors` is given."""
        world = {"id": "world", "actors": [{"id": "clerk", "grants": list(grants)}]} | fields
        return self.files({"firedrill.json": {"world": file} | (config or {}), f"firedrill/{file}": world})

    def scenario(self, id, **fields):
        return self.files({f"firedrill/{id}.scenario.json": {"id": id} | fields})

    def target(self, id="agent", **fields):
        target = {"id": id, "kind": "external", "bindings": ["direct"], "timeoutMs": 30_000} | fields
        return self.files({f"firedrill/{id}.target.json": {"target": target}})

    def drill(self, *checks, id="work", instruction="Work.", **fields):
        """Write a drill in which the target `agent` acts as `clerk`, unless the fields say otherwise."""
        task = {} if "timeline" in fields else {"actorId": "clerk", "task": {"instruction": instruction}}
        drill = {"id": id, "targetId": "agent", "assertions": list(checks)} | task | fields
        return self.files({f"firedrill/{id}.drill.json": drill})


def cli(root, *words, env=None, timeout=120):
    """Run the real command in `root`."""
    return run_forked(root, FIREDRILL, *words, env={"FIREDRILL_DEBUG": "1"} | (env or {}), timeout=timeout)


def wait_for(condition, seconds=90):
    """Poll until `condition()` is true, and return what it gave."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def is_running(pid):
    import psutil  # not at the top, since the frameworks' environment loads this file too

    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
