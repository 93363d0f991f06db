"""Agents with real hosts written in. They run only where there is no route out, against stand-ins."""

import sys
from pathlib import Path

from outside import run_offline
from support import NODE_MODULES, REPOSITORY, require, require_program

HERE = Path(__file__).parent


def passes_offline(folder, python, file, *hosts, more=()):
    files = [HERE / name for name in (file, *more)]
    plugins = ["--disable-plugin-autoload", "-p", "support", "-p", "firedrill", "-p", "no:cacheprovider"]
    done = run_offline(folder, hosts, python, "-m", "pytest", "-q", *plugins, "--noconftest", *files)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_refund_with_a_live_key_is_caught_with_and_without_the_tool(tmp_path):
    require_program("curl")
    require_program("wget")
    passes_offline(tmp_path, sys.executable, "offline_stripe.py", "api.stripe.com")


def test_three_frameworks_and_the_providers_own_clients(tmp_path):
    python = REPOSITORY / ".venv-frameworks/bin/python"
    require(python.exists(), "the dependency group `frameworks` in .venv-frameworks")
    hosts = "api.openai.com", "api.smith.langchain.com"
    passes_offline(tmp_path, python, "offline_frameworks.py", *hosts, more=["offline_model_clients.py"])


def test_langchains_slack_github_and_gmail_toolkits_run_unchanged(tmp_path):
    python = REPOSITORY / ".venv-frameworks/bin/python"
    require(python.exists(), "the dependency group `frameworks` in .venv-frameworks")
    hosts = "slack.com", "api.github.com"
    passes_offline(tmp_path, python, "offline_langchain_toolkits.py", *hosts, more=["offline_gmail_toolkit.py"])


def test_the_reference_slack_mcp_server_runs_unchanged(tmp_path):
    require((NODE_MODULES / "@modelcontextprotocol/server-slack").exists(), f"the Slack MCP server in {NODE_MODULES}")
    passes_offline(tmp_path, sys.executable, "offline_slack_server.py", "slack.com")


def test_the_example_in_the_manual(tmp_path):
    passes_offline(tmp_path, sys.executable, "offline_page.py")


def test_googles_client_with_its_token_refresh_and_the_assistant_example(tmp_path):
    passes_offline(tmp_path, sys.executable, "offline_google.py", "oauth2.googleapis.com", "aiplatform.googleapis.com")
