"""The Node process of one attempt.

The agent's questions, such as `world.invoke`, block it until they are answered. The runner's requests, such as "act"
or "abort", must reach it while it waits for something else, so they have a second socket.
"""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from firedrill.model.errors import FiredrillError
from firedrill.model.secrets import Secrets
from firedrill.model.text import printable
from firedrill.source.target import ModuleTarget
from firedrill.targets.agent import Turn
from firedrill.tools.javascript.node import Node, NodeEnded, line_of
from firedrill.tools.process import GRACE_S

_SCRIPT = Path(__file__).with_name("main.mjs")


class NodeSession:
    """Starts the process, sends it requests, and answers its questions with `answer`."""

    def __init__(self, target: ModuleTarget, turn: Turn, answer: Callable[..., Any]) -> None:
        secrets = turn.captures.secrets
        environment = os.environ | target.variables | turn.store_variables
        if turn.edge:
            environment = turn.edge.environment(environment, "node")
        self._requests, theirs = socket.socketpair()
        with theirs:
            output: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            output |= {"cwd": turn.workspace, "env": environment}
            self._node = Node(
                _SCRIPT, needed_by=target.module, flags=["--enable-source-maps"], share=[theirs.fileno()], **output
            )
        self._answer = answer
        self._ids = count()
        self._awaited: dict[int, Future[Any]] = {}
        self._ending: Exception | None = None
        self._lock = threading.Lock()
        self._echo = threading.Thread(target=self._echo_output, args=[secrets], name="firedrill-node", daemon=True)
        self._echo.start()
        threading.Thread(target=self._listen, name="firedrill-node", daemon=True).start()

    @property
    def ended(self) -> bool:
        return bool(self._node.ended)

    def request(self, kind: str, *values: Any) -> Future[Any]:
        """Send a request. The future of its reply fails with NodeEnded if the process goes first."""
        number = next(self._ids)
        reply = Future[Any]()
        line = line_of([number, kind, values])
        with self._lock:
            if self._ending:
                reply.set_exception(self._ending)
                return reply
            self._awaited[number] = reply
            with suppress(OSError):  # the listener tells
                self._requests.sendall(line)
        return reply

    def kill(self) -> None:
        self._node.end()

    def close(self) -> None:
        """Let Node run its exit handlers, briefly, and show the last of its output."""
        self._requests.close()
        self._echo.join(GRACE_S)
        self.kill()
        self._echo.join(GRACE_S)

    def _listen(self) -> None:
        try:
            while True:
                kind, subject, values = self._node.receive()
                if kind == "ask":
                    self._node.send(self._answer_line(subject, values))
                else:
                    self._awaited.pop(subject).set_result(values)
        except BaseException as error:  # whatever ends the listening, nobody may be left waiting
            self.kill()
            with self._lock:
                if isinstance(error, NodeEnded | FiredrillError):
                    self._ending = error
                else:
                    self._ending = NodeEnded(repr(error))
            for reply in self._awaited.values():
                reply.set_exception(self._ending)

    def _answer_line(self, question: str, values: list[Any]) -> bytes:
        try:
            return line_of(["return", self._answer(question, *values)])
        except Exception as error:  # it becomes the agent's to catch
            code = error.code if isinstance(error, FiredrillError) else None
            return line_of(["throw", {"code": code, "message": str(error)}])

    def _echo_output(self, secrets: Secrets) -> None:
        assert self._node.child.stdout
        with self._node.child.stdout as lines:
            for line in lines:
                sys.stderr.write(secrets.mask_text(printable(line.decode(errors="replace"))))
