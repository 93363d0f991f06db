"""The examples of the server's page, in order, against a real one."""

import os
import subprocess
import sys
from pathlib import Path

import manual
from support import cli, require_program


def test_examples(server, tmp_path):
    require_program("curl")
    assert cli(tmp_path, "init").returncode == 0
    blocks = [block for block in manual.blocks("reference/server") if block.language != "text"]
    name = server.project()
    environment = {"URL": server.url, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for block in blocks:
        command = ["sh", "-ec"] if block.language == "sh" else [sys.executable, "-c"]
        command.append(block.text.replace("projects/default", f"projects/{name}"))
        variables = os.environ | environment | {"FIREDRILL_PROJECT": name, "NO_PROXY": "127.0.0.1"}
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, (block.text, done.stdout, done.stderr)
    statuses = [run["status"] for run in server.admin("GET", f"/api/projects/{name}/runs")["runs"]]
    assert statuses == ["sealed", "uploaded", "sealed"] and (tmp_path / "export.zip").exists()
