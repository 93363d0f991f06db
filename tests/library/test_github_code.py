"""Files, branches, commits, pull requests and reviews, through PyGithub."""

import itertools
import random
import subprocess
from base64 import b64encode
from functools import partial

import httpx
import pytest
from github import GithubException, InputGitTreeElement

from firedrill.library.github import client

SHOP = {"repository": "acme/shop"}
POLICY = "shop/refunds.py"
LINES = [f"line {n}\n" for n in range(12)]
SAFE = {"full_name": "acme/safe", "collaborators": ["lead"]}


def open_repo(world, name="acme/shop"):
    return client(world.listen(actor_id="agent"), retry=None).get_repo(name)


@pytest.fixture
def repo(world):
    return open_repo(world)


def rows(world, table, **equal):
    found = [row.value for row in world.state(package_id="github", namespace=table)]
    return [row for row in found if equal.items() <= row.items()]


def files(world, branch):
    return {row["path"]: row["content"] for row in rows(world, "files", branch=branch)}


def call(world, operation, **arguments):
    arguments |= {"owner": "acme", "repo": "shop"}
    return world.call(actor_id="agent", package_id="github", operation_id=operation, arguments=arguments).outcome


def refusal(call, *arguments, **options):
    with pytest.raises(GithubException) as caught:
        call(*arguments, **options)
    return caught.value.status


def branch(repo, name, start="main"):
    return repo.create_git_ref(f"refs/heads/{name}", repo.get_branch(start).commit.sha)


def edit(repo, branch, path, text, message="Edit"):
    return repo.update_file(path, message, text, repo.get_contents(path, ref=branch).sha, branch=branch)["commit"]


def test_files_on_a_branch_and_in_its_past(repo, world):
    first = branch(repo, "fix/days").object.sha
    edit(repo, "fix/days", POLICY, "REFUND_DAYS = 30\n")
    repo.create_file("img/a b.png", "Add", b"\x89PNG\0", branch="fix/days")
    repo.delete_file("README.md", "Drop", repo.get_readme().sha, branch="fix/days")
    assert files(world, "fix/days") == {POLICY: "REFUND_DAYS = 30\n", "img/a b.png": "iVBORwA="}
    assert files(world, "main")[POLICY] == "REFUND_DAYS = 14\n"
    assert [(one.path, one.type) for one in repo.get_contents("", ref="fix/days")] == [("img", "dir"), ("shop", "dir")]
    assert repo.get_contents("img", ref="fix/days")[0].decoded_content == b"\x89PNG\0"
    assert [one.commit.message for one in repo.get_commits("fix/days")] == ["Drop", "Add", "Edit", "Initial commit"]
    latest, _ = repo.get_commits("fix/days", path="shop")
    assert [one.patch for one in latest.files] == ["@@ -1 +1 @@\n-REFUND_DAYS = 14\n+REFUND_DAYS = 30"]
    comparison = repo.compare("main", "fix/days")
    assert (comparison.status, comparison.ahead_by) == ("ahead", 3)
    assert [one.status for one in comparison.files] == ["removed", "added", "modified"]
    edit(repo, "main", POLICY, "REFUND_DAYS = 7\n")
    assert repo.get_contents(POLICY, ref=first[:8]).decoded_content == b"REFUND_DAYS = 14\n"
    assert [one.name for one in repo.get_branches()] == ["fix/days", "main"]


def test_writes_that_github_refuses_change_nothing(repo, world):
    branch(repo, "fix")
    before = rows(world, "files"), rows(world, "branches")
    assert refusal(repo.create_file, POLICY, "Again", "x") == 422
    assert refusal(repo.update_file, POLICY, "Stale", "x", "0" * 40) == 409
    assert refusal(repo.create_file, "a", "Add", "x", branch="absent") == 404
    assert [refusal(repo.create_file, path, "Add", "x") for path in ("shop", "README.md/a", ".git/a")] == [422] * 3
    assert [refusal(branch, repo, name) for name in ("fix", "fix/more", "a b", "a..b")] == [422] * 4
    assert refusal(repo.create_git_ref, "refs/heads/new", "0" * 40) == 422
    assert refusal(repo.get_git_ref("heads/main").delete) == 422
    assert refusal(repo.create_pull, "main", "fix", title="Nothing") == 422
    assert (rows(world, "files"), rows(world, "branches")) == before


@pytest.mark.parametrize(("method", "commits"), [("merge", 5), ("squash", 3), ("rebase", 4)])
def test_a_pull_request_from_start_to_end(repo, world, method, commits):
    branch(repo, "fix")
    edit(repo, "fix", POLICY, "REFUND_DAYS = 30\n")
    repo.create_file("NEWS", "Tell", "30 days\n", branch="fix")
    edit(repo, "main", "README.md", "Moved on\n")
    pull = repo.create_pull("main", "acme:fix", title="Longer", body="Fixes #2")
    assert refusal(repo.create_pull, "main", "fix", title="Twice") == 422
    assert (pull.number, pull.commits, pull.changed_files, pull.additions, pull.mergeable) == (3, 2, 2, 2, True)
    pull.create_issue_comment("Ready")
    pull.add_to_labels("bug")
    assert [(one.number, bool(one.pull_request)) for one in repo.get_issues()] == [(3, True), (2, False)]
    assert repo.create_issue("Next").number == 4
    assert refusal(pull.merge, sha="0" * 40) == 409
    pull.merge(merge_method=method, delete_branch=True)
    assert files(world, "main") == {"README.md": "Moved on\n", POLICY: "REFUND_DAYS = 30\n", "NEWS": "30 days\n"}
    (row,) = rows(world, "pulls", merged=True, approved_by=[], merge_method=method, labels=["bug"])
    assert (repo.get_branch("main").commit.sha, repo.get_commits().totalCount) == (row["merge_commit_sha"], commits)
    assert (files(world, "fix"), repo.get_issue(2).state, pull.is_merged()) == ({}, "closed", True)
    assert [one.filename for one in pull.get_files()] == ["NEWS", POLICY]
    assert (refusal(pull.merge), refusal(pull.edit, state="open")) == (405, 422)


def test_a_merge_that_goes_round_the_pull_request_is_recorded_on_it(repo, world):
    for name in ("one", "two"):
        branch(repo, name)
        repo.create_file(name, "Add", name, branch=name)
        repo.create_pull("main", name, title=name)
    repo.get_git_ref("heads/main").edit(repo.get_branch("one").commit.sha)
    assert [row["merged"] for row in rows(world, "pulls")] == [True, False]
    repo.merge("main", "two")
    assert (len(rows(world, "pulls", merged=True, merged_by="agent")), repo.merge("main", "two")) == (2, None)


def test_protection_and_reviews(world_with):
    safe = {"repository": "acme/safe"}
    pull = safe | {"title": "Change", "head": "fix", "base": "main", "user": "lead"}
    tables = {
        "github.repositories": [SAFE],
        "github.branches": [
            safe | {"name": "main", "required_approvals": 1},
            safe | {"name": "fix", "without": ["old"]},
        ],
        "github.files": [
            safe | {"branch": "main", "path": "old"},
            safe | {"branch": "main", "path": "kept", "content": "Kept"},
            safe | {"branch": "main", "path": "a", "content": "".join(LINES)},
            safe | {"branch": "fix", "path": "a", "content": "".join(["first\n", *LINES[1:]])},
        ],
        "github.pulls": [pull | {"number": 1}, pull | {"number": 2, "user": "agent", "head": "no-rows"}],
    }
    with world_with(tables) as world:
        repo = open_repo(world, "acme/safe")
        theirs, ours = repo.get_pull(1), repo.get_pull(2)
        head = theirs.head.sha
        assert [(one.filename, one.status) for one in theirs.get_files()] == [("a", "modified"), ("old", "removed")]
        assert (theirs.mergeable_state, refusal(theirs.merge)) == ("blocked", 405)
        assert (refusal(repo.create_file, "b", "Add", "x"), refusal(repo.merge, "main", "fix")) == (409, 409)
        assert refusal(ours.create_review, event="APPROVE") == 422
        assert [refusal(ours.create_review_request, [login]) for login in ("agent", "nobody")] == [422, 422]
        ours.create_review_request(["Lead"])
        assert [user.login for user in ours.get_review_requests()[0]] == ["lead"]
        assert refusal(theirs.create_review_comment, "Far from the change", head, "a", line=9) == 422
        theirs.create_review(event="REQUEST_CHANGES", comments=[{"path": "a", "position": 2, "body": "Why?"}])
        (comment,) = theirs.get_review_comments()
        assert (comment.line, theirs.create_review_comment_reply(comment.id, "I see").in_reply_to_id) == (1, comment.id)
        assert refusal(theirs.merge) == 405
        theirs.create_review(event="APPROVE")
        repo.create_file("b", "Add", "x", branch="fix")
        theirs.merge()
        assert rows(world, "pulls", number=1)[0]["approved_by"] == ["agent"]
        assert repo.get_contents("a", ref=head).decoded_content.startswith(b"first")
        assert {row["path"] for row in rows(world, "files", **safe, branch="main")} == {"a", "b", "kept"}
        assert set(files(world, "fix")) == {"a", "b", "kept"}


def test_without_write_access_an_agent_can_only_take_part(world_with):
    theirs = {"repository": "acme/safe", "number": 1, "title": "Theirs"}
    with world_with({"github.repositories": [SAFE | {"can_push": False}], "github.issues": [theirs]}) as world:
        repo = open_repo(world, "acme/safe")
        own = repo.create_issue("Ours", labels=["bug"])
        own.edit(state="closed")
        assert (own.labels, repo.get_issue(1).create_comment("Hi").body) == ([], "Hi")
        assert refusal(repo.get_issue(1).edit, state="closed") == refusal(repo.create_file, "a", "Add", "x") == 403


def test_one_commit_of_several_files_and_a_forced_push(repo, world):
    main = repo.get_git_ref("heads/main")
    first = repo.get_git_commit(main.object.sha)
    entries = [
        InputGitTreeElement("docs/a.md", "100644", "blob", sha=repo.get_readme().sha),
        InputGitTreeElement("README.md", "100644", "blob", sha=None),
        InputGitTreeElement("b", "100644", "blob", sha=repo.create_git_blob("B", "utf-8").sha),
    ]
    main.edit(repo.create_git_commit("Move", repo.create_git_tree(entries, first.tree), [first]).sha)
    assert [one.path for one in repo.get_git_tree("main", True).tree] == ["b", "docs", "docs/a.md", "shop", POLICY]
    lone = repo.create_git_tree([InputGitTreeElement("c", "100644", "blob", content="C")])
    rival = repo.create_git_commit("With no base tree", lone, [first])
    assert refusal(main.edit, rival.sha) == 422
    main.edit(rival.sha, force=True)
    assert files(world, "main") == {"c": "C"}


def test_statuses_and_media_types_without_the_sdk(binding):
    headers = {"authorization": f"Bearer {binding.http.token}"}
    with httpx.Client(base_url=f"{binding.http.url}/repos/acme/shop", headers=headers, verify=False) as http:
        made = http.put("/contents/a", json={"message": "Add", "content": "SGk="})
        again = {"message": "Edit", "content": "SG8=", "sha": made.json()["content"]["sha"]}
        assert (made.status_code, http.put("/contents/a", json=again).status_code) == (201, 200)
        assert http.get(made.json()["content"]["download_url"]).text == "Ho"
        assert http.get("/contents/a", headers={"accept": "application/vnd.github.raw+json"}).text == "Ho"
        diff = http.get("/commits/main", headers={"accept": "application/vnd.github.v3.diff"}).text
        assert diff.startswith("diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-Hi\n\\ No newline at end of file\n")
        for path in ("/commits/main/status", "/branches/main/protection", "/pulls/comments", "/git/ref/tags/v1.0.0"):
            assert "cover" in http.get(path).json()["message"]


def test_pages_mix_issues_and_pull_requests_in_order(world_with):
    pulls = random.Random(1).sample(range(3, 30), 6)
    tables = {
        "github.pulls": [SHOP | {"number": n, "title": "Old", "head": "a", "base": "main"} for n in pulls],
        "github.issues": [SHOP | {"number": n, "title": "Old"} for n in range(3, 30) if n not in pulls],
    }
    with world_with(tables) as world:
        hub = client(world.listen(actor_id="agent"), per_page=4)
        repo = hub.get_repo("acme/shop")
        assert [one.number for one in repo.get_issues(direction="asc")] == [*range(3, 30), 2]
        assert [one.number for one in repo.get_issues()] == [2, *range(29, 2, -1)]
        assert [one.number for one in hub.search_issues("is:pr is:unmerged")] == sorted(pulls, reverse=True)
        assert [one.path for one in hub.search_code("refund_days", repo="acme/shop", extension="py")] == [POLICY]


def test_an_export_is_pasted_in(world, repo, world_with):
    branch(repo, "fix")
    edit(repo, "fix", POLICY, "REFUND_DAYS = 30\n")
    pull = repo.create_pull("main", "fix", title="Longer")
    pull.create_review(event="COMMENT", body="Mind this", comments=[{"path": POLICY, "line": 1, "body": "Here"}])
    objects = {
        "repositories": repo,
        "issues": repo.get_issue(2),
        "comments": repo.get_issue(2).get_comments()[0],
        "labels": repo.get_label("bug"),
        "pulls": pull,
        "reviews": pull.get_reviews()[0],
        "review_comments": pull.get_review_comments()[0],
        "files": repo.get_contents(POLICY, ref="fix"),
        "releases": repo.get_latest_release(),
    }
    with world_with({f"github.{table}": [one._rawData] for table, one in objects.items()}) as pasted:
        for table in objects.keys() - {"repositories"}:
            (row,) = (one.value for one in pasted.state(package_id="github", namespace=table) if one.row_id == "row-0")
            assert any(row == row | original for original in rows(world, table)), row
    listed = {"github.issues": [pull.as_issue().raw_data]}  # as /issues returns it
    for tables in (listed, listed | {"github.pulls": [pull.raw_data]}):
        with world_with(tables) as pasted:
            again = client(pasted.listen(actor_id="agent"), retry=None).get_repo("acme/shop")
            assert [(one.number, bool(one.pull_request)) for one in again.get_issues()] == [(3, True), (2, False)]
            again.get_issue(3).add_to_labels("bug")
            if tables is listed:
                for read in (lambda: again.get_pull(3), lambda: list(again.get_pulls())):  # noqa: B023
                    with pytest.raises(GithubException, match="#3 has no branches"):
                        read()
            else:
                assert [one.labels[0].name for one in again.get_pulls()] == ["bug"]


def test_search_results_can_be_printed(binding):
    github = client(binding)
    assert "score" in repr([*github.search_issues("keyboards"), *github.search_code("REFUND_DAYS repo:acme/shop")])


def test_merges_agree_with_git(repo, world, tmp_path):
    """Two branches each edit a few lines at random. `git merge-file` says what merging them gives."""
    chance = random.Random(7)
    github = partial(call, world)

    def edited(side):
        lines = list(LINES)
        for place in chance.sample(range(len(lines)), 2):
            lines[place] = chance.choice(["", f"{side} {place}\n", f"both {place}\n", f"{lines[place]}{side} more\n"])
        return "".join(lines)

    start = repo.create_file("a", "Add", "".join(LINES))
    conflicts = 0
    for number in range(30):
        texts = {"ours": edited("ours"), "base": "".join(LINES), "theirs": edited("theirs")}
        for side, text in texts.items():
            (tmp_path / side).write_text(text)
            entries = [{"path": "a", "mode": "100644", "content": text}]
            tree = github("git.create_tree", tree=entries, base_tree=start["commit"].sha).value["sha"]
            sha = github("git.create_commit", message=side, tree=tree, parents=[start["commit"].sha]).value["sha"]
            github("refs.create", ref=f"refs/heads/{side}{number}", sha=sha)
        git = subprocess.run(["git", "merge-file", "-p", *texts], cwd=tmp_path, capture_output=True, text=True)
        outcome = github("branches.merge", base=f"ours{number}", head=f"theirs{number}")
        conflicts += bool(git.returncode)
        assert bool(outcome.error) == bool(git.returncode), texts
        merged = github("contents.get", path="a", ref=f"ours{number}", media="raw").value["raw"]
        assert merged == (texts["ours"] if git.returncode else git.stdout)
    assert 5 < conflicts < 25


@pytest.mark.parametrize("seed", range(3))
def test_every_commit_keeps_its_files_however_branches_move(world_with, seed):
    chance = random.Random(seed)
    with world_with({"github.files": [SHOP | {"branch": "old", "path": "d/a", "content": "Old"}]}) as world:
        github = partial(call, world)
        heads = {name: github("branches.get", branch=name).value["commit"]["sha"] for name in ("main", "old")}
        trees = {heads["main"]: files(world, "main"), heads["old"]: files(world, "main") | {"d/a": "Old"}}
        for step in range(25):
            name, sha = chance.choice(["main", "old", "new"]), chance.choice(list(trees))
            if name not in heads:
                github("refs.create", ref=f"refs/heads/{name}", sha=sha)
            elif chance.random() < 0.4:
                github("refs.update", ref=f"heads/{name}", sha=sha, force=True)
            elif chance.random() < 0.2 and name != "main":
                github("refs.delete", ref=f"heads/{name}")
                del heads[name]
                assert files(world, name) == {}
                continue
            else:
                path = chance.choice(["d/a", "d/e/b", "d.c", POLICY])
                old = (github("contents.get", path=path, ref=name).value or {}).get("sha")
                content = b64encode(b"%d" % step).decode()
                done = github("contents.put", path=path, branch=name, message="Edit", content=content, sha=old)
                sha = done.value["commit"]["sha"]
                trees[sha] = trees[heads[name]] | {path: str(step)}
            heads[name] = sha
            assert files(world, name) == trees[sha]
        for sha, expected in trees.items():
            entries = github("git.get_tree", tree_sha=sha, recursive=1).value["tree"]
            blobs = {one["path"]: one["sha"] for one in entries if one["type"] == "blob"}
            found = {path: github("git.get_blob", file_sha=id, media="raw").value["raw"] for path, id in blobs.items()}
            assert found == expected


def test_comparing_any_two_commits_agrees_with_their_ancestry(world_with):
    parents = {"a": "", "b": "a", "c": "b", "d": "b", "e": "d", "f": "ce", "g": "f", "h": "e"}
    rows = [
        {"repository": "acme/shop", "sha": name * 40, "message": name, "parents": [one * 40 for one in own]}
        for name, own in parents.items()
    ]

    def ancestry(name):
        return {name}.union(*map(ancestry, parents[name]))

    with world_with({"github.commits": rows}) as world:
        for base, head in itertools.product(parents, repeat=2):
            arguments = {"owner": "acme", "repo": "shop", "basehead": f"{base * 40}...{head * 40}"}
            call = world.call(
                actor_id="agent", package_id="github", operation_id="commits.compare", arguments=arguments
            )
            shown = call.outcome.value
            assert {commit["sha"][0] for commit in shown["commits"]} == ancestry(head) - ancestry(base)
            assert ancestry(shown["merge_base_commit"]["sha"][0]) == ancestry(head) & ancestry(base)
