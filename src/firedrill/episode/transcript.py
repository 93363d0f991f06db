"""The journal as it may be stored: encoded once, with known secrets masked. Checks read the original."""

from collections.abc import Callable, Sequence

from firedrill.model.evidence import Entry, encode_entries
from firedrill.model.secrets import Secrets


class Transcript:
    def __init__(self, secrets: Secrets) -> None:
        self.entries: list[Entry] = []
        self.lines = bytearray()
        self._secrets = secrets
        self._sinks: list[Callable[[bytes], object]] = []

    def add(self, transaction: Sequence[Entry]) -> None:
        lines = encode_entries(transaction)
        if self._secrets.appear_in(lines):
            transaction = self._secrets.mask(list(transaction))
            lines = encode_entries(transaction)
        self.entries += transaction
        self.lines += lines
        for sink in self._sinks:
            sink(lines)

    def follow(self, sink: Callable[[bytes], object]) -> None:
        """Give `sink` the JSON Lines so far, and then those of each transaction."""
        sink(bytes(self.lines))
        self._sinks.append(sink)
