"""How a target can fail to give a result."""

from typing import Any

from firedrill.model.errors import FiredrillError


class TargetError(FiredrillError):
    """The agent could not be run, or did not end well."""

    def __init__(self, code: str, message: str, **details: Any) -> None:
        super().__init__(f"target.{code}", message, details=details)


class LoopStuck(BaseException):
    """The event loop was given up with this attempt's coroutine on it, which is no fault of the attempt's."""
