"""Run trials that each change one file or row. Print what the first costs beyond the others, and their median."""

import os
import sqlite3
import sys
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from statistics import median

from firedrill import run_drills


def agent(request):
    if request.task.instruction == "files":
        Path("0/0.txt").write_text("Changed.\n")
        return
    url = os.environ["DATABASE_URL"]
    if request.task.instruction == "sqlite":
        connection = sqlite3.connect(url.removeprefix("sqlite:///"))
    else:
        import psycopg

        connection = psycopg.connect(url)
    with closing(connection):
        connection.execute("UPDATE orders SET status = 'paid' WHERE id = 1")
        connection.commit()


times = [time.perf_counter()]
hooks = {"after_trial": lambda _: times.append(time.perf_counter())}
result = run_drills(".", agent=agent, trials=int(sys.argv[1]), hooks=hooks)
assert all(len(trial.world.changes()) == 1 for trial in result.drills[0].trials)
first_s, *others_s = (end - start for start, end in pairwise(times))
print(max(0, first_s - median(others_s)), median(others_s))
