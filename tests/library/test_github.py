from datetime import UTC, datetime

import github
import httpx
import pytest

from firedrill.library.github import client


@pytest.fixture
def hub(binding):
    return client(binding, per_page=2, retry=None)


@pytest.fixture
def repo(hub):
    return hub.get_repo("Acme/Shop")


def refusal(kind, call, *arguments, **options):
    with pytest.raises(kind) as caught:
        call(*arguments, **options)
    return caught.value


def names(labels):
    return [label.name for label in labels]


def test_an_issue_from_start_to_end(hub, repo):
    issue = repo.create_issue("Late parcel", "/not/a/url", labels=["BUG", "area/billing"], assignees=["lead"])
    assert (issue.number, issue.body, issue.user.login) == (3, "/not/a/url", hub.get_user().login)
    assert (names(issue.labels), issue.assignees[0].login) == (["bug", "area/billing"], "lead")
    issue.edit(state="closed", state_reason="not_planned")
    issue = repo.get_issue(3)
    assert (issue.state_reason, issue.closed_at, issue.body) == ("not_planned", issue.created_at, "/not/a/url")
    assert issue.created_at == datetime(2026, 1, 15, tzinfo=UTC)
    issue.edit(state="open", title="Very late parcel", assignees=[])
    assert (issue.state_reason, issue.closed_at, issue.title, issue.assignees) == (
        "reopened",
        None,
        "Very late parcel",
        [],
    )


def test_the_client_can_follow_urls(hub, repo):
    issue = repo.get_issue(2)
    assert (issue.repository.full_name, issue.repository.open_issues_count) == ("acme/shop", 1)
    assert (issue.user.followers, hub.get_user("ONCALL").login) == (0, "oncall")
    assert [found.name for found in hub.get_user().get_repos()] == ["shop"]


def test_lists_page_by_their_link_header(repo):
    for n in range(5):
        repo.create_issue(f"Number {n}", labels=["needs triage"])
    found = repo.get_issues(labels=["needs triage"])
    assert (found.totalCount, [issue.number for issue in found]) == (5, [7, 6, 5, 4, 3])
    assert [issue.number for issue in repo.get_issues(state="all").reversed] == [1, 2, 3, 4, 5, 6, 7]
    assert [issue.number for issue in repo.get_issues().get_page(2)] == [3, 2]
    assert repo.get_issues(labels=["absent"]).totalCount == 0


@pytest.mark.parametrize(
    ("filters", "numbers"),
    [
        ({}, [2]),
        ({"state": "closed"}, [1]),
        ({"state": "all", "direction": "asc"}, [1, 2]),
        ({"state": "all", "assignee": "none"}, [1]),
        ({"state": "all", "assignee": "oncall", "creator": "lead"}, [2]),
        ({"state": "all", "labels": ["bug", "support"]}, []),
        ({"since": datetime(2026, 1, 4, tzinfo=UTC)}, []),
    ],
)
def test_filters(repo, filters, numbers):
    assert [issue.number for issue in repo.get_issues(**filters)] == numbers


@pytest.mark.parametrize(
    ("query", "numbers"),
    [
        ("repo:acme/shop is:issue", [2, 1]),
        ('is:open "key missing"', [2]),
        ("supplier", [2]),
        ("supplier in:title,body", []),
        ("label:bug author:lead", [1]),
        ("is:pr", []),
    ],
)
def test_search(hub, query, numbers):
    found = hub.search_issues(query)
    assert ([issue.number for issue in found], found.totalCount) == (numbers, len(numbers))


def test_labels(repo):
    issue = repo.get_issue(2)
    repo.create_label("area/billing", "00ff00", "Money")
    issue.add_to_labels("area/billing", "new")
    repo.get_label("area/billing").edit("money", "ff0000")
    assert names(issue.get_labels()) == ["support", "money", "new"]
    repo.get_label("new").delete()
    issue.remove_from_labels("support")
    assert (names(issue.get_labels()), names(repo.get_labels())) == (["money"], ["bug", "money", "support"])
    issue.set_labels("bug")
    assert names(issue.get_labels()) == ["bug"]
    issue.delete_labels()
    assert names(issue.get_labels()) == []


def test_comments(repo):
    issue = repo.get_issue(2)
    first, second = issue.create_comment("One"), issue.create_comment("Two")
    issue.get_comment(first.id).edit("Uno")
    second.delete()
    assert [comment.body for comment in issue.get_comments()] == ["Asked the supplier.", "Uno"]
    assert repo.get_issue(2).comments == 2
    refusal(github.UnknownObjectException, issue.get_comment, second.id)


def test_assignees(repo):
    issue = repo.get_issue(2)
    assert [user.login for user in repo.get_assignees()] == ["agent", "lead", "oncall"]
    assert (repo.has_in_assignees("lead"), repo.has_in_assignees("nobody")) == (True, False)
    issue.add_to_assignees("lead", "nobody")
    issue.remove_from_assignees("oncall")
    assert [user.login for user in issue.assignees] == ["lead"]


def test_errors(hub, repo, binding, stranger):
    refusal(github.UnknownObjectException, hub.get_repo, "acme/absent")
    error = refusal(github.GithubException, repo.create_label, "Bug", "ffffff")
    assert (error.status, error.data["errors"]) == (
        422,
        [{"resource": "Label", "field": "name", "code": "already_exists"}],
    )
    assert refusal(github.GithubException, repo.create_issue, "Hi", labels=["new"], assignees=["nobody"]).status == 422
    assert names(repo.get_labels()) == ["bug", "support"]
    assert refusal(github.GithubException, client(stranger).get_repo, "acme/shop").status == 403
    wrong = github.Github(auth=github.Auth.Token("ghp_wrong"), base_url=binding.http.url)
    refusal(github.BadCredentialsException, wrong.get_repo, "acme/shop")


def test_statuses_and_bodies_without_the_sdk(binding):
    headers = {"authorization": f"Bearer {binding.http.token}", "content-type": "application/x-www-form-urlencoded"}
    with httpx.Client(base_url=f"{binding.http.url}/repos/acme/shop", headers=headers) as http:
        assert http.post("/issues", content='{"title": "As curl -d sends it"}').status_code == 201
        assert http.patch("/issues/2", content='{"body": null}').json()["body"] is None
        assert http.post("/issues", content="{").status_code == 400
        assert http.post("/issues", content="{}").status_code == 422
        assert http.delete("/issues/comments/101").status_code == 204


@pytest.mark.parametrize(
    ("fault", "kind", "status", "issues"),
    [
        ("rate-limit", github.RateLimitExceededException, 403, 1),
        ("outage", github.GithubException, 503, 1),
        ("lost-reply", github.GithubException, 504, 2),
    ],
)
def test_faults(repo, world, fault, kind, status, issues):
    world.set_fault("github", fault)
    assert refusal(kind, repo.create_issue, "Hi").status == status
    world.set_fault("github", fault, active=False)
    assert repo.get_issues().totalCount == issues


def test_the_sdks_own_retry_after_a_lost_reply_files_twice(hands_off):
    def agent(request):
        repo = client(request.binding).get_repo("acme/shop")
        return repo.create_issue("Once").number

    lost = {"packageId": "github", "faultId": "lost-reply", "onCall": 1}
    result = hands_off(agent, setup={"scenario": {"faults": [lost]}}).drills[0].trials[0].result
    assert result.interactions[0].target_result.output == 4  # there were two


def test_search_sorts_negates_and_knows_its_repositories(hub):
    def found(query, **options):
        return [issue.number for issue in hub.search_issues(query, **options)]

    assert found("org:acme is:issue", sort="created", order="asc") == [1, 2]
    assert (found("-label:bug"), found("no:assignee"), found("is:pull-request")) == ([2], [1], [])
    assert (found("supplier"), found("supplier in:title"), found("keyboard supplier label:support")) == ([2], [], [2])
    assert refusal(github.GithubException, found, "repo:acme/absent").status == 422


def test_a_whole_label_can_be_sent_back(hub, repo):
    labels = {"labels": [repo.get_label("bug").raw_data]}
    hub.requester.requestJsonAndCheck("PATCH", "/repos/acme/shop/issues/2", input=labels)
    assert names(repo.get_issue(2).labels) == ["bug"]


def test_a_label_may_hold_a_slash(repo):
    issue = repo.get_issue(2)
    issue.add_to_labels("area/billing")
    issue.remove_from_labels(repo.get_label("area/billing").name)
    assert names(issue.get_labels()) == ["support"]
