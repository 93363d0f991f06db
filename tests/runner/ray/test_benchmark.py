import json
import subprocess
import sys

from support import REPOSITORY


def python(*words):
    return subprocess.run([sys.executable, *words], cwd=REPOSITORY, capture_output=True, text=True, timeout=300)


def test_the_benchmark_runs_at_a_tiny_scale():
    cases = ["sdk-trials", "binding-mcp", "binding-callbacks", "pytest-mock", "tool-slack", "analysis-sweep"]
    done = python("-m", "benchmarks", "--scale", "0.001", "--json", "--only", *cases, "bound-rows", "bound-inspector")
    results = json.loads(done.stdout)

    assert results["failed"] == [], done.stderr
    assert sorted(timing["name"] for timing in results["timings"]) == sorted(cases)
    assert all(10 < timing["peak_mb"][1] < 10_000 for timing in results["timings"])
    assert [figure["limit"] for figure in results["figures"]] == [12, 12, 2, None, 200]
    assert done.returncode == any(figure["missed"] for figure in results["figures"])


def test_a_miss_is_marked_and_failed_work_has_no_figure(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    from benchmarks.case import Case, Figure, Probe
    from benchmarks.measuring import measure_all
    from benchmarks.project import check, compared, growing

    never = check("never", "operation.count", operation="ledger.accounts.get", comparison=compared(0))
    failing = Case("failing", "{n} calls", 2, growing("calls", checks=[never]))
    slow = Probe("slow", lambda root, scaled: iter([Figure("Slow", scaled(3), "s", 5)]))
    table = measure_all([failing, failing._replace(name="absent", needs=["no_such_package"]), slow], 2).markdown()

    assert "| Slow | 6.00 s | 5 s | **miss** |" in table
    assert "Failed: `failing`." in table
    assert "Not measured: `absent`, which needs no_such_package." in table
    assert "calls" not in table
