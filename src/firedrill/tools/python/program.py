"""Python code behind the Program and Behavior interfaces."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from types import CoroutineType, GeneratorType, ModuleType
from typing import Any, NamedTuple
from weakref import finalize

from firedrill.model.record import exposed
from firedrill.model.values import JsonObject, copy
from firedrill.tools.behavior import CodeError, DeclaredManifest, Handlers, ToolCode
from firedrill.tools.context import Context, ContextError
from firedrill.tools.python.imports import attribute_at, import_file
from firedrill.tools.python.kept_state import kept_state
from firedrill.tools.python.modules import Compiled, Modules
from firedrill.tools.tracebacks import summary
from firedrill.tools.watchdog import Interrupted, break_now, time_limit

LOADING_LIMIT_S = 30

_IMPORT_ADVICE = "Pinned code can import installed packages, and files under the source folder. Install it, or move it."


class PythonBehavior:
    """Calls the handlers of a module or a Tool, in its `operations`, `subscriptions`, `http` and `callbacks`."""

    def __init__(self, handlers: Any, close: Callable[[bool], None] = lambda was_interrupted: None) -> None:
        self.handlers = handlers
        self._close = close
        self._was_interrupted = False

    def operation(self, operation_id: str, arguments: JsonObject, context: Context) -> Any:
        return _not_async(self.handlers.operations[operation_id](arguments, context))

    def subscription(self, subscription_id: str, payload: JsonObject, context: Context) -> None:
        _not_async(self.handlers.subscriptions[subscription_id](payload, context))

    def decode_request(self, route_id: str, request: JsonObject) -> Any:
        return self.handlers.http[route_id]["decode"](exposed(request))

    def encode_response(self, route_id: str, call: JsonObject) -> Any:
        return self.handlers.http[route_id]["encode"](exposed(call))

    def encode_callback(self, callback_id: str, delivery: JsonObject) -> Any:
        return self.handlers.callbacks[callback_id]["encode"](exposed(delivery))

    def interrupt(self, thread_id: int, is_over: Callable[[], bool]) -> None:
        self._was_interrupted = True
        break_now(thread_id, is_over)

    def close(self) -> None:
        self._close(self._was_interrupted)


def _not_async(result: Any) -> Any:
    if isinstance(result, CoroutineType | GeneratorType):  # its body has not run
        result.close()
        raise ContextError(
            "world.ASYNC_TOOL_HANDLER", "A handler must be a plain function, with no `async` or `yield`."
        )
    return result


class _Instance(NamedTuple):
    """One run of a Tool's modules, with what they held before any world used them."""

    modules: Modules
    exported: Any
    state: bytes | None


def _close_all(instances: list[_Instance]) -> None:
    for instance in instances:
        instance.modules.close()


class PythonProgram:
    """Loads a Python Tool's code in this process."""

    def __init__(self, code: ToolCode, root: Path) -> None:
        self._code = code
        self._root = root
        self._spare: list[_Instance] = []
        finalize(self, _close_all, self._spare)

    def instantiate(self, world: object = None) -> PythonBehavior:
        if module := self._shared_module():
            return PythonBehavior(self._exported(module))
        instance = self._unchanged_instance() or self._new_instance()
        return PythonBehavior(instance.exported, partial(self._take_back, instance))

    def tool_among(self, existing: Callable[[str], ModuleType | None], owner: object) -> Any:
        """Return the Tool, made of the `existing` modules where there are any. The rest last as long as `owner`."""
        if module := self._shared_module():
            return self._exported(module)
        return self._exported(Modules(self._compiled, existing).closing_with(owner).entry())

    def manifest(self) -> DeclaredManifest | None:
        return self._declarations[0]

    def handlers(self) -> Handlers:
        return self._declarations[1]

    @cached_property
    def _compiled(self) -> Compiled:
        return Compiled(self._code, self._root)

    @cached_property
    def _declarations(self) -> tuple[DeclaredManifest | None, Handlers]:
        with locating_errors(self._code, self._root), closing(self.instantiate()) as behavior:
            exported = behavior.handlers
            manifest = None
            if is_tool(exported):
                manifest = DeclaredManifest(copy(exported.manifest_json()), exported.declared_at)
            return manifest, Handlers(*(_ids(exported, *mapping) for mapping in _MAPPINGS.items()))

    def _new_instance(self) -> _Instance:
        modules = Modules(self._compiled)
        try:
            return _Instance(modules, self._exported(modules.entry()), kept_state(modules.loaded))
        except BaseException:
            modules.close()
            raise

    def _unchanged_instance(self) -> _Instance | None:
        """Return an instance that an earlier world left exactly as it found it."""
        with suppress(IndexError):
            instance = self._spare.pop()
            if kept_state(instance.modules.loaded) == instance.state:
                return instance
            instance.modules.close()
        return None

    def _take_back(self, instance: _Instance, was_interrupted: bool) -> None:
        if instance.state is None or was_interrupted:  # a handler that was broken off may still be running
            instance.modules.close()
        else:
            self._spare.append(instance)

    def _shared_module(self) -> ModuleType | None:
        """Return the Tool's module if all worlds share it: one that is installed, or a test file."""
        code = self._code
        if code.language == "imported":
            return import_file(self._root, code.entry, code.files[code.entry])
        if code.language != "installed":
            return None
        return import_module(code.entry)

    def _exported(self, module: ModuleType) -> Any:
        if self._code.export not in (None, "default"):
            return attribute_at(module, str(self._code.export))
        if is_tool(tool := getattr(module, "tool", None)):
            return tool
        tools = list(filter(is_tool, vars(module).values()))
        if len(tools) > 1:
            raise ValueError("a file holds one Tool; name it `tool`, and move the others to files of their own")
        return tools[0] if tools else module


@contextmanager
def locating_errors(code: ToolCode, root: Path, import_advice: str = _IMPORT_ADVICE) -> Iterator[None]:
    """Limit the time that loading pinned code takes, and raise what goes wrong as a CodeError at its line."""
    try:
        # A test file imports its agent, and a framework may take any time to load.
        limit = nullcontext() if code.language == "imported" else time_limit(LOADING_LIMIT_S)
        with limit:
            yield
    except (Exception, SystemExit, Interrupted) as error:
        from traceback import extract_tb

        paths = {str(root / path): path for path in code.files}
        places = [(frame.filename, frame.lineno) for frame in extract_tb(error.__traceback__)]
        places.append((getattr(error, "filename", ""), getattr(error, "lineno", 1)))
        mine = [(paths[filename], line or 1) for filename, line in places if filename in paths]
        path, line = mine[-1] if mine else (code.entry, 1)
        advice = import_advice if isinstance(error, ModuleNotFoundError) else None
        message = f"still loading after {LOADING_LIMIT_S} s" if isinstance(error, Interrupted) else summary(error)
        raise CodeError("FD1603", message, path=path, line=line, suggestion=advice) from error


_MAPPINGS = {"operations": (), "subscriptions": (), "http": ("decode", "encode"), "callbacks": ("encode",)}


def is_tool(value: object) -> bool:
    # Asked this way so that a plain behaviour module never imports the typed layer.
    return getattr(type(value), "is_firedrill_tool", False)


def _ids(exported: Any, name: str, codec: tuple[str, ...]) -> list[str]:
    handlers = getattr(exported, name, {})
    if isinstance(handlers, ModuleType):  # `import http` is no mapping of routes
        return []
    if not isinstance(handlers, Mapping):
        raise TypeError(f"`{name}` must be a dict by id, not a {type(handlers).__name__}")
    for handler_id, handler in handlers.items():
        if codec and not (isinstance(handler, Mapping) and all(callable(handler.get(key)) for key in codec)):
            raise TypeError(f'{name}["{handler_id}"] must be a dict with the functions {" and ".join(codec)}')
        if not codec and not callable(handler):
            raise TypeError(f'{name}["{handler_id}"] must be a function')
    return list(handlers)
