"""The object store keeps builds and evidence, in a folder or in an S3 bucket."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from logging import getLogger
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from firedrill.model.errors import UsageError
from firedrill.server.messages import ApiError


class ObjectStore:
    """Stores files in a local folder or an S3 bucket."""

    def __init__(self, url: str | None, folder: Path) -> None:
        self._store: LocalStore | S3Store
        if url is None:
            self._store = LocalStore(folder, automatic_cleanup=True, mkdir=True)
        elif url.startswith("s3://"):
            self._store = S3Store.from_url(url, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=20)})
        else:
            raise UsageError("--storage takes s3://BUCKET or s3://BUCKET/PREFIX.")

    def put(self, key: str, data: bytes) -> None:
        with _wrap_errors():
            self._store.put(key, data)

    def get(self, key: str) -> bytes:
        with _wrap_errors():
            return bytes(self._store.get(key).bytes())

    def delete_under(self, prefix: str) -> None:
        with _wrap_errors():
            for item in self._store.list(prefix).collect():
                self._store.delete(item["path"])

    def probe(self) -> None:
        with _wrap_errors():
            self._store.list("probe").collect()


@contextmanager
def _wrap_errors() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        getLogger("firedrill.server").error("The object store failed: %s", str(error).partition("\n")[0])
        raise ApiError(503, "STORAGE_UNAVAILABLE", "The object store failed. The server's log says why.") from None
