"""Running a JavaScript module as the agent."""

import threading
from concurrent.futures import wait
from functools import partial
from typing import Any

from msgspec import UNSET

from firedrill.model.errors import RuntimeUnavailableError
from firedrill.model.signal import wait_for
from firedrill.model.values import Json
from firedrill.source.target import ModuleTarget
from firedrill.targets.agent import TargetHost, Turn
from firedrill.targets.captures.attempt import Capture
from firedrill.targets.errors import TargetError
from firedrill.targets.javascript.session import NodeSession
from firedrill.targets.left_running import RunningWork
from firedrill.tools.javascript.node import NodeEnded, UnsafeIntegerError
from firedrill.tools.process import GRACE_S


class JavaScriptAgent:
    """Calls a function of a JavaScript module, in a Node process that lasts for the attempt."""

    stoppable = True

    def __init__(self, target: ModuleTarget, host: TargetHost) -> None:
        self._target = target
        self._host = host
        self._session: NodeSession | None = None
        self._turns: list[Turn] = []  # the agent may keep an earlier turn's context

    def act(self, turn: Turn) -> Json:
        try:
            output = _output(self._run(turn))
            turn.wait_out(self._running_work)
            return output
        except (NodeEnded, UnsafeIntegerError, RuntimeUnavailableError) as error:
            message = f"{self._target.module} did not finish. {error}"
            raise TargetError("EXECUTION_FAILED", message, errorName=type(error).__name__) from None

    def close(self) -> None:
        if self._session:
            self._session.close()

    def _run(self, turn: Turn) -> list[Any]:
        path = self._host.path(self._target.module)
        if self._session is None or self._session.ended:
            self.close()
            self._session = NodeSession(self._target, turn, self._answer)
        self._turns.append(turn)
        module = {"root": str(self._host.root.resolve()), "path": str(path), "name": self._target.export or "default"}
        access = {"direct": turn.world is not None, "policies": turn.captures.policies}
        number = len(self._turns) - 1
        reply = self._session.request("act", number, module, turn.invocation, access)
        wait_for(reply, turn.signal)
        if reply.done():
            return list(reply.result())
        # A process that still answers is kept, since its drivers may have a screenshot of what went wrong.
        if not wait([self._session.request("abort", number)], GRACE_S).done:
            self._session.kill()
        raise TargetError("CANCELLED", "The agent was stopped.")

    def _running_work(self) -> list[RunningWork]:
        assert self._session
        reply = self._session.request("running")
        if not wait([reply], GRACE_S).done:
            return [RunningWork("code that blocks Node", holds_access=True)]
        if reply.exception():
            return []
        running = _output(reply.result())
        timers = [RunningWork(f"a setTimeout of {delay} ms", holds_access=True) for delay in running["delays"]]
        return timers + [RunningWork(f"a {kind} in Node") for kind in running["kinds"]]

    def _answer(self, question: str, number: int, *values: Any) -> Any:
        """Do what the agent asks through the context of its `number`th turn."""
        turn = self._turns[number]
        capture = turn.captures.handle(turn.invocation.interaction_id, turn.signal)
        match question, values:
            case "invoke", [operation, arguments, key] if turn.world:
                return turn.world.invoke(operation, arguments, idempotency_key=key).to_dict()
            case "actorBindingId", [] if turn.world:
                return turn.world.actor_binding_id
            case "attach", [file]:
                attachment = turn.captures.attach(file)
                turn.attachments.append(attachment)
                return attachment
            case "capture", [method, value]:
                return getattr(capture, method)(value)
            case "registerDriver", [driver, steps]:
                # `startVideo` runs in Node, which is waiting for this answer.
                register = partial(self._register, capture, driver, steps)
                threading.Thread(target=register, name="firedrill-node", daemon=True).start()
        return None

    def _register(self, capture: Capture, driver: int, steps: list[str]) -> None:
        assert self._session
        session = self._session
        capture.register_driver({step: partial(_drive, session, driver, step) for step in steps})
        session.request("registered", driver)


def _drive(session: NodeSession, driver: int, step: str, context: Any) -> Any:
    given = {key: value for key, value in context.items() if key != "signal"}
    reply = session.request("drive", driver, step, given)
    context.signal.on_abort(lambda: reply.done() or session.request("abortDriver", driver))
    file = _output(reply.result())
    return None if file is UNSET else file


def _output(ending: list[Any]) -> Json:
    kind, *values = ending
    if kind == "throw":
        code, message, details = values
        raise TargetError(code, message, **details)
    return values[0] if values else UNSET
