"""Installing the hooks, and following an agent into its child processes."""

from __future__ import annotations

import os
import threading
from functools import lru_cache, wraps

from firedrill.edge.hooks.http_models import (
    patch_aiohttp,
    patch_http_client,
    patch_httpcore,
    patch_httpx,
    patch_urllib3,
)
from firedrill.edge.hooks.importing import replace_everywhere, when_imported
from firedrill.edge.hooks.link import Link, links
from firedrill.edge.hooks.queues import patch_async_queue, patch_queue
from firedrill.edge.hooks.sockets import patch_socket, patch_ssl, patch_uvloop
from firedrill.edge.hooks.unread_models import patch_grpc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_ENV_POSITION = 10  # among the arguments of Popen
_installing = threading.Lock()


def install() -> None:
    """Install the hooks for good. They do nothing to code that no Link owns."""
    with _installing:
        _install()


def link_for_a_worker(text: str) -> Link:
    """Return the Link of a job in a pool's process. It keeps no connection for the next job, which may be another's."""
    _install()
    link = Link.parse(text)
    link.verb = "once"
    return link


@lru_cache(maxsize=None)  # noqa: UP033 - Python 3.8 has no `cache`
def _install() -> None:
    links.follow_threads()
    links.follow_processes()
    when_imported("socket", patch_socket)
    when_imported("ssl", patch_ssl)
    when_imported("uvloop", patch_uvloop)
    when_imported("http.client", patch_http_client)
    when_imported("urllib3.connectionpool", patch_urllib3)
    for generation in ("", "2"):
        when_imported(f"httpx{generation}", patch_httpx)
        when_imported(f"httpcore{generation}", patch_httpcore)
    when_imported("aiohttp", patch_aiohttp)
    when_imported("grpc._channel", patch_grpc)
    when_imported("grpc.aio._channel", patch_grpc)
    when_imported("queue", patch_queue)
    when_imported("asyncio.queues", patch_async_queue)
    when_imported("subprocess", _patch_subprocess)
    when_imported("multiprocessing.process", _patch_multiprocessing)
    replace_everywhere(
        {
            os.system: _running_shell(os.system),
            os.posix_spawn: _spawning(os.posix_spawn),
            os.posix_spawnp: _spawning(os.posix_spawnp),
            os.fork: _forking(os.fork),
        }
    )


def _patch_subprocess(subprocess: Any) -> None:
    start = subprocess.Popen.__init__

    @wraps(start)
    def start_inside(process: Any, args: Any, *rest: Any, **options: Any) -> None:
        if (link := links.current()) and len(rest) < _ENV_POSITION:
            program = args[0] if isinstance(args, (list, tuple)) and args else args
            options["env"] = _environment(link, options.get("env"), program)
        start(process, args, *rest, **options)

    subprocess.Popen.__init__ = start_inside


def _patch_multiprocessing(module: Any) -> None:
    """Send the link along with a process that is not a fork of this one, and may be one of a shared server."""
    start = module.BaseProcess.start

    @wraps(start)
    def start_inside(process: Any) -> None:
        link = links.current()
        if link and link is not links.of_process:
            process._firedrill_link = _ProcessLink(link)
        start(process)

    module.BaseProcess.start = start_inside


class _ProcessLink:
    """Makes the process that unpickles it work for a link."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def __reduce__(self) -> tuple[Any, ...]:
        return _take_over_process, (_for_another_process(self._link),)


def _for_another_process(link: Link) -> str:
    link.environment(os.environ, "python")  # gathers the roots, for the programs that it may start
    return str(link)


def _take_over_process(text: str) -> None:
    link = links.of_process = link_for_a_worker(text)
    links.in_context.set(link)
    os.environ.update(link.environment(os.environ, "python"))  # for a program that it goes on to execute


def _running_shell(system: Callable[[Any], int]) -> Callable[[Any], int]:
    @wraps(system)
    def run_inside(command: Any) -> int:
        if link := links.current():
            import shlex

            changed = _environment(link, None, "sh").items() - os.environ.items()
            exports = (f"export {name}={shlex.quote(value)}; " for name, value in changed)
            command = "".join(exports) + os.fsdecode(command)
        return system(command)

    return run_inside


def _spawning(spawn: Callable[..., int]) -> Callable[..., int]:
    @wraps(spawn)
    def spawn_inside(path: Any, args: Any, env: Any, /, **options: Any) -> int:
        if link := links.current():
            env = _environment(link, env, path)
        return spawn(path, args, env, **options)

    return spawn_inside


def _forking(fork: Callable[[], int]) -> Callable[[], int]:
    @wraps(fork)
    def fork_inside() -> int:
        link = links.current()
        if link is None or link is links.of_process:
            return fork()
        text = _for_another_process(link)
        if (pid := fork()) == 0:
            _take_over_process(text)
        return pid

    return fork_inside


def _environment(link: Link, given: Any, program: Any) -> dict[str, str]:
    if given is None:
        given = os.environ
    variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
    return link.environment(variables, str(program))
