"""What sums up many runs: the index, the comparison of commands, and the Markdown summary."""

import json
import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from browser import overflows
from markdown_it import MarkdownIt
from overviews import commit, drills_on, git, open_index, play, shop_with
from projects import calls, compare, drill, module_project, project, refunds
from support import cli, write

from firedrill import compare_commands, run_drills, start_inspector
from firedrill.model.errors import SourceError
from firedrill.model.git import Checkout, checkout_of
from firedrill.model.wording import percent
from firedrill.reports.summary.history import read_history
from firedrill.reports.summary.index import write_index

FOUND = "check-1: expected 1 row in shop.refunds, found"
CRASH = "The agent failed: RuntimeError: HTTP"


@pytest.fixture
def shop(tmp_path):
    return shop_with(tmp_path, "a")


def dead_links(page):
    links = page.evaluate("[...document.links].map((link) => link.href)")
    return [link for link in links if not Path(urlsplit(link).path).exists()]


def test_each_count_is_true_of_the_sentence_beside_it(tmp_path, page):
    result = play(shop_with(tmp_path, "a", "b"), {"a": "0202", "b": "abbbbbcccc"}, trials=10)
    shown = open_index(page, tmp_path)
    assert shown["a"]["causes"] == [f"2 trials {FOUND} 0", f"2 trials {FOUND} 2"]
    assert shown["b"]["causes"][:2] == [f"5 trials {CRASH} 429 for …", f"4 trials {CRASH} 500 for …"]
    assert re.fullmatch(rf"1 trial {CRASH} 401 for req_\w+", shown["b"]["causes"][2])
    with pytest.raises(AssertionError) as raised:
        result.assert_passed()
    assert re.findall(r"Same cause in .*: (.*)", str(raised.value)) == ["3", "4", "3, 4, 5, 6", "8, 9, 10"]


def test_trials_that_share_only_their_first_failed_check_are_not_the_same_cause(tmp_path):
    root = project(tmp_path, calls(1, "shop.orders.get"), refunds(1))
    with pytest.raises(AssertionError) as raised:
        play(root, {"drill": "121"}, trials=3).assert_passed()
    assert re.findall(r"Same cause in .*", str(raised.value)) == ["Same cause in 1 more trial: 3"]


def test_cleaning_keeps_every_rate_and_leaves_no_dead_link(shop, page):
    play(shop, {"a": "02"}, trials=4)
    play(shop, {}, trials=20)
    for keep, deleted in ((5, 15), (0, 20)):
        assert cli(shop, "clean", "--keep", keep).returncode == 0
        shown = open_index(page, shop)["a"]
        assert (shown["rate"], shown["causes"], shown["tags"]) == ("20/20 100%", [], ["fixed"])
        assert shown["trend"] == ["failed 2/4", "passed 20/20"]
        assert f"The reports of {deleted} trials were deleted." in page.inner_text(".drills")
        assert not dead_links(page)
    assert "from 2/4 (50%) to 20/20 (100%)" in cli(shop, "compare", "previous", "latest").stdout


@pytest.mark.parametrize(("endings", "rate"), [("1111", "4/4 100%"), ("0101", "1/2 50%")])
def test_a_history_that_an_older_release_cleaned_shows_only_what_is_known(shop, page, endings, rate):
    result = play(shop, {"a": endings}, trials=4)
    history = shop / ".firedrill/reports/history.jsonl"
    gone = [Path(trial.report.directory) for trial in result.drills[0].trials[:2]]
    lines = [line for line in history.read_text().splitlines() if not any(run.name in line for run in gone)]
    history.write_text("\n".join(lines))
    for run in gone:
        shutil.rmtree(run)
    write_index(history.parent)
    assert open_index(page, shop)["a"]["rate"] == rate
    assert "did not run" not in page.inner_text("main")


def test_cancelling_a_steady_drill_does_not_make_it_flaky(shop, page):
    play(shop, {})
    assert not play(shop, {"a": "11x"}, trials=5).drills[0].statistics.flaky
    shown = open_index(page, shop)["a"]
    assert (shown["tags"], shown["causes"]) == ([], ["1 trial Cancelled: Enough.", "2 trials did not run"])
    assert play(shop, {"a": "10x"}, trials=5).drills[0].statistics.flaky


def test_a_rate_near_nothing_or_everything_keeps_its_digits(shop, page):
    rates = (0, 1e-9, 0.000005, 0.001, 0.0042, 0.5, 0.996, 0.999995, 1 - 1e-9, 1)
    assert " ".join(map(percent, rates)) == "0% <0.0001% 0.0005% 0.1% 0.4% 50% 99.6% 99.9995% >99.9999% 100%"
    play(shop, {"a": "0" * 10}, trials=20)
    open_index(page, shop)
    assert page.locator(".numbers td").last.inner_text() == "0.0005%"


def test_the_index_says_what_changed_and_since_when(tmp_path, page):
    root = shop_with(tmp_path, "broke", "mended", "stuck", "gone")
    commit(root)
    play(root, {"mended": "0", "gone": "0"})
    first_failure = commit(root)
    play(root, {"mended": "0", "stuck": "0"})
    play(root, {"stuck": "01"}, drill="stuck", retries=1)
    (root / "firedrill/gone.drill.json").unlink()
    last = commit(root, "new-prompt")
    play(root, {"broke": "2", "stuck": "0"})
    shown = open_index(page, root)
    assert {name: one["tags"] for name, one in shown.items()} == {
        "broke": ["newly failing"],
        "stuck": [],
        "mended": ["fixed"],
    }
    assert shown["stuck"]["trend"] == ["passed 1/1", "failed 0/1", "inconclusive 0/1", "failed 0/1"]
    assert first_failure[:7] in page.inner_text("#drill-stuck .since")
    assert all(fact in page.inner_text(".hero") for fact in ("1 of 3 drills passed", "new-prompt", last[:7]))
    assert page.inner_text(".changes").split() == ["1", "newly", "failing", "broke", "1", "fixed", "mended"]
    assert page.get_by_text("1 drill no longer run").is_visible()
    ids = [command.command_id for command in read_history(root / ".firedrill/reports").overview.commands]
    for position in (0, 3):
        page.locator("[data-tick]").nth(position).check()
    assert page.inner_text("[data-terminal]") == f"firedrill compare {ids[3]} {ids[0]}"
    assert not overflows(page)


def test_going_back_to_an_older_build_does_not_turn_a_drill_green(shop, page):
    old = play(shop, {}).build_hash
    write(shop, {"firedrill/drill.drill.json": drill(refunds(2), id="a")})
    play(shop, {})
    assert play(shop, {}, build_hash=old).verdict == "passed"
    assert open_index(page, shop)["a"]["trend"] == ["passed 1/1", "failed 0/1"]
    assert "older build" in page.inner_text(".notice")


def test_search_knows_seeds_and_retries_and_survives_back(shop, page):
    play(shop, {"a": "1111a1"}, trials=13, retries=1, seed=5)
    open_index(page, shop)

    def seeds(query=None):
        if query:
            page.get_by_label("Search").fill(query)
        return page.locator("#runs td:nth-child(4)").all_inner_texts()

    assert (seeds("7"), seeds("seed 17"), seeds("401"), seeds("retry")) == (["7"], ["17"], ["9"], ["9"])
    run_id = page.locator("#runs tbody a").get_attribute("href").partition("/")[0]
    assert seeds(run_id) == seeds(run_id[4:14]) == ["9"]
    page.get_by_label("Search").fill("9")
    page.get_by_label("Verdict").select_option("failed")
    page.locator("#runs tbody a").click()
    page.go_back()
    page.wait_for_timeout(100)  # a browser restores controls after the page has loaded
    assert (page.get_by_label("Search").input_value(), page.get_by_label("Verdict").input_value()) == ("9", "failed")
    assert seeds() == ["9"]


def test_a_looser_check_is_not_called_better(shop, page):
    play(shop, {"a": "2" * 6}, trials=6)
    loose = refunds(1) | {"comparison": compare("greater_than_or_equal", 1)}
    write(shop, {"firedrill/drill.drill.json": drill(loose, id="a")})
    play(shop, {"a": "2" * 6}, trials=6, seed=40)
    lines = cli(shop, "compare", "previous", "latest", "--html", "rates.html").stdout.splitlines()
    assert lines[0].startswith("Builds     differ: sha256:")
    assert lines[1] == "Seeds      differ: 1 to 6 against 40 to 45"
    assert re.fullmatch(r"All drills pooled: from 0/6 \(0%\) to 6/6 \(100%\).*: higher on another build.", lines[-1])
    page.goto((shop / "rates.html").as_uri())
    text = page.inner_text("main")
    assert "better" not in text and text.index("differ") < text.index("Baseline") and text.endswith(lines[-1])
    assert not compare_commands("previous", "latest", report_directory=shop / ".firedrill/reports")
    assert not overflows(page)


def test_the_inspector_compares_two_ticked_commands(shop, page):
    play(shop, {"a": "0" * 5}, trials=5)
    play(shop, {}, trials=5)
    with start_inspector(shop) as inspector:
        page.goto(inspector.url)
        page.get_by_role("link", name="Results").click()
        for box in page.locator("[data-tick=command]").all():
            box.check()
        page.get_by_role("button", name="Compare two commands").click()
        assert page.inner_text(".pooled").endswith(": better.")


def test_the_same_inputs_are_said_to_be_and_a_cancel_is_not_worse(shop):
    bad, good = play(shop, {"a": "0" * 6}, trials=6), play(shop, {}, trials=6)
    compared = compare_commands(bad, good)
    assert compared and (compared.builds.matches, compared.seeds.matches) == (True, True)
    assert compared.text().endswith(": better.")
    stopped = compare_commands(good, play(shop, {"a": "x"}, trials=6))
    assert (stopped.total.conclusion, stopped.cautions) == (
        "too_few_trials",
        ["In the candidate, 6 trials never got to end."],
    )


def test_latest_follows_the_order_of_commands_and_not_the_clock(shop, page):
    passing = play(shop, {})
    history = shop / ".firedrill/reports/history.jsonl"
    history.write_text(re.sub(r'"startedAt":"\d{4}', '"startedAt":"2999', history.read_text()))
    failing = play(shop, {"a": "0"})
    assert open_index(page, shop)["a"]["verdict"] == "failed"
    compared = json.loads(cli(shop, "compare", "previous", "latest", "--json").stdout)
    assert (compared["baseline"], compared["candidate"]) == (passing.command_id, failing.command_id)
    assert cli(shop, "report", "merge", history.parent, "--output", "merged").returncode == 1
    cli(shop, "clean", "--keep", 1)
    assert [run.command_id for run in read_history(history.parent).runs] == [failing.command_id]
    page.goto(write_index(history.parent).as_uri())
    assert drills_on(page)["a"]["trend"] == ["passed 1/1", "failed 0/1"]


HOSTILE = (
    "| x |\n# Big ``` `a` <img src=x> ![i](http://example.com/i) @everyone #1 **b** \\| \x1b[31m http://example.com `"
)


def test_the_summary_is_markdown_in_which_text_stays_text(tmp_path):
    root = module_project(tmp_path, f"def run(request):\n    raise ValueError({HOSTILE!r})\n")
    commit(root, "<b>|`@all")
    assert cli(root, "run", "--summary", "out/summary.md", "--trials", 2).returncode == 1
    markdown = (root / "out/summary.md").read_text()
    assert markdown.startswith("## Firedrill failed: 0 of 1 drill passed")
    spans = [span for block in MarkdownIt("js-default").parse(markdown) for span in block.children or []]
    assert {span.type for span in spans} == {"text", "code_inline"}
    code = [span.content for span in spans if span.type == "code_inline"]
    assert "<b>|`@all" in code and code[-1].endswith(" ".join(HOSTILE.replace("\x1b[31m", "").split()))
    assert not re.search("[@#<]|example", "".join(span.content for span in spans if span.type == "text"))
    write(root, {"firedrill/drill.drill.json": "{"})
    assert cli(root, "run", "--summary", "out/summary.md").returncode == 1
    assert "no result" in (root / "out/summary.md").read_text()


def test_the_checkout_is_the_one_that_git_reports(tmp_path, monkeypatch):
    for name in ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME", "GITHUB_RUN_ID", "CI_PIPELINE_ID"):
        monkeypatch.delenv(name, raising=False)
    (root := tmp_path / "repository").mkdir()
    git(root, "init", "-b", "main")
    assert checkout_of(root / "deep/down") == Checkout(None, "main")
    head = commit(root, "team/topic")
    assert checkout_of(root) == Checkout(head, "team/topic")
    git(root, "worktree", "add", "-b", "other", str(tmp_path / "tree"))
    git(root, "pack-refs", "--all")
    assert checkout_of(tmp_path / "tree") == Checkout(head, "other")
    git(root, "checkout", "--detach")
    assert checkout_of(root) == Checkout(head)
    monkeypatch.setenv("GITHUB_HEAD_REF", "pull")
    monkeypatch.setenv("GITHUB_RUN_ID", "12")
    assert checkout_of(root) == Checkout(head, "pull", "12")


def _edit_a_drill(root, monkeypatch):
    write(root, {"firedrill/b.drill.json": drill(id="b", title="Edited")})


def _break_the_source(root, monkeypatch):
    write(root, {"firedrill/b.drill.json": "{"})
    with pytest.raises(SourceError):
        run_drills(root, shard={"index": 1, "total": 2}, report_directory="two")
    return "skip"


@pytest.mark.parametrize(
    ("change", "options", "told"),
    [
        (None, {}, None),
        (_break_the_source, {}, "two is stale"),
        (_edit_a_drill, {}, "different builds"),
        (lambda root, monkeypatch: commit(root), {}, "different git commits"),
        (lambda root, monkeypatch: monkeypatch.setenv("GITHUB_RUN_ID", "2"), {}, "different CI runs"),
        (None, {"filter": "a"}, "different selections"),
        (None, {"trials": 2}, "different flags"),
        (None, {"shard": {"index": 1, "total": 3}}, "different numbers of shards"),
    ],
)
def test_merge_refuses_what_is_not_one_run(tmp_path, monkeypatch, change, options, told):
    root = shop_with(tmp_path, "a", "b")
    commit(root)
    monkeypatch.setenv("GITHUB_RUN_ID", "1")
    for index, folder in enumerate(("one", "two")):
        play(root, {}, shard={"index": index, "total": 2}, report_directory=folder)
    write(root, {"all/junit.xml": "an earlier pass"})
    if not change or change(root, monkeypatch) != "skip":
        play(root, {}, **{"shard": {"index": 1, "total": 2}, "report_directory": "two"} | options)
    done = cli(root, "report", "merge", "one", "two", "--output", "all", "--summary", "summary.md")
    assert (done.returncode, (root / "all/junit.xml").exists()) == ((2, False) if told else (0, True))
    assert (told or "") in done.stderr
    assert ("no result" if told else "2 of 2 drills passed") in (root / "summary.md").read_text()
