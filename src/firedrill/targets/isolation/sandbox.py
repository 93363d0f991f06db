"""Running one interaction of a command in bubblewrap, and saying beforehand if this machine cannot."""

import errno
import os
import shutil
import socket
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from firedrill.edge.trust import root_files
from firedrill.model.errors import RUNNER_FAILED, FiredrillError
from firedrill.targets.agent import Turn
from firedrill.targets.isolation.network import LOOPBACK, MAX_PORTS, Address, SandboxNetwork
from firedrill.targets.process import Launch, ProcessResult, run_process
from firedrill.tools.bubblewrap import Bubblewrap, probe, python_folders

_NAMESPACE = [sys.executable, "-I", "-S", str(Path(__file__).with_name("namespace.py"))]
_WEB_PORTS = (80, 443)
# Services keep their sockets here, and a read-only socket still takes connections.
_EMPTIED = [folder for folder in (Path("/run"), Path("/tmp")) if folder.is_dir()]


def require_isolation(target_id: str) -> None:
    """Raise unless a command can be isolated on this machine."""
    if reason := _why_not():
        raise FiredrillError(
            "framework.ISOLATION_UNAVAILABLE",
            f'The target "{target_id}" is to be isolated, which cannot be done here: {reason}. It needs Linux, '
            "bubblewrap, and user namespaces that need no privileges. Without `isolate`, hooks still stop accidents.",
        )


@cache
def _why_not() -> str | None:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        return probe(_in_namespace(_base().wrap(["true"]), theirs, _WEB_PORTS), pass_fds=[theirs.fileno()])


def run_isolated(launch: Launch, turn: Turn, scratch: Path, needed: Sequence[Path]) -> ProcessResult:
    """Run a command as `run_process` does. It may write to the attempt's stores, and below `scratch` to TMPDIR.

    `needed` stay readable even if they are in /tmp.
    """
    edge = turn.edge
    assert edge, "only a simulated user has none, and the compiler refuses to isolate one"
    edge.isolate()
    services, service_sockets = _services(turn)
    services.add((LOOPBACK, edge.port))
    ports = [*(port for _, port in services), *_WEB_PORTS, *edge.ports]
    temporary = scratch / "tmp"
    temporary.mkdir(exist_ok=True)
    readable = [*needed, scratch, *edge.readable_paths, *python_folders(), *_program_folders(launch)]
    sandbox = _sandbox(readable, [*filter(None, [temporary, turn.store_folder])], service_sockets)
    _replace_system_files(sandbox, scratch, Path(edge.link.bundle))
    ours, theirs = socket.socketpair()
    with ours:
        with closing(SandboxNetwork(ours, edge, services)), theirs:
            sandbox.add("--chdir", launch.folder, "--json-status-fd", theirs.fileno())
            command = _in_namespace(sandbox.wrap(launch.command), theirs, ports)
            environment = {**launch.environment, "TMPDIR": str(temporary)}
            ending = run_process(Launch(command, launch.folder, environment, launch.stdin, [theirs.fileno()]), turn)
        if ending.status == 1 and not _has_started(ours):
            reason = f"The sandbox did not start: {ending.stderr.text().strip()}"
            edge.site().reject("http", "The sandbox", RUNNER_FAILED, reason)
    return ending


def _base() -> Bubblewrap:
    """Return a sandbox that reads everything and writes nothing, in the network that `namespace.py` makes."""
    sandbox = Bubblewrap("--share-net")
    sandbox.show(Path("/"))
    sandbox.add("--dev", "/dev", "--proc", "/proc")
    return sandbox


def _sandbox(readable: Iterable[Path], writable: Sequence[Path], open_sockets: set[Path]) -> Bubblewrap:
    sandbox = _base()
    for folder in _EMPTIED:
        sandbox.empty(folder)
    spellings = {spelling for path in readable for spelling in (path.absolute(), path.resolve())}
    restored = [path for path in spellings if _is_within(path.parent, _EMPTIED)]
    for path in sorted(restored):
        if not _is_within(path.parent, restored):
            sandbox.show(path)
    for folder in writable:
        sandbox.share(folder)
    for path in open_sockets:
        sandbox.show(path.resolve())
    for path in _listening_sockets() - {path.resolve() for path in open_sockets}:
        if _is_within(path, restored) or not _is_within(path, _EMPTIED):
            sandbox.show(Path(os.devnull), at=path)
    return sandbox


def _replace_system_files(sandbox: Bubblewrap, scratch: Path, roots: Path) -> None:
    """Have a program that reads no variables ask our DNS, and trust the edge's authority."""
    (scratch / "hosts").write_text(f"{LOOPBACK} localhost {socket.gethostname()}\n")
    (scratch / "resolv.conf").write_text(f"nameserver {LOOPBACK}\n")
    shutil.copyfile(roots, scratch / "roots.pem")  # other attempts may replace the original
    replacements = {Path("/etc", name).resolve(): scratch / name for name in ("hosts", "resolv.conf")}
    for original, ours in (replacements | dict.fromkeys(root_files({}), scratch / "roots.pem")).items():
        if original.exists():
            sandbox.show(ours, at=original)


def _services(turn: Turn) -> tuple[set[Address], set[Path]]:
    """Return where the attempt's bindings and its PostgreSQL listen: their addresses, and their socket files."""
    addresses: set[Address] = set()
    files: set[Path] = set()
    for url in map(urlsplit, turn.invocation.binding_environment.values()):
        if url.scheme == "http" and url.port:
            addresses.add((LOOPBACK, url.port))
        elif url.scheme.startswith("postgres"):
            query = dict(parse_qsl(url.query))
            host = query.get("host") or unquote(url.hostname or "/run/postgresql")
            port = int(query.get("port") or url.port or 5432)
            if host.startswith("/"):
                files.add(Path(host, f".s.PGSQL.{port}"))
            else:
                addresses.add((LOOPBACK if host == "localhost" else host, port))
    return addresses, files


def _in_namespace(command: list[str], channel: socket.socket, ports: Iterable[int]) -> list[str]:
    listed = ",".join(map(str, list(dict.fromkeys(ports))[:MAX_PORTS]))
    return [*_NAMESPACE, str(channel.fileno()), listed, *command]


def _program_folders(launch: Launch) -> Iterator[Path]:
    """Yield where the program and those that it may start are installed. Raises OSError if there is no program."""
    folders = [launch.folder / folder for folder in os.get_exec_path(launch.environment)]
    name = launch.command[0]
    found = shutil.which(launch.folder / name) if "/" in name else shutil.which(name, path=":".join(map(str, folders)))
    if found is None:
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
    for folder in (Path(found).parent, *folders):
        yield folder
        if folder.name == "bin":
            yield folder.parent


def _listening_sockets() -> set[Path]:
    """Return the files through which this machine's services take connections."""
    lines = os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines()
    rows = (line.split(maxsplit=7) for line in lines)
    paths = {Path(fields[7]) for fields in rows if len(fields) == 8}
    return {path.resolve() for path in paths if path.is_absolute() and _is_socket(path)}


def _is_socket(path: Path) -> bool:
    with suppress(PermissionError):  # then the program cannot reach it either
        return path.is_socket()
    return False


def _is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _has_started(channel: socket.socket) -> bool:
    """Read bubblewrap's status, which has an exit code only if the program was executed."""
    with suppress(BlockingIOError):
        return b'"exit-code"' in channel.recv(65_536, socket.MSG_DONTWAIT)
    return False
