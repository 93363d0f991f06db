import re
from pathlib import Path
from typing import Any

import click
from minijinja import Environment

from firedrill.cli.commands.ci._recipe import REMEDY, VARIABLE, Recipe, invalid, recipe_flags, recipe_for
from firedrill.cli.console import Console, with_console
from firedrill.model.values import encode
from firedrill.reports.files import replace_file
from firedrill.source.project import find_root

WORKFLOW = ".github/workflows/firedrill.yml"

_EVENTS = {"pull-request": "pull_request", "push": "push", "manual": "workflow_dispatch", "schedule": "schedule"}
_WEEKLY = "17 5 * * 1"


@click.command()
@click.argument("service", type=click.Choice(["github"]))
@recipe_flags
@click.option("--trigger", type=click.Choice(list(_EVENTS)), multiple=True, help="Default: the first three.")
@click.option("--schedule", metavar="CRON", help="When the schedule trigger fires, in UTC. Default: weekly.")
@click.option("--force", is_flag=True, help="Replace the workflow if it is there.")
@with_console
def command(
    console: Console, service: str, trigger: list[str], schedule: str | None, force: bool, **flags: Any
) -> None:
    """Write a GitHub Actions workflow that runs the drills."""
    console.command += f".{service}"
    root = find_root(console.root)
    repository = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    chosen = list(dict.fromkeys(trigger or list(_EVENTS)[:3]))
    if schedule is not None and "schedule" not in chosen:
        chosen.append("schedule")
    recipe = recipe_for(root, **flags)
    path = repository / WORKFLOW
    text = _workflow(recipe, root.relative_to(repository), chosen, _WEEKLY if schedule is None else schedule)
    if path.exists() and not force:
        raise invalid(f"{path} exists. Pass --force to replace it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, text.encode())
    said = f"Wrote {path}\nIt runs: {recipe.run}"
    if _needs_variable(recipe):
        said += f"\nThe job needs a repository variable, or --from here. {REMEDY}"
    console.result("created", said, **recipe.to_dict(), workflowPath=WORKFLOW, triggers=chosen)


def _needs_variable(recipe: Recipe) -> bool:
    return any(VARIABLE in line for line in recipe.install)


def _workflow(recipe: Recipe, folder: Path, triggers: list[str], cron: str) -> str:
    if not re.fullmatch(r"[\w*/,-]+( [\w*/,-]+){4}", cron, re.ASCII):
        raise invalid(f'--schedule takes the five fields of cron, such as "{_WEEKLY}".')
    return Environment(trim_blocks=True, keep_trailing_newline=True).render_str(
        Path(__file__).with_name("_workflow.yml").read_text(),
        recipe=recipe.to_dict(),
        events=[_EVENTS[name] for name in triggers],
        cron=cron,
        needs_variable=_needs_variable(recipe),
        folder=encode(folder.as_posix()).decode(),
        reports=encode((folder / recipe.report_directory).as_posix()).decode(),
    )
