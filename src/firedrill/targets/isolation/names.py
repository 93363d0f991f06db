"""The sandbox's DNS. It asks nobody: each name gets an address of its own, by which a connection to it is known."""

import struct
from ipaddress import IPv4Address

MAX_NAMES = 65_000

_FIRST_ADDRESS = IPv4Address("198.18.0.1")  # of a range that is reserved for tests
_HEADER_BYTES = 12
_ADDRESS_QUERY = struct.pack("!HH", 1, 1)  # the type A, in the class IN
_AUTHORITATIVE_ANSWER = 0x8580
_QUESTIONS_NAME = b"\xc0\x0c"
_TIME_TO_LIVE_S = 3600


class NameServer:
    """Answers a sandbox's DNS queries, and remembers which name each address stands for."""

    def __init__(self) -> None:
        self._addresses: dict[str, IPv4Address] = {}
        self._names: dict[str, str] = {}

    def host_at(self, address: str) -> str:
        """Return the name that was given an address, or else the address."""
        return self._names.get(address, address)

    def answer(self, query: bytes) -> bytes:
        """Return the reply to a query. It has no record unless an IPv4 address is asked for. Raises IndexError."""
        labels = []
        position = _HEADER_BYTES
        while length := query[position]:
            labels.append(query[position + 1 : position + 1 + length].decode("ascii", "backslashreplace"))
            position += 1 + length
        question = query[_HEADER_BYTES : position + 5]
        records = []
        if labels and question.endswith(_ADDRESS_QUERY) and len(self._addresses) < MAX_NAMES:
            address = self._address_of(".".join(labels).lower())
            records.append(_QUESTIONS_NAME + _ADDRESS_QUERY + struct.pack("!IH4s", _TIME_TO_LIVE_S, 4, address.packed))
        header = query[:2] + struct.pack("!5H", _AUTHORITATIVE_ANSWER, 1, len(records), 0, 0)
        return b"".join([header, question, *records])

    def _address_of(self, name: str) -> IPv4Address:
        address = self._addresses.setdefault(name, _FIRST_ADDRESS + len(self._addresses))
        self._names[str(address)] = name
        return address
