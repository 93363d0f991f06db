"""These are the settings of one replica, which the flags of `firedrill server` give."""

import re
from dataclasses import dataclass
from pathlib import Path

ORIGIN = re.compile(r"https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Holds the options that a server was started with."""

    data: Path
    host: str = "127.0.0.1"
    port: int = 0
    public_url: str | None = None
    database: str | None = None
    storage: str | None = None
    key_passphrase: str | None = None
    sandbox: bool = True
    max_workers: int = 16
    worker_bytes: int = 2**30
    handler_limit_s: float = 30
