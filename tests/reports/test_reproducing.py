import re
import shlex
import shutil

from projects import module_project, refunds
from support import cli

AGENT = """
def run(request):
    request.binding.world.invoke("shop.orders.refund", {"order_id": "o1", "amount": 10})
"""


def test_the_printed_command_works_in_a_fresh_checkout_of_the_same_source(tmp_path):
    root = module_project(tmp_path, AGENT, refunds(2))
    command = shlex.split(re.search(r"Reproduce  firedrill (.*)", cli(root, "run").stdout)[1])
    shutil.rmtree(root / ".firedrill")
    again = cli(root, *command)
    assert (again.returncode, "found 1" in again.stdout) == (1, True)

    shutil.rmtree(root / ".firedrill")
    module_project(tmp_path, AGENT, refunds(1))
    changed = cli(root, *command)
    assert changed.returncode != 0
    assert re.search(r"the source gives sha256:\w{64}\. Check out the commit", changed.stderr)
    (root / "firedrill/drill.drill.json").write_text("{")
    assert "the source does not build" in cli(root, *command).stderr
