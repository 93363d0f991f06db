import json
import shutil
from importlib.resources import files
from importlib.util import find_spec

import pytest
from support import Project, require

from firedrill import World, run_drills

TOOLS = ["stripe", "slack", "github"]


@pytest.fixture(scope="session", autouse=True)
def _sdks():
    require(all(map(find_spec, ["stripe", "slack_sdk", "github"])), "stripe, slack_sdk and PyGithub")
    import stripe

    stripe.enable_telemetry = False


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """All three Tools with their starting rows, and a drill that passes if nothing changes."""
    starters = [json.loads(files(f"firedrill.library.{tool}").joinpath("starter.json").read_text()) for tool in TOOLS]
    actors = [{"id": "agent", "grants": [f"{tool}.*" for tool in TOOLS]}, {"id": "stranger"}]
    start = {"virtualTimeUs": starters[0]["virtualTimeUs"], "state": [row for s in starters for row in s["state"]]}
    project = Project(tmp_path_factory.mktemp("library"))
    project.start(config={"toolPackages": TOOLS}, id="shop", actors=actors, **start)
    project.target(bindings=["direct", "http"], timeoutMs=300_000)  # an agent may import a whole framework first
    return project.drill({"id": "same", "kind": "state.unchanged"}, id="hands-off", actorId="agent").root


@pytest.fixture(scope="module")
def shared_world(project):
    with World.from_project(project) as world:
        yield world


@pytest.fixture
def world(shared_world):
    shared_world.reset()
    return shared_world


@pytest.fixture
def binding(world):
    with world.listen(actor_id="agent") as binding:
        yield binding


@pytest.fixture
def stranger(world):
    with world.listen(actor_id="stranger") as binding:
        yield binding


@pytest.fixture
def hands_off(project):
    return lambda agent, **options: run_drills(project, drill="hands-off", agent=agent, **options)


@pytest.fixture
def world_with(project, tmp_path_factory):
    """Open a world that also has these rows, given by table, and whose agent has these attributes."""

    def open_world(tables, **attributes):
        root = tmp_path_factory.mktemp("rows") / "project"
        shutil.copytree(project, root, ignore=shutil.ignore_patterns(".*"))
        source = json.loads((root / "firedrill/world.json").read_text())
        source["actors"][0]["attributes"] = attributes
        for table, rows in tables.items():
            place = dict(zip(["packageId", "namespace"], table.split("."), strict=True), action="upsert")
            source["state"] += [place | {"rowId": f"row-{n}", "value": row} for n, row in enumerate(rows)]
        (root / "firedrill/world.json").write_text(json.dumps(source))
        return World.from_project(root)

    return open_world
