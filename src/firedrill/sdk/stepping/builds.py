"""The builds that this process's environments have open, so that what is pickled can name one by its hash."""

from pathlib import Path
from weakref import WeakValueDictionary

from firedrill.model.errors import UsageError
from firedrill.runner.context import RunContext
from firedrill.runner.options import RunOptions
from firedrill.source.compiler import compile_project
from firedrill.source.store import PackedBuild

_open: WeakValueDictionary[str, RunContext] = WeakValueDictionary()
_unpacked: dict[str, RunContext] = {}  # kept, since a pool pickles its arguments again for each task


def compiled(root: Path, file: str | None) -> RunContext:
    """Compile a project or a file of drills, and note its build as open."""
    context = RunContext(compile_project(root, file=file, needs_agent=False), RunOptions())
    _open[context.build.hash] = context
    return context


def unpacked(packed: PackedBuild) -> RunContext:
    """Open the build of an environment that was pickled, once in each process."""
    if packed.hash not in _unpacked:
        _unpacked[packed.hash] = RunContext(packed.open(), RunOptions())
    return _unpacked[packed.hash]


def find(build_hash: str) -> RunContext:
    """Return the build of a result that came from another process."""
    context = _open.get(build_hash) or _unpacked.get(build_hash)
    if context is None:
        raise UsageError("This result came from another process. Make or unpickle its Environment here too.")
    return context
