"""Grow a server's project to many runs, and time its pages. Arguments: its URL, its database file, and the runs.

One real command is copied row by row, with failures here and there. The copies are left for the server to count.
"""

import json
import os
import random
import sqlite3
import sys
import time
from http.client import HTTPConnection
from statistics import median

address, database, wanted = sys.argv[1].removeprefix("http://"), sys.argv[2], int(sys.argv[3])
draw = random.Random(1)


def insert(connection: sqlite3.Connection, table: str, row: dict[str, object]) -> None:
    connection.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()])


def copy_command(connection: sqlite3.Connection, command: sqlite3.Row, runs: list[sqlite3.Row], age: int) -> None:
    command_id, created_at = f"command_{age:032x}", command["created_at"] - 600 * age
    summary = json.dumps(json.loads(command["summary"]) | {"commandId": command_id}).encode()
    copied = {"id": command_id, "created_at": created_at, "summary": summary, "branch": f"branch-{age % 7}"}
    insert(connection, "commands", dict(command) | copied)
    for run in runs:
        evidence = json.loads(run["evidence"])
        evidence["summary"] |= {"runId": f"run_{draw.getrandbits(128):032x}", "commandId": command_id}
        if draw.random() < 0.05 or run["drill_id"] == "d0":
            evidence["summary"] |= {"outcome": "failed", "label": "failed", "cause": f"found {draw.randrange(3)}"}
        ran = evidence["summary"]
        copied = {"id": ran["runId"], "command_id": command_id, "created_at": created_at, "uncounted": True}
        copied |= {"evidence": json.dumps(evidence).encode(), "verdict": ran["outcome"], "cause": ran.get("cause", "")}
        insert(connection, "runs", dict(run) | copied)


def open_ms(path: str) -> float:
    client, started = HTTPConnection(address), time.perf_counter()
    while True:
        client.request("GET", path, headers={"authorization": f"Bearer {os.environ['FIREDRILL_TOKEN']}"})
        reply = client.getresponse()
        page = reply.read()
        if reply.status != 503:  # while the server counts in the background
            break
    assert reply.status == 200 and b"/runs/run_" in page, page[-2000:]
    return (time.perf_counter() - started) * 1000


connection = sqlite3.connect(database, timeout=60)
connection.row_factory = sqlite3.Row
(command,), runs = (connection.execute(f"SELECT * FROM {table}").fetchall() for table in ("commands", "runs"))
for age in range(1, wanted // len(runs)):
    with connection:
        copy_command(connection, command, runs, age)
connection.close()

pages = ["", "?branch=branch-3", f"/commands/{command['id']}", "/runs?verdict=failed"]
counting_ms = open_ms("/projects/default")
print(json.dumps([counting_ms, *(median(open_ms(f"/projects/default{page}") for _ in range(9)) for page in pages)]))
