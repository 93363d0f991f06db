"""This module stores published builds. The server reads their declarations, and only workers run their code."""

import shutil
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from firedrill.model.errors import FiredrillError
from firedrill.model.redaction import declared_names
from firedrill.reports.bundles.manifest import tool_summaries
from firedrill.server.archives import pack_folder, unpack
from firedrill.server.messages import ApiError
from firedrill.server.store.objects import ObjectStore
from firedrill.source.build import Build
from firedrill.source.store import build_folder, open_build


class BuildStore:
    """Keeps builds in the object store, and in `cache` an unpacked copy of each that this replica has needed."""

    def __init__(self, cache: Path, objects: ObjectStore) -> None:
        self._cache = cache
        self._objects = objects
        self.open = lru_cache(maxsize=32)(self._open)
        shutil.rmtree(cache, ignore_errors=True)
        cache.mkdir()

    def root(self, project: str) -> Path:
        return self._cache / project

    def publish(self, project: str, build_hash: str, archive: bytes, *, is_new: bool) -> Build:
        """Validate an archive, and store it if the build is new. A hash does not cover notes, so none is replaced."""
        with TemporaryDirectory(dir=self._cache) as root:
            folder = build_folder(Path(root), build_hash)
            unpack(archive, folder, untrusted=True)
            build = _validated(Path(root), build_hash)
            if is_new:
                self._objects.put(_key(project, build_hash), pack_folder(folder))
        return build

    def archive(self, project: str, build_hash: str) -> bytes:
        return self._objects.get(_key(project, build_hash))

    def _open(self, project: str, build_hash: str) -> Build:
        folder = build_folder(self.root(project), build_hash)
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=self._cache) as scratch:
                unpack(self.archive(project, build_hash), Path(scratch, "build"))
                try:
                    Path(scratch, "build").rename(folder)
                except OSError:
                    if not folder.exists():  # else another thread was first
                        raise
        return open_build(self.root(project), build_hash)


def _key(project: str, build_hash: str) -> str:
    return f"builds/{project}/{build_hash.removeprefix('sha256:')}.zip"


def _validated(root: Path, build_hash: str) -> Build:
    """Open a build, and try all that the server will do with it, since it may not come from the compiler."""
    try:
        build = open_build(root, build_hash)
        for page in (page for tables in build.tables.values() for page in tables.pages()):
            page.read()
        for drill in build.drills.values():
            played = drill.user.target_id if drill.user else None
            _ = build.targets[drill.target_id], build.targets[played or drill.target_id], int(build.seed)
            _ = build.tables[build.start(drill_id=drill.id).baseline_hash], drill.full_timeline()
        manifests = list(build.manifests.values())
        _ = declared_names(manifests), tool_summaries(manifests)
    except Exception as error:
        cause = error.message.replace(f"{root}/", "") if isinstance(error, FiredrillError) else repr(error)
        raise ApiError(422, "BUILD_INVALID", f"This is not the build {build_hash}: {cause}") from None
    return build
