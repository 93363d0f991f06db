"""This operation searches the pages by their words."""

import re
from collections.abc import Iterator
from itertools import islice
from math import log
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from firedrill import Context
from firedrill.library._vendor import Object
from firedrill.library.web.pages import WebPage, pages, tool

_MAX_WORDS = 32  # as in the big search engines
_CANDIDATES_PER_WORD = 100
_SNIPPET_CHARACTERS = 300
_TERM = re.compile(r'(-?)(?:([a-z]+):(?![\s/]))?("[^"]*"|\S+)')


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _page_words(page: WebPage) -> list[str]:
    return _words(f"{page.title} {page.text} {page.url}") if page.status == 200 and not page.redirect else []


_by_word = pages.index(_page_words)


def _host_and_path(site: str) -> tuple[str, str]:
    host, _, path = site.lower().split("://")[-1].partition("/")
    return host, path


def _required_words(operator: str, value: str) -> list[str]:
    """Return words that are in every page that has a phrase, or that is on a site."""
    return _words(_host_and_path(value)[0] if operator == "site" else value)


def _has(page: WebPage, operator: str, value: str) -> bool:
    if operator == "site":
        host, path = _host_and_path(value)
        url = urlsplit(page.url.lower())
        return f".{url.hostname}".endswith(f".{host}") and f"{url.path}/".startswith(f"/{path}")
    return f" {' '.join(_words(value))} " in f" {' '.join(_page_words(page))} "


def _snippet(page: WebPage, words: list[str]) -> str:
    """Return the text around the rarest of the words."""
    text = " ".join(page.text.split())
    at = next((at for word in words if (at := text.lower().find(word)) >= 0), 0)
    start = max(0, min(at - _SNIPPET_CHARACTERS // 3, len(text) - _SNIPPET_CHARACTERS))
    return text[start : start + _SNIPPET_CHARACTERS]


@tool.operation(idempotency="none")
def search(ctx: Context, query: str, limit: Annotated[int, Meta(ge=1, le=100)] = 10) -> Object:
    """Search the web, best match first. It takes words, "a phrase", -word and site:example.com."""
    terms = _TERM.findall(query)
    if unknown := {operator for _, operator, _ in terms} - {"", "site"}:
        raise NotImplementedError(f"It cannot search by {min(unknown)}:.")
    rules = [(minus, operator, value) for minus, operator, value in terms if minus or operator or value[0] == '"']
    required = [word for minus, operator, value in rules if not minus for word in _required_words(operator, value)]
    asked = " ".join(value for minus, operator, value in terms if not (minus or operator))
    asked = asked or " ".join(value for minus, _, value in terms if not minus)  # a site's name is in its addresses
    counts = {word: count for word in _words(asked)[:_MAX_WORDS] if (count := _by_word.count(ctx, word))}
    words = sorted(counts, key=counts.__getitem__)

    def is_allowed(page: WebPage) -> bool:
        return all(_has(page, operator, value) != bool(minus) for minus, operator, value in rules if _words(value))

    def score(page: WebPage) -> float:
        """Weigh each word by its rarity, and twice if it is in the title."""
        found = [*set(_page_words(page)), *set(_words(page.title))]
        return sum(log(1 + pages.count(ctx) / counts[word]) for word in sorted(found) if word in counts)

    def pages_with(word: str) -> Iterator[tuple[str, WebPage]]:
        rarest = min([word, *required], key=lambda one: _by_word.count(ctx, one))
        return _by_word.items(ctx, rarest, where=lambda page: is_allowed(page) and word in _page_words(page))

    candidates: dict[str, WebPage] = {}
    for word in words:
        candidates |= islice(pages_with(word), _CANDIDATES_PER_WORD)
        if len(candidates) >= _CANDIDATES_PER_WORD:
            break
    best = sorted(candidates.values(), key=score, reverse=True)[:limit]
    return {"results": [{"url": page.url, "title": page.title, "snippet": _snippet(page, words)} for page in best]}
