"""Options may be spelt in snake_case or camelCase, and None means unset."""

from collections.abc import Callable, Mapping
from functools import wraps
from inspect import signature
from typing import Any, ParamSpec, TypeVar

from firedrill.model.errors import UsageError, did_you_mean
from firedrill.model.spellings import camel

T = TypeVar("T")
P = ParamSpec("P")


def either_case(function: Callable[P, T]) -> Callable[P, T]:
    parameters = signature(function).parameters
    names = {spelling: name for name in parameters for spelling in (name, camel(name))}

    @wraps(function)
    def respelt(*given: P.args, **named: P.kwargs) -> T:
        return function(*given, **_respelt(named, names))

    return respelt


def _respelt(options: Mapping[str, Any], names: Mapping[str, str]) -> Any:
    if unknown := options.keys() - names.keys():
        hint = did_you_mean(min(unknown), names.values()) or ""
        raise UsageError(f'There is no option "{min(unknown)}". {hint}'.strip())
    return {names[key]: value for key, value in options.items() if value is not None}


def merged(bundle: Mapping[str, Any], **named: Any) -> dict[str, Any]:
    """Options that were given as one mapping, under those given as keywords."""
    if not hasattr(bundle, "keys"):
        raise UsageError(f"Pass keywords, or one dict of them, and not {bundle!r}.")
    return {**bundle, **{name: value for name, value in named.items() if value is not None}}
