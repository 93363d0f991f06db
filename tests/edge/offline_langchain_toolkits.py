"""LangChain's Slack and GitHub toolkits, which name the real hosts. test_real_hosts.py runs this with no route out."""

import json
import os
import time
from contextlib import suppress
from importlib.resources import files
from types import SimpleNamespace

import pytest
import requests
import tiktoken
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from github import Auth, Github, GithubException
from langchain_community.agent_toolkits.github.toolkit import GitHubToolkit
from langchain_community.agent_toolkits.slack.toolkit import SlackToolkit
from langchain_community.utilities.github import GitHubAPIWrapper
from outside import StandIn, assert_offline, certificate
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from support import Project

from firedrill import run_drills

assert_offline()
os.environ["SLACK_BOT_TOKEN"] = "xoxb-live-0123456789-abcdefghij"

# Each tool's name, its input, and a part of its answer. They return their errors as text.
SLACK = [
    ("get_channelid_name_dict", {}, '"name": "support"'),
    ("get_messages", {"channel_id": "C0SUPPORT"}, "Please note every refund"),
    ("send_message", {"channel": "#support", "message": "Now"}, "Message sent"),
    (
        "schedule_message",
        {"channel": "#support", "message": "Later", "timestamp": "2026-01-15T10:30:00+03:00"},
        "Message scheduled",
    ),
]
GITHUB = [
    ("Get Issues", "", "Keyboards arrive"),
    ("Get Issue", 2, "Asked the supplier."),
    ("Comment on Issue", "2\n\nOn it", "Commented on issue 2"),
    ("Overview of existing files in Main branch", "", "README.md\nshop/refunds.py"),
    ("Create a new branch", "fix", "'fix' created"),
    ("Create a new branch", "fix", "'fix_v1' created"),
    ("List branches in this repository", "", "fix\nfix_v1\nmain"),
    ("Set active branch", "fix", "Switched"),
    ("Create File", "shop/news.md\n\nLonger refunds", "Created file"),
    ("Update File", "shop/refunds.py\nOLD <<<<\n14\n>>>> OLD\nNEW <<<<\n30\n>>>> NEW", "Updated file"),
    ("Read File", "shop/refunds.py", "REFUND_DAYS = 30"),
    ("Delete File", "README.md", "Deleted file"),
    ("Overview of files in current working branch", "", "Found 2 files"),
    ("Get files from a directory", "shop", "['shop/news.md', 'shop/refunds.py']"),
    ("Create Pull Request", "Allow 30 days\n\nAs asked", "created PR number 3"),
    ("List open pull requests (PRs)", "", "'commits': '3'"),
    ("Get Pull Request", 3, "Update shop/refunds.py"),
    ("Overview of files included in PR", 3, "Longer refunds"),
    ("List Pull Requests' Files", 3, "REFUND_DAYS = 30"),
    ("Create review request", "lead", "Review request created"),
    ("Search issues and pull requests", "allow", "Number: 3"),
    ("Search code", "REFUND_DAYS", "`shop/refunds.py`"),
    ("Get latest release", "", "Opening day"),
    ("Get releases", "", "Top 1 results"),
    ("Get release", "v1.0.0", "The first release."),
]


def github_toolkit():
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    api = GitHubAPIWrapper(github_repository="acme/shop", github_app_id="123", github_app_private_key=key.decode())
    return GitHubToolkit.from_github_api_wrapper(api, include_release_tools=True)


@pytest.mark.parametrize(
    ("name", "host", "toolkit", "steps", "table", "where"),
    [
        ("slack", "slack.com", SlackToolkit, SLACK, "messages", {"text": "Later", "ts": "1768462200.000000"}),
        ("github", "api.github.com", github_toolkit, GITHUB, "pulls", {"requested_reviewers": ["lead"]}),
    ],
)
def test_each_tool_reaches_the_world(tmp_path, monkeypatch, name, host, toolkit, steps, table, where):
    monkeypatch.setattr(tiktoken, "get_encoding", lambda _: SimpleNamespace(encode=str.split))  # it is a download
    monkeypatch.setattr("github.Requester.time", SimpleNamespace(time=time.time, sleep=lambda _: None))

    def agent(request):
        tools = {tool.name: tool for tool in toolkit().get_tools()}
        assert tools.keys() == {step[0] for step in steps}
        for tool, given, expected in steps:
            arguments = given if isinstance(given, dict) else dict.fromkeys(tools[tool].args, given)
            assert expected in tools[tool].invoke(arguments), tool

    start = json.loads(files(f"firedrill.library.{name}").joinpath("starter.json").read_text())
    if name == "github":  # the toolkit reads a pull request's files with no token
        start["state"][0]["value"]["private"] = False
    done = {"id": "done", "kind": "state.count", "packageId": name, "namespace": table, "where": where}
    done["comparison"] = {"operator": "equals", "value": 1}
    project = Project(tmp_path).start(f"{name}.*", config={"toolPackages": [name]}, **start).target(timeoutMs=120_000)
    project.drill(done, settle={"maxVirtualAdvanceUs": 86_400_000_000})
    with StandIn(443, tls=certificate(tmp_path, host)).running() as production:
        run_drills(tmp_path, agent=agent).assert_passed()
    assert production.connections == 0


def test_the_kind_of_key_matters_where_it_does_to_the_vendor(tmp_path):
    project = Project(tmp_path).start("slack.*", "github.*", config={"toolPackages": ["slack", "github"]}).target()
    project.drill({"id": "same", "kind": "state.unchanged"})

    def searching(request):
        assert WebClient("xoxp-live-0123456789").search_messages(query="refund")["ok"]
        with pytest.raises(SlackApiError, match="not_allowed_token_type"):
            WebClient(os.environ["SLACK_BOT_TOKEN"]).search_messages(query="refund")
        assert Github(auth=Auth.Token("any")).get_user().login == "agent"

    def anonymous(request):
        with suppress(GithubException):
            Github().get_repo("acme/shop")

    run_drills(tmp_path, agent=searching).assert_passed()
    (doubt,) = run_drills(tmp_path, agent=anonymous).drills[0].trials[0].result.doubts
    assert "requests with no token" in doubt.message


def test_a_private_file_needs_a_token_or_its_download_link(tmp_path):
    state = []
    for name, is_private in {"acme/closed": True, "acme/open": False}.items():
        rows = {"repositories": {"full_name": name, "private": is_private}}
        rows["files"] = {"repository": name, "branch": "main", "path": "a", "content": "Hi"}
        place = {"action": "upsert", "packageId": "github", "rowId": name}
        state += [place | {"namespace": table, "value": row} for table, row in rows.items()]
    project = Project(tmp_path).start("github.*", config={"toolPackages": ["github"]}, state=state).target()
    project.drill({"id": "same", "kind": "state.unchanged"})

    def agent(request):
        for name, status in {"acme/closed": 404, "acme/open": 200}.items():
            url = f"https://api.github.com/repos/{name}/contents"
            assert [requests.get(url + path).status_code for path in ("", "/a", "/a?token=made-up")] == [status] * 3
            link = requests.get(f"{url}/a", headers={"authorization": "Bearer any"}).json()["download_url"]
            assert requests.get(link).text == "Hi"

    run_drills(tmp_path, agent=agent).assert_passed()
