"""Writes a small new project, whose drill passes."""

from pathlib import Path

from firedrill.source.authoring.editor_schemas import FOLDER, write_schemas
from firedrill.source.authoring.edits import Edited, Edits, ignore_in_git
from firedrill.source.project import CONFIG_NAME

TEMPLATE = Path(__file__).with_name("template")


def scaffold(root: Path) -> Edited:
    """Write what is missing of the template. If that would overwrite anything, write nothing."""
    edits = Edits(root, "framework.INIT_CONFLICT")
    for path in sorted(path for path in TEMPLATE.iterdir() if path.suffix in (".py", ".yaml")):
        edits.create(f"firedrill/{path.name}", path.read_text("utf-8"))
    edits.create(CONFIG_NAME, (TEMPLATE / CONFIG_NAME).read_text("utf-8"))  # last: only now is the folder a project
    edited = edits.apply()
    write_schemas(root / FOLDER)
    ignore_in_git(root, edited)
    return edited
