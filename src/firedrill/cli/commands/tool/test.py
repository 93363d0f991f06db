from typing import Any

import click

from firedrill.cli.console import Console, with_console
from firedrill.cli.flags import callback_flags, with_receivers
from firedrill.model.text import counted
from firedrill.model.values import JsonObject
from firedrill.reports.results import RunResult, TrialResult, failures_text
from firedrill.sdk.tools.conformance import ToolTest, test_tool


@click.command()
@click.argument("tool_id")
@click.option("--suite", metavar="ID", help="Default: TOOL_ID-conformance, or the package's own.")
@click.option("--seed", metavar="N", help="Default: the world's.")
@callback_flags
@with_console
def command(console: Console, tool_id: str, **flags: Any) -> int:
    """Run a Tool's suite twice. It must pass, repeat exactly, and reach all that the Tool declares."""
    console.divert_stray_output()
    test = test_tool(tool_id, root=console.root or ".", **with_receivers(flags))
    fields: JsonObject = {key: test[key] for key in test if key not in ("status", "runs")}
    console.result(test.status, _text(test), **fields, runs=list(map(_run, test.runs)))
    return int(test.status != "passed")


def _text(test: ToolTest) -> str:
    failures = [failures_text(run) + "\n" for run in test.runs if run.verdict != "passed"]
    violations = [f"  {violation.code}  {violation.message}" for violation in test.violations]
    operations = test.coverage.operations
    reached = f"{sum(bool(call.statuses['ok']) for call in operations)} of {counted(len(operations), 'operation')}"
    verdict = f"{test.status.upper()}  {test.tool.tool_id}: {test.suite_id} ran twice and reached {reached}"
    return "\n".join([*failures[:1], *violations, verdict])


def _run(run: RunResult) -> JsonObject:
    drills = [{"drillId": d.drill_id, "verdict": d.verdict, "trials": list(map(_trial, d.trials))} for d in run.drills]
    return {"verdict": run.verdict, "buildHash": run.build_hash, "drills": drills}


def _trial(trial: TrialResult) -> JsonObject:
    run, files = trial.result, trial.report.files
    hashes = {key: run[key] for key in ("status", "stateHash", "trajectoryHash") if key in run}
    reports = {"htmlReport": files.html, "jsonReport": files.json, "junitReport": files.junit}
    return {"trial": trial.trial, "seed": trial.seed} | hashes | reports
