"""Finding the project and its files. No drill may be skipped in silence."""

import pytest

from firedrill.model.errors import FiredrillError
from firedrill.source.project import find_root

SCENARIO = {"id": "found"}


def test_the_root_is_the_nearest_upward(project, monkeypatch):
    monkeypatch.chdir(project.write() / "firedrill")
    assert find_root(None) == find_root(project.root / "firedrill") == project.root.resolve()
    for elsewhere in (project.root.parent, project.root / "missing"):
        with pytest.raises(FiredrillError, match="firedrill init"):
            find_root(elsewhere)


def test_suffixes_count_in_any_case_and_tools_folders_do_not(project):
    skipped = ["node_modules/x.drill.json", "env/x.drill.json", "env/pyvenv.cfg", "._x.drill.json", "x.drill.json~"]
    files = {f"firedrill/{name}": "{" for name in skipped} | {"firedrill/é f/X.Scenario.JSON": SCENARIO}
    assert list(project.compile(files).scenarios) == ["found"]


@pytest.mark.parametrize(
    "name",
    ["x.dril.yaml", "x.drills.yaml", "x.dirll.yaml", "x.drill.yamml", "x-drill.yaml", "drill.yaml", "x.drill.yaml "],
)
def test_a_name_one_slip_from_a_suffix_is_an_error(project, name):
    assert "Make it end in .drill.yaml" in project.mistake({f"firedrill/{name}": ""})


@pytest.mark.parametrize(
    "name",
    [
        "x.drill.yaml.txt", "x.drill (1).yaml", "x.drill copy.yaml", "x.drill - Copy.yml", "x.drill", "x.drill.txt",
        "x.drill.yaml copy", "x.drill.yaml.1", "x.drill.yaml.yaml", "X.DRILL COPY 2.YAML", "x.drill_old.yaml",
    ],
)  # fmt: skip
def test_a_name_that_saving_or_copying_changed_is_an_error(project, name):
    assert "Make it end in .drill.yaml" in project.mistake({f"firedrill/{name}": ""})


@pytest.mark.parametrize(
    ("name", "text", "suffix"),
    [
        ("refund.yaml", "id: a\ntargetId: agent\nassertions:\n  - [", ".drill.yaml"),
        ("refund_drill.py.txt", "from firedrill import drill\n@drill()\ndef a(world): ...", "_drill.py"),
        ("refund.json", '\ufeff{"targetId": "agent", "assertions": []}', ".drill.json"),
    ],
)
def test_a_file_that_reads_like_a_drill_is_an_error_under_any_name(project, name, text, suffix):
    assert f"Make it end in {suffix}" in project.mistake({f"firedrill/{name}": text})


def test_a_drill_set_aside_is_named_and_other_files_are_left_alone(project):
    others = ["x.drill.md", ".x.drill.yaml.swp", "x.drill.yaml~", "x.drill.schema.json", "x.scenario_data.json"]
    files = {f"firedrill/{name}": '{"drill": {"targetId": "agent", "assertions": []}}' for name in others}
    (warning,) = project.warnings(files | {"firedrill/x.drill.yaml.disabled": ""})
    assert "this drill is skipped" in warning


def test_a_data_file_may_have_a_name_like_a_slip(project):
    data = [{"packageId": "shop", "namespace": "orders", "file": "sales-target.json"}]
    assert project.warnings({"firedrill/sales-target.json": "{}"}, world={"data": data}) == []


def test_links_inside_the_project_are_followed_once(project):
    source = project.write({"elsewhere/x.scenario.json": SCENARIO}) / "firedrill"
    (source / "linked").symlink_to("../elsewhere")
    (source / "again.scenario.json").symlink_to("../elsewhere/x.scenario.json")
    (source / "loop").symlink_to(".")
    assert list(project.compile().scenarios) == ["found"]


@pytest.mark.parametrize(
    ("target", "expected"), [("nowhere", "FD1001"), ("x.drill.json", "FD1001"), ("../..", "FD1002")]
)
def test_a_link_that_leads_nowhere_or_outside_is_an_error(project, target, expected):
    (project.write() / "firedrill/x.drill.json").symlink_to(target)
    assert expected in project.mistake()


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"world": "world.yaml"}, 'there is no "firedrill/world.yaml" | Did you mean "world.json"?'),
        ({"world": "behavior.py"}, "FD1004"),
        ({"world": "x" * 1000}, "FD1001"),
        ({"world": "a\0b"}, "FD1001"),
        ({"sourceRoot": "/tmp"}, "must be relative"),
        ({"sourceRoot": "a\\b"}, "has a backslash"),
    ],
)
def test_paths_are_checked(project, config, expected):
    assert expected in project.mistake(config=config)


def test_a_file_past_the_size_limit_is_refused_unread(project):
    with (project.write() / "firedrill/big.drill.json").open("wb") as file:
        file.truncate(64 * 2**20 + 1)
    assert "larger than 64 MiB" in project.mistake()
