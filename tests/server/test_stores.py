from pathlib import Path

import pytest
from projects import project

from firedrill import run_drills

KEPT = {
    "id": "kept",
    "kind": "state.unchanged",
    "except": [{"packageId": "workspace", "namespace": "files", "rowId": "out"}],
}


@pytest.mark.parametrize(
    ("name", "text", "verdict"),
    [("out", "done", "passed"), ("keep", "gone", "failed"), ("out", "sk-0123456789abcdef", "inconclusive")],
)
def test_the_server_judges_reported_files_and_does_not_vouch_for_them(
    server, tmp_path, monkeypatch, name, text, verdict
):
    monkeypatch.setenv("SHOP_API_KEY", "sk-0123456789abcdef")
    files = {"site/keep": "kept", "shop.sql": "CREATE TABLE t (id)"}
    root = project(tmp_path, KEPT, workspace="../site", database="../shop.sql", files=files)
    result = run_drills(root, agent=lambda request: Path(name).write_text(text), server=server.url)
    (attempt,) = result.drills[0].trials[0].attempts
    assert attempt.verdict == verdict
    assert "The server cannot vouch for files or databases" in Path(attempt.report.files.html).read_text()
    assert "sk-0123456789abcdef" not in str(attempt.evidence)
