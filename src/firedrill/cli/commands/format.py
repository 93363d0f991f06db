"""`firedrill format`"""

import click

from firedrill.cli.console import Console, with_console
from firedrill.model.text import counted
from firedrill.source.authoring.formatting import reformatted, rewrite
from firedrill.source.project import find_root


@click.command("format")
@click.option("--check", is_flag=True, help="Change nothing; exit 1 if a file would change.")
@with_console
def command(console: Console, check: bool) -> int:
    """Lay out the source files in one way. Comments and meaning are kept."""
    root = find_root(console.root)
    changed = reformatted(root)
    for name, text in () if check else changed.items():
        rewrite(root / name, text)
    is_due = check and bool(changed)
    ending = "to format; run `firedrill format`" if is_due else "formatted" if changed else "to format"
    text = "\n".join([*changed, f"{counted(len(changed), 'file')} {ending}"])
    console.result("changes_required" if is_due else "success", text, changed=list(changed))
    return int(is_due)
