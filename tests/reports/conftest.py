import shutil

import pytest
from support import cli


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    cli(root := tmp_path_factory.mktemp("template"), "init")
    return root


@pytest.fixture
def project(template, tmp_path):
    return shutil.copytree(template, tmp_path / "project")
