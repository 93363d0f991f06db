import os

import pytest
from outside import StandIn, certificate
from projects import SHOP, project

HOSTED_SHOP = {"firedrill/shop_tool.py": SHOP.replace('Tool("shop")', 'Tool("shop", hosts=["shop.test"])')}


@pytest.fixture(autouse=True)
def _no_proxy_of_this_machines(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith(("_proxy", "_base_url", "_api_base"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def shop(tmp_path):
    """Writes the shop, whose Tool stands for shop.test."""
    return lambda *checks, files=None, **fields: project(tmp_path, *checks, files=HOSTED_SHOP | (files or {}), **fields)


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("tls"), "model.test", "docs.test")


@pytest.fixture
def outside(tls, monkeypatch):
    """A server for model.test and docs.test, which only the user's own proxy can find. `proxy` is that proxy."""
    with StandIn(tls=tls).running() as server, StandIn(leads_to=server.server_address).running() as server.proxy:
        for name in ("HTTPS_PROXY", "HTTP_PROXY"):
            monkeypatch.setenv(name, f"http://ann:secret@127.0.0.1:{server.proxy.server_port}")
        monkeypatch.setenv("SSL_CERT_FILE", str(tls[0]))
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tls[0]))
        yield server
