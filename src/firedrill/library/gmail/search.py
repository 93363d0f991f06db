"""This module reads Gmail's search operators. One that it does not know makes the attempt inconclusive."""

import re
from collections import deque
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import NoReturn, TypeAlias

from dateutil.relativedelta import relativedelta

from firedrill import Context
from firedrill.library._google import ADDRESS
from firedrill.library._text import text_of
from firedrill.library._vendor import now
from firedrill.library.gmail.mailbox import CATEGORIES, all_labels, messages, timestamp
from firedrill.library.gmail.rows import GmailMessage
from firedrill.library.gmail.views import size

Test: TypeAlias = Callable[[GmailMessage], bool]

_MAX_TOKENS = 200
_TOKEN = re.compile(r'[(){}]|-(?=\S)|(?<!:)[A-Za-z]\w*:|"[^"]*"?|[^\s(){}"]+')
_PACIFIC = timezone(timedelta(hours=-8))  # the API reads a date as midnight in PST
_SYSTEM_NAMES = {"drafts": "DRAFT", "chats": "CHAT"}
_UNCOVERED_PLACES = "snoozed", "muted", "scheduled", "all"
_PEOPLE: dict[str, Callable[[GmailMessage], list[str]]] = {
    "from": lambda message: [message.sender],
    "to": lambda message: message.to + message.cc + message.bcc,
    "cc": lambda message: message.cc,
    "bcc": lambda message: message.bcc,
}


class Search:
    """Holds a query as a test, with the labels, words and dates that every match must have, for an index to use."""

    def __init__(self, ctx: Context, address: str, query: str) -> None:
        self.labels: list[str] = []
        self.words: list[str] = []
        self.earliest: float | None = None
        self.latest: float | None = None
        self.has_spam_and_trash = False
        self._ctx = ctx
        self._address = address
        self._query = query
        self._tokens = deque(_TOKEN.findall(query))
        if len(self._tokens) > _MAX_TOKENS:
            self._refuse(f"more than {_MAX_TOKENS} terms")
        self._is_narrowing = {"OR", "|", "{", "("}.isdisjoint(self._tokens)
        self._is_negated = False
        self.matches = self._group("", None, all)

    def _refuse(self, what: str) -> NoReturn:
        raise NotImplementedError(f'It cannot search by {what:.100}, in "{self._query:.200}".')

    def _group(self, operator: str, closing: str | None, combine: Callable[..., bool]) -> Test:
        """Read terms up to a closing bracket. OR binds tighter than the space that means AND."""
        groups: list[list[Test]] = []
        while self._tokens and self._tokens[0] != closing:
            if self._tokens[0] == "AND":
                self._tokens.popleft()
            elif self._tokens[0] in ("OR", "|") and groups:
                self._tokens.popleft()
                groups[-1].append(self._term(operator))
            else:
                groups.append([self._term(operator)])
        if closing and not self._tokens:
            self._refuse("an open bracket")
        if closing:
            self._tokens.popleft()
        return lambda message: combine(any(test(message) for test in group) for group in groups)

    def _term(self, operator: str) -> Test:
        token = self._tokens.popleft() if self._tokens else self._refuse("an operator without a value")
        if token == "-":
            self._is_negated = not self._is_negated
            test = self._term(operator)
            self._is_negated = not self._is_negated
            return lambda message: not test(message)
        if token == "(":
            return self._group(operator, ")", all)
        if token == "{":
            return self._group(operator, "}", any)
        if re.fullmatch(r"[A-Za-z]\w*:", token) and not operator and token.lower() not in ("re:", "fwd:"):
            return self._term(token[:-1].lower())
        if token in (")", "}", "OR", "NOT", "AROUND") or "*" in token:
            self._refuse(token)
        return self._test(operator, token.strip('"'))

    def _test(self, operator: str, value: str) -> Test:
        has_words = _finder(value)
        if operator in ("", "subject", "filename"):
            self._require_words(value)
        match operator, value.lower():
            case "", _:
                return lambda message: has_words(_searchable(message))
            case "subject", _:
                return lambda message: has_words(message.subject)
            case "from" | "to" | "cc" | "bcc", person:
                return self._person(_PEOPLE[operator], self._address if person == "me" else person)
            case "filename", _:
                return lambda message: any(has_words(file.filename) for file in message.attachments)
            case "has", "attachment":
                return lambda message: any(file.filename for file in message.attachments)
            case "rfc822msgid", _:
                return lambda message: message.message_id.strip("<>") == value.strip("<>")
            case "is", "read":
                return lambda message: "UNREAD" not in message.labels
            case "in", "anywhere":
                self.has_spam_and_trash = True
                return lambda message: True
            case "in", "archive":
                return lambda message: {"INBOX", "SENT", "DRAFT", "SPAM", "TRASH"}.isdisjoint(message.labels)
            case "category", "primary":
                return lambda message: "INBOX" in message.labels and set(CATEGORIES[1:]).isdisjoint(message.labels)
            case "category", "social" | "promotions" | "updates" | "forums":
                return self._label(f"CATEGORY_{value.upper()}")
            case "is", "unread" | "starred" | "important" | "sent" | "draft":
                return self._label(value.upper())
            case "in" | "label", name if name not in _UNCOVERED_PLACES:
                return self._label(_SYSTEM_NAMES.get(name) or self._label_ids.get(_dashed(name), ""))
            case "after" | "newer" | "newer_than", _:
                return self._since(self._moment(operator, value))
            case "before" | "older" | "older_than", _:
                return self._until(self._moment(operator, value))
            case "larger" | "size", _:
                least = self._bytes(value)
                return lambda message: size(message) > least
            case "smaller", _:
                most = self._bytes(value)
                return lambda message: size(message) < most
        return self._refuse(f"{operator}:{value}")

    def _person(self, people: Callable[[GmailMessage], list[str]], wanted: str) -> Test:
        self._require_words(wanted)
        if ADDRESS.fullmatch(wanted):
            return lambda message: wanted in map(str.lower, people(message))
        has_words = _finder(wanted)
        return lambda message: any(has_words(f"{message.names.get(one, '')} {one}") for one in people(message))

    @cached_property
    def _label_ids(self) -> dict[str, str]:
        return {_dashed(label.name): id for id, label in all_labels(self._ctx).items()}

    @property
    def _narrows(self) -> bool:
        return self._is_narrowing and not self._is_negated

    def _require_words(self, text: str) -> None:
        if self._narrows:
            self.words += _index_words(text)

    def _label(self, id: str) -> Test:
        if id in ("SPAM", "TRASH") and not self._is_negated:
            self.has_spam_and_trash = True
        if self._narrows:
            self.labels.append(id)
        return lambda message: id in message.labels

    def _since(self, moment: float) -> Test:
        if self._narrows:
            self.earliest = moment
        return lambda message: message.date.timestamp() >= moment

    def _until(self, moment: float) -> Test:
        if self._narrows:
            self.latest = moment
        return lambda message: message.date.timestamp() < moment

    def _moment(self, operator: str, value: str) -> float:
        try:
            if operator.endswith("_than"):
                unit = {"h": relativedelta(hours=1), "d": relativedelta(days=1), "m": relativedelta(months=1)}
                unit["y"] = relativedelta(years=1)
                return (now(self._ctx) - unit[value[-1:].lower()] * int(value[:-1])).timestamp()
            if value.isdecimal() and len(value) > len("20260131"):
                return float(value)
            layout = "%Y/%m/%d" if value[:4].isdecimal() else "%m/%d/%Y"
            return datetime.strptime(value.replace("-", "/"), layout).replace(tzinfo=_PACIFIC).timestamp()
        except (ValueError, KeyError, OverflowError):
            self._refuse(f"{operator}:{value}")

    def _bytes(self, value: str) -> int:
        match = re.fullmatch(r"([0-9]{1,12})([km]?)b?", value.lower()) or self._refuse(f"the size {value}")
        return int(match[1]) * {"": 1, "k": 2**10, "m": 2**20}[match[2]]


def _dashed(name: str) -> str:
    return re.sub(r"[\s/]", "-", name.lower())


def _finder(phrase: str) -> Callable[[str], bool]:
    """Return a test for these whole words in a row, whatever their case and the marks between them."""
    words = re.findall(r"[^\W_]+", phrase.casefold())
    pattern = re.compile(r"(?<![a-z0-9])" + r"[\W_]+".join(words) + r"(?![a-z0-9])" if words else "")
    return lambda text: bool(pattern.search(text.casefold()))


def _index_words(text: str) -> list[str]:
    """Split a text where `_finder` lets a match start and end, so that a match has all the words of its phrase."""
    return re.findall("[a-z0-9]+", text.casefold())


def _searchable(message: GmailMessage) -> str:
    people = [message.sender, *message.to, *message.cc, *message.bcc, *message.names.values()]
    files = [f"{file.filename} {file.text}" for file in message.attachments]
    return "\n".join([*people, message.subject, message.text, text_of(message.html), *files])


by_word = messages.table.index(lambda message: _index_words(_searchable(message)), order=timestamp)
