"""The parts of one replica."""

import fcntl

from firedrill.model.errors import FiredrillError, UsageError
from firedrill.server.hosting.builds import BuildStore
from firedrill.server.hosting.sandbox import Sandbox
from firedrill.server.hosting.workers import ToolWorkers
from firedrill.server.metrics import Metrics
from firedrill.server.settings import Settings
from firedrill.server.signing import Signer
from firedrill.server.store.database import Database
from firedrill.server.store.objects import ObjectStore


class Replica:
    def __init__(self, settings: Settings) -> None:
        if settings.storage and not settings.database:
            raise UsageError("--storage needs --database too.")
        data = settings.data.absolute()
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._claim = (data / "server.lock").open("w")
        try:
            fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = f"Another server is using {data}. Give each replica a --data of its own."
            raise FiredrillError("control.DATA_IN_USE", message) from None
        self.settings = settings
        self.database = Database(settings.database, data / "server.sqlite")
        self.database.migrate()
        self.objects = ObjectStore(settings.storage, data / "objects")
        self.objects.probe()
        self.scratch = data / "cache"  # emptied at each start, so no evidence lingers after a crash
        self.builds = BuildStore(self.scratch, self.objects)
        found = Sandbox.find(data) if settings.sandbox else "it was turned off"
        sandbox = found if isinstance(found, Sandbox) else None
        self.why_no_sandbox = found if isinstance(found, str) else None
        self.workers = ToolWorkers(settings, self.builds, sandbox)
        self.signer = Signer(settings.key_passphrase)
        self.metrics = Metrics()

    def close(self) -> None:
        self.workers.close()
        self.database.engine.dispose()
        self._claim.close()
