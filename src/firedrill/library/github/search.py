"""This operation searches issues, as an agent does before it files a duplicate."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from firedrill import Context
from firedrill.library._rows import rows
from firedrill.library._vendor import Object
from firedrill.library.github import views
from firedrill.library.github.api import endpoint, invalid, paged
from firedrill.library.github.issues import Sort, has_label, is_assigned, rank
from firedrill.library.github.objects import GithubIssue, Repo, repositories

_QUALIFIERS: dict[str, Callable[[GithubIssue, str], bool]] = {
    "is": lambda issue, value: value in ("issue", issue.state),
    "type": lambda issue, value: value == "issue",
    "state": lambda issue, value: value == issue.state,
    "label": lambda issue, value: any(has_label(issue, name) for name in value.split(",")),
    "author": lambda issue, value: issue.user.lower() == value,
    "assignee": is_assigned,
    "no": lambda issue, value: not getattr(issue, f"{value}s"),
}
_SCOPES = "repo", "org", "user"
_PLACES = ["title", "body", "comments"]
_CHOICES = {"is": {"issue", "pr", "pull-request", "open", "closed"}, "type": {"issue", "pr"}}
_CHOICES |= {"no": {"label", "assignee"}}


class Term(NamedTuple):
    name: str  # empty for plain words
    value: str
    is_negated: bool


@endpoint("issues.search", "GET", "/search/issues", "VALIDATION_FAILED")
def search(
    ctx: Context,
    q: str,
    sort: Sort = "created",
    order: Literal["asc", "desc"] = "desc",
    page: int = 1,
    per_page: int = 30,
) -> Object:
    """Search issues by words, "phrases" and repo: org: is: state: label: author: assignee: no: in:. `-` negates."""
    terms = [_term(*parts) for parts in re.findall(r'(?:(-?)([\w-]+):(?=\S))?("[^"]*"|\S+)', q)]
    if not terms:
        invalid(ctx, "Search", "q", "missing")
    found = [(repo, one) for repo in _repos(ctx, terms) for one in repo.issues.all() if _matches(repo, one, terms)]
    found.sort(key=lambda pair: rank(pair[0], pair[1], sort), reverse=order == "desc")
    result = paged(found, lambda pair: views.issue(*pair) | {"score": 1}, page, per_page)
    return result | {"total_count": len(found), "incomplete_results": False, "search_type": "lexical"}


def _term(minus: str, name: str, text: str) -> Term:
    value = text.strip('"').lower()
    is_logic = text in ("AND", "OR", "NOT") or text[0] in "-(@"
    is_known = name in _QUALIFIERS or (name in ("", "in", *_SCOPES) and not minus)
    if is_logic or not is_known or value not in _CHOICES.get(name, [value]):
        qualifier = f"{name}:" if name else ""
        raise NotImplementedError(f"Searching for {minus}{qualifier}{text} is not covered.")
    return Term(name, value, bool(minus))


def _repos(ctx: Context, terms: list[Term]) -> list[Repo]:
    """Return the repositories that the query names, or else all. To name only ones that do not exist is an error."""
    repos = [Repo(ctx, row) for row in rows(repositories, ctx)]
    if not (scopes := {term.value for term in terms if term.name in _SCOPES}):
        return repos
    named = [repo for repo in repos if scopes & {repo.name.lower(), repo.name.lower().partition("/")[0]}]
    return named or invalid(ctx, "Search", "q")


def _matches(repo: Repo, issue: GithubIssue, terms: list[Term]) -> bool:
    if any(_QUALIFIERS[name](issue, value) == negated for name, value, negated in terms if name in _QUALIFIERS):
        return False
    texts = [issue.title, issue.body or "", " ".join(comment.body for comment in repo.comments_on(issue))]
    places = [place for term in terms if term.name == "in" for place in term.value.split(",")] or _PLACES
    text = _words(" ".join(text for place, text in zip(_PLACES, texts, strict=True) if place in places))
    return all(_words(term.value) in text for term in terms if not term.name)


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+", text.lower()), ""])
