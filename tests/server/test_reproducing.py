import shlex
import shutil

from hosting import Api
from projects import module_project, refunds
from support import cli

from firedrill import run_drills

AGENT = """
def run(request):
    request.binding.world.invoke("shop.orders.refund", {"order_id": "o1", "amount": 10})
"""


def test_the_command_of_a_hosted_run_fetches_its_build_when_the_source_has_changed(server, tmp_path):
    root = module_project(tmp_path / "p", AGENT, refunds(7))
    result = run_drills(root, server=server.url)
    shutil.rmtree(root / ".firedrill")
    module_project(root, AGENT, refunds(1))
    command = shlex.split(result.drills[0].trials[0].result.reproduce)[1:]
    again = cli(root, *command)
    assert (again.returncode, "expected 7 rows" in again.stdout) == (1, True), again.stderr

    unknown = cli(root, *(word.replace(result.build_hash, "sha256:" + "0" * 64) for word in command))
    assert "no such build" in unknown.stderr
    Api(server, "wrong")("GET", f"/api/projects/default/builds/{result.build_hash}/archive", status=401)


def test_the_page_of_a_hosted_retry_links_to_the_attempt_before_it(server, page, tmp_path):
    root = module_project(tmp_path / "p", AGENT, refunds(7))
    attempts = run_drills(root, server=server.url, retries=1).drills[0].trials[0].attempts
    first, second = (attempt.result.identity.run_id for attempt in attempts)
    page.context.set_extra_http_headers({"authorization": f"Bearer {server.admin.token}"})
    page.goto(f"{server.url}/runs/{second}")
    page.get_by_role("link", name="The attempt before it").click()
    page.wait_for_url(f"{server.url}/runs/{first}")
