"""`firedrill --watch`."""

import os

from support import cli, write


def test_each_change_runs_fresh_code(project, started):
    with started("--watch") as (process, line):
        first = line()
        assert (first["trigger"], first["exitCode"], first["result"]["verdict"]) == ("initial", 0, "passed")
        before = (project / "amounts.py").stat()
        write(project, {"amounts.py": "AMOUNT = 6\n", "node_modules/x.js": ""})
        os.utime(project / "amounts.py", ns=(before.st_atime_ns, before.st_mtime_ns))  # as its bytecode remembers it
        second = line()
        assert (second["sequence"], second["changedFiles"], second["result"]["verdict"]) == (
            2,
            ["amounts.py"],
            "failed",
        )
        write(project, {"firedrill/bad.drill.yaml": "id: ["})
        assert line()["result"]["code"] == "framework.SOURCE_INVALID"
        process.terminate()
        assert process.wait() == 143


def test_an_agent_that_writes_files_does_not_run_for_ever(project, started):
    write(project, {"amounts.py": "AMOUNT = 5\nopen('log.txt', 'a').write('x')"})
    with started("--watch") as (process, _):
        assert "Not running again for log.txt" in next(text for text in process.stderr if "again" in text)
    assert (project / "log.txt").read_text() == "xxx"


def test_a_pinned_build_cannot_be_watched(project):
    assert cli(project, "--watch", "--build-hash", "sha256:" + "0" * 64).returncode == 2
