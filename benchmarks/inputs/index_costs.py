"""Prints, for each read of a built-in Tool, what the first costs on many rows, and the rest over that on 100."""

import json
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import firedrill

SHOP = {"owner": "acme", "repo": "shop"}
CHANNEL = {"channel": "C1"}
TOOLS = {  # the large table, its rows, the other rows, and the reads
    "stripe": (
        "customers",
        lambda n: {"id": f"cus_{n}", "created": n, "email": f"{n}@example.com"},
        {},
        {
            "a page": ("customers.list", {"limit": 10, "starting_after": "cus_50"}),
            "a look-up": ("customers.list", {"email": "50@example.com"}),
        },
    ),
    "slack": (
        "messages",
        lambda n: CHANNEL | {"ts": f"{10**9 + n}.000000", "user": "U1", "text": f"Order {n}"},
        {"channels": {"id": "C1", "name": "general"}},
        {
            "a page": ("conversations.history", CHANNEL | {"limit": 10}),
            "a look-up": ("reactions.get", CHANNEL | {"timestamp": "1000000050.000000"}),
            "a search": ("search.messages", {"query": "order 50", "key_prefix": "xoxp-"}),
        },
    ),
    "slack.files": (
        "files",
        lambda n: {"id": f"F{n}", "name": "a.txt", "created": n, "channels": ["C1"]},
        {"channels": {"id": "C1", "name": "general"}},
        {"a page": ("files.list", {"count": 10}), "a look-up": ("files.info", {"file": "F50"})},
    ),
    "github": (
        "issues",
        lambda n: {"repository": "acme/shop", "number": n + 1, "title": f"Bug {n}"},
        {"repositories": {"full_name": "acme/shop"}},
        {
            "a page": ("issues.list", SHOP | {"per_page": 10}),
            "a look-up": ("issues.get", SHOP | {"issue_number": 50}),
            "a search": ("issues.search", {"q": "bug 50"}),
        },
    ),
    "linear": (
        "issues",
        lambda n: {"id": f"i{n}", "identifier": f"ENG-{n}", "title": "Bug", "teamId": "eng", "stateId": "todo"},
        {
            "teams": {"id": "eng", "key": "ENG", "name": "Engineering"},
            "states": {"id": "todo", "teamId": "eng", "name": "Todo", "type": "unstarted"},
        },
        {
            "a page": ("issues.list", {"first": 10, "filter": {"team": {"key": {"eq": "ENG"}}}}),
            "a look-up": ("issues.get", {"id": "ENG-50"}),
        },
    ),
    "gmail": (
        "messages",
        lambda n: {"id": f"m{n}", "sender": "ada@example.com", "date": minute(n), "text": f"Order {n}"},
        {},
        {
            "a page": ("messages.list", {"q": "in:inbox is:unread", "maxResults": 10}),
            "a look-up": ("threads.get", {"id": "m50"}),
            "a search": ("messages.list", {"q": "order 50"}),
        },
    ),
    "calendar": (
        "events",
        lambda n: {"id": f"e{n}", "start": minute(n * 60), "end": minute(n * 60 + 30)},
        {},
        {
            "a page": ("events.list", {"timeMin": "2026-01-03T00:00:00Z", "singleEvents": True, "maxResults": 10}),
            "a look-up": ("events.get", {"eventId": "e50"}),
        },
    ),
    "web": (
        "pages",
        lambda n: {"url": f"https://shop.test/{n}", "body": f"Item {n}"},
        {},
        {
            "a page": ("search", {"query": "item"}),
            "a look-up": ("fetch", {"url": "https://shop.test/50"}),
        },
    ),
}
name, size = sys.argv[1].partition(".")[0], int(sys.argv[2])
table, row_at, others, reads = TOOLS[sys.argv[1]]


def minute(number):
    return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)).isoformat()


def world_of(count):
    root = Path(f"{name}-{table}-{count}")
    (root / "firedrill").mkdir(parents=True)
    data = []
    for namespace, rows in ({table: map(row_at, range(count))} | {key: [row] for key, row in others.items()}).items():
        (root / f"{namespace}.json").write_text(json.dumps({row.get("id", n): row for n, row in enumerate(rows)}))
        data.append({"packageId": name, "namespace": namespace, "file": f"../{namespace}.json"})
    world = {"id": "world", "actors": [{"id": "agent", "grants": [f"{name}.*"]}], "data": data}
    for path, fields in {"firedrill.json": {"toolPackages": [name]}, "firedrill/world.yaml": world}.items():
        (root / path).write_text(json.dumps({"schemaVersion": 1} | fields))
    return firedrill.create_world(root)


def cost_s(world, operation, arguments):
    started = time.thread_time()
    outcome = world.call(actor_id="agent", package_id=name, operation_id=operation, arguments=arguments).outcome
    assert outcome.status == "ok", outcome
    return time.thread_time() - started


with world_of(100) as small, world_of(size) as large:
    costs = {}
    for what, call in reads.items():
        pairs = [(cost_s(small, *call), cost_s(large, *call)) for _ in range(50)]
        small_s, large_s = map(min, zip(*pairs, strict=True))
        costs[what] = pairs[0][1], large_s / small_s
print(json.dumps(costs))
