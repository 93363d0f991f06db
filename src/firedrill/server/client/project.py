"""This module publishes, uploads and downloads for a runner, in one project on one server."""

import os
from pathlib import Path

from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.names import is_dotted_id
from firedrill.reports.bundles.reading import Report
from firedrill.reports.bundles.retained import RetainedWorld
from firedrill.reports.bundles.verify import verify_report
from firedrill.reports.files import replace_file, staged
from firedrill.reports.results import AttemptResult
from firedrill.reports.summary.history import remember
from firedrill.runner.storage import Storage
from firedrill.server import archives
from firedrill.server import messages as m
from firedrill.server.client.connection import ServerClient, server_url, token_for
from firedrill.source.build import Build
from firedrill.source.store import build_folder, save_build


class RemoteProject:
    """Calls the API of one project on a server."""

    def __init__(self, url: str) -> None:
        self.token = token_for(server_url(url))
        self.server = ServerClient(url, f"Bearer {self.token}")
        self.path = f"/api/projects/{_setting('FIREDRILL_PROJECT')}"
        self.environment = _setting("FIREDRILL_ENVIRONMENT")

    def publish(self, build: Build) -> None:
        path = f"{self.path}/builds/{build.hash}"
        try:
            self.server.get(path, m.BuildView)
        except m.ApiError as error:
            if error.status != 404:
                raise
            self.server.ask("PUT", path, _within_limit(archives.pack_folder(save_build(build))), m.BuildView)

    def fetch_build(self, root: Path, build_hash: str) -> None:
        """Save a published build under `root`. Opening it checks it against its hash."""
        archive = self.server.get(f"{self.path}/builds/{build_hash}/archive", bytes)
        with staged(build_folder(root, build_hash)) as folder:
            archives.unpack(archive, folder)

    def upload(self, report: Path) -> m.RunView:
        verified = verify_report(report)
        names = ["manifest.json", *(artifact.path for artifact in verified.manifest.artifacts)]
        archive = archives.pack({name: Path(verified.directory, name).read_bytes() for name in names})
        return self.server.post(f"{self.path}/uploads", _within_limit(archive), m.RunView)

    def download(self, run_id: str, storage: Storage) -> AttemptResult:
        """Save a run that has ended where a local one would be."""
        directory = storage.reports.absolute() / run_id
        world_file = storage.world_file(run_id)
        replace_file(world_file, self.server.get(f"/api/runs/{run_id}/world", bytes))
        run = RetainedWorld(world_file).run
        with staged(directory) as folder:
            archives.unpack(self.server.get(f"/api/runs/{run_id}/bundle", bytes), folder)
            verified = verify_report(folder)
            if (run_id, run.outcome) != (verified.manifest.run_id, verified.result.outcome):
                raise FiredrillError("control.REPLY_INVALID", f"The server's bundle and world of {run_id} disagree.")
        remember(storage.reports, verified.manifest.summary)
        return AttemptResult(run, str(world_file), Report.of(directory, verified.result))


def _setting(variable: str) -> str:
    name = os.environ.get(variable) or "default"
    if not is_dotted_id(name) or "." in name:
        raise UsageError(f"{variable} must be an id in lower case, such as default.")
    return name


def _within_limit(archive: bytes) -> bytes:
    if len(archive) > archives.MAX_BYTES:
        raise m.ApiError(
            413, "BODY_TOO_LARGE", f"A server takes at most {archives.MAX_BYTES // 2**20} MiB, compressed."
        )
    return archive
