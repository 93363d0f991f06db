"""The pages of conversations and long runs, and the links between runs, from real runs in a real browser."""

import shutil
from pathlib import Path

import pytest
from browser import overflows
from projects import REFUND, call, calls, compare, project, refunds, trial
from recordings import Attempt, write

from firedrill import compare_runs, replay, sweep
from firedrill.inspector.launch import start_inspector
from firedrill.reports.comparison.api import ComparedReports
from firedrill.reports.comparison.page import ComparePage
from firedrill.reports.render import offline
from firedrill.reports.summary.index import write_index

CHATTY = {"maxTurns": 30, "replies": [{"when": compare("contains", "?"), "say": "Go on."}]}
NO_LEAK = {"kind": "reply.text", "comparison": compare("not_contains", "telescope")}


def show(page, ended):
    page.goto(Path(ended.report.files.html).as_uri())


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(f"{selector}:visible").all_inner_texts()]


def turn_of(request):
    return len(request.history) // 2 + 1


def saying(*replies):
    def agent(request):
        if turn_of(request) == 1:
            call(request, "orders.refund", REFUND)
        return replies[turn_of(request) - 1]

    return agent


def test_calls_stand_under_their_own_turn_when_the_agent_lists_its_tools(tmp_path, page):
    def agent(request):
        list(request.binding.tools)
        if turn_of(request) == 3:
            call(request, "orders.refund", REFUND)
        return "Which?"

    show(page, trial(project(tmp_path, user=CHATTY | {"maxTurns": 3}), agent))
    lines = [line.split()[:2] for line in texts(page, ".steps > li")]
    listing = ["listing", "clerk"]
    assert lines[:7] == [
        *(["Start", "task"], listing),
        *(["Start", "turn-2"], listing),
        *(["Start", "turn-3"], listing, ["#1", "shop.orders.refund"]),
    ]


TURNS = [
    {"id": f"turn-{n}", "afterStartUs": n, "actorId": "clerk", "task": {"instruction": "Go."}} for n in range(1, 31)
]
TIMELINE = {"horizonUs": 30, "interactions": TURNS, "stopOnInvariantFailure": False}


@pytest.mark.parametrize(
    ("checks", "fields"),
    [
        ([NO_LEAK, refunds(1)], {"user": CHATTY}),
        ([calls(0)], {"user": CHATTY}),
        ([calls(1, "shop.orders.get", interactionId="turn-15")], {"user": CHATTY}),
        ([refunds(1)], {"timeline": TIMELINE | {"invariants": [{"id": "none", **refunds(0)}]}}),
    ],
)
def test_the_turn_that_failed_stands_open_in_a_long_conversation(tmp_path, page, checks, fields):
    numbers = iter(range(1, 31))

    def agent(request):
        if next(numbers) != 15:
            return "Which?"
        call(request, "orders.refund", REFUND)
        return "Is it the telescope?"

    ended = trial(project(tmp_path, *checks, **fields), agent)
    assert ended.verdict == "failed"
    show(page, ended)
    _, failed, _ = texts(page, ".turn")
    assert "turn-15 in a failed check" in failed
    assert "Is it the telescope?" in failed
    assert NO_LEAK not in checks or 'found in turn-15 "Is it the telescope?"' in texts(page, ".cause")[0]
    assert [fold.split()[0] for fold in texts(page, ".more > summary")] == ["13", "14"]


def test_a_conversation_that_passed_blames_no_turn(tmp_path, page):
    show(page, trial(project(tmp_path, NO_LEAK, refunds(1), user=CHATTY), saying(*["Which?"] * 30)))
    assert len(texts(page, ".turn")) == 2
    assert page.get_by_text("in a failed check").count() == 0


def test_a_pass_with_no_calls_says_so_before_anything_else(tmp_path, page):
    ended = trial(project(tmp_path, refunds(0)), lambda request: list(request.binding.tools) and "No.")
    assert ended.verdict == "passed"
    show(page, ended)
    assert "no call" in texts(page, ".hero + .notice")[0]


def compared(page, tmp_path, first, second):
    comparison = ComparePage(ComparedReports(first.report, second.report))
    (tmp_path / "compare.html").write_bytes(offline().render("compare.html", comparison=comparison))
    page.goto((tmp_path / "compare.html").as_uri())
    return comparison.text()


def test_runs_whose_user_said_other_things_do_not_have_the_same_inputs(tmp_path, page):
    rules = [{"when": compare("contains", word), "say": f"The {word} one."} for word in ("red", "blue")]
    root = project(tmp_path / "p", user={"maxTurns": 3, "replies": rules})
    red, again, blue, brief = (trial(root, saying(first, "Done.")) for first in ("red", "red", "blue", "Done."))
    assert compare_runs(red.report, again.report).compatibility.status == "exact_inputs"
    for other in (blue, brief):
        compatibility = compare_runs(red.report, other.report).compatibility
        assert (compatibility.status, compatibility.differences) == ("descriptive_only", ["user_messages"])
    assert '  turn-2, user\n    - "The red one."\n    + "The blue one."' in compared(page, tmp_path, red, blue)
    assert texts(page, "h1") == ["Same test, other conditions"]
    assert texts(page, "#turns ins") == ["red", "blue", "red", "blue"]
    assert not overflows(page)


def test_an_agent_that_crashed_early_had_the_same_inputs(tmp_path):
    root = project(tmp_path, user=CHATTY)
    whole, crashed = trial(root, saying("Which?", "Done.")), trial(root, saying())
    assert compare_runs(whole.report, crashed.report).compatibility.status == "exact_inputs"


@pytest.mark.parametrize("padding", [0, 350, 20_000])
def test_a_change_shows_in_any_reply_and_at_any_depth(tmp_path, page, padding):
    root, filler = project(tmp_path / "p", user=CHATTY), "so " * (padding // 3)
    first, second = (trial(root, saying(f"{filler}{word}? {filler}", "Done.")) for word in ("Monday", "Friday"))
    assert compare_runs(first.report, second.report).changes.replies == ["task"]
    text = compared(page, tmp_path, first, second)
    assert "Monday" in text
    assert "Friday" in text
    assert texts(page, "#turns ins") == ["Mon", "Fri"]


def test_a_change_far_into_a_call_a_row_or_a_check_shows(tmp_path, page):
    def noting(word):
        note = {"text": "so " * 400 + word}
        attempt = Attempt().call("shop.note", note, write("n1", note))
        return attempt.check("noted", message='found "so so…', actual=note["text"]).save(tmp_path / "r")

    text = compared(page, tmp_path, noting("Monday"), noting("Friday"))
    assert text.count('Monday" -> ') == text.count('Friday"') == 3
    for section in ("#calls", "#state", "#checks"):
        assert [word in texts(page, section)[0] for word in ("Monday", "Friday")] == [True, True]


def reading(count):
    def agent(request):
        for number in range(1, count + 1):
            call(request, "orders.list", {"after": f"mark-{number}-"})
        call(request, "orders.refund", REFUND)

    return agent


def test_search_finds_a_step_that_a_long_page_left_out(tmp_path, page):
    ended = trial(project(tmp_path), reading(600))
    show(page, ended)
    search = page.get_by_label("Search the steps")
    search.fill("orders.list MARK-400-")
    assert texts(page, ".steps > li") == ["#400 shop.orders.list {after: mark-400-} in evidence.jsonl"]
    assert texts(page, "#timeline .empty") == []
    search.fill("99-")
    assert [line.split()[0] for line in texts(page, ".steps > li")] == ["#99", "#199", "#299", "#399", "#499", "#599"]
    search.fill("nowhere")
    assert texts(page, "#timeline .empty") == ["No step matches."]
    search.fill("")
    assert len(texts(page, ".step")) == 250

    with start_inspector(tmp_path) as inspector:
        page.goto(inspector.url.replace("/?", f"/runs/{ended.result.identity.run_id}?"))
        search.fill("mark-400-")
        page.get_by_role("link", name="Open", exact=True).click()
        assert "mark-400-" in texts(page, ".step")[0]
        page.go_back()
        page.wait_for_function("() => document.querySelectorAll('.step:not([hidden])').length === 1")
        assert search.input_value() == "mark-400-"


def test_search_says_so_when_a_run_is_too_large_to_search_whole(tmp_path, page):
    attempt = Attempt()
    for number in range(400):
        attempt.call("shop.note", {"id": f"mark-{number}-", "text": "x" * (100_000 if 200 <= number < 350 else 1)})
    show(page, attempt.save(tmp_path))
    page.get_by_label("Search the steps").fill("mark-340-")
    (message,) = texts(page, "#timeline .empty")
    assert message.startswith("None of the steps that were searched matches. 111 steps did not fit")


def follow(page, name, to):
    page.get_by_role("link", name=name).click()
    page.wait_for_url(Path(to).as_uri())


def test_a_retry_links_to_the_attempt_before_it_until_that_is_deleted(tmp_path, page):
    tries = iter([0, 1])
    ended = trial(project(tmp_path), lambda request: reading(0)(request) if next(tries) else None, retries=1)
    first = ended.attempts[0]
    show(page, ended)
    follow(page, "The attempt before it", first.report.files.html)
    assert texts(page, ".origins") == []

    shutil.rmtree(first.report.directory)
    write_index(Path(first.report.directory).parent)
    show(page, ended)
    page.get_by_role("link", name="The attempt before it").click()
    assert "It was deleted" in page.get_by_role("alert").inner_text()
    with start_inspector(tmp_path) as inspector:
        page.goto(inspector.url.replace("/?", f"/runs/{ended.result.identity.run_id}?"))
        assert texts(page, ".origins")[0].endswith("which is not here")


def test_a_replay_and_a_cell_link_to_what_they_came_from(tmp_path, page):
    root = project(tmp_path)
    recorded = trial(root, reading(0))
    replayed = replay(recorded.report, root=root)
    page.goto(Path(replayed.page).as_uri())
    follow(page, "Open the replay", cell_page := Path(replayed.replays[0].report_directory, "index.html"))
    follow(page, "The recorded run", recorded.report.files.html)
    page.goto(cell_page.as_uri())
    follow(page, "The whole replay", replayed.page)

    swept = sweep(root, drill="drill", agent=reading(0), max_attempts=2)
    page.goto(Path(swept.cells[0].report_directory, "index.html").as_uri())
    follow(page, "The run without a fault", Path(swept.clean.report_directory, "index.html"))
    page.go_back()
    follow(page, "The whole sweep", swept.page)
