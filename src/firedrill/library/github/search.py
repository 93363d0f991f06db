"""These operations search issues, pull requests and code."""

import re
from collections.abc import Callable, Collection, Iterable
from posixpath import basename
from typing import Any, Literal, NamedTuple

from firedrill import Context, Index
from firedrill.library._text import stems, words
from firedrill.library._vendor import Object, T
from firedrill.library.github import code_views, views
from firedrill.library.github.api import endpoint, invalid, paged
from firedrill.library.github.git import Git
from firedrill.library.github.issues import Sort, rank
from firedrill.library.github.objects import File, GithubIssue
from firedrill.library.github.store import COMMENTS, ISSUES, PULLS, Repo, as_pull, facets, in_repo, repositories

_STATES: dict[str, Callable[[GithubIssue], bool]] = {
    "open": lambda issue: issue.state == "open",
    "closed": lambda issue: issue.state == "closed",
    "issue": lambda issue: not issue.is_pull,
    "pr": lambda issue: issue.is_pull,
    "pull-request": lambda issue: issue.is_pull,
    "merged": lambda issue: (pull := as_pull(issue)) is not None and pull.merged,
    "unmerged": lambda issue: (pull := as_pull(issue)) is not None and not pull.merged,
    "draft": lambda issue: (pull := as_pull(issue)) is not None and pull.draft,
}
_ISSUE_QUALIFIERS: dict[str, Callable[[GithubIssue, str], bool]] = {
    "is": lambda issue, value: _STATES[value](issue),
    "type": lambda issue, value: _STATES[value](issue),
    "state": lambda issue, value: value == issue.state,
    "label": lambda issue, value: any(f"label:{name}" in facets(issue) for name in value.split(",")),
    "author": lambda issue, value: f"author:{value}" in facets(issue),
    "assignee": lambda issue, value: f"assignee:{value}" in facets(issue),
    "no": lambda issue, value: not getattr(issue, f"{value}s"),
    "head": lambda issue, value: (pull := as_pull(issue)) is not None and pull.head.lower().startswith(value),
    "base": lambda issue, value: (pull := as_pull(issue)) is not None and pull.base.lower() == value,
}
_CODE_QUALIFIERS: dict[str, Callable[[str, str], bool]] = {
    "path": lambda path, value: "/" not in path if value == "/" else path.startswith(f"{value.strip('/')}/"),
    "filename": lambda path, value: words(value) in words(basename(path)),
    "extension": lambda path, value: path.endswith(f".{value.lstrip('.')}"),
}
_SCOPES = "repo", "org", "user"
_FACETS = "label", "author", "assignee"
_CHOICES: dict[str, Collection[str]] = {"is": _STATES, "type": {"issue", "pr"}, "no": {"label", "assignee"}}


class Term(NamedTuple):
    name: str  # empty for plain words
    value: str
    is_negated: bool


def _keys(issue: GithubIssue) -> set[str]:
    return {*stems(f"{issue.title} {issue.body or ''}").split(), *facets(issue)}


_issues_by_key: list[Index[Any]] = [PULLS.table.index(in_repo, _keys), ISSUES.table.index(in_repo, _keys)]
_comments_by_word = COMMENTS.table.index(in_repo, lambda comment: stems(comment.body).split())


@endpoint("issues.search", "GET", "/search/issues", "VALIDATION_FAILED")
def search(
    ctx: Context,
    q: str,
    sort: Sort = "created",
    order: Literal["asc", "desc"] = "desc",
    page: int = 1,
    per_page: int = 30,
) -> Object:
    """Search issues and pull requests by words, "phrases" and repo: is: label: author: assignee: no: in:."""
    terms = _terms(ctx, q, _ISSUE_QUALIFIERS)
    found = [
        (repo, one) for repo in _repos(ctx, terms) for one in _candidates(repo, terms) if _matches(repo, one, terms)
    ]
    found.sort(key=lambda pair: rank(pair[0], pair[1], sort), reverse=order == "desc")
    result = paged(found, lambda pair: views.issue(*pair) | {"score": code_views.SCORE}, page, per_page)
    return result | {"total_count": len(found), "incomplete_results": False, "search_type": "lexical"}


@endpoint("code.search", "GET", "/search/code", "VALIDATION_FAILED")
def search_code(ctx: Context, q: str, page: int = 1, per_page: int = 30) -> Object:
    """Search the files of default branches by words, "phrases" and repo: path: filename: extension: in:."""
    terms = _terms(ctx, q, _CODE_QUALIFIERS)
    found = [
        (git, file)
        for git in map(Git, _repos(ctx, terms))
        for file in git.file_rows(git.default)
        if file.encoding == "utf-8" and _matches_code(file, terms)
    ]
    result = paged(found, lambda pair: code_views.found_file(*pair), page, per_page)
    return result | {"total_count": len(found), "incomplete_results": False}


def _terms(ctx: Context, query: str, qualifiers: Collection[str]) -> list[Term]:
    found = re.findall(r'(?:(-?)([\w-]+):(?=\S))?("[^"]*"|\S+)', query)
    return [_term(qualifiers, *parts) for parts in found] or invalid(ctx, "Search", "q", "missing")


def _term(qualifiers: Collection[str], minus: str, name: str, text: str) -> Term:
    value = text.strip('"').lower()
    is_logic = text in ("AND", "OR", "NOT") or text[0] in "-(@"
    is_known = name in qualifiers or (name in ("", "in", *_SCOPES) and not minus)
    if is_logic or not is_known or value not in _CHOICES.get(name, [value]):
        qualifier = f"{name}:" if name else ""
        raise NotImplementedError(f"Searching for {minus}{qualifier}{text} is not covered.")
    return Term(name, value, bool(minus))


def _repos(ctx: Context, terms: list[Term]) -> list[Repo]:
    """Return the repositories that the query names, or else all. To name only ones that do not exist is an error."""
    repos = [Repo(ctx, row) for _, row in repositories.table.scan(ctx)]
    if not (scopes := {term.value for term in terms if term.name in _SCOPES}):
        return repos
    named = [repo for repo in repos if scopes & {repo.name.lower(), repo.name.lower().partition("/")[0]}]
    return named or invalid(ctx, "Search", "q")


def _candidates(repo: Repo, terms: list[Term]) -> Iterable[GithubIssue]:
    """Return the issues that have the rarest of a query's words and facets, in themselves or in a comment."""
    keys = [word for term in terms if not term.name for word in stems(term.value).split()]
    named = [term for term in terms if term.name in _FACETS and not term.is_negated and "," not in term.value]
    keys += [f"{term.name}:{term.value}" for term in named]
    if not keys:
        return repo.listing("all")
    indexes = [*_issues_by_key, _comments_by_word]
    rarest = min(keys, key=lambda key: sum(index.count(repo.ctx, repo.id, key) for index in indexes))
    numbers = {issue.number for index in _issues_by_key for issue in index.rows(repo.ctx, repo.id, rarest)}
    numbers |= {comment.issue_number for comment in _comments_by_word.rows(repo.ctx, repo.id, rarest)}
    return filter(None, map(repo.find_issue, numbers))


def _matches(repo: Repo, issue: GithubIssue, terms: list[Term]) -> bool:
    if not _qualifies(issue, _ISSUE_QUALIFIERS, terms):
        return False
    if all(term.name for term in terms):  # there are no words to find
        return True
    comments = " ".join(comment.body for comment in repo.comments.listing(issue.number))
    texts = {"title": issue.title, "body": issue.body or "", "comments": comments}
    return _has_words(texts, list(texts), terms, stems)


def _matches_code(file: File, terms: list[Term]) -> bool:
    texts = {"file": file.content, "path": file.path}
    return _qualifies(file.path.lower(), _CODE_QUALIFIERS, terms) and _has_words(texts, ["file"], terms, words)


def _qualifies(item: T, qualifiers: dict[str, Callable[[T, str], bool]], terms: list[Term]) -> bool:
    return all(qualifiers[name](item, value) != negated for name, value, negated in terms if name in qualifiers)


def _has_words(texts: dict[str, str], usual: list[str], terms: list[Term], split: Callable[[str], str]) -> bool:
    """Say whether the plain terms are in the texts that `in:` names, or else in the usual ones."""
    places = [place for term in terms if term.name == "in" for place in term.value.split(",")] or usual
    text = split(" ".join(texts.get(place, "") for place in places))
    return all(split(term.value) in text for term in terms if not term.name)
