"""This module declares the tables, and how their rows are found, made and changed."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from heapq import merge
from itertools import groupby, islice, product
from operator import itemgetter
from typing import Any, Generic, TypeVar
from uuid import UUID

import msgspec

from firedrill import Context, Index, Page
from firedrill.library._vendor import Keyed, Object, known, patched
from firedrill.library.linear import rows
from firedrill.library.linear.api import api, now, refuse, tool, uncovered

R = TypeVar("R", bound=rows.Row)

AGENT = rows.User(id="a9e47000-0000-4000-8000-000000000001", name="Agent", email="agent@example.com")
ORDERS: dict[str, Callable[[rows.Row], float]] = {
    "createdAt": lambda row: row.created_at.timestamp(),
    "updatedAt": lambda row: row.updated_at.timestamp(),
}

_WORKSPACE = rows.Organization(id="ac3e0000-0000-4000-8000-000000000001", name="Acme", url_key="acme")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_TICK = timedelta(milliseconds=1)


class Entity(Generic[R]):
    """Holds the table of one GraphQL type, with an index for each field that its rows are listed by."""

    def __init__(self, namespace: str, row_type: type[R], *listed_by: str) -> None:
        self.name = row_type.__name__
        self.table = tool.table(namespace, row_type, from_api=self._from_api)
        self.listed_by = listed_by
        self._keyed = Keyed(self.table, "id")
        self._fields = {field.encode_name: field for field in msgspec.structs.fields(row_type)}
        self._indexes = {
            (by, name): self.table.index(*by, order=order)
            for by in [(), *((field,) for field in listed_by)]
            for name, order in ORDERS.items()
        }

    def all(self) -> "Group[R]":
        return Group(self, (), [()])

    def having(self, field: str, *values: Any) -> "Group[R]":
        """Return the rows whose field has any of the values."""
        return Group(self, (field,), [(value,) for value in values])

    def get(self, ctx: Context, id: str | None) -> R | None:
        return self._keyed.get(ctx, id) if id else None

    def seen(self, ctx: Context, id: str | None) -> R | None:
        """Return a row, unless the agent may not see it."""
        row = self.get(ctx, id)
        return row if row and is_visible(ctx, row, hidden_teams(ctx)) else None

    def need(self, ctx: Context, id: str | None) -> R:
        return self.seen(ctx, id) or ctx.fail("NOT_FOUND", f"Entity not found: {self.name}")

    def new(self, ctx: Context, given: Object) -> R:
        """Return a row of a mutation's input, not yet saved. It is newer than the rest, though the clock stands."""
        if given.get("id") is not None and not _UUID.fullmatch(given["id"]):
            refuse(ctx, "Argument Validation Error: id must be a UUID.")
        if self.get(ctx, given.get("id")):
            refuse(ctx, f"{self.name} with id {given['id']} already exists.")
        created = now(ctx)
        if newest := self.all().index().first(ctx, reverse=True):
            created = max(created, newest.created_at + _TICK)
        fresh_id = str(UUID(int=ctx.random.next_u64() << 64 | ctx.random.next_u64(), version=4))
        fields = {name: value for name, value in given.items() if value is not None}
        fields |= {"id": given.get("id") or fresh_id, "createdAt": created, "updatedAt": created}
        return self._checked(ctx, fields, self.table.row_type)

    def edited(self, ctx: Context, row: R, given: Object) -> R:
        """Return a copy with a mutation's input laid over it. A null leaves alone a field that cannot be null."""
        changes = {}
        for name, value in given.items():
            field = self._fields[name]
            if value is not None or field.default is None:
                changes[field.name] = self._checked(ctx, value, field.type, f"{name}: ")
        return patched(row, changes)

    def add(self, ctx: Context, row: R) -> R:
        return self._keyed.add(ctx, row)

    def save(self, ctx: Context, row: R, **changes: Any) -> R:
        """Store a changed row. One that did not change keeps its updatedAt."""
        row = patched(row, changes)
        if row != self.get(ctx, row.id):
            row.updated_at = max(now(ctx), row.updated_at)
            self._keyed.save(ctx, row)
        return row

    def delete(self, ctx: Context, row: R) -> None:
        self._keyed.delete(ctx, row)

    def _checked(self, ctx: Context, value: Any, hint: type[R], place: str = "") -> R:
        try:
            return msgspec.convert(value, hint)
        except msgspec.ValidationError as error:
            refuse(ctx, f"Argument Validation Error: {place}{error}")

    def _from_api(self, exported: Object) -> Object | None:
        """Return the row for an object as a query returns it, with `team: {id}` for teamId and so on."""
        kind: Any = api.schema.type_map[self.name]
        flat = {}
        for name, value in exported.items():
            if name not in kind.fields and name != "__typename" and f"{self.name}.{name}" not in uncovered():
                return None
            if isinstance(value, dict) and f"{name}Id" in self._fields:
                flat[f"{name}Id"] = value.get("id", value)  # one without its id is refused, and not dropped
            elif isinstance(value, dict) and f"{name[:-1]}Ids" in self._fields:
                nodes = value.get("nodes") or [edge["node"] for edge in value.get("edges", ())]
                flat[f"{name[:-1]}Ids"] = [node.get("id") for node in nodes]
            else:
                flat[name] = value
        return known(self.table.row_type, flat)


@dataclass
class Group(Generic[R]):
    """Names the rows of a table whose fields `by` have one of some tuples of values."""

    entity: Entity[R]
    by: tuple[str, ...]
    choices: list[tuple[Any, ...]]

    def index(self, order: str = "createdAt") -> Index[R]:
        return self.entity._indexes[self.by, order]

    def size(self, ctx: Context) -> int:
        return sum(self.index().count(ctx, *values) for values in self.choices)

    def holds(self, row: R) -> bool:
        stored = [getattr(row, self.entity._fields[name].name) for name in self.by]
        own = product(*(value if isinstance(value, list) else [value] for value in stored))
        return any(values in self.choices for values in own)

    def rows(self, ctx: Context) -> Iterator[R]:
        """Yield the rows, oldest first."""
        return (row for _, row in self._items(ctx, "createdAt", {}))

    def page(self, ctx: Context, order: str, limit: int, **window: Any) -> Page[R]:
        found = list(islice(self._items(ctx, order, window), limit + 1))
        cursors = [str(self.index(order).cursor(ctx, row_id)) for row_id, _ in found[:limit]]
        return Page([row for _, row in found[:limit]], cursors, len(found) > limit)

    def _items(self, ctx: Context, order: str, window: Object) -> Iterator[tuple[str, R]]:
        streams = [self.index(order).items(ctx, *values, **window) for values in self.choices]
        items = merge(*streams, key=lambda item: (ORDERS[order](item[1]), item[0]), reverse=bool(window.get("reverse")))
        return (next(same) for _, same in groupby(items, itemgetter(0)))  # an issue may have two of the labels

    def live(self, ctx: Context) -> Iterator[R]:
        return (row for row in self.rows(ctx) if not row.archived_at)


organizations = Entity("organizations", rows.Organization)
users = Entity("users", rows.User, "email", "name")
teams = Entity("teams", rows.Team, "key", "name")
memberships = Entity("memberships", rows.TeamMembership, "teamId", "userId")
states = Entity("states", rows.WorkflowState, "teamId")
labels = Entity("labels", rows.IssueLabel, "teamId", "parentId", "name")
projects = Entity("projects", rows.Project, "teamIds")
issues = Entity(
    "issues", rows.Issue, "teamId", "stateId", "assigneeId", "creatorId", "parentId", "projectId", "labelIds", "title"
)
comments = Entity("comments", rows.Comment, "issueId", "userId", "parentId")
relations = Entity("relations", rows.IssueRelation, "issueId", "relatedIssueId")

issues_by_identifier = issues.table.index(lambda issue: [issue.identifier, *issue.previous_identifiers])
issues_by_number = issues.table.index(lambda issue: issue.number)
numbered_issues = issues.table.index("teamId", order=lambda issue: issue.number)
_private_teams = teams.table.index("private")
_guests = users.table.index("guest")


def issue_named(ctx: Context, name: str | None) -> rows.Issue | None:
    """Return the issue that has this id, or that has or had this identifier."""
    return issues.get(ctx, name) or issues_by_identifier.first(ctx, (name or "").upper())


def need_issue(ctx: Context, name: str | None) -> rows.Issue:
    issue = issue_named(ctx, name)
    return issues.need(ctx, issue.id if issue else None)


def viewer(ctx: Context) -> rows.User:
    id = ctx.actor.attributes.get("linear_user", AGENT.id)
    if user := user_with(ctx, id):
        return user
    raise NotImplementedError(f'The actor\'s linear_user is "{id}", and linear.users has no row with that id.')


def user_with(ctx: Context, id: str | None) -> rows.User | None:
    """Return a user. The agent is one even in a world that gives it no row."""
    return users.get(ctx, id) or (patched(AGENT, {}) if id == AGENT.id else None)


def need_user(ctx: Context, id: str) -> rows.User:
    if id == "me":
        return viewer(ctx)
    return user_with(ctx, id) or users.need(ctx, None)


def hidden_teams(ctx: Context) -> set[str]:
    """Return the ids of the teams that the agent is not in and so cannot see: private ones, or for a guest all."""
    if not (_private_teams.count(ctx, True) or _guests.count(ctx, True)):
        return set()
    user = viewer(ctx)
    closed = teams.all().rows(ctx) if user.guest else _private_teams.rows(ctx, True)
    return {team.id for team in closed} - {one.team_id for one in memberships.having("userId", user.id).live(ctx)}


def is_visible(ctx: Context, row: rows.Row | None, hidden: set[str]) -> bool:
    """Say whether a row is outside the hidden teams."""
    if not hidden:
        return True
    match row:
        case rows.Team():
            return row.id not in hidden
        case rows.Project():
            return not (row.team_ids and hidden.issuperset(row.team_ids))
        case rows.Comment():
            return is_visible(ctx, issues.get(ctx, row.issue_id), hidden)
        case rows.IssueRelation():
            return all(is_visible(ctx, issues.get(ctx, id), hidden) for id in (row.issue_id, row.related_issue_id))
    return getattr(row, "team_id", None) not in hidden


def forbid_unless(ctx: Context, is_allowed: object, message: str) -> None:
    if not (is_allowed or ctx.actor.attributes.get("linear_unrestricted")):
        ctx.fail("FORBIDDEN", message)


def organization(ctx: Context) -> rows.Organization:
    return next(organizations.all().rows(ctx), _WORKSPACE)
