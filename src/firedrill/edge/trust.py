"""The roots that this machine trusts, and the file in which an agent's programs find them and ours."""

import os
import ssl
from collections.abc import Mapping
from pathlib import Path
from threading import Lock

from firedrill.edge.hooks.link import TRUST_VARIABLES, links
from firedrill.tools.process import ScratchFolder

_SYSTEM_FILES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")


def root_files(environment: Mapping[str, str]) -> tuple[Path, ...]:
    """Return the files of real roots: the system's, and those that the user's variables name."""
    named = [environment.get(name) for name in (*TRUST_VARIABLES, "NODE_EXTRA_CA_CERTS")]
    candidates = filter(None, [*named, ssl.get_default_verify_paths().cafile, *_SYSTEM_FILES])
    return tuple(dict.fromkeys(Path(name).resolve() for name in candidates if Path(name).is_file()))


class TrustBundle:
    """Keeps a file of real roots, to which our authority is added once there is one."""

    def __init__(self) -> None:
        self._folder: ScratchFolder = links.call_as(None, ScratchFolder)  # its guard is no child of the agent's
        self.path = self._folder.path / "roots.pem"
        self.path.touch()
        Path(f"{self.path}.wgetrc").write_text(f"ca_certificate = {self.path}\n")
        self._added: set[object] = set()
        self._lock = Lock()

    def add_roots(self, environment: Mapping[str, str]) -> None:
        for file in root_files(environment):
            if file not in self._added and file != self.path.resolve() and os.access(file, os.R_OK):
                self._append(file, file.read_bytes())

    def add_authority(self) -> None:
        from firedrill.edge.authority import CERTIFICATE

        self._append(CERTIFICATE, CERTIFICATE.encode())

    def close(self) -> None:
        self._folder.close()

    def _append(self, source: object, certificates: bytes) -> None:
        with self._lock:
            if source not in self._added:
                following = self.path.with_suffix(".new")  # a program may be reading the file
                following.write_bytes(self.path.read_bytes() + certificates + b"\n")
                following.replace(self.path)
                self._added.add(source)
