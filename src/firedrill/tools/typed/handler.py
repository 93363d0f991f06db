"""Adapts a typed function to a plain handler."""

import inspect
import keyword
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NotRequired, Required, Unpack, get_args, get_origin, get_type_hints

import msgspec

from firedrill.model.values import Json, JsonObject
from firedrill.tools.context import Context, InvalidArguments
from firedrill.tools.shapes import Shape
from firedrill.tools.typed.hints import HintSchemas, reader, to_json


class DeclarationError(TypeError):
    """A mistake in a typed Tool that shows only once its hints are read. It points at the function."""

    def __init__(self, function: Callable[..., Any], problem: object) -> None:
        super().__init__(f"{function.__name__}: {problem}")
        code = inspect.unwrap(function).__code__
        self.filename = code.co_filename
        self.lineno = code.co_firstlineno


def _json_name(parameter: str) -> str:
    """Return the argument that a parameter stands for: `from` for `from_`, which Python cannot spell."""
    if parameter.endswith("_") and keyword.iskeyword(parameter[:-1]):
        return parameter[:-1]
    return parameter


class TypedHandler:
    """Calls a typed function with JSON. Hints are read on first use, so a world pays only for what it calls."""

    def __init__(
        self, function: Callable[..., Any], *, is_partial: bool = False, schemas: HintSchemas | None = None
    ) -> None:
        if not inspect.isfunction(function):
            raise TypeError(f"A handler must be a function written with def, not {function!r}.")
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise DeclarationError(function, "a handler must be a plain function, with no `async` or `yield`")
        self.function = function
        self._is_partial = is_partial
        self._schemas = schemas or HintSchemas()

    def __call__(self, arguments: JsonObject, ctx: Context) -> Json:
        if self._is_partial and (unnamed := list(_unnamed_in(arguments, self.input_shape))):
            raise NotImplementedError(f'It was sent "{unnamed[0]:.100}", which its hints do not name.')
        keywords = {}
        for key, value in arguments.items():
            name, hint = self._parameters.get(key, (key, Any))
            read = self._reader(key, hint)
            try:
                keywords[name] = read(value)
            except ValueError as error:
                raise InvalidArguments(f"{key}: {error}") from None
        return to_json(self.function(ctx, **keywords))

    def notify(self, payload: JsonObject, ctx: Context) -> None:
        """Call it as a subscription, whose one parameter is the whole payload."""
        ((key, (_, hint)),) = self._parameters.items()
        self.function(ctx, self._reader(key, hint)(payload))

    def _reader(self, key: str, hint: Any) -> Callable[[Json], Any]:
        if key not in self._readers:
            self._readers[key] = reader(hint)
        return self._readers[key]

    @cached_property
    def _readers(self) -> dict[str, Callable[[Json], Any]]:
        return {}

    @cached_property
    def input_schema(self) -> JsonObject:
        declared = list(inspect.signature(self.function).parameters.values())
        first = declared[0].name if declared else ""
        if self._hints.get(first) is not Context and first not in ("ctx", "context", "_ctx", "_"):
            raise DeclarationError(self.function, "its first parameter must be `ctx: Context`")
        if any(parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY) for parameter in declared[1:]):
            raise DeclarationError(self.function, "arguments come by name, so it can have no `*args` or `/`")
        defaults = {_json_name(one.name): one.default for one in declared[1:] if one.default is not one.empty}
        defaults |= {key: msgspec.UNSET for key, (_, required) in (self._unpacked or {}).items() if not required}
        hints = {key: hint for key, (_, hint) in self._parameters.items()}
        open_ended = self._unpacked is None and any(parameter.kind is parameter.VAR_KEYWORD for parameter in declared)
        return self._schema(lambda: self._schemas.of_arguments(hints, defaults, open_ended=open_ended))

    @cached_property
    def input_shape(self) -> Shape:
        return Shape(self.input_schema)

    @property
    def output_schema(self) -> JsonObject:
        return self._schema(lambda: self._schemas.of(self._hints.get("return", Any)))

    def _schema(self, derive: Callable[[], JsonObject]) -> JsonObject:
        try:
            return derive()
        except TypeError as error:
            remedy = ". Use tagged msgspec Structs, or Pydantic models, in a union" if "union" in str(error) else ""
            raise DeclarationError(self.function, f"{error}{remedy}") from None

    @cached_property
    def _hints(self) -> dict[str, Any]:
        try:
            return get_type_hints(self.function, localns={"Context": Context}, include_extras=True)
        except NameError as error:
            raise DeclarationError(self.function, error) from None

    @cached_property
    def _parameters(self) -> dict[str, tuple[str, Any]]:
        code = inspect.unwrap(self.function).__code__
        names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
        named = {_json_name(name): (name, self._hints.get(name, Any)) for name in names}
        return named | {key: (key, hint) for key, (hint, _) in (self._unpacked or {}).items()}

    @cached_property
    def _unpacked(self) -> dict[str, tuple[Any, bool]] | None:
        """Each key's hint and whether it is required, for `**args: Unpack[SomeTypedDict]`."""
        keys = next((get_args(hint)[0] for hint in self._hints.values() if get_origin(hint) is Unpack), None)
        if keys is None:
            return None
        unpacked = {}
        for key, hint in get_type_hints(keys, include_extras=True).items():
            if get_origin(hint) in (Required, NotRequired):
                unpacked[key] = (get_args(hint)[0], get_origin(hint) is Required)
            else:
                unpacked[key] = (hint, key in keys.__required_keys__)
        return unpacked


def admitting_unnamed(schema: Json) -> Json:
    """Return the schema with every object open to properties that it does not name."""
    if isinstance(schema, dict):
        kept = {key: value for key, value in schema.items() if key != "additionalProperties" or value is not False}
        return {key: admitting_unnamed(value) for key, value in kept.items()}
    if isinstance(schema, list):
        return [admitting_unnamed(item) for item in schema]
    return schema


def _unnamed_in(value: Json, shape: Shape) -> Iterator[str]:
    """Yield the keys in a value, at any depth, that its shape does not name."""
    if isinstance(value, list):
        yield from (name for item in value for name in _unnamed_in(item, shape.items))
    elif isinstance(value, dict) and "object" in shape.kinds:
        for key, item in value.items():
            if inner := shape.member(key):
                yield from (f"{key}.{name}" for name in _unnamed_in(item, inner))
            else:
                yield key
