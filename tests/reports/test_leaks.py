import os

import pytest
from projects import REFUND, call, command_project, module_project, project, trial
from support import cli

from firedrill import replay

SECRET = "Zq8xT3vLm0PaW9kRu7Yc"
LEAKY = """
import os

def run(request):
    request.binding.world.invoke("shop.orders.refund", {"order_id": "o1", "amount": 10})
    os.environ["ROTATED_TOKEN"] = os.environ["ROTATED_TOKEN"][::-1]
    names = ["PGPASSWORD", "SENTRY_DSN", "SLACK_WEBHOOK_URL", "JDBC_URL", "ROTATED_TOKEN"]
    raise RuntimeError([*map(os.environ.get, names), os.environ["APP_PRIVATE_KEY"].splitlines()[1]])
"""


def test_no_file_and_no_output_holds_a_secret_of_the_environment(tmp_path):
    variables = {
        "PGPASSWORD": f"a{SECRET}",
        "SENTRY_DSN": f"https://b{SECRET}@o1.example/1",
        "SLACK_WEBHOOK_URL": f"https://hooks.example/T0/c{SECRET}",
        "JDBC_URL": f"jdbc:postgresql://db/x?password=d{SECRET}",
        "APP_PRIVATE_KEY": f"-----BEGIN KEY-----\ne{SECRET}\n-----END KEY-----",
        "ROTATED_TOKEN": SECRET[::-1] + "f",
    }
    done = cli(module_project(tmp_path, LEAKY), "run", env=variables)
    assert "'https://[REDACTED]@o1.example/1', 'https://hooks.example/T0/[REDACTED]'" in done.stdout
    assert SECRET not in done.stdout + done.stderr
    saved = [path for path in (tmp_path / ".firedrill").rglob("*") if path.is_file()]
    assert [path for path in saved if SECRET.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("name", ["passenger", "path", "boarding_pass", "engine"])
def test_ordinary_evidence_stays_readable_and_replays_as_a_pass(tmp_path, monkeypatch, name):
    monkeypatch.setenv("PGPASSWORD", "postgres")
    monkeypatch.setenv("PWD", str(tmp_path))
    extra = {name: ["postgres", os.environ["PWD"], "Ada Lovelace"]}

    def agent(request):
        call(request, "orders.put", {"order_id": "o9", "order": {"total": 1, "extra": extra}})
        call(request, "orders.refund", REFUND)

    ended = trial(project(tmp_path), agent)
    assert "REDACTED" not in (tmp_path / ended.report.files.evidence).read_text()
    assert replay(ended.report, root=tmp_path).verdict == "passed"


def test_what_a_command_loads_from_the_projects_dotenv_is_masked(tmp_path):
    dotenv = f'MODEL=large-model-2\nexport DB_PASS="a {SECRET}"\nAPI_KEY=b{SECRET} # ours\n'
    root = command_project(tmp_path, "raise SystemExit(open('.env').read())", files={".env": dotenv})
    printed = cli(root, "run").stdout
    assert "MODEL=large-model-2" in printed
    assert 'DB_PASS="[REDACTED]"' in printed
    assert SECRET not in printed
