"""Calling the hooks that a test passes to `run_drills`."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, get_args

from firedrill.model.errors import FiredrillError, UsageError, require_known
from firedrill.model.record import Data
from firedrill.model.run import Identity
from firedrill.model.spellings import camel, respell
from firedrill.model.threads import AsyncProxy
from firedrill.targets.agent import TargetHost
from firedrill.tools.tracebacks import summary

HookName = Literal[
    "before_all", "after_all", "before_drill", "after_drill",
    "before_trial", "after_trial", "attempt_started", "attempt_finished",
]  # fmt: skip
Hook = Callable[[Any], Any]


class Hooks:
    """Checks and calls the user's hooks. `shared` holds the fields that all hooks get."""

    def __init__(self, given: Mapping[str, Hook | None] | None, host: TargetHost, **shared: Any) -> None:
        self._hooks = respell(given or {}, get_args(HookName))
        require_known("hook", self._hooks, get_args(HookName))
        for name, hook in self._hooks.items():
            if not callable(hook):
                raise UsageError(f"The hook {name} must be a function, not {hook!r}.")
        self._host = host
        self._shared = shared

    def __contains__(self, name: HookName) -> bool:
        return name in self._hooks

    def call(self, name: HookName, /, **fields: Any) -> None:
        """Call a hook if it was given, and await it if need be. What it raises becomes a FiredrillError."""
        if name not in self._hooks:
            return
        context = Data({camel(key): value for key, value in (self._shared | fields).items()})
        try:
            result = self._hooks[name](context)
            if isinstance(result, Awaitable) and "capture" in context:
                context["capture"] = AsyncProxy(context["capture"])
            self._host.resolve(result)
        except BaseException as error:  # pytest.fail raises no Exception
            message = f"The hook {name} raised {summary(error)}"
            raise FiredrillError("framework.PYTHON_CALLBACK_ERROR", message, details={"hook": name}) from error


def attempt_fields(identity: Identity) -> dict[str, Any]:
    names = ("drill_id", "trial", "trial_count", "seed", "attempt", "attempt_limit", "run_id", "world_instance_id")
    return {name: getattr(identity, name) for name in names}
