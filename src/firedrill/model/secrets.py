"""Known secrets, and masking them in whatever is about to be written or shown."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, TypeVar

from firedrill.model.record import Record
from firedrill.model.values import encode, printable_unicode

T = TypeVar("T")

MASK = "[REDACTED]"
MIN_LENGTH = 8

_WORDS = re.compile(r"[A-Z]+[a-z0-9]*|[a-z0-9]+")
_SENSITIVE = frozenset({"authorization", "cookie", "credential", "passwd", "password", "secret", "token"})
_PLAIN_NAME = re.compile(
    r"HOME|LANG|LANGUAGE|LC_\w+|TZ|TERM|USER|SHELL|PWD|TMPDIR|VIRTUAL_ENV|\w*PATH"
    r"|(\w+_)?(MODEL|REGION|DIR|ENV|ENVIRONMENT|LEVEL|MODE|VERSION)"
)
_URL_PASSWORD = re.compile(r"[\w+]+://[^:/@]*:([^@/]+)@")
_URL_NAME = re.compile(r"(\w+_)?(URL|URI|ENDPOINT|BASE|HOST|PROXY)")

# The fields of a record that hold free text. The others hold Firedrill's own ids and words, which a reader must
# still be able to parse when someone's password happens to be "operation".
_TEXT_FIELDS = frozenset(
    {"actual", "body", "content", "expected", "idempotency_key", "input", "instruction", "message", "note"}
    | {"operation_id", "output", "path", "reason", "request", "row_id", "text", "title", "tool_defect", "value"}
)


@lru_cache(maxsize=4096)
def is_sensitive_name(name: str) -> bool:
    words = {word.lower() for word in _WORDS.findall(name)}
    return bool(words & _SENSITIVE) or ("key" in words and bool(words & {"api", "access", "private"}))


def is_plain_variable(name: str, value: str) -> bool:
    """Whether a variable that was mapped for an agent is plainly no secret."""
    if is_sensitive_name(name):
        return False
    name = name.upper()
    return bool(_PLAIN_NAME.fullmatch(name) or (_URL_NAME.fullmatch(name) and not set(value) & set("@?")))


def has_mask(value: object) -> bool:
    """Two values that have one may differ, however alike they look."""
    return MASK.encode() in encode(value)


def _masked_if_start_of(value: str, match: re.Match[str]) -> str:
    return MASK if value.startswith(match[0]) else match[0]


def secrets_in(environment: Mapping[str, str]) -> Iterator[str]:
    for name, value in environment.items():
        if is_sensitive_name(name) or (name.upper().endswith("KEY") and len(value) >= 2 * MIN_LENGTH):
            yield value
        elif "@" in value and (url := _URL_PASSWORD.match(value)):
            yield url[1]


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self.values: tuple[str, ...] = ()
        self._in_json: tuple[bytes, ...] = ()
        self._variables: int | None = None  # how many this process had when they were last read
        self.add(*values)

    @classmethod
    def of_environment(cls, environment: Mapping[str, str]) -> "Secrets":
        """Those of `environment` and of this process, including what an agent's `load_dotenv()` adds later."""
        secrets = cls(secrets_in(environment))
        secrets._variables = 0
        secrets.read_new_variables()
        return secrets

    def read_new_variables(self) -> None:
        if self._variables not in (None, count := len(os.environ)):
            self.add(*secrets_in(os.environ))
            self._variables = count

    def add(self, *values: str) -> None:
        """Learn secrets, also without a scheme such as `Bearer`, and as messages quote them."""
        forms = {form for value in values for form in (value.strip(), re.sub(r"^(Bearer|Basic|token) ", "", value))}
        texts = [printable_unicode(form) for form in forms if len(form) >= MIN_LENGTH]
        known = {
            *self.values,
            *(form for text in texts for form in (text, encode(text).decode()[1:-1], repr(text)[1:-1])),
        }
        self.values = tuple(sorted(known, key=len, reverse=True))
        self._in_json = tuple({encode(value[:MIN_LENGTH])[1:-1] for value in self.values})

    def copy(self) -> "Secrets":
        other = Secrets()
        vars(other).update(vars(self))
        return other

    def appear_in(self, json_text: bytes) -> bool:
        """A quick test, which spares nearly every value the walk of `mask`."""
        self.read_new_variables()
        return any(map(json_text.__contains__, self._in_json))

    def mask_text(self, text: str) -> str:
        self.read_new_variables()
        for value in self.values:
            text = text.replace(value, MASK)
            if value[:MIN_LENGTH] in text:  # perhaps a message was cut short in the middle of it
                cut = re.compile(re.escape(value[:MIN_LENGTH]) + f"([^…]{{0,{len(value)}}})(?=…)")
                text = cut.sub(partial(_masked_if_start_of, value), text)
        return text

    def mask(self, value: T) -> T:
        """Return a record or JSON value without the secrets; the same object, if there is no sign of any."""
        return self._masked(value) if self.appear_in(encode(value)) else value

    def _masked(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.mask_text(value)
        if isinstance(value, list):
            return [self._masked(item) for item in value]
        if isinstance(value, dict):
            return {self.mask_text(key): self._masked(item) for key, item in value.items()}
        if isinstance(value, Record):
            fields = ((name, getattr(value, name)) for name in value.__struct_fields__)
            texts = getattr(value, "text_fields", _TEXT_FIELDS)
            return type(value)(
                **{n: v if isinstance(v, str) and n not in texts else self._masked(v) for n, v in fields}
            )
        return value
