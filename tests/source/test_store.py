"""Builds: what their hash covers, and saving and opening them."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.values import digest
from firedrill.source.compiler import compile_project
from firedrill.source.store import open_build, save_build

ORDERS = {"packageId": "shop", "namespace": "orders"}
TABLE = ("shop", "orders")


def test_the_hash_ignores_place_names_syntax_and_spelt_out_defaults(project, tmp_path):
    expected = project.compile().hash
    moved = shutil.copytree(project.root, tmp_path / "moved")
    drill = json.loads((moved / "firedrill/work.drill.json").read_text()) | {"tags": [], "allowIdle": False}
    (moved / "firedrill/work.drill.json").unlink()
    (moved / "firedrill/renamed.drill.yaml").write_text("# a comment\n" + yaml.safe_dump(drill, sort_keys=True))
    assert compile_project(moved).hash == expected
    assert not (moved / ".firedrill").exists()


def test_the_hash_follows_every_change_of_meaning(project):
    row = {"action": "upsert", **ORDERS, "rowId": "a"}
    variants = [
        {},
        {"world": {"seed": 2}},
        {"world": {"state": [row | {"value": {"total": 1, "extra": 1}}]}},
        {"world": {"state": [row | {"value": {"total": 1, "extra": True}}]}},
        {"drill": {"task": {"instruction": "Work.", "input": None}}},
        {"target": {"timeoutMs": 5}},
        {"files": {"firedrill/behavior.py": "operations = dict.fromkeys(['orders.get', 'orders.refund'], max)"}},
    ]
    assert len({project.compile(**changes).hash for changes in variants}) == len(variants)


def test_a_saved_build_opens_under_another_root_without_its_source(project, tmp_path):
    build = project.compile(scenario={"title": "Busy", "faults": ["shop.outage"]}, drill={"scenarioId": "busy"})
    folder = save_build(build)
    shutil.copytree(folder, tmp_path / "other/.firedrill/builds" / folder.name)
    shutil.rmtree(project.root)
    opened = open_build(tmp_path / "other", build.hash)
    assert (opened.content, opened.provenance) == (build.content, build.provenance)
    assert opened.baseline(opened.start(drill_id="work")).tables == {TABLE: {"a": {"total": 1}}}
    assert opened.tools["shop"].program.handlers().operations == ["orders.get", "orders.refund"]


def test_many_may_save_one_build_at_once(project):
    build = project.compile()
    with ThreadPoolExecutor(8) as pool:
        (folder,) = set(pool.map(save_build, [build] * 16))
    assert list(folder.parent.iterdir()) == [folder]
    assert open_build(project.root, build.hash).drills == build.drills


def test_a_scenario_that_changes_one_row_stores_one_more_page(project):
    many = json.dumps({f"row-{n}": {"total": n} for n in range(40_000)})
    build = project.compile(
        {"firedrill/rows.json": many},
        world={"data": [{**ORDERS, "file": "rows.json"}]},
        scenario={"state": [{"action": "delete", **ORDERS, "rowId": "row-7"}]},
    )
    assert len(list((save_build(build) / "rows").iterdir())) == 8 + 1
    opened = open_build(project.root, build.hash)
    world, busy = (opened.baseline(opened.start(scenario_id=id)).rows(TABLE) for id in (None, "busy"))
    assert (len(world), len(busy), world["row-7"], "row-7" in busy) == (40_001, 40_000, {"total": 7}, False)


def test_the_next_build_shares_sound_pages_of_the_last_and_outlives_it(project):
    files = {"firedrill/rows.json": json.dumps({f"row-{n}": {"total": n} for n in range(10_000)})}
    world = {"data": [{**ORDERS, "file": "rows.json"}]}
    first = save_build(project.compile(files, world=world))
    damaged, sound = sorted((first / "rows").iterdir())
    damaged.write_text("{}")
    build = project.compile(files, world=world, drill={"title": "Edited"})
    assert (save_build(build) / "rows" / sound.name).samefile(sound)
    shutil.rmtree(first)
    assert len(list(open_build(project.root, build.hash).baseline(build.start()).rows(TABLE))) == 10_001


@pytest.mark.parametrize("pattern", ["build.json", "rows/*"])
def test_a_changed_or_missing_file_is_noticed(project, pattern):
    build = project.compile()
    (path,) = save_build(build).glob(pattern)
    path.write_bytes(path.read_bytes().replace(b"total", b"tetal"))
    for code in ("framework.BUILD_HASH_MISMATCH", "framework.BUILD_INVALID"):
        with pytest.raises(FiredrillError) as caught:
            open_build(project.root, build.hash).baseline(build.start())
        assert caught.value.code == code
        path.unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("content", "expected"),
    [(b'{"buildHash": "sha256:0", "schemaVersion": 1}', "Firedrill 1.0"), (b'{"format":"later"}', "another version")],
)
def test_a_build_of_another_format_says_so(tmp_path, content, expected):
    folder = tmp_path / ".firedrill/builds" / digest(content).removeprefix("sha256:")
    folder.mkdir(parents=True)
    (folder / "build.json").write_bytes(content)
    with pytest.raises(FiredrillError, match=expected):
        open_build(tmp_path, digest(content))


def test_a_malformed_hash_is_bad_usage_and_an_unknown_one_is_not(tmp_path):
    with pytest.raises(UsageError):
        open_build(tmp_path, "sha256:../..")
    with pytest.raises(FiredrillError, match="no saved build") as caught:
        open_build(tmp_path, "sha256:" + "0" * 64)
    assert caught.value.exit_code == 1


def test_only_what_is_needed_is_imported(project):
    script = """
import pathlib, sys
import firedrill.source.store
assert "firedrill.source.reading.reader" not in sys.modules
from firedrill.source.compiler import compile_project
compile_project(pathlib.Path(sys.argv[1]))
assert "yaml" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, project.write()], check=True)
