"""Input past each limit, given to a real process that has little memory and time."""

import resource
import subprocess

import pytest
from projects import ORDERS, calls, command_project, compare, module_project
from support import FIREDRILL


def capped(root):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (600 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (15, 15))

    done = subprocess.run([FIREDRILL], cwd=root, capture_output=True, text=True, preexec_fn=cap, timeout=90)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)


@pytest.mark.parametrize(
    ("text", "says"),
    [(BOMB, "alias"), ("a: &a [*a]\n", "*a"), ("a: " + "[" * 100_000, "128")],
    ids=["expands", "recurses", "deep"],
)
def test_yaml(tmp_path, text, says):
    status, said = capped(module_project(tmp_path, "", files={"firedrill/x.scenario.yaml": text}))
    assert (status, "x.scenario.yaml:" in said, says in said.lower()) == (1, True, True), said


SENDS = """
import http.client, os
connection = http.client.HTTPConnection(os.environ["FIREDRILL_HTTP_URL"][7:])
for value in ("NaN", "1e400", '"\\\\ud800"', "9" * 100_000, "[" * 500_000, '"' + "x" * 50_000_000 + '"'):
    headers = {"Authorization": "Bearer " + os.environ["FIREDRILL_HTTP_TOKEN"]}
    connection.request("POST", "/v1/operations/shop/orders.refund", '{"arguments": {"amount": %s}}' % value, headers)
    connection.getresponse().read()
"""


def test_arguments(tmp_path):
    status, said = capped(command_project(tmp_path, SENDS, calls(6, outcomes=["invalid"])))
    assert status == 0, said


@pytest.mark.parametrize(("stream", "says"), [("stdout", "over 1 MiB"), ("stderr", "TIMED OUT")])
def test_a_flood_without_end(tmp_path, stream, says):
    code = f"import sys\nwhile True: sys.{stream}.write('x' * 1_000_000)"
    status, said = capped(command_project(tmp_path, code, target={"timeoutMs": 2000}))
    assert (status, says in said, len(said) < 10_000) == (1, True, True), said[:2000]


def test_a_regular_expression_that_backtracks(tmp_path):
    code = "def run(request):\n    order = {'total': 1, 'owner': 'a' * 50_000 + '!'}\n"
    code += "    request.binding.world.invoke('shop.orders.put', {'order_id': 'o1', 'order': order})\n"
    check = {"kind": "state.value", **ORDERS, "rowId": "o1", "path": ["owner"]}
    status, said = capped(
        module_project(tmp_path, code, check | {"comparison": compare("not_matches", r"^(a|aa)+\1$")})
    )
    assert (status, "not_matches cannot read" in said) == (1, True), said
