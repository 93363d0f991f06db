"""Letting a module target import the rest of its project, and no other project's."""

import sys
from pathlib import Path
from threading import Lock


class _Project:
    """Remembers what was made importable for one project."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folders: list[str] = []  # those that were put on sys.path for it
        self._modules_before = set(sys.modules)

    def forget(self) -> None:
        """Drop its folders and modules, or a test run over several projects would give one another's `helpers`."""
        sys.path[:] = [folder for folder in sys.path if folder not in self.folders]
        for name in sys.modules.keys() - self._modules_before:
            if self._provides(name):
                del sys.modules[name]

    def _provides(self, name: str) -> bool:
        top = name.partition(".")[0]
        homes = tuple(str(Path(folder, top)) for folder in self.folders)
        return str(getattr(sys.modules[name], "__file__", "")).startswith(homes)


_lock = Lock()
_current: _Project | None = None


def make_importable(root: Path, module: Path) -> str:
    """Put the root, and the folder that holds the module or its top package, on sys.path. Returns that package."""
    global _current
    folder = module.parent
    while folder != root and (folder / "__init__.py").exists() and folder.name != "firedrill":
        folder = folder.parent
    with _lock:
        if _current is None or _current.root != root:
            if _current:
                _current.forget()
            _current = _Project(root)
        new = [name for name in dict.fromkeys([str(folder), str(root)]) if name not in sys.path]
        sys.path[:0] = new
        _current.folders += new
    return ".".join(module.parent.relative_to(folder).parts)
