"""`run_drills` with the options in the argument. With "timed", it prints seconds: each end's median, and the least."""

import json
import sys
import time

from firedrill import run_drills

options, ends = json.loads(sys.argv[1]), []
if options.pop("external", False):
    options["agent"] = __import__("agent").run
if timed := options.pop("timed", 0):
    options["hooks"] = {"after_trial": lambda _: ends.append(time.perf_counter())}
run_drills(**options).assert_passed()
if timed:
    from itertools import pairwise
    from statistics import median

    trials = [after - before for before, after in pairwise(ends)]
    print(median(trials[:timed]), median(trials[-timed:]), min(trials))
