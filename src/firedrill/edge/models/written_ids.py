"""Finding the ids that an agent's author wrote down, which a replay must not take for generated ones."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

HEX_ID = r"(?<![0-9a-f])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32})(?![0-9a-f])"
MAX_FILE_BYTES = 1_000_000

# These hold others' code, or what earlier runs left, with the ids that they generated.
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__", "recordings")
_SKIPPED_SUFFIXES = (".log", ".jsonl", ".db", ".sqlite", ".sqlite3")


def written_ids(root: Path, reports: Path, settings: Iterable[str], began_at: float) -> set[str]:
    """Return the ids in `settings`, in a project's files, and in the modules that it has loaded from elsewhere.

    A file that changed after the command began is left out, since the agent may have written it.
    """
    ids = set(re.findall(HEX_ID, " ".join(settings)))
    for path in {*_project_files(root, reports), *_users_modules()}:
        with suppress(OSError):
            status = path.stat()
            if status.st_mtime < began_at and status.st_size <= MAX_FILE_BYTES and path.is_file():
                ids.update(_ids_in(path, status.st_mtime_ns))
    return ids


def _project_files(root: Path, reports: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        if Path(folder) == reports:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _SKIPPED_FOLDERS]
        yield from (Path(folder, name) for name in names if not name.endswith(_SKIPPED_SUFFIXES))


def _users_modules() -> Iterator[Path]:
    libraries = (sys.prefix, sys.base_prefix)
    for module in list(sys.modules.values()):
        name = getattr(module, "__dict__", {}).get("__file__")  # asking a lazy module would load it
        if isinstance(name, str) and not name.startswith(libraries):
            yield Path(name)


@lru_cache(maxsize=16_384)
def _ids_in(path: Path, _changed_ns: int) -> list[str]:
    return re.findall(HEX_ID, path.read_text("latin-1"))
