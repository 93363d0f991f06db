import json
import re
import shutil
from pathlib import Path

from browser import overflows
from inspecting import follow, press, run, run_path, shows, visit
from playwright.sync_api import expect
from support import cli, write

from firedrill import World, run_drills
from firedrill.inspector.launch import start_inspector
from firedrill.inspector.schemas import masked_schema


def test_the_world_shows_its_schemas_identities_and_tools(inspector, page, project):
    page.goto(inspector.url)
    assert "token" not in page.url
    follow(page, "World")
    shows(page, "[data-item]", '"paid" | "refunded"')
    follow(page, "Identities")
    shows(page, "#view", "[REDACTED]")
    follow(page, "shop.refunds.create")
    shows(page, ".row:target", "Send money back to the customer.")
    follow(page, "Implementation")
    shows(page, ".notice", "captured at the last compile or refresh")
    tool = project / "firedrill" / "shop_tool.py"
    tool.write_text(tool.read_text() + "# <b>edited</b>\n")
    page.reload()
    expect(page.locator(".source")).not_to_contain_text("edited")
    press(page, "Refresh source")
    shows(page, ".source", "# <b>edited</b>")


def test_data_is_paged_and_searched(inspector, page):
    visit(page, inspector, "/world/data")
    follow(page, "Next", "Next")
    shows(page, "[role=status]", "120 rows, page 3 of 3")
    expect(page.locator(".sheet details")).to_have_count(20)
    page.keyboard.press("/")
    page.keyboard.type("CUSTOMER 117")
    expect(page.locator(".sheet details")).to_have_count(1)
    page.reload()
    page.locator(".sheet summary").press("Enter")
    expect(page.locator(".sheet pre")).to_be_visible()
    shows(page, ".sheet pre", '"customer": "Customer 117"')


def test_a_drill_is_read_run_and_repeated(inspector, page):
    visit(page, inspector, "/drills")
    follow(page, "timeout")
    shows(page, "main", "The mug in order-7 arrived broken.")
    shows(page, "main", "At the end, expects 1 row in shop.refunds")
    page.get_by_label("Trials").fill("3")
    page.get_by_label("Seed").fill("41")
    press(page, "Run")
    shows(page, ".drills", "0/3")
    page.locator(".trials a").nth(1).press("Enter")
    shows(page, ".hero", "Seed 42")
    first = page.url
    press(page, "Repeat")
    page.locator(".drill a").first.press("Enter")
    shows(page, ".hero", "Trial 1 of 1Seed 42")
    page.goto(first)
    shows(page, ".hero", "Trial 2 of 3Seed 42")
    follow(page, "Drills")
    page.get_by_label("Last result").select_option("failed")
    expect(page.locator(".drills > li:visible")).to_have_text([re.compile("timeout.*found 2", re.DOTALL)])


def test_a_running_drill_shows_its_calls_and_can_be_cancelled(inspector, page):
    visit(page, inspector, "/drills")
    press(page, "Run waits")
    shows(page, ".steps", "shop.orders.get")
    shows(page, ".hero", "running")
    assert page.request.post(inspector.url.replace("/?", "/jobs?"), form={"drill": "calm"}).status == 409
    press(page, "Cancel")
    shows(page, ".hero", "cancelled")
    press(page, "Repeat")
    shows(page, ".hero", "running")
    assert page.url.endswith("/jobs/2")


def test_an_external_target_needs_an_agent(inspector, page, project, tmp_path):
    visit(page, inspector, "/drills/outside")
    shows(page, ".notice", "start_inspector(root, agent=...)")
    expect(page.get_by_role("button", name="Run", exact=True)).to_have_count(0)
    (project / "firedrill" / "waits.drill.json").unlink()

    def agent(request):
        request.binding.world.invoke("shop.refunds.create", {"order_id": "order-7", "amount": 1})

    with start_inspector(project, agent=agent) as other:
        visit(page, other, "/drills")
        press(page, "Run all")
        expect(page.locator(".drill .mark.passed + .what b")).to_have_text(["calm", "outside"])


def test_the_slider_shows_the_state_at_each_step(inspector, page, project):
    trial = run(project, "timeout")
    visit(page, inspector, run_path(trial))
    follow(page, "Browse the state")
    for key, told, refunded in (("End", "After step 3", "3000"), ("ArrowLeft", "After step 2", "1500")):
        page.get_by_label("Step").press(key)
        shows(page, "#view h4", told)
        shows(page, ".changed summary", f"Customer 7{refunded}")
    page.get_by_label("Step").press("Home")
    shows(page, "#view h4", "Before anything happened")
    expect(page.locator(".changed")).to_have_count(0)
    shows(page, "[role=status]:not(h4)", "120 rows")


def test_results_outlive_their_source_and_their_build(inspector, page, project):
    trial = run(project, "timeout")
    run(project, "calm")
    for name in ("outage.scenario.json", "timeout.drill.json"):
        (project / "firedrill" / name).unlink()
    shutil.rmtree(project / ".firedrill" / "builds")
    visit(page, inspector, "/world/scenarios")
    press(page, "Refresh source")
    shows(page, ".list", "No longer in the source")
    follow(page, "outage")
    expect(page.locator("#runs tbody a")).to_have_attribute("href", run_path(trial))
    follow(page, "timeout", "Browse the state")
    shows(page, ".notice", "only the rows that it touched")
    shows(page, ".sheet", "order-7")


def test_broken_source_is_shown_and_results_stay_readable(page, project):
    run(project, "calm")
    write(project, {"firedrill/calm.drill.json": "{"})
    with start_inspector(project) as inspector:
        page.goto(inspector.url)
        shows(page, "[role=alert]", "calm.drill.json:1")
        shows(page, ".hero", "1 of 1 drill passed")


def test_two_runs_compare_side_by_side(inspector, page, project):
    run(project, "calm")
    (project / "agent.py").write_text((project / "agent.py").read_text().replace("1500", "900"))
    run(project, "calm")
    visit(page, inspector, "/results")
    for box in page.get_by_role("checkbox").all():
        box.press("Space")
    press(page, "Compare two runs")
    shows(page, "#calls .differs [data-side=Candidate]", "arguments.amount: 900")
    follow(page, "Open this run")
    press(page, "Compare")
    shows(page, "#state", "refunded1500900")


def test_the_report_is_one_file_and_no_attachment_can_script(inspector, page, project, tmp_path):
    page.screenshot(path=project / "shot.png")
    write(project, {"page.html": "<script>alert(1)</script>"})

    def agent(request):
        request.attach("shot.png", media_type="image/png")
        request.attach("page.html", media_type="text/html")

    trial = run(project, "outside", agent=agent)
    visit(page, inspector, run_path(trial))
    address = page.get_by_role("link", name="page.html").evaluate("(link) => link.href")
    headers = page.request.get(address).headers
    assert headers["content-type"] == "application/octet-stream"
    assert headers["content-disposition"].startswith("attachment")
    with page.context.expect_page() as opened:
        follow(page, "Open report")
    shows(opened.value, ".hero", "failed")
    with page.expect_download() as download:
        follow(page, "Save report")
    download.value.save_as(tmp_path / "one.html")
    Path(trial.report.attachments[0].path).write_bytes(b"edited")
    assert "shot.png was truncated or edited" in page.request.get(f"{page.url}/report").text()
    page.asked.clear()
    page.goto((tmp_path / "one.html").as_uri() + "#attachments")
    page.wait_for_function("() => document.images[0].naturalWidth === 1280")
    assert [url for url in page.asked if not url.startswith("data:")] == [(tmp_path / "one.html").as_uri()]


def test_every_step_of_a_long_run_can_be_reached(inspector, page, project):
    def agent(request):
        for n in range(500):
            request.binding.world.invoke("shop.orders.get", {"order_id": f"order-{n % 100}"})

    visit(page, inspector, run_path(run(project, "outside", agent=agent)))
    follow(page, "Show 250 more steps")
    shows(page, ".step .n", "#201")


def test_a_live_world_is_followed(page, project):
    def refund(order):
        arguments = {"order_id": f"order-{order}", "amount": 5}
        world.call(actor_id="support", package_id="shop", operation_id="refunds.create", arguments=arguments)

    def step(number):
        return page.locator(".step .n").get_by_text(f"#{number}", exact=True)

    with World.from_project(project) as world:
        page.goto(world.inspect().url)
        shows(page, "#view", "Nothing has called this world yet")
        world.call(actor_id="support", package_id="shop", operation_id="login", arguments={"password": "open-sesame"})
        shows(page, ".steps", '{password: "[REDACTED]"}')
        for order in range(30):
            refund(order)
        expect(step(31)).to_be_in_viewport()
        page.locator(".feed").evaluate("(feed) => feed.scrollTo(0, 0)")  # a reader who looks back is left there
        refund(30)
        expect(step(32)).to_be_attached()
        expect(step(1)).to_be_in_viewport()
        follow(page, "Browse the state")
        page.get_by_label("Search").fill("order-77")
        expect(page.locator(".sheet details")).to_have_count(1)
        refund(77)
        shows(page, ".changed", "order-77")
        page.get_by_label("Step").press("ArrowLeft")
        shows(page, "#view h4", "After step 32 of 33")
        refund(78)
        shows(page, "#view h4", "After step 32 of 34")
        page.goto("about:blank")


def test_data_shows_the_fields_that_name_a_row_and_searches_every_table(page, tmp_path):
    (root := tmp_path / "vendors").mkdir()
    assert [cli(root, *words.split()).returncode for words in ("init", "tool add stripe github")] == [0, 0]
    with start_inspector(root) as inspector:
        for table, first in (("stripe.customers", ["name", "email"]), ("github.issues", ["title", "state"])):
            visit(page, inspector, f"/world/data?table={table}")
            assert page.locator("div.columns span").all_inner_texts()[1:3] == first
        page.get_by_label("Search").fill("order-2")
        shows(page, ".tables [aria-current]", "shop.orders1 of 2")
        shows(page, ".sheet summary", "order-2")
        page.locator(".tables a", has_text="stripe.customers").click()
        shows(page, ".tables [aria-current]", "stripe.customers")
        page.get_by_label("Search").fill("usd")  # found in a field that is otherwise no column
        shows(page, "div.columns", "currency")
        page.get_by_label("Search").fill("metadata")  # a field's name is no match
        shows(page, "#view", "No row of any table matches.")


def test_ticks_for_compare_outlast_a_search_and_back(inspector, page, project):
    runs = [run(project, drill).result.identity.run_id for drill in ("calm", "timeout", "calm")]
    visit(page, inspector, "/results")
    page.get_by_label(f"Compare {runs[0]}").check()
    page.get_by_role("searchbox").first.fill("timeout")
    page.get_by_label(f"Compare {runs[1]}").check()
    press(page, "Compare two runs")
    page.wait_for_url("**/compare?*")
    assert sorted(re.findall(r"run_\w+", page.url)) == sorted(runs[:2])
    page.go_back()
    page.get_by_role("searchbox").first.fill("")
    expect(page.locator("[type=checkbox]:checked")).to_have_count(2)
    expect(page.get_by_role("button", name="Compare two runs")).to_be_enabled()


def test_every_page_fits_a_phone_and_keeps_hostile_text_as_text(page, project):
    hostile = "<img src=x onerror=alert(1)>\"'</script>" + "w" * 80
    for name in ("timeout.drill.json", "outage.scenario.json"):
        path = project / "firedrill" / name
        path.write_text(json.dumps(json.loads(path.read_text()) | {"title": hostile}))
    orders = project / "firedrill" / "orders.json"
    orders.write_text(orders.read_text().replace('"Customer 7"', json.dumps(hostile + "\x1b\x00")))
    first, second = (run_path(trial) for trial in run_drills(project, drill="timeout", trials=2).drills[0].trials)
    world = [
        "",
        "/data?q=img",
        "/identities",
        "/scenarios",
        "/scenarios/outage",
        "/tools",
        "/tools/shop",
        "/tools/shop/implementation",
    ]
    paths = [
        "/drills",
        "/drills/timeout",
        "/results",
        first,
        f"{first}/state",
        f"/compare?run={first[6:]}&run={second[6:]}",
    ]
    with start_inspector(project) as inspector:
        for path in [*paths, *(f"/world{path}" for path in world)]:
            visit(page, inspector, path)
            assert (path, page.locator("img").count(), overflows(page)) == (path, 0, False)


def test_a_schema_hides_the_defaults_of_sensitive_fields():
    fields = {"password": {"default": "p"}, "pin": {"writeOnly": True, "examples": [7]}, "name": {"default": "Ann"}}
    shown = masked_schema({"properties": fields})["properties"]
    assert (shown["password"]["default"], shown["pin"]["examples"]) == ("[REDACTED]", "[REDACTED]")
    assert shown["name"] == fields["name"]
