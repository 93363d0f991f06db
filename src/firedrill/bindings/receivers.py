"""Where callbacks go."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from firedrill.model.errors import UsageError, did_you_mean
from firedrill.model.manifest import Manifest
from firedrill.model.spellings import respell

LOOPBACK_ORIGIN = r"http://(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?/?"


class Receiver(NamedTuple):
    base_url: str
    secret: str | None = None
    path: str | None = None  # in place of the one that the Tool declares


def receivers_of(options: Mapping[str, Mapping[str, Any]] | None, tools: Collection[Manifest]) -> dict[str, Receiver]:
    """Check `{id: {base_url, secret}}` as a caller gave it."""
    declared = {callback.receiver_id for tool in tools for callback in tool.callbacks}
    receivers = {}
    for name, given in (options or {}).items():
        if name not in declared:
            hint = did_you_mean(name, declared) or f"They name: {', '.join(sorted(declared)) or 'none'}."
            raise UsageError(f'No Tool sends callbacks to a receiver "{name}". {hint}')
        fields = respell(given, Receiver._fields) if isinstance(given, Mapping) else {}
        url, secret, path = str(fields.pop("base_url", "")), fields.pop("secret", None), fields.pop("path", None)
        is_path = path is None or re.fullmatch(r"/[!-~]*", str(path))
        if fields or not (re.fullmatch(LOOPBACK_ORIGIN, url) and isinstance(secret, str | None) and is_path):
            raise UsageError(
                f'The receiver "{name}" takes a base_url on this machine with no path, such as http://127.0.0.1:8000, '
                "and optionally a secret and a path."
            )
        receivers[name] = Receiver(url.rstrip("/"), secret or None, path)
    return receivers


def having_secrets(receivers: Mapping[str, Receiver]) -> dict[str, bool]:
    """All that a world needs to know of them."""
    return {name: receiver.secret is not None for name, receiver in receivers.items()}
