"""This module decides which rows a filter matches, and finds an index that spares reading the others."""

from collections.abc import Callable, Iterable
from typing import Any

from firedrill import Context
from firedrill.library._vendor import Object
from firedrill.library.linear import tables
from firedrill.library.linear.api import api
from firedrill.library.linear.comparators import CONNECTIVES, satisfies
from firedrill.library.linear.fields import ALWAYS_NULL, COLLECTIONS, REFERENCES, Rows, row_with
from firedrill.library.linear.rows import Issue, Row
from firedrill.library.linear.tables import Entity, Group, issues, labels, relations

_QUANTIFIERS = {"every": all, "some": any}
_MAX_REFERRED = 20  # beyond this, merging their rows costs more than it spares


def _has(kind: str, *ends: str) -> Callable[[Context, Issue], bool]:
    return lambda ctx, issue: any(one.type == kind for end in ends for one in relations.having(end, issue.id).live(ctx))


_ONLY_IN_FILTERS = {
    "Issue.hasBlockingRelations": _has("blocks", "issueId"),
    "Issue.hasBlockedByRelations": _has("blocks", "relatedIssueId"),
    "Issue.hasDuplicateRelations": _has("duplicate", "issueId"),
    "Issue.hasRelatedRelations": _has("related", "issueId", "relatedIssueId"),
}


def rows_of(ctx: Context, source: Rows) -> Iterable[Any]:
    return source if isinstance(source, list) else source.rows(ctx)


def content_of(issue: Issue) -> str:
    return f"{issue.identifier}\n{issue.title}\n{issue.description or ''}".lower()


def _conditions(filter: Object) -> Iterable[tuple[str, Any]]:
    return ((name, condition) for name, condition in filter.items() if condition not in (None, {}, []))


def matches(ctx: Context, row: Row | None, filter: Object) -> bool:
    """Say whether a row meets every condition. None stands for a reference to nothing."""
    return all(_meets(ctx, row, name, condition) for name, condition in _conditions(filter))


def _meets(ctx: Context, row: Row | None, name: str, condition: Any) -> bool:
    if name in CONNECTIVES:
        return CONNECTIVES[name](matches(ctx, row, one) for one in condition)
    if name == "null":
        return bool(condition) == (row is None)
    if row is None:
        return False
    field = f"{type(row).__name__}.{name}".replace("Project.accessibleTeams", "Project.teams")
    if field in REFERENCES or field in ALWAYS_NULL:
        return matches(ctx, api.resolvers[field](ctx, row), condition)
    if field in COLLECTIONS:
        hidden = tables.hidden_teams(ctx)
        members = [one for one in rows_of(ctx, COLLECTIONS[field](ctx, row)) if not one.archived_at]
        members = [one for one in members if tables.is_visible(ctx, one, hidden)]
        return _collection_matches(ctx, members, condition)
    if isinstance(row, Issue) and name == "searchableContent":
        return satisfies(ctx, content_of(row), {test: text and text.lower() for test, text in condition.items()})
    if isinstance(row, Issue) and name == "id":
        return satisfies(ctx, row.id, {test: _issue_ids(ctx, names) for test, names in condition.items()})
    if field in _ONLY_IN_FILTERS:
        return satisfies(ctx, _ONLY_IN_FILTERS[field](ctx, row), condition)  # type: ignore[arg-type]
    return satisfies(ctx, api.value(ctx, field, row), condition)


def _issue_ids(ctx: Context, names: Any) -> Any:
    """Return the ids for which identifiers stand."""
    if isinstance(names, list):
        return [_issue_ids(ctx, name) for name in names]
    issue = tables.issue_named(ctx, names)
    return issue.id if issue else names


def _collection_matches(ctx: Context, members: list[Row], filter: Object) -> bool:
    """Say whether a list meets a filter. Conditions on a member's own fields must all hold for one member."""
    results = []
    of_one = {}
    for name, condition in _conditions(filter):
        if name in CONNECTIVES:
            results.append(CONNECTIVES[name](_collection_matches(ctx, members, one) for one in condition))
        elif name in _QUANTIFIERS:
            results.append(_QUANTIFIERS[name](matches(ctx, one, condition) for one in members))
        elif name == "length":
            results.append(satisfies(ctx, len(members), condition))
        elif name == "null":
            results.append(condition == (not members))
        else:
            of_one[name] = condition
    if of_one or filter.get("some") == {}:
        results.append(any(matches(ctx, one, of_one) for one in members))
    return all(results)


def narrowed(ctx: Context, group: Group[Any], filter: Object) -> Rows:
    """Return the fewest rows that an index gives, among which are all of a group's matches. Others may be too."""
    options = [group, *_supersets(ctx, group.entity, filter)]
    return min(options, key=lambda option: len(option) if isinstance(option, list) else option.size(ctx))


def _supersets(ctx: Context, entity: Entity[Any], filter: Object) -> Iterable[Rows]:
    for name, condition in _conditions(filter):
        field = f"{entity.name}.{name}"
        if name == "and":
            yield from (found for one in condition for found in _supersets(ctx, entity, one))
        elif field in REFERENCES and not matches(ctx, None, condition):
            yield from _referring(ctx, entity, f"{name}Id", REFERENCES[field][0], condition)
        elif field == "Issue.labels":
            some = condition.get("some") or {key: condition[key] for key in ("id", "name") if key in condition}
            yield from _referring(ctx, entity, "labelIds", labels, some)
        elif name == "id" and (ids := _listed(condition)) is not None:
            ids = _issue_ids(ctx, ids) if entity is issues else ids
            yield [row for id in dict.fromkeys(ids) if (row := row_with(ctx, entity, id))]
        elif field == "Issue.number" and (numbers := _listed(condition)) is not None:
            yield [issue for number in set(numbers) for issue in tables.issues_by_number.rows(ctx, number)]
        elif name in entity.listed_by and condition.get("eq") is not None:
            yield entity.having(name, condition["eq"])


def _listed(comparator: Object) -> list[Any] | None:
    return comparator.get("in") if comparator.get("eq") is None else [comparator["eq"]]


def _referring(ctx: Context, entity: Entity[Any], field: str, target: Entity[Any], filter: Object) -> Iterable[Rows]:
    """Yield the rows that refer to the matches of a filter, if those are few."""
    if field not in entity.listed_by or not any(_conditions(filter)):
        return
    candidates = list(rows_of(ctx, narrowed(ctx, target.all(), filter)))
    if target is tables.users:
        candidates.append(tables.viewer(ctx))  # who may have no row
    ids = {row.id for row in candidates if matches(ctx, row, filter)}
    if len(ids) <= _MAX_REFERRED:
        yield entity.having(field, *sorted(ids))
