import shutil
from pathlib import Path

import pytest
from browser import overflows
from recordings import Attempt, command, refunded_once, refunded_twice, write

from firedrill.model.attachments import CaptureError, CapturePolicies, CaptureRecord
from firedrill.model.errors import problem
from firedrill.model.evidence import RejectedEntry
from firedrill.reports.summary.commands import PageSummary
from firedrill.reports.summary.history import read_history, remember
from firedrill.reports.summary.index import write_index
from firedrill.reports.text import attempt_text

HOSTILE = "</script></pre></title>\"'><script>alert(1)</script><img src=x onerror=alert(1)><!--\x1b[31m\x00" + "w" * 90
RECORD_A_VIDEO = """async () => {
  const canvas = document.createElement("canvas");
  const recorder = new MediaRecorder(canvas.captureStream(), { mimeType: "video/webm" });
  const painting = setInterval(() => canvas.getContext("2d").fillRect(0, 0, 9, 9), 10);
  recorder.start(50);
  const parts = [];
  await new Promise((done) => (recorder.ondataavailable = ({ data }) => parts.push(data) > 3 && done()));
  clearInterval(painting);
  return [...new Uint8Array(await new Blob(parts).arrayBuffer())];
}"""


@pytest.fixture(autouse=True)
def nothing_leaves_the_machine(page):
    yield
    assert [url for url in page.asked if not url.startswith(("file:", "data:"))] == []


def show(page, saved):
    page.goto(Path(saved.report.files.html).as_uri())


def text(page, selector):
    return " ".join(" ".join(page.locator(selector).all_inner_texts()).split())


def test_a_failure_explains_itself_without_javascript(tmp_path, chromium):
    page = chromium.new_page(java_script_enabled=False)
    show(page, refunded_twice().save(tmp_path, title="No double refund"))
    assert "Failed No double refund one-refund: expected 1 row in shop.refunds, found 2" in text(page, "#verdict")
    assert "Refund order 7. Agent's reply completed Done." in text(page, ".turn")
    assert (text(page, ".expected"), text(page, ".actual")) == ("1", "2")
    assert "committed, reply lost" in text(page, "#e3")
    assert "inserted shop.refunds/re_1 amount: 1000 fault shop.timeout lost the reply" in text(page, "#e3")
    assert [s.get_attribute("id") for s in page.locator("section").all()] == [
        "verdict",
        "checks",
        "timeline",
        "state",
        "reproduce",
    ]
    page.close()


def test_the_keyboard_leads_from_a_check_to_its_call_and_its_row(tmp_path, page):
    show(page, refunded_twice().save(tmp_path))
    page.locator(".behind a").first.press("Enter")
    page.locator("#e3 details[open]").wait_for()
    assert "tool.TIMEOUT: The gateway timed out." in text(page, "#e3 .pair")
    page.keyboard.press("Enter")
    assert not page.locator("#e3 .pair").is_visible()
    page.locator("#checks").get_by_role("link", name="shop.refunds/re_2").press("Enter")
    assert "re_2" in text(page, ".row:target")
    page.get_by_role("button", name="Copy").press("Enter")
    assert page.evaluate("getSelection().toString().trim()") == "firedrill run refund-once --seed 43"
    assert not overflows(page)


def test_changes_are_shown_field_by_field(tmp_path, page):
    rows = [{"total": 5, "lines": [{"sku": "a", "paid": paid}]} for paid in (1, True, False)]
    attempt = (
        Attempt().call("shop.pay", {}, write("o", rows[1], rows[0])).call("shop.undo", {}, write("o", rows[2], rows[1]))
    )
    attempt.call("shop.pay", {}, committed=False, idempotency="replayed", replayed_from_sequence=2)
    show(
        page,
        attempt.call("shop.wipe", {}, error=("world.OPERATION_DENIED", "No grant."), status="denied").save(tmp_path),
    )
    assert text(page, ".field") == "lines[0].paid: 1 → true lines[0].paid: true → false"
    assert text(page, "#state tbody") == "lines[0].paid 1 false"
    assert text(page, ".step .tags") == "ok ok ok, replayed from #1 denied"


def test_a_nested_value_is_told_by_the_fields_that_differ(tmp_path, page):
    wanted, found = ([{"sku": "a" * 200, "price": price}, {"sku": sku}] for price, sku in ((5, "b"), (7, "c")))
    place = {"subject": "state", "packageId": "shop", "namespace": "orders", "rowId": "o", "path": ["items"]}
    fields = {"kind": "state.value", "location": place, "expected": {"operator": "equals", "value": wanted}}
    saved = (
        Attempt()
        .check("items", "failed", 'expected [{"sku": "aa…, found [{"sku": "aa…', found, **fields)
        .save(tmp_path)
    )
    show(page, saved)
    assert (
        text(page, ".cause") == "items: in shop.orders/o, expected items[0].price to be 5, found 7 (and 1 other field)"
    )
    assert text(page, ".mismatches tbody") == 'items[0].price 5 7 items[1].sku "b" "c"'
    assert 'expected items[1].sku to be "b", found "c"' in attempt_text(Path(saved.report.directory))


def test_an_idle_agent_gets_advice_and_its_rejected_requests(tmp_path, page):
    attempt = Attempt().add(RejectedEntry("http", "GET /v1/orders", "http.UNAUTHORIZED", "Bad token."))
    show(page, attempt.check("one-refund", "failed").save(tmp_path))
    assert "made no tool calls" in text(page, "#timeline")
    assert "rejected GET /v1/orders Bad token." in text(page, ".steps")


def test_a_long_run_says_what_it_shortened_and_keeps_what_matters(tmp_path, page):
    attempt = Attempt()
    for n in range(1, 3001):
        attempt.now = n * 60_000_000
        attempt.call(
            "shop.get", {"n": n}, *[write("r", {})] * (n == 1500), error=("tool.GONE", "Gone.") if n == 2000 else None
        )
    show(page, attempt.check("none", "failed").save(tmp_path))
    assert "Shortened to 252 of 3,000 steps" in text(page, "#timeline .notice")
    assert text(page, ".gap") == "1,299 steps left out 499 steps left out 950 steps left out"
    assert text(page, ".blamed .n") == "#1500"
    page.locator(".strip .odd").click()
    assert "GONE" in text(page, ".step:target")
    page.get_by_label("Kind of step").select_option("odd")
    assert text(page, ".step:visible .n") == "#2000"
    assert not overflows(page)


def test_attachments_show_inline_and_missing_capture_says_so(tmp_path, page):
    page.screenshot(path=tmp_path / "shot.png")
    (tmp_path / "log.txt").write_text("first line")
    (tmp_path / "film.webm").write_bytes(bytes(page.evaluate(RECORD_A_VIDEO)))
    attempt = refunded_once().attach(tmp_path / "shot.png", "image/png").attach(tmp_path / "log.txt", "text/plain")
    capture = CaptureRecord(
        CapturePolicies(logs="always"), [], [CaptureError("capture.UNAVAILABLE", "No display.", "screenshot")], {}
    )
    show(page, attempt.attach(tmp_path / "film.webm", "video/webm").save(tmp_path / "r", capture=capture))
    page.locator("#attachments img").scroll_into_view_if_needed()
    assert (
        page.locator("#attachments img").evaluate("async (image) => (await image.decode(), image.naturalWidth)") == 1280
    )
    page.wait_for_function("() => document.querySelector('video').videoWidth === 300")
    assert text(page, "#attachments pre") == "first line"
    assert (
        text(page, ".missing")
        == "Screenshot unavailable No display. (capture.UNAVAILABLE) Log unavailable Nothing was captured."
    )


def test_hostile_text_stays_text(tmp_path, page):
    (tmp_path / "file").write_text(HOSTILE)
    attempt = Attempt().call(
        f"shop.{HOSTILE}", {HOSTILE: HOSTILE}, write(HOSTILE, {HOSTILE: HOSTILE}), value=HOSTILE, key=HOSTILE
    )
    attempt.check("c", "failed", HOSTILE, HOSTILE).attach(
        tmp_path / "file", "text/plain", '"><img src=x onerror=alert(1)>'
    )
    words = dict.fromkeys(("title", "reply", "stderr", "task", "reproduce"), HOSTILE)
    saved = attempt.save(tmp_path / "r", error=problem("target.FAILED", HOSTILE + "\ud800"), **words)
    for path, scripts in (
        (saved.report.files.html, 1),
        (write_index(tmp_path / "r", command(tmp_path / "r", saved)), 2),
    ):
        page.goto(Path(path).as_uri())
        assert (page.locator("script").count(), page.locator("img").count()) == (scripts, 0)
        assert "<script>alert(1)</script>" in text(page, "main")
        assert not set(Path(path).read_text()) & set("\x1b\x00")
        assert not overflows(page)


@pytest.fixture
def reports(tmp_path):
    """An old command, then one with a flaky drill and a pass on retry, then a replay."""
    folder = tmp_path / "reports"
    write_index(
        folder, command(folder, *(refunded_once(name, command_id="old").save(folder) for name in ("flaky", "lookup")))
    )
    saved = [
        (refunded_once if n > 1 else refunded_twice)("flaky", trial=n, trial_count=4).save(folder) for n in (1, 2, 3, 4)
    ]
    saved += [refunded_twice("retried").save(folder), refunded_once("retried", attempt=2).save(folder)]
    write_index(folder, command(folder, *saved))
    refunded_twice("lookup", purpose="replay", command_id="replay").save(folder)
    write_index(folder)
    return folder


def test_the_index_leads_with_the_latest_run_of_the_agent(reports, page):
    page.goto((reports / "index.html").as_uri())
    assert "Failed 1 of 3 drills passed" in text(page, ".hero")
    assert "0 of its 2 drills passed" in text(page, ".hero")
    page.locator(".drills summary").first.click()
    flaky, retried, lookup = page.locator(".drills > li").all()
    for fact in (
        "flaky",
        "3/4 75%",
        "95% interval 30% to 95%",
        "passes 75% 100%",
        "all pass 75% 50%",
        "1 trial one-refund",
    ):
        assert fact in " ".join(flaky.inner_text().split())
    assert [link.get_attribute("title")[:6] for link in flaky.locator(".past a").all()] == ["passed", "failed"]
    assert retried.locator(".trials a").count() == 2
    assert lookup.locator(".past a").count() == lookup.get_by_role("img", name="passed").count() == 1
    assert "lookup replay" in text(page, "#runs tbody tr:first-child")
    assert not overflows(page)


def test_the_index_searches_and_filters(reports, page):
    page.goto((reports / "index.html").as_uri())
    page.keyboard.press("/")
    page.keyboard.type("RETRIED")
    assert (page.locator(".drills > li:visible").count(), page.locator("#runs tbody tr").count()) == (1, 2)
    page.get_by_label("Verdict").select_option("passed")
    assert "retry 1" in text(page, "#runs tbody")
    page.get_by_label("Search").fill("nothing like it")
    assert page.get_by_text("No run matches").is_visible()


def test_the_folder_works_after_it_was_zipped_and_moved(reports, tmp_path, page):
    shutil.unpack_archive(shutil.make_archive(tmp_path / "zipped", "zip", reports), tmp_path / "else where")
    shutil.rmtree(reports)
    page.goto((tmp_path / "else where" / "index.html").as_uri())
    page.locator(".drill a").first.click()
    assert "found 2" in text(page, ".cause")
    page.get_by_role("link", name="All results").click()
    assert page.locator("#runs tbody tr").count() == 9


def test_the_index_follows_the_folder_and_opens_no_old_bundle(reports, tmp_path, page):
    gone, *kept = (reports / run.run_id for run in read_history(reports).runs)
    shutil.rmtree(gone)
    for bundle in kept:
        (bundle / "manifest.json").write_text("unreadable")
    with (reports / "history.jsonl").open("a") as history:
        history.write('\n{"record":"run/1","torn')
    stranger = Path(refunded_once("copied", command_id="far").save(tmp_path / "far").report.directory)
    shutil.copytree(stranger, reports / stranger.name)
    (reports / "analyses").mkdir()
    (reports / "analyses/grid.html").write_text("")
    remember(
        reports,
        *(
            PageSummary(path=path, kind="sweep", title=path, verdict="failed", summary="", started_at="2027")
            for path in ("analyses/grid.html", "analyses/gone.html", "history.jsonl")
        ),
    )
    page.goto(write_index(reports).as_uri())
    links = {link.get_attribute("href").partition("/")[0] for link in page.locator("#runs a").all()}
    assert links == {bundle.name for bundle in [*kept, stranger]}
    assert "no closing record" in text(page, ".notice")
    assert page.locator("#commands .line .mark").first.get_attribute("title") == "inconclusive"
    assert [name in text(page, "main") for name in ("grid.html", "gone.html", "history.jsonl")] == [True, False, False]


def test_a_long_list_of_runs_grows_on_request(tmp_path, page):
    saved = [refunded_once(trial=n, trial_count=60).save(tmp_path) for n in range(1, 61)]
    page.goto(write_index(tmp_path, command(tmp_path, *saved)).as_uri())
    assert page.locator("#runs tbody tr").count() == 50
    page.get_by_role("button", name="Show more").click()
    assert page.locator("#runs tbody tr").count() == 60
