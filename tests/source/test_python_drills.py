"""What `@drill` compiles to, and how its mistakes are reported."""

import subprocess
import sys
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Project, write

from firedrill import SourceError, run_drills
from firedrill.source.compiler import compile_project

HEAD = "from datetime import timedelta\nfrom firedrill import drill\n"
BODY = "\ndef work(world):\n    assert world.changes() == []\n"
SHOP = """
from dataclasses import dataclass
from firedrill import Context, Tool

tool = Tool("shop")
seen = []

@dataclass
class Order:
    total: int

orders = tool.table("orders", Order)

@tool.operation()
def add(ctx: Context) -> None:
    seen.append(1)
    orders.put(ctx, "new", Order(len(seen)))
"""
AGENT = 'def run(request):\n    request.binding.world.invoke("shop.add")\n'


def shop(root, **world):
    project = Project(root).start("shop.*", **world).files({"firedrill/shop_tool.py": SHOP, "agent.py": AGENT})
    return project.target(kind="module", module="agent.py")


def compiled(root, arguments):
    return compile_project(write(root, {"firedrill/work_drill.py": f"{HEAD}@drill({arguments}){BODY}"}))


def mistakes(root, **options):
    with pytest.raises(SourceError) as raised:
        compile_project(root, **options)
    return raised.value.diagnostics


def test_cases_share_a_start_unless_their_rows_or_faults_differ(tmp_path):
    shop(tmp_path)
    cases = '"Work.", cases=[{"n": 1}, {"n": 2}, {"n": 1}]'
    rows = '{"shop.orders": {"a": {"total": N}}}'
    faults = '[{"faultId": "lost", "operation": "shop.add", "timing": "lost_reply", "onCall": N}]'

    def starts(arguments):
        build = compiled(tmp_path, f"{cases}, {arguments}")
        return build, [build.start(drill_id=id) for id in build.drills]

    _, (first, second, third) = starts(f"rows={rows}, faults={faults}".replace("N", "1"))
    assert first is second is third
    _, (first, second, third) = starts(f"faults=lambda case: {faults}".replace("N", "case.n"))
    assert first is third and (first.faults[0].on_call, second.faults[0].on_call) == (1, 2)
    build, each = starts(f"rows=lambda case: {rows}".replace("N", "case.n"))
    assert [build.baseline(start).rows(("shop", "orders"))["a"]["total"] for start in each] == [1, 2, 1]


def test_it_compiles_to_the_drill_that_yaml_gives(tmp_path):
    fault = {"faultId": "lost", "operation": "shop.add", "timing": "lost_reply", "onCall": 2}
    order = {"action": "upsert", "packageId": "shop", "namespace": "orders", "rowId": "a", "value": {"total": 1}}
    project = shop(tmp_path).scenario("one", state=[order])
    project.drill(
        {"kind": "python", "function": "firedrill/work_drill.py:work"},
        id="twin",
        scenarioId="one",
        task={"instruction": "Work.", "input": {"snake_case": 1}},
        faults=[fault],
        tags=["a"],
        trials={"count": 4},
        allowIdle=True,
        settle={"maxVirtualAdvanceUs": 60_000_000},
    )
    build = compiled(
        tmp_path,
        '"Work.", input={"snake_case": 1}, scenario="one", tags=("a",), trials=4, allow_idle=True, '
        'faults=[{"fault_id": "lost", "operation": "shop.add", "timing": "lost_reply", "on_call": 2}], '
        "settle=timedelta(minutes=1)",
    )
    assert build.drills["work"].to_dict() == build.drills["twin"].to_dict() | {"id": "work"}
    assert build.start(drill_id="work") == build.start(drill_id="twin")
    laid = compiled(tmp_path, '"Work.", rows={"shop.orders": {"a": {"total": 1}}}')
    assert laid.start(drill_id="work").baseline_hash == build.start(drill_id="twin").baseline_hash


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.timedeltas(timedelta(milliseconds=1), timedelta(hours=1)))
def test_a_timedelta_is_converted_to_the_unit_of_its_key(tmp_path_factory, time):
    root = shop(tmp_path_factory.mktemp("time")).root
    written = repr(time).removeprefix("datetime.")
    step = f'{{"id": "a", "actor_id": "clerk", "after_start": {written}, "task": {{"instruction": "Go."}}}}'
    build = compiled(root, f'timeout={written}, timeline={{"horizon": {written}, "interactions": [{step}]}}')
    drill, us = build.drills["work"], round(time.total_seconds() * 1e6)
    assert (drill.timeline.horizon_us, drill.timeline.interactions[0].after_start_us) == (us, us)
    assert build.targets[drill.target_id].timeout_ms == us // 1000
    assert build.targets["agent"].timeout_ms == 30_000


@pytest.mark.parametrize(
    ("arguments", "marked", "words"),
    [
        ('"Go.", fault=[]', "fault=[]", 'Did you mean "faults"?'),
        ('"Go.", faults=["shop.lost"]', '"shop.lost"', 'shop has no fault "lost"'),
        ('"Go.", faults=["lost"]', '"lost"', "its Tool's id and a dot"),
        ('"Go.", faults="shop.lost"', '"shop.lost"', "faults must be a list"),
        ('"Go.",\n tools=["shop", "strip"]', '"strip"', 'Did you mean "stripe"?'),
        ('"Go.", tools="stripe"', '"stripe"', "Even one goes in a list"),
        ('"Go.", agent="agen"', '"agen"', 'Did you mean "agent"?'),
        ('"Go.", agent="python agent.py"', '"python agent.py"', "['python', 'agent.py']"),
        ('"Go.", agent="nobody:run"', '"nobody:run"', "no nobody.py"),
        ('"Go.", agent="agent:rnu"', '"agent:rnu"', 'Did you mean "run"?'),
        ('"Go.", agent="agent.run"', '"agent.run"', 'write "agent:run"'),
        ('"Go.", agent=print', "print", 'agent="module:function"'),
        ('"Go.", agent=object()', "object()", "def agent(request)"),
        ('"Go.", timeout=30', "30", "timedelta(seconds=30)"),
        ('"Go.", actor="clark"', '"clark"', 'Did you mean "clerk"?'),
        ('"Go.", scenario="none"', '"none"', 'no scenario "none"'),
        ('"Go.", trials=0', "0", "at least 1"),
        ('"é", input={1j}', "{1j}", "not data"),
        ('"Go.", rows={"shop.order": {}}', "{}", 'Did you mean "orders"?'),
        ('"Go.", rows={"orders": {}}', "{}", "named with its Tool"),
        ('"Go.", rows={"shop.orders": [1]}', '{"shop.orders": [1]}', "rows by id"),
        ('"Go.", rows={"shop.orders": {"a": {"total": "x"}}}', '"x"', "does not fit shop.orders"),
        ('"Go.", invariants=print', "print", "must be a list"),
        ('"Go.", working_directory="x"', 'working_directory="x"', "only to an agent that is a command"),
        ('""', '""', "must not be empty"),
        ("", "drill", "needs a task"),
    ],
)
def test_a_mistake_is_shown_at_its_argument(tmp_path, arguments, marked, words):
    shop(tmp_path).files({"firedrill/work_drill.py": f"{HEAD}@drill({arguments}){BODY}"})
    (mistake,) = mistakes(tmp_path)
    assert mistake.span.path == "firedrill/work_drill.py"
    assert mistake.source_line[mistake.span.start.column - 1 : mistake.span.end.column - 1] == marked
    assert words in f"{mistake.message} {mistake.suggestion}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"@drill{BODY}", "needs the task"),
        (f'@drill("Go.", print){BODY}', "by keyword"),
        ('@drill("Go.")\nasync def work(world): ...', "plain function"),
        ('@drill("Go.")\ndef work(): ...', "must take `world`"),
        ('@drill("Go.")\ndef work(world, tmp_path): ...', "Only a test file has fixtures"),
        ('@drill("Go.")\ndef Work(world): ...', "lower-case"),
        ('class A:\n @drill("Go.")\n def work(self, world): ...', "top level"),
        (f'@drill("Go.")\n@drill("Stop."){BODY}', "twice"),
        (f'@drill("Go."){BODY}@drill("Stop."){BODY}', "would never run"),
        (f'@drill("Go."){BODY}@id\n@drill("Stop."){BODY.replace("work", "lost")}', "lost would never run"),
        (f'import nowhere\n@drill("Go."){BODY}', "without importing it"),
        ("def work(world): ...", "has no drill"),
        ("def work(:", "invalid syntax"),
    ],
)
def test_a_function_that_cannot_be_a_drill_is_refused(tmp_path, text, words):
    (mistake,) = mistakes(shop(tmp_path).files({"firedrill/work_drill.py": HEAD + text}).root)
    assert words in f"{mistake.message} {mistake.suggestion}"


def test_a_misnamed_file_is_reported_and_a_script_is_never_run(tmp_path):
    project = shop(tmp_path).files(
        {"firedrill/run_drill.py": "def main(world):\n    raise SystemExit('ran')\n\nmain(1)"}
    )
    assert compile_project(tmp_path).drills == {}
    (mistake,) = mistakes(project.files({"firedrill/drills.py": f'{HEAD}@drill("Go."){BODY}'}).root)
    assert "_drill.py" in mistake.suggestion


def test_a_misnamed_world_is_not_passed_over(tmp_path):
    files = {"firedrill.json": {}, "firedrill/world.yml": "", "agent.py": AGENT}
    files["firedrill/work_drill.py"] = f'{HEAD}@drill("Go.", agent="agent:run", tools=["stripe"]){BODY}'
    (mistake,) = mistakes(write(tmp_path, files))
    assert "world.yml" in mistake.suggestion


def test_a_drills_tools_are_granted_to_its_actor_alone(tmp_path):
    shop(tmp_path).drill({"id": "same", "kind": "state.unchanged"}, id="other")
    build = compiled(tmp_path, '"Go.", tools=["shop", "stripe"]')

    def granted(drill_id):
        return {grant.package_id for grant in build.start(drill_id=drill_id).actors[0].grants}

    assert (granted("work"), granted("other")) == ({"shop", "stripe"}, {"shop"})
    assert build.start(drill_id="other") == build.start()
    build = compiled(tmp_path, '"Go.", tools=["stripe"]')
    assert granted("work") == {"stripe"}


def test_of_several_actors_or_targets_one_must_be_chosen(tmp_path):
    project = shop(tmp_path, actors=[{"id": "a"}, {"id": "b"}])
    project.files({"firedrill/work_drill.py": f'{HEAD}@drill("Go."){BODY}'})
    assert [mistake.suggestion for mistake in mistakes(tmp_path)] == ["Give actor= one of: a, b."]
    assert "agent, other" in mistakes(project.target("other").root)[0].suggestion


def test_a_tool_in_a_projects_drill_file_is_new_in_each_world_and_pinned(tmp_path):
    text = f'{HEAD}{SHOP}@drill("Go.", agent="agent:run", tools=[tool], trials=2)\ndef work(world):\n'
    text += "    assert world.rows(orders) == [Order(1)]\n"
    write(tmp_path, {"firedrill.json": {}, "agent.py": AGENT, "firedrill/work_drill.py": text})
    result = run_drills(tmp_path).assert_passed()
    (tmp_path / "firedrill/work_drill.py").unlink()
    run_drills(tmp_path, build_hash=result.build_hash).assert_passed()


def test_a_test_file_in_a_project_has_its_world_and_target_but_not_its_drills(tmp_path):
    text = f'{HEAD}@drill("Go.")\ndef test_it(world):\n    assert world.row("shop.orders", "new").total == 1\n'
    shop(tmp_path).files({"tests/test_it.py": text, "firedrill/broken.drill.yaml": "id: ["})
    assert run_drills(tmp_path, drill="tests/test_it.py").assert_passed().selection.drill_ids == ["test_it"]


def test_importing_the_decorator_loads_nothing_else():
    code = "import sys; from firedrill import drill; print(*(n for n in sys.modules if 'fired' in n or 'msgspec' in n))"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert {name for name in loaded if not name.startswith("_")} == {
        "firedrill",
        "firedrill.source",
        "firedrill.source.python",
        "firedrill.source.python.declaration",
    }


def test_a_decorator_of_the_users_own_makes_drills_too(tmp_path):
    common = "from firedrill import drill\n\ndef careful(task, **more):\n    return drill(task, trials=3, **more)\n"
    project = shop(tmp_path).files({"firedrill/common.py": common})
    project.files({"firedrill/work_drill.py": f'from common import careful\n@careful("Go."){BODY}'})
    assert compile_project(tmp_path).drills["work"].trials.count == 3
    project.files({"firedrill/work_drill.py": f'from common import careful\n@careful("Go.", tag=[]){BODY}'})
    assert mistakes(tmp_path)[0].source_line == '@careful("Go.", tag=[])'


def test_a_built_in_tools_object_comes_with_its_starting_rows(tmp_path):
    shop(tmp_path)
    by_name = compiled(tmp_path, '"Go.", tools=["stripe"]').start(drill_id="work")
    tool = '__import__("importlib").import_module("firedrill.library.stripe").tool'
    assert compiled(tmp_path, f'"Go.", tools=[{tool}]').start(drill_id="work") == by_name


def test_an_agent_that_takes_its_request_for_text_is_told_where_the_task_is(tmp_path):
    text = f'{HEAD}@drill("Go.", agent=lambda task: task.lower(), tools=["stripe"]){BODY}'
    result = run_drills(write(tmp_path, {"test_it.py": text}), drill="test_it.py")
    with pytest.raises(AssertionError, match=r"request\.task\.instruction"):
        result.assert_passed()
    assert (tmp_path / ".firedrill/.gitignore").read_text() == "*\n"


def test_an_agent_that_cannot_take_the_request_is_not_blamed_for_it(tmp_path):
    write(tmp_path, {"test_it.py": f'{HEAD}@drill("Go.", agent=lambda task, client: 1, tools=["stripe"]){BODY}'})
    assert "def agent(request)" in mistakes(tmp_path, file="test_it.py")[0].suggestion


def test_a_second_tool_with_one_id_is_one_mistake(tmp_path):
    decorator = '@drill("Go.", tools=[tool], rows={orders: {"a": Order(1)}})'
    shop(tmp_path).files({"test_it.py": f"{HEAD}{SHOP.replace('total', 'cents')}{decorator}{BODY}"})
    (mistake,) = mistakes(tmp_path, file="test_it.py")
    assert "already declared in firedrill/shop_tool.py" in mistake.message
