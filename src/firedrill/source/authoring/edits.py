"""Writes a project's files on a user's behalf: all of a change or none, and never over their work."""

from collections.abc import Sequence
from pathlib import Path

from firedrill.model.errors import UsageError
from firedrill.model.record import Record
from firedrill.source.authoring.editor_schemas import FOLDER, write_schemas
from firedrill.source.authoring.formatting import rewrite
from firedrill.source.authoring.packaging import packaging_edit
from firedrill.source.project import CONFIG_NAME

_IGNORED = b".firedrill/"


class Edited(Record):
    """The names of the files that a change touched, by what became of them."""

    created: list[str]
    updated: list[str]
    unchanged: list[str]

    def lines(self) -> list[str]:
        return [f"  {outcome:9}  {name}" for outcome in Edited.__struct_fields__ for name in self[outcome]]


class Edits:
    """Collects changes to files, which `apply` then writes. Names are POSIX paths from the root."""

    def __init__(self, root: Path, conflict_code: str) -> None:
        self.root = root
        self._conflict_code = conflict_code
        self._texts: dict[str, str] = {}
        self._before: dict[str, str] = {}
        self._unchanged: list[str] = []
        self._conflicts: list[str] = []

    def create(self, name: str, text: str) -> None:
        path = self.root / name
        if blocked := [str(folder) for folder in Path(name).parents if (self.root / folder).is_file()]:
            self._conflicts += [folder for folder in blocked if folder not in self._conflicts]
        elif not (path.exists() or path.is_symlink()):
            self._texts[name] = text
        elif path.is_file() and path.read_bytes() == text.encode():
            self._unchanged.append(name)
        else:
            self._conflicts.append(name)

    def update(self, name: str, text: str) -> None:
        if name not in self._texts:
            self._before[name] = (self.root / name).read_bytes().decode()
        self._texts[name] = text

    def keep_installable(self) -> None:
        """Keep `pip install` of the user's project working once it has a `firedrill` folder."""
        if edit := packaging_edit(self.root):
            name, text = edit
            if (self.root / name).exists():
                self.update(name, text)
            else:
                self.create(name, text)

    def apply(self) -> Edited:
        if self._conflicts:
            raise UsageError(
                f"{self.root} already has {', '.join(self._conflicts)}, and Firedrill never overwrites, so nothing was "
                "written. Move that away, or use another folder.",
                code=self._conflict_code,
                details={"conflicts": self._conflicts},
            )
        for name, text in self._texts.items():
            if name in self._before:
                rewrite(self.root / name, text)
            else:
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                (self.root / name).write_bytes(text.encode())
        return Edited([name for name in self._texts if name not in self._before], [*self._before], [*self._unchanged])

    def undo(self) -> None:
        for name in self._texts:
            if name in self._before:
                rewrite(self.root / name, self._before[name])
            else:
                (self.root / name).unlink()


def ignore_in_git(root: Path, edited: Edited) -> None:
    path = root / ".gitignore"
    existing = path.read_bytes() if path.exists() else None
    if any(line.strip(b"/ ") == _IGNORED.strip(b"/") for line in (existing or b"").splitlines()):
        edited.unchanged.append(path.name)
        return
    with path.open("ab") as file:
        separator = b"\n" if existing and not existing.endswith(b"\n") else b""
        file.write(separator + _IGNORED + b"\n")
    if existing is None:
        edited.created.append(path.name)
    else:
        edited.updated.append(path.name)


TEMPLATE = Path(__file__).with_name("template")
YAML_FILES = ("agent.target.yaml", "changes-resource.drill.yaml", "example_agent.py", "shop_tool.py", "world.yaml")
PYTHON_FILES = ("example_agent.py", "refund_drill.py", "shop_tool.py")


def scaffold(root: Path, names: Sequence[str] = YAML_FILES) -> Edited:
    """Write what is missing of the template's files. If that would overwrite anything, write nothing."""
    edits = Edits(root, "framework.INIT_CONFLICT")
    for name in names:
        edits.create(f"firedrill/{name}", (TEMPLATE / name).read_text("utf-8"))
    edits.keep_installable()
    edits.create(CONFIG_NAME, (TEMPLATE / CONFIG_NAME).read_text("utf-8"))  # last: only now is the folder a project
    edited = edits.apply()
    write_schemas(root / FOLDER)
    ignore_in_git(root, edited)
    return edited
