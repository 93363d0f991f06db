import pytest
from hosting import Server
from projects import module_project, project


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server") / "data") as server:
        yield server.ready()


@pytest.fixture
def admin(server):
    return server.admin


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    """A project whose drill wants one refund."""
    return project(tmp_path_factory.mktemp("shop"), target={"timeoutMs": 600_000})


@pytest.fixture(scope="package")
def build(server, shop):
    return server.admin.publish(shop)


@pytest.fixture(scope="package")
def runnable(tmp_path_factory):
    """The same with a correct agent that `firedrill runner` can start."""
    code = (
        'def run(request):\n    request.binding.world.invoke("shop.orders.refund", {"order_id": "o1", "amount": 1})\n'
    )
    return module_project(tmp_path_factory.mktemp("runnable"), code)


@pytest.fixture(autouse=True)
def signed_in(request, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    if "server" in request.fixturenames:
        monkeypatch.setenv("FIREDRILL_TOKEN", request.getfixturevalue("server").admin.token)
