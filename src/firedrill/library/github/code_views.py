"""These functions show files, branches, commits and pull requests as the API does."""

from base64 import encodebytes
from posixpath import basename
from urllib.parse import quote

from firedrill.library._text import Encoding
from firedrill.library._vendor import Object, fields, present
from firedrill.library.github import diffs, views
from firedrill.library.github.api import LINK_TOKEN
from firedrill.library.github.git import Git, made_up_sha
from firedrill.library.github.objects import Blob, Change, Commit, File, Pull, Signature
from firedrill.library.github.store import Repo
from firedrill.library.github.views import SITE, identity, node

FOLDER_SHA = "f01de2"  # how each folder's sha starts

_UNSIGNED = {"verified": False, "reason": "unsigned"} | dict.fromkeys(["signature", "payload", "verified_at"])
_SHARED_WITH_ISSUE = """number state locked title user body labels milestone active_lock_reason created_at updated_at
    closed_at assignee assignees author_association comments_url draft"""

SCORE = 0.5  # of every search result. A whole number would be sent as an integer, which PyGithub cannot read


def raw(text: str, encoding: Encoding = "utf-8") -> Object:
    """Return a reply that is sent as a file's bytes, and not as JSON."""
    return {"raw": text, "encoding": encoding}


def tree_sha(sha: str) -> str:
    """Return the sha of a commit's tree, or the commit's from its tree's: each is the other backwards."""
    return sha[::-1]


def entry_sha(path: str, blob: Blob | None) -> str:
    return blob.sha if blob else FOLDER_SHA + made_up_sha(path)[len(FOLDER_SHA) :]


def contents_url(repo: Repo, ref: str, path: str) -> str:
    return f"/repos/{repo.name}/contents/{quote(path)}?ref={quote(ref)}"


def entry(repo: Repo, ref: str, path: str, blob: Blob | None) -> Object:
    """Show a file without its content or, if there is no blob, a folder."""
    url = contents_url(repo, ref, path)
    sha = entry_sha(path, blob)
    kind = "blob" if blob else "tree"
    links = {"self": url, "git": f"/repos/{repo.name}/git/{kind}s/{sha}"}
    links["html"] = f"{SITE}/{repo.name}/{kind}/{quote(ref)}/{quote(path)}"
    shown = {"name": basename(path), "path": path, "sha": sha, "_links": links}
    shown |= {"url": url, "git_url": links["git"], "html_url": links["html"]}
    if blob:
        token = f"&token={LINK_TOKEN}" if repo.row.private else ""
        return shown | {"type": "file", "size": len(blob.data), "download_url": f"{url}&media=raw{token}"}
    return shown | {"type": "dir", "size": 0, "download_url": None}


def content(blob: Blob) -> Object:
    return {"encoding": "base64", "content": encodebytes(blob.data).decode(), "size": len(blob.data)}


def found_file(git: Git, row: File) -> Object:
    return entry(git.repo, git.default_head, row.path, row.blob) | {
        "repository": views.repository(git.repo),
        "score": SCORE,
    }


def ref(repo: Repo, branch: str, sha: str) -> Object:
    target = {"type": "commit", "sha": sha, "url": f"/repos/{repo.name}/git/commits/{sha}"}
    url = f"/repos/{repo.name}/git/refs/heads/{quote(branch)}"
    return {"ref": f"refs/heads/{branch}", "object": target} | node(url)


def _commit_link(repo: Repo, api: str, sha: str) -> Object:
    return {"sha": sha, "url": f"/repos/{repo.name}/{api}/{sha}", "html_url": f"{SITE}/{repo.name}/commit/{sha}"}


def git_commit(repo: Repo, row: Commit) -> Object:
    own = Signature(row.user, f"{row.user}@users.noreply.github.com")
    signatures = {"author": row.author or row.committer or own, "committer": row.committer or own}
    tree = tree_sha(row.sha)
    return (
        {role: fields(one) | {"date": one.date or row.created_at} for role, one in signatures.items()}
        | {"message": row.message, "tree": {"sha": tree, "url": f"/repos/{repo.name}/git/trees/{tree}"}}
        | {"parents": [_commit_link(repo, "git/commits", sha) for sha in row.parents], "verification": _UNSIGNED}
        | _commit_link(repo, "git/commits", row.sha)
        | node(f"/repos/{repo.name}/git/commits/{row.sha}")
    )


def commit(repo: Repo, row: Commit) -> Object:
    url = f"/repos/{repo.name}/commits/{row.sha}"
    return (
        {"commit": git_commit(repo, row) | {"comment_count": 0}, "comments_url": f"{url}/comments"}
        | dict.fromkeys(["author", "committer"], views.user(row.user))
        | {"parents": [_commit_link(repo, "commits", sha) for sha in row.parents]}
        | _commit_link(repo, "commits", row.sha)
        | node(url)
    )


def changed_file(repo: Repo, sha: str, change: Change) -> Object:
    url = contents_url(repo, sha, change.path)
    counts = line_counts([change])
    return (
        {"filename": change.path, "status": _status(change), "changes": sum(counts.values())}
        | {"sha": entry_sha(change.path, change.after or change.before), "contents_url": url}
        | {"raw_url": f"{url}&media=raw", "blob_url": f"{SITE}/{repo.name}/blob/{sha}/{quote(change.path)}"}
        | present(patch="\n".join(diffs.patch(change)) or None)
        | counts
    )


def _status(change: Change) -> str:
    if not change.before:
        return "added"
    return "modified" if change.after else "removed"


def line_counts(changes: list[Change]) -> dict[str, int]:
    signs = [line[0] for change in changes for line in diffs.patch(change)]
    return {"additions": signs.count("+"), "deletions": signs.count("-")}


def pull(repo: Repo, row: Pull, base_sha: str, head_sha: str) -> Object:
    """Show a pull request as a list does."""
    issue = views.issue(repo, row)
    url = f"/repos/{repo.name}/pulls/{row.number}"
    repository = views.repository(repo)

    def end(branch: str, sha: str) -> Object:
        owner = repository["owner"]
        return {"label": f"{owner['login']}:{branch}", "ref": branch, "sha": sha, "user": owner, "repo": repository}

    links = {"issue": issue["url"], "comments": issue["comments_url"], "commits": f"{url}/commits"}
    links |= {"review_comments": f"{url}/comments", "review_comment": f"/repos/{repo.name}/pulls/comments{{/number}}"}
    links |= {"statuses": f"/repos/{repo.name}/statuses/{head_sha}"}
    every_link = links | {"self": url, "html": issue["html_url"]}
    return (
        {name: issue[name] for name in _SHARED_WITH_ISSUE.split()}
        | {"head": end(row.head, head_sha), "base": end(row.base, base_sha), "auto_merge": None}
        | {"requested_reviewers": list(map(views.user, row.requested_reviewers)), "requested_teams": []}
        | {"merged_at": row.merged_at, "merge_commit_sha": row.merge_commit_sha}
        | {f"{name}_url": link for name, link in links.items()}
        | {"_links": {name: {"href": link} for name, link in every_link.items()}}
        | identity(url)
        | views.pull_links(repo, row)
    )
