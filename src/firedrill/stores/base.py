"""Define what a workspace and a database have in common."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from firedrill.model.errors import FiredrillError
from firedrill.model.values import JsonObject
from firedrill.world.state import ChangedRow

STORE_FAILED = "framework.STORE_FAILED"
MAX_TEXT_BYTES = 16 * 2**20  # of a file


class StoreImage(NamedTuple):
    """Holds a store as the compiler finds it."""

    content: bytes  # all that is needed to make a copy
    schemas: dict[str, JsonObject]  # by namespace, as are the rows
    rows: Mapping[str, Mapping[str, JsonObject]]


class StoreSourceError(Exception):
    """A store cannot be made from its source. `name` is the file at fault, if one is."""

    def __init__(self, message: str, remedy: str | None = None, *, name: str | None = None, offset: int = 0) -> None:
        super().__init__(message)
        self.remedy = remedy
        self.name = name
        self.offset = offset


class StoreCopy(Protocol):
    """Gives one attempt its copy of a store, and reads what the agent changed in it."""

    @property
    def address(self) -> str:
        """The path or URL that the agent is given."""

    def watch(self) -> None:
        """Get ready to see what the agent does in its next turn."""

    def changes(self) -> list[ChangedRow] | None:
        """Return the rows that may have changed since the last look, or None if the agent has not even read any."""

    def close(self, *, is_reused: bool) -> None:
        """Clear the copy away. If its address `is_reused` by the next attempt, kept connections may stay open."""


class StoreTemplate(Protocol):
    """Makes copies of one store, from any thread."""

    @property
    def secrets(self) -> Iterable[str]:
        """The values in it that are known to be secret."""

    def copy(self, folder: Path) -> StoreCopy:
        """Make a copy that keeps its files in `folder`. The same folder gives the same address."""

    def close(self) -> None: ...


@contextmanager
def wrap_store_errors(action: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn errors of these kinds into one that ends the attempt without a verdict."""
    try:
        yield
    except kinds as error:
        raise FiredrillError(STORE_FAILED, f"Cannot {action}: {' '.join(str(error).split())}") from None
