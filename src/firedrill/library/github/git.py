"""This module reads and writes a repository's branches and commits.

The `files` table holds each branch's files as they are now, for checks. A commit holds its changes, so any commit's
tree is the default branch's rows with some changes undone and others made. The commits that starting rows imply, a
first one and one for each starting branch, are worked out when they are read.
"""

import re
from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter
from hashlib import sha1
from heapq import merge
from itertools import groupby, takewhile, zip_longest
from typing import Any, TypeAlias

from firedrill.library.github.api import not_found, now
from firedrill.library.github.objects import Blob, Branch, Change, Commit, File
from firedrill.library.github.store import Repo, me

Files: TypeAlias = Mapping[str, Blob | None]  # by path; None deletes one

_MAX_ROW_ID = 500


def made_up_sha(*parts: object) -> str:
    return sha1(repr(parts).encode(), usedforsecurity=False).hexdigest()


class Git:
    """Gives one call a repository's history."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.ctx = repo.ctx
        self.default = repo.row.default_branch
        row = self.branch(self.default)
        self._start = row.first_sha or row.sha or made_up_sha(repo.id)
        self._commits: dict[str, Commit | None] = {}
        self._implied: set[str] = set()  # the shas of starting branches' commits that have no row

    def branch(self, name: str) -> Branch:
        """Return a branch's row, or the one that it would have."""
        return self.repo.branches.find(name) or Branch(repository=self.repo.name, name=name)

    def branch_names(self) -> list[str]:
        names = {self.default, *(row.name for row in self.repo.branches.rows())}
        low = ""
        while file := next(self.repo.files.rows(low=low), None):
            names.add(file.branch)
            low = f"{file.branch};"  # just past all of its `branch:path` keys
        return sorted(names)

    def file_rows(self, branch: str, start: str = "") -> Iterator[File]:
        return self.repo.files.rows(low=f"{branch}:{start}", high=f"{branch};")

    def head(self, name: str) -> str | None:
        """Return the sha that a branch is at, or None if there is no such branch."""
        row = self.repo.branches.find(name)
        if row and row.first_sha:
            return row.sha
        if name == self.default:
            return self._start
        if (row and row.without) or any(self.file_rows(name)):
            return made_up_sha(self.repo.id, name)
        return self._fork_point(row) if row else None

    @property
    def default_head(self) -> str:
        return self.head(self.default) or self._start

    def resolve(self, ref: str | None) -> str | None:
        """Return the sha that a branch's name or the start of a sha stands for. No ref is the default branch."""
        if not ref or ref == "HEAD":
            return self.default_head
        if sha := self.head(re.sub("^(refs/)?heads/", "", ref)):
            return sha
        if re.match(r"(refs/)?(tags|pull)/|.*[~^]", ref) or self.repo.releases.find(ref):
            raise NotImplementedError(f"The ref {ref} is not covered. Branches and shas are.")
        if self.find(ref):
            return ref
        if not re.fullmatch("[0-9a-f]{7,39}", ref):
            return None
        shas = [self._start, *(row.sha for row in self.repo.commits.rows(low=ref, high=f"{ref}g"))]
        shas += filter(None, map(self.head, self.branch_names()))
        return next((sha for sha in shas if sha.startswith(ref)), None)

    def own_ref(self, ref: str) -> str:
        """Return a ref without what may come before its name, as in acme:fix and refs/heads/fix."""
        owner, _, name = ref.rpartition(":")
        if owner and not self.repo.id.startswith(f"{owner.lower()}/"):
            raise NotImplementedError(f"{ref} is in a fork, and forks are not covered.")
        return name.removeprefix("refs/heads/")

    def sha_of(self, ref: str | None) -> str:
        return self.resolve(ref) or not_found(self.ctx, f"No commit found for the ref {ref}")

    def find(self, sha: str) -> Commit | None:
        if sha not in self._commits:
            self._commits[sha] = self.repo.commits.find(sha) or self._implied_commit(sha)
        return self._commits[sha]

    def commit(self, sha: str) -> Commit:
        if not (found := self.find(sha)):
            raise NotImplementedError(f"The commit {sha} of {self.repo.name} has no row in github.commits.")
        return found

    def _implied_commit(self, sha: str) -> Commit | None:
        if sha == self._start:
            return Commit(repository=self.repo.name, sha=sha, message="Initial commit")
        name = next((name for name in self.branch_names() if sha == made_up_sha(self.repo.id, name)), None)
        if name is None:
            return None
        row = self.branch(name)
        parent = self._fork_point(row)
        files = dict.fromkeys(row.without) | {file.path: file.blob for file in self.file_rows(name)}
        self._implied.add(sha)
        changes = Tree(self, parent).changes_to(files)
        return Commit(repository=self.repo.name, sha=sha, message=f"Work on {name}", parents=[parent], changes=changes)

    def _fork_point(self, row: Branch) -> str:
        return row.sha if row.sha and self.repo.commits.find(row.sha) else self._start

    def history(self, sha: str) -> list[Commit]:
        """Return a commit and all that came before it, each before its parents."""
        parents: dict[str, list[str]] = {}
        waiting = [sha]
        while waiting:
            if (one := waiting.pop()) not in parents:
                parents[one] = list(filter(self.find, self.commit(one).parents))  # an export may stop short
                waiting += parents[one]
        return [self.commit(one) for one in TopologicalSorter(parents).static_order()][::-1]

    def commits_between(self, base: str, head: str) -> list[Commit]:
        """Return the commits that `head` has and `base` lacks, oldest first."""
        if line := self._line_since_parting(base, head):
            return line[1:]
        shared = {commit.sha for commit in self.history(base)}
        return [commit for commit in reversed(self.history(head)) if commit.sha not in shared]

    def merge_base(self, base: str, head: str) -> str:
        if line := self._line_since_parting(base, head):
            return line[0].sha
        shared = {commit.sha for commit in self.history(base)}
        return next((commit.sha for commit in self.history(head) if commit.sha in shared), self._start)

    def _line_since_parting(self, base: str, head: str) -> list[Commit]:
        """Return the last shared commit and those after it up to `head`, without reading the history before it.

        The list is empty if there is no shared commit, or if either side has merged since.
        """
        undone, made = self._steps(base, head)
        if any(len(commit.parents) != 1 for commit in undone + made):
            return []
        shared = self.find(made[-1].parents[0] if made else head)
        return [shared, *reversed(made)] if shared else []

    def difference(self, old: str, new: str) -> list[Change]:
        """Return what turns one commit's tree into another's."""
        undone, made = self._steps(old, new)
        steps = [(one.path, one.after, one.before) for commit in undone for one in commit.changes]
        steps += [(one.path, one.before, one.after) for commit in reversed(made) for one in commit.changes]
        changes: dict[str, Change] = {}
        for path, before, after in steps:
            changes.setdefault(path, Change(path, before)).after = after
        return [change for _, change in sorted(changes.items()) if change.before != change.after]

    def _steps(self, old: str, new: str) -> tuple[list[Commit], list[Commit]]:
        """Follow first parents from two commits until they meet, and return the commits passed on each side."""
        if old == new:
            return [], []
        ours: dict[str, Commit] = {}
        theirs: dict[str, Commit] = {}
        for left, right in zip_longest(self._first_parents(old), self._first_parents(new)):
            if left:
                ours[left.sha] = left
            if right:
                theirs[right.sha] = right
            if (left and left.sha in theirs) or (right and right.sha in ours):
                break
        undone = takewhile(lambda commit: commit.sha not in theirs, ours.values())
        return list(undone), list(takewhile(lambda commit: commit.sha not in ours, theirs.values()))

    def _first_parents(self, sha: str) -> Iterator[Commit]:
        seen = set()
        while sha not in seen and (commit := self.find(sha)):
            yield commit
            seen.add(sha)
            sha = next(iter(commit.parents), sha)

    def add_commit(self, message: str, parents: list[str], files: Files, **signatures: Any) -> Commit:
        """Record a commit whose tree differs by `files` from its first parent's. No branch moves."""
        commit = Commit(
            repository=self.repo.name,
            sha=made_up_sha(self.ctx.random.next_u64()),
            message=message,
            user=me(self.ctx),
            created_at=now(self.ctx),
            parents=list(dict.fromkeys(parents)),
            changes=Tree(self, parents[0]).changes_to(files),
            **signatures,
        )
        return self.repo.commits.add(commit)

    def move(self, name: str, sha: str) -> None:
        """Create a branch at a commit, or move one there, and bring its rows in `files` up to date."""
        row = self.branch(name)
        old = self.head(name) or sha
        if name == self.default or row.first_sha:
            files = after(self.difference(old, sha))
        else:  # it has no rows yet, or only those that differ
            files = dict.fromkeys(file.path for file in self.file_rows(name)) | dict(Tree(self, sha).files())
        if name == self.default:  # an implied commit is worked out from this branch, so cannot be part of it
            self._keep(self._steps(old, sha)[1])
        elif self.head(name):
            self._keep([self.commit(old)])
        self._write(name, files)
        row.first_sha = row.first_sha or old
        row.sha = sha
        self.repo.branches.save(row)

    def delete_branch(self, name: str) -> None:
        self._keep([self.commit(self.sha_of(name))])
        self._write(name, dict.fromkeys(file.path for file in self.file_rows(name)))
        self.repo.branches.delete(self.branch(name))

    def _keep(self, commits: list[Commit]) -> None:
        """Give a row to each implied commit, before the rows that imply it change."""
        for commit in commits:
            if commit.sha in self._implied:
                self.repo.commits.save(commit)

    def _write(self, branch: str, files: Files) -> None:
        for path, blob in files.items():
            row = File(repository=self.repo.name, branch=branch, path=path)
            if len(self.repo.name + row.key) > _MAX_ROW_ID:
                raise NotImplementedError(f"A repository, branch and path of over {_MAX_ROW_ID} characters.")
            if blob:
                row.content, row.encoding = blob.content, blob.encoding
                self.repo.files.save(row)
            else:
                self.repo.files.delete(row)


def after(changes: list[Change]) -> dict[str, Blob | None]:
    return {change.path: change.after for change in changes}


class Tree:
    """Reads the files at a commit, with any `staged` ones over them. It is good until the default branch moves."""

    def __init__(self, git: Git, sha: str, staged: Files | None = None) -> None:
        self._git = git
        self._changed = after(git.difference(git.default_head, sha)) | dict(staged or {})

    def get(self, path: str) -> Blob | None:
        if path in self._changed:
            return self._changed[path]
        row = self._git.repo.files.find(f"{self._git.default}:{path}")
        return row.blob if row else None

    def files(self, start: str = "") -> Iterator[tuple[str, Blob]]:
        """Yield each path from `start` on, in order, with its content."""
        changed = sorted(item for item in self._changed.items() if item[0] >= start)
        stored = ((row.path, row.blob) for row in self._git.file_rows(self._git.default, start))
        for _, versions in groupby(merge(changed, stored, key=lambda item: item[0]), lambda item: item[0]):
            path, blob = next(versions)
            if blob:
                yield path, blob

    def entries(self, folder: str) -> Iterator[tuple[str, Blob | None]]:
        """Yield the path of each thing in a folder, with its content unless it is a folder too."""
        start = prefix = f"{folder}/".lstrip("/")
        while (first := next(self.files(start), None)) and first[0].startswith(prefix):
            name, slash, _ = first[0].removeprefix(prefix).partition("/")
            yield prefix + name, None if slash else first[1]
            start = prefix + name + ("0" if slash else "\0")  # just past it: "0" follows "/"

    def has_room_for(self, path: str) -> bool:
        """Say whether a path is well formed, is not a folder, and is not inside a file."""
        parts = path.split("/")
        folders = ("/".join(parts[:count]) for count in range(1, len(parts)))
        is_well_formed = not {"", ".", "..", ".git"}.intersection(parts)
        return is_well_formed and not any(map(self.get, folders)) and not any(self.entries(path))

    def changes_to(self, files: Files) -> list[Change]:
        changes = (Change(path, self.get(path), blob) for path, blob in sorted(files.items()))
        return [change for change in changes if change.before != change.after]
