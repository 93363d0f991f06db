"""The server and a worker exchange these records. A run is the sum of its inputs, so any worker can rebuild it."""

import socket
from typing import TypeAlias

from firedrill.episode.script import Step
from firedrill.model.errors import Problem
from firedrill.model.record import Record
from firedrill.model.run import Run, TargetResult
from firedrill.model.values import encode
from firedrill.server.messages import Answer, Pins, WorldCall
from firedrill.world.outbox import CallbackReply, OutgoingCallback
from firedrill.world.state import StoreChanges

MAX_FRAME_BYTES = 128 * 2**20


class Begin(Record, tag=True):
    pins: Pins


class Open(Record, tag=True):
    token: str


class Reach(Record, tag=True):
    token: str
    call: WorldCall


class Complete(Record, tag=True):
    result: TargetResult
    masked: bool
    stores: list[StoreChanges] = []
    stores_masked: bool = False


class NextCallback(Record, tag=True):
    token: str


class FinishCallback(Record, tag=True):
    reply: CallbackReply


class Excuse(Record, tag=True):
    """Says how the server held the agent up, so that a failure may not be the agent's doing."""

    message: str


class Seal(Record, tag=True):
    ending: Problem | str | None = None  # why it is cut short, if it is


class Forget(Record, tag=True):
    pass


Input: TypeAlias = Begin | Open | Reach | Complete | NextCallback | FinishCallback | Excuse | Seal | Forget


class WorkerRequest(Record):
    run_id: str
    input: Input
    at_ms: float = 0  # since the run began
    expected: bytes | None = None  # in a replay: the evidence that this input gave the first time


class WorkerReply(Record):
    lines: bytes = b""  # the evidence that the input gave
    step: Step | None = None  # None: only sealing is left
    passing: bool = False
    has_files: bool = False
    answer: Answer | None = None
    callback: OutgoingCallback | None = None
    stuck: bool = False  # a handler had to be ended, which cannot be replayed
    run: Run | None = None
    broken: Problem | None = None  # the worker has lost the run


def send(link: socket.socket, message: Record) -> None:
    data = encode(message)
    link.sendall(len(data).to_bytes(4) + data)


def receive(link: socket.socket) -> bytearray:
    """Read one length-prefixed frame. Raises OSError."""
    size = int.from_bytes(_exactly(link, 4))
    if size > MAX_FRAME_BYTES:
        raise ConnectionError("the message is too large")
    return _exactly(link, size)


def _exactly(link: socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (piece := link.recv(min(size - len(data), 2**20))):
            raise ConnectionError("the other side has gone")
        data += piece
    return data
