"""`Tool`: the decorators and handles that a `*_tool.py` file is written with."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, get_args

import msgspec

from firedrill.model.manifest import BodyKind, Capability, Fidelity, Idempotency, Manifest, Method, ToolTiming
from firedrill.model.names import is_dotted_id
from firedrill.model.places import Lines
from firedrill.model.record import Data
from firedrill.model.spellings import camel
from firedrill.model.values import JsonObject
from firedrill.model.version import ENGINE_VERSION
from firedrill.tools.typed import codecs
from firedrill.tools.typed.handler import TypedHandler, admitting_unnamed
from firedrill.tools.typed.handles import Event, Table
from firedrill.tools.typed.hints import HintSchemas, schema_of

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Codec = Callable[[Data], JsonObject]
FromApi = Callable[[JsonObject], JsonObject | None]

_USUAL_STATUSES = {"UNAUTHORIZED": 401, "FORBIDDEN": 403, "NOT_FOUND": 404, "CONFLICT": 409, "RATE_LIMITED": 429}
_USUAL_STATUSES |= {"INTERNAL": 500, "UNAVAILABLE": 503, "TIMEOUT": 504}


class Tool:
    """A fake service. Its manifest comes from the hints and docstrings of what is declared on it.

    `hosts` are the real service's: what an agent sends there reaches the Tool's routes instead.
    `base_path` comes before every route there. At the world's own address, a client may leave it out.
    `hosts_from` names a table whose starting rows add the hosts of their `url`. The routes then serve only hosts.
    `api_paths` is a regular expression for every path of a real API that its routes cover part of. A request there
    that no route or parameter covers is refused through the routes' `encode`, and the attempt cannot pass.
    `partial` says that the real service may take arguments that the hints do not name: one is unproven, not invalid.
    `max_body_bytes` is the real service's limit on a request or a reply, if it is not 1 MiB.
    `idempotency_keys` says how keys are remembered: `scope`, `rememberedErrors` and `expireAfterUs`.
    """

    is_firedrill_tool = True

    def __init__(
        self,
        id: str,
        *,
        version: str = "1.0.0",
        hosts: Sequence[str] = (),
        hosts_from: str | None = None,
        base_path: str = "",
        api_paths: str | None = None,
        partial: bool = False,
        max_body_bytes: int | None = None,
        idempotency_keys: JsonObject | None = None,
    ) -> None:
        self.id = id
        self.version = version
        self.hosts = hosts
        self.hosts_from = hosts_from
        self.base_path = base_path
        self.partial = partial
        self.max_body_bytes = max_body_bytes
        self.idempotency_keys = idempotency_keys
        self.api_paths = re.compile(api_paths).pattern if api_paths else None
        # The plain form's handlers, which is all that a world sees.
        self.operations: dict[str, TypedHandler] = {}
        self.subscriptions: dict[str, Callable[..., None]] = {}
        self.http: dict[str, dict[str, Codec]] = {}
        self.callbacks: dict[str, dict[str, Codec]] = {}
        self.declared_at: Lines = {(): _callers_line()}
        self._schemas = HintSchemas()
        self._declared: dict[str, dict[str, JsonObject]] = {
            part: {} for part in ("state", "events", "operations", "subscriptions", "faults", "http", "callbacks")
        }

    def table(self, namespace: str, row_type: type[T], *, from_api: FromApi | None = None) -> Table[T]:
        """Declare rows. `from_api` gives the fields for a starting row that is the vendor's own object, else None.

        A union of classes needs Pydantic models or tagged Structs. A set is stored in sorted order. A Pydantic
        SecretStr keeps its value in rows and events, and is asterisks in an operation's result.
        """
        table = Table(self.id, namespace, row_type)
        self._declare("state", namespace, type=row_type, table=table, from_api=from_api)
        return table

    def event(self, id: str, payload_type: type[T]) -> Event[T]:
        """Declare an event, which has `emit` and `schedule`.

        A Tool that subscribes to its own event `clock.moving` gets `{"toUs"}` before each move of the clock, and can
        schedule what falls due on the way.
        """
        self._declare("events", id, type=payload_type)
        return Event(self.id, id, payload_type)

    def operation(
        self,
        id: str | None = None,
        *,
        errors: Sequence[str] = (),
        idempotency: Idempotency = "optional",
        fidelity: Fidelity = "stateful",
        mcp_name: str | None = None,
    ) -> Callable[[F], F]:
        """Declare `function(ctx, **arguments)`. Its id defaults to its name, and `errors` lists its `fail` codes.

        `idempotency` says whether a call may or must have a key, and `mcp_name` is the name that a model sees. A
        parameter named `from_` stands for the argument `from`.
        """
        if callable(id) or isinstance(errors, str):
            raise TypeError('Write it as @tool.operation("orders.get", errors=["NOT_FOUND"]).')

        def register(function: F) -> F:
            name = id or function.__name__
            alias = {"name": mcp_name} if mcp_name else None
            self._declare(
                "operations", name, declaredErrors=list(errors), idempotency=idempotency, fidelity=fidelity, mcp=alias
            )
            self.operations[name] = TypedHandler(function, is_partial=self.partial, schemas=self._schemas)
            return function

        return register

    def subscription(self, event: Event[Any] | str, *, id: str | None = None) -> Callable[[F], F]:
        """Run `function(ctx, payload)` for each event: this Tool's own, or another's, as `mail.message.sent`."""
        if isinstance(event, str):
            package_id, event_id = event.split(".", 1)
        else:
            package_id = event.package_id
            event_id = event.id

        def register(function: F) -> F:
            name = id or function.__name__.strip("_")
            if len(inspect.signature(function).parameters) != 2:
                raise TypeError(f"The subscription {name} must take the context and the event's payload.")
            self._declare("subscriptions", name, event={"packageId": package_id, "eventId": event_id})
            self.subscriptions[name] = TypedHandler(function).notify
            return function

        return register

    def fault(
        self,
        id: str,
        *,
        applies_to: Sequence[Callable[..., Any] | str],
        timing: ToolTiming = "before",
        code: str = "UNAVAILABLE",
        message: str = "The service did not answer.",
        retryable: bool = True,
    ) -> None:
        """Declare a way to fail that a scenario or drill can switch on. Its code joins the operations' errors."""
        operations = [self._operation_id(operation) for operation in applies_to]
        error = {"code": code, "message": message, "retryable": retryable}
        self._declare("faults", id, appliesTo=operations, timing=timing, error=error)
        for operation in operations:
            self._declared["operations"][operation]["declaredErrors"].append(code)

    def route(
        self,
        method: Method,
        path: str,
        *,
        auth: JsonObject | Sequence[JsonObject] | None = None,
        body: BodyKind | Sequence[BodyKind] = ("json", "form", "none"),
        status: int = 200,
        errors: Mapping[str, int] | None = None,
        decode: Codec = codecs.decode_request,
        encode: Codec | None = None,
    ) -> Callable[[F], F]:
        """Also serve an operation as a vendor's API would. Put it above `@tool.operation`.

        A `path` may have `{id}`, `{sid}.json`, or `{rest:path}` for several segments; the more literal route wins.
        `auth` is where the token travels: `{"kind": "bearer"}` by default, a `header` or `query` with its `name`,
        `basic`, `none`, or a list of which any will do. `errors` maps codes to statuses. Codes such as NOT_FOUND
        have their usual one, and others 422.

        `decode(request)` gets `method`, `pathname`, `path`, `query`, `headers` and `body`, and returns
        `{"arguments", "idempotencyKey"}`. It may add `"uncovered": "what"` to make the attempt inconclusive, or
        instead return `{"calls": [...]}`, each with `operationId` and `arguments`. `encode(call)` gets `invocation`
        and `outcome`, or `calls`, with `idempotency`, `baseUrl`, `pathname`, `query` and `headers`. It returns
        `{"body", "headers", "status"}`.
        At a real host, a request also has its key's `keyPrefix`, such as `xoxb-`, or null if it has no key.

        A body has a `kind` and a `value`. `text` and `bytes` also have a `contentType`, `empty` has no value, and
        that of `multipart` is a list of `{"name", "filename", "contentType", "headers", "value"}`.
        """

        def register(function: F) -> F:
            operation = self._operation_id(function)
            name = "-".join(re.findall(r"[a-z0-9]+", f"{method} {path}".lower()))[:96].rstrip("-")
            if name in self.http:  # /a/b and /a/{b}
                name = f"{name[:88].rstrip('-')}-{len(self.http)}"
            self._declare(
                "http",
                name,
                operationId=operation,
                method=method,
                path=path,
                auth=auth or {"kind": "bearer"},
                requestBody=body if isinstance(body, str) else list(body),
                response={"successStatus": status, "errors": _USUAL_STATUSES | dict(errors or {})},
            )
            default = codecs.encode_no_content if status in (204, 205) else codecs.encode_response
            self.http[name] = {"decode": self._typed_decoder(decode, operation), "encode": encode or default}
            return function

        return register

    def callback(
        self,
        event: Event[Any],
        *,
        receiver: str,
        path: str,
        id: str | None = None,
        signature: JsonObject | None = None,
        idempotency_header: str = "Idempotency-Key",
        retry_delays_us: Sequence[int] = (),
        timeout_ms: int = 5000,
        encode: Codec = codecs.encode_callback,
    ) -> None:
        """POST each such event to the receiver, as a webhook.

        The body is `{"id", "type", "data"}` unless `encode` makes another, and the id is the same on every retry.
        Redirects are not followed. `signature` is `{"kind": "hmac-sha256", "header": NAME}` for `sha256=` and the
        hex HMAC of the body, `{"kind": "stripe"}`, or `{"kind": "standard-webhooks"}` with a `whsec_` secret. The
        last two carry the wall clock's time, since receivers check it against theirs.
        """
        name = id or event.id.replace(".", "-")
        self._declare(
            "callbacks",
            name,
            eventId=event.id,
            receiverId=receiver,
            method="POST",
            path=path,
            idempotencyHeader=idempotency_header,
            signature=signature,
            retry={"delaysUs": list(retry_delays_us)},
            timeoutMs=timeout_ms,
        )
        self.callbacks[name] = {"encode": encode}

    def type_of(self, part: str, id: str) -> Any:
        """Return the type of a table's rows (`state`), or of an event's payloads (`events`)."""
        return self._declared[part].get(id, {}).get("type")

    def row_from_api(self, namespace: str, exported: JsonObject) -> JsonObject | None:
        """Return a table's row for an object from the vendor's API, or None if it is no such object."""
        from_api: FromApi | None = self._declared["state"][namespace].get("from_api")
        return from_api(exported) if from_api else None

    def manifest(self) -> Manifest:
        return msgspec.convert(self.manifest_json(), Manifest)

    def manifest_json(self) -> JsonObject:
        """Return the manifest as a file would hold it, not yet validated."""
        declared = self._declared
        operations = {name: self._described(name, fields) for name, fields in declared["operations"].items()}
        document = {
            "schemaVersion": 1,
            "id": self.id,
            "version": self.version,
            "engine": f"^{ENGINE_VERSION}",
            "capabilities": list(get_args(Capability)),
            "state": [{"namespace": n, "schema": f["table"].schema()} for n, f in declared["state"].items()],
            "events": [{"id": n, "payloadSchema": schema_of(f["type"])} for n, f in declared["events"].items()],
            "operations": list(operations.values()),
            "http": [_with_statuses(route, operations[route["operationId"]]) for route in declared["http"].values()],
        } | {part: list(declared[part].values()) for part in ("subscriptions", "faults", "callbacks")}
        optional = {
            "hosts": self.hosts,
            "hostsFrom": self.hosts_from,
            "basePath": self.base_path,
            "apiPaths": self.api_paths,
            "maxBodyBytes": self.max_body_bytes,
            "idempotencyKeys": self.idempotency_keys,
        }
        return document | {name: value for name, value in optional.items() if value}

    def _described(self, name: str, fields: JsonObject) -> JsonObject:
        handler = self.operations[name]
        if description := inspect.getdoc(handler.function):
            fields = fields | {"description": description}
        input_schema = admitting_unnamed(handler.input_schema) if self.partial else handler.input_schema
        return fields | {
            "inputSchema": input_schema,
            "outputSchema": handler.output_schema,
            "declaredErrors": list(dict.fromkeys(fields["declaredErrors"])),
        }

    def _declare(self, part: str, id: str, **fields: Any) -> None:
        if not is_dotted_id(id):
            raise ValueError(f'"{id}" is not an id. Use lower-case words, joined by ".", "-" or "_".')
        if id in self._declared[part]:
            raise ValueError(f'The Tool "{self.id}" already has "{id}" among its {part}.')
        self.declared_at[part, len(self._declared[part])] = _callers_line()
        self._declared[part][id] = {"id": id} | {name: value for name, value in fields.items() if value is not None}

    def _operation_id(self, operation: Callable[..., Any] | str) -> str:
        for name, handler in self.operations.items():
            if operation in (name, handler.function):
                return name
        name = getattr(operation, "__name__", str(operation))
        raise ValueError(f'"{name}" is not an operation of "{self.id}" yet. Declare it with @tool.operation first.')

    def _typed_decoder(self, decode: Codec, operation: str) -> Codec:
        handler = self.operations[operation]
        keyless = self._declared["operations"][operation]["idempotency"] == "none"

        def decoder(request: Data) -> JsonObject:
            call = decode(codecs.with_wire_text(request))
            if not (isinstance(call, dict) and isinstance(call.get("arguments"), dict)):
                return call  # the binding says what is wrong with it
            call["arguments"] = codecs.coerced(call["arguments"], handler.input_shape)
            if keyless:  # clients send the header on every request
                call = {name: value for name, value in call.items() if camel(name) != "idempotencyKey"}
            schema = handler.input_schema
            unknown = call["arguments"].keys() - schema["properties"]
            if unknown and self.api_paths and not schema["additionalProperties"]:
                call.setdefault("uncovered", f"the parameter {min(unknown)} of {operation}")
            return call

        return decoder


def _callers_line() -> tuple[str, int]:
    """Return the file and line of the user's code that called into this module."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    if frame:
        return frame.f_code.co_filename, frame.f_lineno
    return "", 1


def _with_statuses(route: JsonObject, operation: JsonObject) -> JsonObject:
    statuses = route["response"]["errors"]
    errors = [{"code": code, "status": statuses.get(code, 422)} for code in operation["declaredErrors"]]
    return route | {"response": route["response"] | {"errors": errors}}
