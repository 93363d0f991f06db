"""This module keeps the tokens that `firedrill login` saves, one for each server."""

import os
from pathlib import Path

import msgspec

from firedrill.model.errors import FiredrillError
from firedrill.model.record import Record
from firedrill.model.values import encode
from firedrill.reports.files import staged


class _SavedTokens(Record):
    format_version: int
    tokens: dict[str, str]


def credentials_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "firedrill", "credentials.json")


def token_for(url: str) -> str:
    if token := os.environ.get("FIREDRILL_TOKEN", "").strip() or _read().tokens.get(url):
        return token
    raise FiredrillError("control.TOKEN_MISSING", f"Set FIREDRILL_TOKEN, or run `firedrill login {url}`.")


def save_token(url: str, token: str) -> None:
    saved, path = _read(), credentials_file()
    saved.tokens[url] = token
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with staged(path) as draft:
        draft.touch(mode=0o600)
        draft.write_bytes(encode(saved))


def _read() -> _SavedTokens:
    path = credentials_file()
    try:
        return msgspec.json.decode(path.read_bytes(), type=_SavedTokens) if path.exists() else _SavedTokens(1, {})
    except ValueError as error:
        message = f"{path} is damaged: {error}. Delete it, and run `firedrill login` again."
        raise FiredrillError("control.CREDENTIALS_INVALID", message) from None
