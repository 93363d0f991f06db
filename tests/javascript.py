"""Projects with JavaScript in them. Import the fixture `project` into a conftest.py."""

import json

import pytest
from support import NODE_MODULES, Project, require, require_program

from firedrill import World

CAPABILITIES = ["state.read", "state.write", "clock.read", "clock.schedule", "random.draw", "event.emit"]


class JavaScriptProject(Project):
    """A project with one JavaScript Tool, `shop`, and one drill, `work`, whose agent is a module."""

    def tool(self, files, *, operations=("go",), module=None, **manifest):
        """`files` are under the source root; the first is the behaviour."""
        any_json = {"inputSchema": {}, "outputSchema": {}, "idempotency": "optional", "fidelity": "stateful"}
        manifest = {
            "schemaVersion": 1, "id": "shop", "version": "1.0.0", "engine": "^0.1.0", "capabilities": CAPABILITIES,
            "state": [{"namespace": "orders", "schema": {}}],
            "events": [{"id": "changed", "payloadSchema": {}}],
            "operations": [{"id": name, "declaredErrors": ["NOT_FOUND"], **any_json} for name in operations],
            **manifest,
        }  # fmt: skip
        order = {"action": "upsert", "packageId": "shop", "namespace": "orders", "rowId": "o1"}
        source = {"shop.tool.json": {"module": module or next(iter(files)), "manifest": manifest}} | files
        self.start("shop.*", id="w", state=[order | {"value": {"refunded": 0}}])
        return self.files({f"firedrill/{name}": content for name, content in source.items()})

    def handler(self, body, prelude=""):
        return self.tool({"shop.mjs": f"{prelude}\nexport default {{operations: {{go(input, ctx) {{ {body} }}}}}};"})

    def agent(self, files, *, interactions=1, **target):
        """`files` are under the root; the first is the agent."""
        self.target(**{"kind": "module", "module": next(iter(files))} | target)
        return self.files(files).one_order_drill(interactions)

    def one_order_drill(self, interactions=1):
        one_order = {"packageId": "shop", "namespace": "orders", "comparison": {"operator": "equals", "value": 1}}
        turn = {"afterStartUs": 0, "actorId": "clerk", "task": {"instruction": "Work."}}
        turns = [{"id": f"turn-{n}", **turn} for n in range(interactions)]
        timeline = {"interactions": turns, "stopOnTargetFailure": False}
        return self.drill({"id": "one-order", "kind": "state.count", **one_order}, allowIdle=True, timeline=timeline)

    def install(self, compiler):
        require((NODE_MODULES / compiler).exists(), f"{compiler} in {NODE_MODULES}")
        (self.root / "node_modules").mkdir(exist_ok=True)
        (self.root / "node_modules" / compiler).symlink_to(NODE_MODULES / compiler)
        return self

    def world(self, **options):
        return World.from_project(self.root, **options)

    def call(self, world=None, operation="go", **arguments):
        """The outcome of one call, as plain JSON; in a new world unless given one."""
        if world is None:
            with self.world() as world:
                return self.call(world, operation, **arguments)
        result = world.call(actor_id="clerk", package_id="shop", operation_id=operation, arguments=arguments)
        return json.loads(json.dumps(result.outcome.to_dict()))


@pytest.fixture
def project(tmp_path):
    require_program("node")
    return JavaScriptProject(tmp_path)
