"""Handing a transaction's events to their callbacks and subscribers."""

from firedrill.model.errors import Problem, problem
from firedrill.model.evidence import EventEntry
from firedrill.model.values import copy
from firedrill.tools.context import ContextError
from firedrill.tools.tracebacks import summary, user_traceback
from firedrill.world.context import HandlerContext
from firedrill.world.transaction import Transaction


class ToolDefect(Exception):
    """Says that a Tool is broken. `entry` is the event that a subscriber failed on."""

    def __init__(self, error: Problem, trace: str | None = None, entry: EventEntry | None = None) -> None:
        super().__init__(error.message)
        self.error = error
        self.trace = trace or error.message
        self.entry = entry

    @classmethod
    def of(cls, error: BaseException, code: str, handler: str, entry: EventEntry | None = None) -> "ToolDefect":
        if isinstance(error, ContextError):
            return cls(problem(error.code, f"{handler}: {error.message}"), user_traceback(error), entry)
        return cls(problem(code, f"{handler} crashed: {summary(error)}"), user_traceback(error), entry)


def dispatch(transaction: Transaction) -> None:
    """Drain the queue of events, those that subscribers emit included. Raises ToolDefect."""
    world = transaction.world
    while transaction.undispatched:
        event, payload, sequence = transaction.undispatched.popleft()
        transaction.queue_callbacks(event, payload, sequence)
        for tool, subscription_id in world.tools.subscribers.get(str(event), ()):
            entry = EventEntry(event, "handled", payload, handler_package_id=tool.id, subscription_id=subscription_id)
            source = {"kind": "subscription", "subscriptionId": subscription_id, "event": event}
            context = HandlerContext(transaction, tool, source)
            handler = f"The subscription {tool.id}.{subscription_id}"
            try:
                world.tool_host.run(tool.id, handler, "subscription", subscription_id, copy(payload), context)
            except Exception as error:
                entry.phase = "failed"
                raise ToolDefect.of(error, "world.SUBSCRIPTION_FAILED", handler, entry) from None
            transaction.effects.append(entry)
