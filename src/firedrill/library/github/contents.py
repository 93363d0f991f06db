"""These operations read files and folders, and change one file in a commit of its own."""

from itertools import islice
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta

from firedrill import Context
from firedrill.library._text import as_bytes, as_text
from firedrill.library._vendor import Object
from firedrill.library.github import code_views
from firedrill.library.github.api import REPO, WRITING, endpoint, invalid, not_found
from firedrill.library.github.git import Git, Tree
from firedrill.library.github.merging import push, require_unguarded
from firedrill.library.github.objects import Blob, Signature
from firedrill.library.github.store import readable_repo, writable_repo

Media: TypeAlias = Literal["raw", "html", "object", "diff", "patch", "sha"] | None
Anonymous: TypeAlias = Annotated[bool, Meta(description="Leave this out. It says that a request had no token.")]

_CONTENTS = REPO + "/contents/{path:path}"
_MAX_ENTRIES = 1000
_MAX_INLINE_BYTES = 2**20


def refuse_media(media: Media, *covered: Media) -> None:
    if media and media not in covered:
        raise NotImplementedError(f"The media type {media} is not covered here.")


@endpoint("contents.get", "GET", [f"{REPO}/contents", _CONTENTS], "NOT_FOUND")
def get(
    ctx: Context,
    owner: str,
    repo: str,
    path: str = "",
    ref: str | None = None,
    media: Media = None,
    anonymous: Anonymous = False,
) -> Object | list[Object]:
    """Get a file, in base64 unless `media` is raw, or list a folder. `ref` is a branch or a commit."""
    git = Git(readable_repo(ctx, owner, repo))
    if anonymous and git.repo.row.private:
        not_found(ctx)
    tree = Tree(git, git.sha_of(ref))
    path = path.strip("/")
    if blob := tree.get(path):
        return _shown_file(git, ref, path, blob, media)
    refuse_media(media, "raw")
    entries = sorted(islice(tree.entries(path), _MAX_ENTRIES))
    if path and not entries:
        not_found(ctx)
    return [code_views.entry(git.repo, ref or git.default, *entry) for entry in entries]


@endpoint("contents.get_readme", "GET", f"{REPO}/readme", "NOT_FOUND")
def get_readme(ctx: Context, owner: str, repo: str, ref: str | None = None, media: Media = None) -> Object:
    """Get a repository's README."""
    git = Git(readable_repo(ctx, owner, repo))
    tree = Tree(git, git.sha_of(ref))
    for folder in (".github", "", "docs"):
        for path, blob in tree.entries(folder):
            if blob and path.rpartition("/")[2].partition(".")[0].lower() == "readme":
                return _shown_file(git, ref, path, blob, media)
    return not_found(ctx)


def _shown_file(git: Git, ref: str | None, path: str, blob: Blob, media: Media) -> Object:
    refuse_media(media, "raw", "object")
    if media == "raw":
        return code_views.raw(blob.content, blob.encoding)
    shown = code_views.entry(git.repo, ref or git.default, path, blob)
    if shown["size"] > _MAX_INLINE_BYTES:
        return shown | {"encoding": "none", "content": ""}
    return shown | code_views.content(blob)


@endpoint("contents.put", "PUT", _CONTENTS, *WRITING, "VALIDATION_FAILED", "CONFLICT")
def put(
    ctx: Context,
    owner: str,
    repo: str,
    path: str,
    message: str,
    content: str,
    sha: str | None = None,
    branch: str | None = None,
    author: Signature | None = None,
    committer: Signature | None = None,
) -> Object:
    """Create a file or, given the `sha` that it has now, replace it. `content` is in base64."""
    git = Git(writable_repo(ctx, owner, repo))
    branch = git.own_ref(branch or git.default)
    tree = _tree_to_change(git, branch)
    if not tree.has_room_for(path):
        invalid(ctx, "Commit", "path")
    if old := tree.get(path):
        _require_current(ctx, path, old, sha)
    blob = Blob(*as_text(as_bytes(content, "base64")))
    commit = _commit(git, branch, message, path, blob, author=author, committer=committer)
    return {"content": code_views.entry(git.repo, branch, path, blob), "commit": commit, "is_new": not old}


@endpoint("contents.delete", "DELETE", _CONTENTS, *WRITING, "VALIDATION_FAILED", "CONFLICT")
def delete(
    ctx: Context,
    owner: str,
    repo: str,
    path: str,
    message: str,
    sha: str,
    branch: str | None = None,
    author: Signature | None = None,
    committer: Signature | None = None,
) -> Object:
    """Delete a file, given the `sha` that it has now."""
    git = Git(writable_repo(ctx, owner, repo))
    branch = git.own_ref(branch or git.default)
    _require_current(ctx, path, _tree_to_change(git, branch).get(path) or not_found(ctx), sha)
    return {"content": None, "commit": _commit(git, branch, message, path, None, author=author, committer=committer)}


def _tree_to_change(git: Git, branch: str) -> Tree:
    head = git.head(branch) or not_found(git.ctx, f"Branch {branch} not found")
    require_unguarded(git, branch, "CONFLICT")
    return Tree(git, head)


def _require_current(ctx: Context, path: str, blob: Blob, sha: str | None) -> None:
    if not sha:
        ctx.fail("VALIDATION_FAILED", 'Invalid request.\n\n"sha" wasn\'t supplied.')
    if sha != blob.sha:
        ctx.fail("CONFLICT", f"{path} does not match {sha}")


def _commit(
    git: Git, branch: str, message: str, path: str, blob: Blob | None, **signatures: Signature | None
) -> Object:
    commit = git.add_commit(message, [git.sha_of(branch)], {path: blob}, **signatures)
    push(git, branch, commit.sha)
    return code_views.git_commit(git.repo, commit)
