"""Drills as the `environment_factory` of TRL's `GRPOTrainer`."""

import copyreg
import re
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Any

from firedrill.bindings.functions import Function
from firedrill.bindings.portable import free_name
from firedrill.model.errors import UsageError
from firedrill.model.names import DrillName
from firedrill.model.values import encode
from firedrill.sdk.stepping.environment import Environment
from firedrill.sdk.stepping.episode import SteppedEpisode

_SECTION = re.compile(r"\b(Args|Returns|Raises):")  # each would end a part of the docstring
_OVER = "The conversation is over. Call no more tools."


class _Factory(type):
    """The type of a class that `environment_factory` made. It lets that class be pickled to a worker."""

    environment: Environment


class DrillRollout(metaclass=_Factory):
    """Plays one episode after another. TRL takes each public method but `reset` and `get_reward` for a tool."""

    episode: SteppedEpisode

    def reset(self, **row: Any) -> str:
        """Start an episode of the row's `drill`, with its `seed` if it has one, and return the task."""
        self.episode = type(self).environment.reset(row.get("drill"), seed=row.get("seed"))
        self._functions = {function.__name__: function for function in self.episode.tools}
        return self.episode.task or ""

    def reply_to_user(self, message: str) -> str:
        """Send a message to the user once you have done what you can, and get their answer.

        Args:
            message: What to tell the user.
        """
        if self.episode.done:
            return _OVER
        return self.episode.reply(message) or _OVER

    def get_reward(self) -> float:
        """End the episode, and return 1.0 if it passed and 0.0 if not."""
        return self.episode.finish().reward

    def _call(self, name: str, arguments: dict[str, Any]) -> str:
        if name not in self._functions:
            raise UsageError(f"This task has no tool {name}.")
        return encode(self._functions[name](**arguments)).decode()  # TRL would take a list for parts of a message


def environment_factory(environment: Environment) -> type[DrillRollout]:
    """Return a class whose methods are the operations of the environment's Tools."""
    members: dict[str, Any] = {"environment": environment}
    one_of_each = {DrillName.of(drill).name: drill for drill in environment.drills}
    functions = {each.__name__: each for drill in one_of_each.values() for each in environment.reset(drill).tools}
    for name, function in functions.items():
        method_name = free_name(name.lstrip("_"), [*members, *vars(DrillRollout), "episode"])
        members[method_name] = _method(method_name, function)
    return type("Drills", (DrillRollout,), members)


def _method(name: str, function: Function) -> Callable[..., str]:
    """Return a method that calls the episode's own copy of a function, with the hints that Transformers can read."""
    function_name = function.__name__

    def method(self: DrillRollout, /, **arguments: Any) -> str:
        return self._call(function_name, arguments)

    parameters = list(signature(function).parameters.values())
    lines = [_plain(function.__doc__ or name), "", "Args:"]
    lines += [f"    {each.name}: {_plain(each.annotation.description) or each.name}" for each in parameters]
    hinted = [each.replace(annotation=each.annotation.hint) for each in parameters]
    method.__name__ = method.__qualname__ = name
    method.__doc__ = "\n".join(lines)
    method.__annotations__ = {each.name: each.annotation for each in hinted}
    vars(method)["__signature__"] = Signature([Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *hinted])
    return method


def _plain(text: str) -> str:
    """Return text as one line that the parser of docstrings reads nothing into."""
    return _SECTION.sub(r"\1", " ".join(text.split())).replace("(choices:", "(choices")


def _reduced(factory: _Factory) -> Any:
    if factory is DrillRollout:
        return factory.__name__
    return environment_factory, (factory.environment,)


copyreg.pickle(_Factory, _reduced)
