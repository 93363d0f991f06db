"""The `firedrill` fixture runs drills and makes a standalone world for a test."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pytest

import firedrill

if TYPE_CHECKING:
    from firedrill import Binding, RunResult, World


def project_root(config: pytest.Config, near: Path, named: str | Path | None = None) -> Path:
    """Return the project that is named, else the option's, else the nearest upward."""
    from firedrill.source.project import find_root

    named = named or config.getoption("firedrill_root")
    return find_root(config.rootpath / named if named else near)


class FiredrillFixture:
    """Gives a test its project's drills and worlds, as the `firedrill` fixture."""

    def __init__(self, root: Path, options: Mapping[str, Any]) -> None:
        self.root = root
        self._options = {name: value for name, value in options.items() if name not in ("root", "actor_id")}
        self._actor_id: Any = options.get("actor_id")

    @classmethod
    def for_test(cls, request: pytest.FixtureRequest) -> Self:
        marker = request.node.get_closest_marker("firedrill")
        if marker and marker.args:
            pytest.fail('The firedrill marker takes keywords, such as firedrill(drill="refund").', pytrace=False)
        options = marker.kwargs if marker else {}
        try:
            return cls(project_root(request.config, request.path.parent, options.get("root")), options)
        except firedrill.FiredrillError as error:
            message = f"{error} Or name one with --firedrill-root, or @pytest.mark.firedrill(root=...)."
        pytest.fail(message, pytrace=False)

    @cached_property
    def world(self) -> "World":
        return firedrill.World.from_project(self.root, **self._options)

    def listen(self, **options: Any) -> "Binding":
        return self.world.listen(**{"actor_id": self._actor_id, **options})

    def run(self, drill: str | None = None, **options: Any) -> "RunResult":
        """Call `run_drills` on the project. Each attempt has a world of its own, which is not `world`."""
        return firedrill.run_drills(self.root, **self._run_options(drill, options))

    async def run_async(self, drill: str | None = None, **options: Any) -> "RunResult":
        return await firedrill.run_drills_async(self.root, **self._run_options(drill, options))

    def close(self) -> None:
        if "world" in vars(self):
            self.world.close()

    def _run_options(self, drill: str | None, given: dict[str, Any]) -> dict[str, Any]:
        defaults = {name: self._options.get(name) for name in ("drill", "seed", "build_hash")}
        if drill is None:
            return defaults | given
        return defaults | given | {"drill": drill}
