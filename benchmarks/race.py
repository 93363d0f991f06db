"""Time the workloads of ../shared/bench/race here and in another install. Exits 1 if one is a tenth slower here."""

import argparse
import os
import sys
from pathlib import Path
from statistics import median

from benchmarks.case import REPOSITORY, run
from benchmarks.measuring import fresh_folder

LIMIT = 1.1


def main() -> int:
    sys.dont_write_bytecode = True
    sys.path.append(str(REPOSITORY.parent / "shared/bench"))
    workloads = __import__("workloads").WORKLOADS
    parser = argparse.ArgumentParser("python -m benchmarks.race", description=__doc__)
    parser.add_argument("other", type=Path, help="a virtual environment with another version of this project")
    parser.add_argument("--only", nargs="+", choices=workloads, default=list(workloads))
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--behavior", choices=["py", "mjs"], default="py", help="the language of the Tool")
    options = parser.parse_args()

    def cost(name: str, programs: Path) -> tuple[float, float]:
        workload, path = workloads[name], f"{programs}{os.pathsep}{os.environ['PATH']}"
        with fresh_folder() as root:
            workload.write(root, options.behavior, 1)
            if workload.before:
                run(root, *workload.before, path=path)
            return run(root, *workload.command, path=path)[:2]

    print("| Work | Other, seconds | This, seconds | Time, this over other | CPU time |\n|---|---|---|---|---|")
    installs, ratios = (options.other.absolute() / "bin", Path(sys.executable).parent), []
    for name in options.only:
        turns = [[cost(name, programs) for programs in installs] for _ in range(options.runs + 1)][1:]  # one to warm up
        other_s, this_s = (median(turn[side][0] for turn in turns) for side in (0, 1))
        wall, cpu = (median(this[kind] / other[kind] for other, this in turns) for kind in (0, 1))
        print(f"| {workloads[name].what} | {other_s:.3f} | {this_s:.3f} | {wall:.2f} | {cpu:.2f} |", flush=True)
        ratios.append(wall)
    return int(max(ratios) > LIMIT)


sys.exit(main())
