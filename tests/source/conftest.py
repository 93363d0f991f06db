"""A small valid project that each test changes in one way."""

import json

import pytest
from support import Project

from firedrill.model.errors import SourceError
from firedrill.source.compiler import compile_project

ORDER = {
    "type": "object",
    "required": ["total"],
    "properties": {
        "total": {"type": "integer"},
        "status": {"enum": ["open", "cancelled"]},
        "owner": {"type": "object", "properties": {"team": {"type": "string"}}},
        "lines": {"type": "array", "items": {"type": "object", "properties": {"sku": {"type": "string"}}}},
        "extra": {},
    },
}
BY_ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
OPERATION = {"inputSchema": BY_ID, "outputSchema": ORDER, "idempotency": "optional", "fidelity": "stateful"}
MANIFEST = {
    "schemaVersion": 1,
    "id": "shop",
    "version": "1.0.0",
    "engine": "^0.1.0",
    "capabilities": ["state.read"],
    "state": [{"namespace": "orders", "schema": ORDER}],
    "events": [{"id": "order.due", "payloadSchema": BY_ID}],
    "operations": [
        {"id": "orders.get", **OPERATION},
        {"id": "orders.refund", "declaredErrors": ["DOWN"], **OPERATION},
    ],
    "faults": [
        {
            "id": "outage",
            "appliesTo": ["orders.refund"],
            "timing": "before",
            "error": {"code": "DOWN", "message": "Down", "retryable": True},
        }
    ],
}
ORDERS = {"packageId": "shop", "namespace": "orders"}
ONE = {"operator": "equals", "value": 1}
DEFAULTS = {
    "world": {
        "id": "town",
        "actors": [{"id": "clerk", "grants": ["shop.*"]}],
        "state": [{"action": "upsert", **ORDERS, "rowId": "a", "value": {"total": 1}}],
    },
    "target": {"id": "agent", "kind": "external", "bindings": ["direct"], "timeoutMs": 1000},
    "drill": {
        "id": "work",
        "targetId": "agent",
        "actorId": "clerk",
        "task": {"instruction": "Work."},
        "assertions": [{"id": "one", "kind": "state.count", **ORDERS, "comparison": ONE}],
    },
    "manifest": MANIFEST,
}


class EditedProject(Project):
    """Each keyword is laid over that file's defaults; `...` removes a key."""

    def __init__(self, root):
        super().__init__(root)
        self.manifest = json.loads(json.dumps(MANIFEST))

    def write(self, files=None, *, config=None, scenario=None, **changes):
        laid = {kind: default | changes.get(kind, {}) for kind, default in DEFAULTS.items()}
        laid = {kind: {key: value for key, value in fields.items() if value != ...} for kind, fields in laid.items()}
        ours = {
            "firedrill.json": {"world": "world.json", **(config or {})},
            "firedrill/world.json": laid["world"],
            "firedrill/shop.tool.json": {"module": "behavior.py", "manifest": laid["manifest"]},
            "firedrill/behavior.py": "operations = dict.fromkeys(['orders.get', 'orders.refund'], print)\n",
            "firedrill/agent.target.json": {"target": laid["target"]},
            "firedrill/work.drill.json": laid["drill"],
        }
        if scenario is not None:
            self.scenario(**{"id": "busy"} | scenario)
        return self.files(ours | (files or {})).root

    def compile(self, files=None, *, setup=None, **changes):
        self.write(files, **changes)
        return compile_project(self.root, drill_id="work", setup=setup)

    def mistakes(self, files=None, **changes):
        with pytest.raises(SourceError) as caught:
            self.compile(files, **changes)
        return [diagnostic for diagnostic in caught.value.diagnostics if diagnostic.severity == "error"]

    def mistake(self, files=None, **changes):
        """The only mistake, as `code | what is underlined | message | suggestion`."""
        found = self.mistakes(files, **changes)
        assert len(found) == 1, [diagnostic.message for diagnostic in found]
        return described(found[0])

    def warnings(self, files=None, **changes):
        return [described(diagnostic) for diagnostic in self.compile(files, **changes).diagnostics]


def described(diagnostic):
    span, line = diagnostic.span, diagnostic.source_line or ""
    underlined = line[span.start.column - 1 : span.end.column - 1] if span else ""
    return f"{diagnostic.code} | {underlined} | {diagnostic.message} | {diagnostic.suggestion or ''}"


@pytest.fixture
def project(tmp_path):
    return EditedProject(tmp_path / "project")
