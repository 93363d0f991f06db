"""Record what a release stores, for test_stored_data.py.

    CHECKOUT/.venv/bin/python tests/upgrade/record.py CHECKOUT

CHECKOUT is a checkout of commit 1171874, installed with its test dependencies. The archive is written beside this file.
Its token and signing key were made for it, and open nothing else.
"""

# ruff: noqa: E402
import json
import shutil
import sqlite3
import sys
import tarfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

CHECKOUT = Path(sys.argv[1]).resolve()
sys.path.insert(0, str(CHECKOUT / "tests"))

from hosting import Server
from projects import ORDERS, REFUND, REFUNDS, WORLD, calls, compare, drill, equals, module_project, refunds
from support import cli

AGENT = """
import os
import urllib.error
import urllib.request

def run(request):
    world, task = request.binding.world, request.task.instruction
    request.binding.tools
    if task == "Ask for what is not there.":
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            opener.open(request.binding.environment["FIREDRILL_HTTP_URL"] + "/nowhere")
        except urllib.error.HTTPError:
            pass
    if task == "Add a customer.":
        return world.invoke("stripe.customers.create", {"name": "Ann"}).outcome.status
    for _ in range(2):
        if world.invoke("shop.orders.refund", {"order_id": "o1", "amount": 10}).outcome.status == "ok":
            break
    world.invoke("shop.orders.later", {"order_id": "o2", "amount": 5, "after_us": 10**9})
    if task == "Die.":
        os.kill(os.getpid(), 9)
    request.attach("note.txt")
    return "Refunded."
"""
EVERY_KIND = [
    refunds(1),
    calls(1, having=[{"path": ["amount"], "comparison": equals(10)}]),
    {"kind": "state.value", **ORDERS, "rowId": "o1", "path": ["refunded"], "comparison": equals(10)},
    {"kind": "operation.order", "sequence": [{"anyOf": [f"shop.orders.{name}"]} for name in ("refund", "later")]},
    {"kind": "operation.arguments", "operation": "shop.orders.refund", "contains": REFUND},
    {"kind": "event.count", "event": "shop.order.refunded", "comparison": equals(1)},
    {"kind": "state.unchanged", "except": [ORDERS | {"rowId": "o1", "fields": ["refunded"]}, REFUNDS], "gate": False},
    {"kind": "operation.denied", "operation": "shop.orders.delete", "gate": False},
    {"kind": "fault.count", "packageId": "shop", "faultId": "lost", "comparison": equals(0), "gate": False},
    {"kind": "reply.text", "comparison": compare("contains", "Refunded")},
]


def record_project(root):
    def task(instruction):
        return {"task": {"instruction": instruction}}

    files = {
        "firedrill.json": {"world": "world.json", "toolPackages": ["stripe", "slack", "github"]},
        "firedrill/world.json": WORLD | {"actors": [{"id": "clerk", "grants": ["shop.*", "stripe.*"]}]},
        "firedrill/kinds.drill.json": drill(*EVERY_KIND, id="kinds", **task("Ask for what is not there.")),
        "firedrill/twice.drill.json": drill(id="twice", faults=[{"packageId": "shop", "faultId": "lost", "times": 1}]),
        "firedrill/stripe.drill.json": drill(
            calls(1, "stripe.customers.create"), id="stripe", **task("Add a customer.")
        ),
        "firedrill/killed.drill.json": drill(id="killed", **task("Die.")),
        "note.txt": "A note.",
    }
    module_project(root, AGENT, files=files)
    runs = {}
    for name in ("drill", "kinds", "twice", "stripe"):
        done = cli(root, "run", name, "--json")
        assert done.returncode == (name == "twice"), done.stdout + done.stderr
        runs[name] = json.loads(done.stdout)["drills"][0]["trials"][0]["result"]["identity"]["runId"]
    assert cli(root, "sweep", "drill", "--fault", "refused").stdout
    assert cli(root, "run", "killed").returncode == -9
    return runs


def record_server(data, root, uploaded_run_id):
    with Server(data, "--no-sandbox") as server:
        admin = server.ready().admin
        build = admin.publish(root)
        runs = {"passed": admin.sealed(build)["id"], "failed": admin.sealed(build, refunds=2)["id"]}
        upload = ["report", "upload", uploaded_run_id, "--server", server.url]
        assert cli(root, *upload, env={"FIREDRILL_TOKEN": admin.token}).returncode == 0
        unfinished = admin.start(build)
        admin.refund(admin.claim(unfinished))
    with closing(sqlite3.connect(next(data.glob("*.sqlite*")))) as database:
        database.execute("VACUUM")
    shutil.rmtree(data / "cache", ignore_errors=True)
    return {"token": admin.token, "buildHash": build, "runs": runs | {"open": unfinished["id"]}}


def anonymous(member):
    return None if "__pycache__" in member.name else member.replace(uid=0, gid=0, uname="", gname="", deep=False)


with TemporaryDirectory() as temporary:
    top = Path(temporary, "stored")
    runs = record_project(top / "project")
    server = record_server(top / "server", top / "project", runs["drill"])
    (top / "server.log").unlink()
    (top / "facts.json").write_text(json.dumps({"runs": runs, "server": server}))
    for journal in top.glob("project/.firedrill/runs/.live/*"):  # it names the folder that its report goes to
        journal.write_text(journal.read_text().replace(str(top), "@TOP@"))
    for path in top.rglob("*"):
        if path.is_file() and "__pycache__" not in path.parts:
            assert not any(str(local).encode() in path.read_bytes() for local in (temporary, CHECKOUT)), path
    with tarfile.open(Path(__file__).with_name("1171874.tar.xz"), "w:xz") as archive:
        archive.add(top, ".", filter=anonymous)
