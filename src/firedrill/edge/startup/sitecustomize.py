"""Python runs this as a program of the agent's starts. It installs the hooks, and runs the module that it hides."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

HERE = os.path.dirname(__file__)  # noqa: PTH120 - pathlib is slow to import
PACKAGE = "firedrill.edge.hooks"


def install_hooks(link: str) -> None:
    """Load the hooks from their files, since this interpreter need not have Firedrill."""
    package = sys.modules[PACKAGE] = type(sys)(PACKAGE)
    package.__spec__ = ModuleSpec(PACKAGE, None, is_package=True)
    package.__path__ = [f"{HERE.rpartition(os.sep)[0]}/hooks"]
    from firedrill.edge.hooks.install import install
    from firedrill.edge.hooks.link import Link, links

    links.of_process = Link.parse(link)
    install()


def run_hidden_module() -> None:
    spec = PathFinder.find_spec("sitecustomize", [folder for folder in sys.path if folder != HERE])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        module = sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    if "FIREDRILL_EDGE" in os.environ and sys.version_info >= (3, 8):
        install_hooks(os.environ["FIREDRILL_EDGE"])
    run_hidden_module()
