"""Keeps a new source folder out of the user's own distribution.

Setuptools takes any top-level folder for a package, and refuses to install a project that has two. So where it would
look for packages by itself, we name those that it finds today.
"""

import json
import re
import tomllib
from pathlib import Path

from firedrill.model.values import JsonObject

# The names that its automatic discovery passes over, in any version.
_NOT_PACKAGES = re.compile(
    r"_.*|firedrill|ci|bin|debian|docs?|documentation|manpages|news|newsfragments|changelog|(unit_)?tests?|examples?"
    r"|scripts|tools|utils?|python|build|dist|v?env|requirements|tasks|fabfile|site_scons|benchmarks?|exercises?"
    r"|htmlcov"
)
_NOT_MODULES = re.compile(
    r"_.*|setup|conftest|tests?|examples?|build|toxfile|noxfile|pavement|dodo|tasks|fabfile|[Ss][Cc]onstruct|conanfile"
    r"|manage|benchmarks?|exercises?"
)
_NAMES_PACKAGES = re.compile(r"\b(packages|py[-_]modules|package[-_]dir|ext[-_]modules)\b")


def packaging_edit(root: Path) -> tuple[str, str] | None:
    """Return the name and new text of the file that must name the project's packages, if any must."""
    texts = {name: _text(root / name) for name in ("pyproject.toml", "setup.cfg", "setup.py")}
    pyproject = _parsed(texts["pyproject.toml"])
    backend = pyproject.get("build-system", {}).get("build-backend", "setuptools")
    settings = [*pyproject.get("tool", {}).get("setuptools", {}), *_settings(texts["setup.cfg"] + texts["setup.py"])]
    if not backend.startswith("setuptools") or (root / "src").is_dir() or any(map(_NAMES_PACKAGES.match, settings)):
        return None
    packages, modules = _discovered(root)
    if "project" in pyproject:
        line = f"packages.find.include = {json.dumps(packages)}" if packages else f"py-modules = {json.dumps(modules)}"
        text = _with_line(texts["pyproject.toml"], "[tool.setuptools]", line)
        return ("pyproject.toml", text) if _parsed(text) else None
    if texts["setup.py"] or "[metadata]" in texts["setup.cfg"]:
        line = "packages = find_namespace:" if packages else f"py_modules = {', '.join(modules)}"
        text = _with_line(texts["setup.cfg"], "[options]", line)
        if packages:
            text = _with_line(text, "[options.packages.find]", f"include = {', '.join(packages)}")
        return "setup.cfg", text
    return None


def _text(path: Path) -> str:
    if not path.is_file():
        return ""
    return path.read_bytes().decode(errors="replace")


def _parsed(toml: str) -> JsonObject:
    try:
        return tomllib.loads(toml)
    except tomllib.TOMLDecodeError:
        return {}


def _settings(text: str) -> list[str]:
    return re.findall(r"(\w+)[\"']?\s*[=:]", text)


def _discovered(root: Path) -> tuple[list[str], list[str]]:
    """Return patterns for the packages that setuptools finds by itself, and the modules that it otherwise takes."""
    paths = [path for path in sorted(root.iterdir()) if path.stem.isidentifier()]
    folders = [path.name for path in paths if path.is_dir() and not (path.suffix or _NOT_PACKAGES.fullmatch(path.name))]
    modules = [path.stem for path in paths if path.suffix == ".py" and not _NOT_MODULES.fullmatch(path.stem)]
    return [pattern for name in folders for pattern in (name, f"{name}.*")], modules


def _with_line(text: str, header: str, line: str) -> str:
    """Add a line at the top of a section, which is added if need be."""
    newline = "\r\n" if "\r\n" in text else "\n"
    addition = f"# Named so that firedrill/ is not taken for a package.{newline}{line}{newline}"
    if found := re.search(rf"^{re.escape(header)}.*\n", text, re.MULTILINE):
        return text[: found.end()] + addition + text[found.end() :]
    return f"{text.rstrip()}{newline}{newline}{header}{newline}{addition}".lstrip()
