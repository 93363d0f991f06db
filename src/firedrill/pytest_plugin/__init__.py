"""Firedrill for pytest. Every pytest run loads this file, so it imports nothing of ours until that is asked for."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

from firedrill.pytest_plugin import plain_imports  # noqa: F401
from firedrill.pytest_plugin.command import PytestCommand
from firedrill.pytest_plugin.decorated import DecoratedPlugin
from firedrill.pytest_plugin.fixture import FiredrillFixture
from firedrill.sdk import enclosing

if TYPE_CHECKING:
    from firedrill.sdk.world.binding import Binding
    from firedrill.sdk.world.control import World

__all__ = ["FiredrillFixture"]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("firedrill")
    group.addoption("--firedrill", action="store_true", help="Also run each drill of the project as a test.")
    group.addoption("--firedrill-root", metavar="DIR", help="The project's folder. Default: the nearest upward.")
    group.addoption("--firedrill-summary", metavar="FILE", help="Write the results of drills there, as Markdown.")
    modes = ("live", "record", "replay", "auto")
    group.addoption("--firedrill-model", choices=modes, default="live", help="As `firedrill run --model`.")
    group.addoption("--firedrill-max-cost", type=float, metavar="USD", help="As `firedrill run --max-cost`.")
    group.addoption("--firedrill-max-tokens", type=int, metavar="N", help="As `firedrill run --max-tokens`.")


def pytest_configure(config: pytest.Config) -> None:
    marker = "firedrill(root=, scenario=, drill=, seed=, actor_id=): set up the firedrill fixtures"
    config.addinivalue_line("markers", marker)
    command = PytestCommand(config)
    outer = enclosing.command
    config.pluginmanager.register(command, "firedrill-command")
    config.pluginmanager.register(DecoratedPlugin(config, command), "firedrill-decorated")
    enclosing.command = command
    config.add_cleanup(lambda: setattr(enclosing, "command", outer))
    if command.model == "replay":  # a test file may build its client as it is collected
        from firedrill.edge.models.placeholders import placeholder_keys

        keys = ExitStack()
        keys.enter_context(placeholder_keys(command.model))
        config.add_cleanup(keys.close)
    if config.getoption("firedrill"):
        from firedrill.pytest_plugin.drills import DrillsPlugin

        config.pluginmanager.register(DrillsPlugin(config, command), "firedrill-drills")


@pytest.fixture
def firedrill(request: pytest.FixtureRequest) -> Iterator[FiredrillFixture]:
    """Run drills, and hold a standalone world that is made when first used."""
    fixture = FiredrillFixture.for_test(request)
    yield fixture
    fixture.close()


@pytest.fixture
def firedrill_options() -> dict[str, Any]:
    """Return options of `run_drills` for each `@drill` test. Define a fixture of this name to give some.

    It may give `trials`, `retries`, `concurrency`, `seed`, `hooks`, `callback_receivers`, `capture`, `model` and
    `host_environment`.
    """
    return {}


@pytest.fixture
def firedrill_world(firedrill: FiredrillFixture) -> "World":
    """Return a standalone world of this test's own."""
    return firedrill.world


@pytest.fixture
def firedrill_binding(firedrill: FiredrillFixture) -> "Binding":
    """Serve this test's world over HTTP, MCP and the command line."""
    return firedrill.listen()
