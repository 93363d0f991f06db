"""Decide what is secret: by a field's or a variable's name, by a mark in a schema, or by its place in a value.

The rule for variables is the wider one. A field is part of the evidence, where a `boarding_pass` must stay readable.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

from firedrill.model.values import Json

MIN_LENGTH = 8  # a shorter secret would be found in ordinary text

# These match names whose words are in lower case and joined by "_".
_WORDS = re.compile(r"[A-Z]+[a-z]*|[a-z]+")
_SERVICES = "admin|auth|azure|database|db|ftp|gh|github|gitlab|login|mail|mysql|pg|proxy|redis|root|smtp|ssh|user"
_SENSITIVE_NAME = re.compile(
    r"(authorization|cookies?|credentials?|pass(code|phrase|wd|words?)|secrets?|token)(_|$)"
    r"|(access|api|auth|encryption|master|private|secret|signing)_?keys?(_|$)"
    r"|(^|_)(access|api|private)_(\w+_)?key(_|$)|(^|_)key_(\w+_)?(access|api|private)(_|$)"
    r"|(access|api|auth|refresh)_?tokens$|(^|_)dsn$|connection_?string$"
    rf"|^pass$|(^|_)({_SERVICES})_?(pass|pat|pw|pwd)$"
)
_SENSITIVE_VARIABLE = re.compile(
    r"(?<!by)(?<!com)pass$|pwd$|(^|_)(creds|pat|pw)(_|$)|(^|_)(auth|bearer|jwt|tokens)$"
    rf"|(^|_)({_SERVICES})_pass_|secretkey|mnemonic|seed_phrase"
)
_SENSITIVE_IF_RANDOM = re.compile(r"(^|_)(keys?|pass|salt|sig|signature)(_|$)|^code$")
_ABOUT_A_SECRET = re.compile(r"^(old)?pwd$|askpass$|_(backend|dir|directory|file|mode|name|path|provider|type)$")
_ADDRESS_NAME = re.compile(r"(^|_)dsn$|connection_?string$")

# Nearly all JSON has none of these, and then it has no sensitive name.
_HINTS = (b"authorization", b"cookie", b"credential", b"secret", b"token", b"dsn", b"connection", b"pw", b'pat"')
_PASS_HINT = re.compile(rb"pass[^e]")
_KEY_KINDS = (b"access", b"api", b"auth", b"encryption", b"master", b"private", b"signing")

# Defaults that everyone knows. Masking them would only hide ordinary words.
_WELL_KNOWN = frozenset({"changeme", "disabled", "minioadmin", "optional", "password", "postgres", "required"})
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=:.~%-]{16,}")
_URL_USER = re.compile(r"://([^:/@\s\"]*)(?::(?!\d+[/?])((?:(?!://)[^\s\"])*))?@")
_DSN_USER = re.compile(r"^([\w.-]+)[:/](?!/)(\S+)@")  # as in user:password@tcp(host), which has no scheme
_URL_PASSWORD_IN_JSON = re.compile(rb'://[\w.%-]*:([^\s"\\/@<>{}$*]+)@')
_SETTING = re.compile(r"""([\w.-]+)=(?=("[^"]+"|'[^']+'|\{[^}]+\}|[^;&=]+(?=;)|(?:Bearer |Basic )?[^;&\s]+))""")
_DOTENV_LINE = re.compile(r"""^\s*(?:export )?(\w+) *= *("[^"]*"|'[^']*'|\S*)""", re.MULTILINE)
_JSON_FIELD = re.compile(r'"([\w.-]+)"\s*:\s*("(?:[^"\\]|\\.)*")')

_HEADER = re.compile(r"\b(?:Bearer|Basic) ([\w+/=.~-]{16,})")
_FLAG = re.compile(r"(?<!\S)--([\w-]+) +([^\s-]\S*)")
# Keys that say what they are: those of model providers, Stripe, GitHub, GitLab, Slack, Google and Telegram's bots.
_VENDORS_KEY = re.compile(
    r"\b(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abpr]-|AIza)(?=[\w-]*\d)[\w-]{20,}|\d{6,}:[\w-]{35}\b"
)

_PLAIN_NAME = re.compile(
    r"HOME|LANG|LANGUAGE|LC_\w+|TZ|TERM|USER|SHELL|PWD|TMPDIR|VIRTUAL_ENV|\w*PATH"
    r"|(\w+_)?(MODEL|REGION|DIR|ENV|ENVIRONMENT|LEVEL|MODE|VERSION)"
)
_URL_NAME = re.compile(r"(\w+_)?(URL|URI|ENDPOINT|BASE|HOST|PROXY)")


@lru_cache(maxsize=4096)
def is_sensitive_name(name: str) -> bool:
    """Say whether a field or a header with this name holds a secret."""
    return bool(_SENSITIVE_NAME.search(_snake_case(name)))


def may_have_sensitive_name(json_text: bytes) -> bool:
    """Rule out most JSON at a glance, which is far quicker than reading its keys."""
    text = json_text.lower()
    has = text.count  # for bytes, `in` first tries its operand as an integer, and raises and clears an error
    return bool(any(map(has, _HINTS)) or _PASS_HINT.search(text) or (has(b"key") and any(map(has, _KEY_KINDS))))


def url_passwords(json_text: bytes) -> list[str]:
    """Find the passwords of the URLs in some JSON."""
    found = (password.decode() for password in _URL_PASSWORD_IN_JSON.findall(json_text))
    return [password for password in found if len(password) >= MIN_LENGTH and password not in _WELL_KNOWN]


def is_marked(schema: Json) -> bool:
    """Say whether a property's schema says that it is sensitive."""
    if not isinstance(schema, dict):
        return False
    marked = schema.get("writeOnly") is True or schema.get("x-firedrill-sensitive") is True
    # An optional field of a typed Tool carries its marks on one branch.
    branches = [branch for key in ("anyOf", "oneOf", "allOf") for branch in schema.get(key, ())]
    branches += [schema.get("items"), schema.get("additionalProperties")]  # a list or mapping of secrets
    return marked or schema.get("format") == "password" or any(map(is_marked, branches))


def is_plain_variable(name: str, value: str) -> bool:
    """Say whether a variable that was mapped for an agent is plainly no secret as a whole."""
    if _holds_a_secret(name, value):
        return False
    name = name.upper()
    return bool(_PLAIN_NAME.fullmatch(name) or (_URL_NAME.fullmatch(name) and not set(value) & set("@?")))


def secrets_in(environment: Mapping[str, str]) -> Iterator[str]:
    """Yield the variables that are secret by their names, and the secrets inside any variable."""
    for name, value in environment.items():
        if len(value) >= MIN_LENGTH:
            whole = [value] if _holds_a_secret(name, value) else []
            parts = [*_credentials(name, value), *_secret_settings(value), *_webhook_keys(name, value)]
            parts += [*_header_keys(name, value), *_VENDORS_KEY.findall(value)]
            yield from (secret for secret in (*whole, *parts, *map(unquote, parts)) if secret not in _WELL_KNOWN)


def secrets_in_flags(words: Sequence[str]) -> Iterator[str]:
    """Yield the secrets of a command line, such as what follows `--api-key`, or the password in a URL."""
    for before, word in pairwise(["", *words]):
        is_value = before.startswith("-") and "=" not in before and not word.startswith(("-", "{"))
        yield from secrets_in({before if is_value else "": word})


def read_dotenv(path: Path) -> dict[str, str]:
    """Return the variables of a `.env` file, which an agent in another process may load by itself."""
    with suppress(OSError):
        if path.is_file():
            return dotenv_variables(path.read_bytes())
    return {}


def dotenv_variables(content: bytes) -> dict[str, str]:
    pairs = _DOTENV_LINE.findall("\n".join(content.decode(errors="replace").splitlines()))
    return {name: value.strip("\"'") for name, value in pairs}


def _snake_case(name: str) -> str:
    return "_".join(_WORDS.findall(name)).lower()


def _holds_a_secret(name: str, value: str) -> bool:
    """Say whether all of a variable, or of a setting inside one, is secret."""
    words = _snake_case(name)
    if _ABOUT_A_SECRET.search(words) or _ADDRESS_NAME.search(words) or _is_key_file(words, value):
        return False
    if _SENSITIVE_NAME.search(words) or _SENSITIVE_VARIABLE.search(words):
        return True
    if words.endswith("key") and len(value) >= 2 * MIN_LENGTH:
        return True
    return bool(_SENSITIVE_IF_RANDOM.search(words) and _RANDOM.fullmatch(value))


def _is_key_file(words: str, value: str) -> bool:
    return words.endswith("credentials") and value.endswith(".json")  # as in GOOGLE_APPLICATION_CREDENTIALS


def _credentials(name: str, value: str) -> Iterator[str]:
    """Yield the passwords of URLs and DSNs, and user names that are really keys."""
    if "@" not in value:
        return
    is_dsn = "DSN" in name.upper() or "@tcp(" in value
    credentials = _URL_USER.findall(value)
    if is_dsn and not credentials:
        credentials = _DSN_USER.findall(value)
    for user, password in credentials:
        if _RANDOM.fullmatch(user) or (is_dsn and value.startswith("http")):
            yield user
        if len(password) >= MIN_LENGTH:
            yield password
        elif password:
            yield f"{user}:{password}@"


def _secret_settings(value: str) -> Iterator[str]:
    """Yield the secrets in a connection string, a query, a list of options or a JSON document."""
    for name, text in _SETTING.findall(value) + _FLAG.findall(value):
        for setting in {text.strip("\"'{}"), text.partition(",")[0]}:
            full_name = "password" if name.lower() == "pwd" else name
            if _holds_a_secret(full_name, setting):
                yield setting if len(setting) >= MIN_LENGTH else f"{name}={text}"
    for name, quoted in _JSON_FIELD.findall(value):
        with suppress(ValueError):
            if _holds_a_secret(name, field := json.loads(quoted)):
                yield field


def _header_keys(name: str, value: str) -> list[str]:
    """Return the credentials of an Authorization header, and the random values in a list of headers."""
    keys = _HEADER.findall(value)
    if name.upper().endswith("HEADERS"):
        keys += filter(_RANDOM.fullmatch, re.findall(r"[=:] ?([^\s,;]+)", value))
    return keys


def _webhook_keys(name: str, value: str) -> list[str]:
    """Return the random parts of a webhook's path and query, which are all that guards it."""
    if "://" not in value or "hook" not in f"{name} {value}".lower():
        return []
    after_host = re.split(r"[/?&=#]", value.partition("://")[2])[1:]
    return [part for part in after_host if _RANDOM.fullmatch(part) or re.fullmatch(r"(?=.*[a-z][A-Z])\w{20,}", part)]
