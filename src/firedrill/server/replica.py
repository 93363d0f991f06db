"""A replica is one server process. Several can share a database and an object store."""

import fcntl
import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from firedrill.model.errors import FiredrillError, UsageError
from firedrill.server.hosting.builds import BuildStore
from firedrill.server.hosting.process import ToolWorkers
from firedrill.server.hosting.sandbox import Sandbox
from firedrill.server.settings import Settings
from firedrill.server.signing import Signer
from firedrill.server.store.database import ServerDatabase
from firedrill.server.store.objects import ObjectStore

OUTAGE_S = 2


class Metrics:
    """Holds what Prometheus reads. Counters are this replica's own; the gauge of runs covers all replicas."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Histogram("firedrill_request_seconds", "Requests.", ["route", "status"], registry=registry)
        self.ended = Counter("firedrill_runs_ended", "Runs that ended.", ["status", "outcome"], registry=registry)
        self.replayed = Counter("firedrill_inputs_replayed", "Inputs replayed to rebuild runs.", registry=registry)
        self.open = Gauge("firedrill_runs_open", "Runs that have not ended.", ["status"], registry=registry)
        self.workers = Gauge("firedrill_workers", "Worker processes.", registry=registry)


class Uptime:
    """Tracks how long this replica has been able to serve, with no restart, pause or loss of its database."""

    def __init__(self) -> None:
        self._since = self._seen_at = time.time()

    def note_serving(self) -> None:
        self._since = self.since()
        self._seen_at = time.time()

    def since(self) -> float:
        now = time.time()
        return now if now - self._seen_at > OUTAGE_S else self._since


class Replica:
    """Opens and owns what requests share: the stores, the workers and the signing key."""

    def __init__(self, settings: Settings) -> None:
        if settings.storage and not settings.database:
            raise UsageError("--storage needs --database too.")
        data = settings.data.absolute()
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock_file = (data / "server.lock").open("w")
        try:
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = f"Another server is using {data}. Give each replica a --data of its own."
            raise FiredrillError("control.DATA_IN_USE", message) from None
        self.settings = settings
        self.database = ServerDatabase(settings.database, data / "server.sqlite")
        self.database.migrate()
        self.objects = ObjectStore(settings.storage, data / "objects")
        self.objects.probe()
        self.scratch = data / "cache"  # emptied at each start, so no evidence lingers after a crash
        self.builds = BuildStore(self.scratch, self.objects)
        sandbox = Sandbox(data)
        self.why_no_sandbox = sandbox.probe() if settings.sandbox else "it was turned off"
        usable_sandbox = None if self.why_no_sandbox else sandbox
        self.workers = ToolWorkers(settings, self.builds, usable_sandbox)
        self.signer = Signer(settings.key_passphrase)
        self.metrics = Metrics()
        self.uptime = Uptime()

    def close(self) -> None:
        self.workers.close()
        self.database.engine.dispose()
        self._lock_file.close()
