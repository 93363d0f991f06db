"""Copy this project into a folder, together with tau2-bench's retail data."""

import argparse
import shutil
from pathlib import Path

HERE = Path(__file__).parent
SOURCE = ("firedrill.json", "world.yaml", "agent.target.yaml", "agents.py", "retail_tool.py", "retail_drill.py")
DATA = ("db.json", "tasks.jsonl")


def make_project(data: Path, root: Path, agent: str) -> None:
    root.mkdir(parents=True, exist_ok=True)
    for folder, names in ((HERE, SOURCE), (data, DATA)):
        for name in names:
            shutil.copyfile(folder / name, root / name)
    target = root / "agent.target.yaml"
    target.write_text(target.read_text("utf-8").replace("AGENT: replay", f"AGENT: {agent}"), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with db.json and tasks.jsonl")
    parser.add_argument("project", type=Path, help="a new or empty folder")
    parser.add_argument("--agent", choices=["replay", "meddle"], default="replay", help="which of agents.py to run")
    options = parser.parse_args()
    if missing := [name for name in DATA if not (options.data / name).is_file()]:
        parser.error(f"{options.data} has no {' or '.join(missing)}")
    if options.project.is_file() or any(options.project.glob("*")):
        parser.error(f"{options.project} is not an empty folder")
    make_project(options.data, options.project, options.agent)
    print(f"Run it: firedrill --root {options.project}")


if __name__ == "__main__":
    main()
