"""The record of everything that happened in a world."""

from collections.abc import Callable, Sequence

from firedrill.model.evidence import Entry

Listener = Callable[[Sequence[Entry]], None]


class Journal:
    """Records everything that happens in a world, in order."""

    entries: list[Entry]
    next_correlation_id: str

    def __init__(self) -> None:
        self.listeners: list[Listener] = []  # each is told of every transaction, under the world's lock
        self.closed = False
        self.clear()

    @property
    def next_sequence(self) -> int:
        return len(self.entries) + 1

    def commit(self, entries: Sequence[Entry], now_us: int) -> None:
        """Append one transaction. Its first entry is the cause of the others, unless they name another."""
        first = len(self.entries) + 1
        size = len(entries)
        correlation_id = self.next_correlation_id
        self._transactions += 1
        self.next_correlation_id = f"corr_{self._transactions + 1:06d}"
        transaction_id = "txn" + correlation_id[4:]
        for index, entry in enumerate(entries):
            entry.schema_version = 1
            entry.sequence = first + index
            entry.transaction_id = transaction_id
            entry.transaction_index = index
            entry.transaction_size = size
            entry.virtual_time_us = now_us
            entry.correlation_id = correlation_id
            if index and entry.cause_sequence is None:
                entry.cause_sequence = first
        self.entries += entries
        for listener in self.listeners:
            listener(entries)

    def close(self) -> None:
        """Stop telling listeners, so that what an abandoned thread still does reaches no check and no file."""
        self.closed = True
        self.listeners = []

    def clear(self) -> None:
        self.entries = []
        self._transactions = 0
        self.next_correlation_id = "corr_000001"
