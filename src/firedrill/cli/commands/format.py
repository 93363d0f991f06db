import click

from firedrill.cli.console import Console, with_console
from firedrill.model.text import counted
from firedrill.source.authoring.formatting import reformatted, rewrite
from firedrill.source.project import find_root


@click.command()
@click.option("--check", is_flag=True, help="Change nothing; exit 1 if a file would change.")
@with_console
def command(console: Console, check: bool) -> int:
    """Lay out the source files in one way. Comments and meaning are kept."""
    root = find_root(console.root)
    changed = reformatted(root)
    files = counted(len(changed), "file")
    if check and changed:
        status, ending = "changes_required", f"{files} to format; run `firedrill format`"
    else:
        for name, text in changed.items():
            rewrite(root / name, text)
        status, ending = "success", f"{files} formatted" if changed else f"{files} to format"
    console.result(status, "\n".join([*changed, ending]), changed=list(changed))
    return int(status != "success")
