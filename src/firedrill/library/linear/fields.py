"""This module says how rows refer to one another, and works out the fields that are not stored."""

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from firedrill import Context
from firedrill.library.linear import tables
from firedrill.library.linear.api import resolver
from firedrill.library.linear.rows import (
    Comment,
    Issue,
    Organization,
    Project,
    Team,
    TeamMembership,
    User,
    WorkflowState,
)
from firedrill.library.linear.tables import (
    Entity,
    Group,
    comments,
    issues,
    labels,
    memberships,
    projects,
    relations,
    states,
    teams,
    users,
)

Rows: TypeAlias = Group[Any] | list[Any]

# Each of these fields is stored as an id: `Issue.relatedIssue` as `related_issue_id`.
REFERENCES: dict[str, tuple[Entity[Any], str]] = {
    "Issue.team": (teams, "team_id"),
    "Issue.state": (states, "state_id"),
    "Issue.assignee": (users, "assignee_id"),
    "Issue.creator": (users, "creator_id"),
    "Issue.parent": (issues, "parent_id"),
    "Issue.project": (projects, "project_id"),
    "Comment.issue": (issues, "issue_id"),
    "Comment.user": (users, "user_id"),
    "Comment.parent": (comments, "parent_id"),
    "Comment.resolvingUser": (users, "resolving_user_id"),
    "Comment.resolvingComment": (comments, "resolving_comment_id"),
    "IssueLabel.team": (teams, "team_id"),
    "IssueLabel.creator": (users, "creator_id"),
    "IssueLabel.parent": (labels, "parent_id"),
    "WorkflowState.team": (teams, "team_id"),
    "IssueRelation.issue": (issues, "issue_id"),
    "IssueRelation.relatedIssue": (issues, "related_issue_id"),
    "Team.defaultIssueState": (states, "default_issue_state_id"),
    "TeamMembership.team": (teams, "team_id"),
    "TeamMembership.user": (users, "user_id"),
    "Project.lead": (users, "lead_id"),
}


# No workspace here has cycles, attachments, reactions, bots or sub-teams, and whatever would add one is not covered.
ALWAYS_NULL = {"Issue.cycle", "Issue.projectMilestone", "Issue.delegate", "Issue.botActor", "Issue.externalUserCreator"}
ALWAYS_NULL |= {"Issue.snoozedUntilAt", "Issue.autoArchivedAt", "Issue.autoClosedAt"}
ALWAYS_NULL |= {"Comment.botActor", "Comment.externalUser", "Team.activeCycle", "Team.parent"}
resolver(*ALWAYS_NULL)(lambda *_: None)
resolver("Issue.reactions", "Comment.reactions", "Team.children")(lambda *_: [])


def row_with(ctx: Context, entity: Entity[Any], id: str | None) -> Any:
    return tables.user_with(ctx, id) if entity is users else entity.get(ctx, id)


def _following(field: str, entity: Entity[Any], attribute: str) -> Callable[[Context, Any], Any]:
    if field in ("Issue.parent", "Issue.project"):  # only these can lead from a visible row to a hidden one
        return lambda ctx, row: entity.seen(ctx, getattr(row, attribute))
    return lambda ctx, row: row_with(ctx, entity, getattr(row, attribute))


for _field, _reference in REFERENCES.items():
    resolver(_field)(_following(_field, *_reference))


def _naming(entity: Entity[Any], field: str) -> Callable[[Context, Any], Rows]:
    return lambda _, row: entity.having(field, row.id)


def _each(ctx: Context, entity: Entity[Any], ids: Iterable[str]) -> list[Any]:
    return [row for id in ids if (row := row_with(ctx, entity, id))]


def _members(ctx: Context, team: Team) -> Rows:
    return _each(ctx, users, (one.user_id for one in memberships.having("teamId", team.id).live(ctx)))


def _teams(ctx: Context, user: User) -> Rows:
    return _each(ctx, teams, (one.team_id for one in memberships.having("userId", user.id).live(ctx)))


def _usable_labels(ctx: Context, team: Team) -> Rows:
    return list(labels.having("teamId", team.id, None).rows(ctx))


COLLECTIONS: dict[str, Callable[[Context, Any], Rows]] = {
    "Issue.children": _naming(issues, "parentId"),
    "Issue.comments": _naming(comments, "issueId"),
    "Issue.relations": _naming(relations, "issueId"),
    "Issue.inverseRelations": _naming(relations, "relatedIssueId"),
    "Issue.labels": lambda ctx, issue: _each(ctx, labels, issue.label_ids),
    "Issue.subscribers": lambda ctx, issue: _each(ctx, users, issue.subscriber_ids),
    "Issue.attachments": lambda *_: [],
    "Comment.children": _naming(comments, "parentId"),
    "IssueLabel.children": _naming(labels, "parentId"),
    "IssueLabel.issues": _naming(issues, "labelIds"),
    "WorkflowState.issues": _naming(issues, "stateId"),
    "Team.issues": _naming(issues, "teamId"),
    "Team.states": _naming(states, "teamId"),
    "Team.labels": _usable_labels,
    "Team.projects": _naming(projects, "teamIds"),
    "Team.memberships": _naming(memberships, "teamId"),
    "Team.members": _members,
    "Team.cycles": lambda *_: [],
    "User.assignedIssues": _naming(issues, "assigneeId"),
    "User.createdIssues": _naming(issues, "creatorId"),
    "User.teamMemberships": _naming(memberships, "userId"),
    "User.teams": _teams,
    "Project.issues": _naming(issues, "projectId"),
    "Project.teams": lambda ctx, project: _each(ctx, teams, project.team_ids),
    "Organization.teams": lambda *_: teams.all(),
    "Organization.users": lambda *_: users.all(),
    "Organization.labels": lambda *_: labels.having("teamId", None),
}


@resolver("Team.organization", "User.organization", "IssueLabel.organization")
def _organization(ctx: Context, _: object) -> Organization:
    return tables.organization(ctx)


def _url(ctx: Context, path: str) -> str:
    return f"https://linear.app/{tables.organization(ctx).url_key}/{path}"


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.lower()))[:80].rstrip("-")


@resolver("Issue.url")
def _issue_url(ctx: Context, issue: Issue) -> str:
    return _url(ctx, f"issue/{issue.identifier}/{_slug(issue.title)}")


@resolver("Issue.branchName")
def _branch_name(ctx: Context, issue: Issue) -> str:
    return _slug(f"{issue.identifier} {issue.title}")


@resolver("Comment.url")
def _comment_url(ctx: Context, comment: Comment) -> str:
    issue = issues.get(ctx, comment.issue_id)
    page = _issue_url(ctx, issue) if issue else _url(ctx, "")
    return f"{page}#comment-{comment.id[:8]}"


@resolver("Project.url")
def _project_url(ctx: Context, project: Project) -> str:
    return _url(ctx, f"project/{_slug(project.name)}-{project.id[-12:]}")


@resolver("Team.triageIssueState")
def _triage_state(ctx: Context, team: Team) -> WorkflowState | None:
    return next((state for state in states.having("teamId", team.id).live(ctx) if state.type == "triage"), None)


@resolver("Team.displayName")
def _team_name(ctx: Context, team: Team) -> str:
    return team.name


_archived_issues = issues.table.index("teamId", lambda issue: issue.archived_at is not None)


@resolver("Team.issueCount")
def _issue_count(ctx: Context, team: Team, include_archived: bool = False) -> int:
    if include_archived:
        return issues.having("teamId", team.id).size(ctx)
    return _archived_issues.count(ctx, team.id, False)


@resolver("Team.membership")
def membership_in(ctx: Context, team: Team, user_id: str) -> TeamMembership | None:
    return next((one for one in memberships.having("userId", user_id).live(ctx) if one.team_id == team.id), None)


@resolver("User.displayName")
def _display_name(ctx: Context, user: User) -> str:
    return user.display_name or user.email.partition("@")[0]


@resolver("User.initials")
def _initials(ctx: Context, user: User) -> str:
    return "".join(word[0] for word in user.name.split()[:2]).upper()


@resolver("User.url")
def _user_url(ctx: Context, user: User) -> str:
    return _url(ctx, f"profiles/{_slug(_display_name(ctx, user))}")


@resolver("User.isMe")
def _is_me(ctx: Context, user: User) -> bool:
    return user.id == tables.viewer(ctx).id


@resolver("User.isAssignable", "User.isMentionable")
def _is_active(ctx: Context, user: User) -> bool:
    return user.active


@resolver("User.createdIssueCount")
def _created_issue_count(ctx: Context, user: User) -> int:
    return issues.having("creatorId", user.id).size(ctx)


@resolver("Organization.userCount")
def _user_count(ctx: Context, _: Organization) -> int:
    return sum(user.active for user in users.all().live(ctx))
