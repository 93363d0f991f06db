"""These operations manage teams, their members and users."""

import re
from itertools import chain, count

from firedrill import Context
from firedrill.library._vendor import Object
from firedrill.library.linear.api import done, mutation, now, refuse
from firedrill.library.linear.fields import membership_in
from firedrill.library.linear.issues import renamed
from firedrill.library.linear.rows import Team
from firedrill.library.linear.tables import forbid_unless, issues, memberships, need_user, states, teams, users, viewer

_ERRORS = "NOT_FOUND", "INVALID_INPUT"
_USUAL_WORKFLOW = [
    ("Backlog", "backlog", "#bec2c8"),
    ("Todo", "unstarted", "#e2e2e2"),
    ("In Progress", "started", "#f2c94c"),
    ("In Review", "started", "#0f783c"),
    ("Done", "completed", "#5e6ad2"),
    ("Canceled", "canceled", "#95a2b3"),
    ("Duplicate", "duplicate", "#95a2b3"),
]


@mutation("teams.create", "teamCreate", "INVALID_INPUT")
def create(ctx: Context, input: Object) -> Object:
    """Make a team, with the usual workflow states, and with you as its owner."""
    team = teams.new(ctx, input | {"key": (input.get("key") or _free_key(ctx, input["name"])).upper()})
    teams.add(ctx, _checked(ctx, team))
    for position, (name, kind, color) in enumerate(_USUAL_WORKFLOW):
        state = {"teamId": team.id, "name": name, "type": kind, "color": color, "position": position}
        states.add(ctx, states.new(ctx, state))
    memberships.add(ctx, memberships.new(ctx, {"teamId": team.id, "userId": viewer(ctx).id, "owner": True}))
    return done(ctx, team=team)


@mutation("teams.update", "teamUpdate", *_ERRORS, "FORBIDDEN")
def update(ctx: Context, id: str, input: Object) -> Object:
    """Change the given fields of a team, as its owner or an admin. A new key changes its issues' identifiers."""
    before = _managed(ctx, id)
    team = teams.edited(ctx, before, input)
    team.key = team.key.upper()
    if input.get("defaultIssueStateId") is not None and states.need(ctx, team.default_issue_state_id).team_id != id:
        refuse(ctx, "The default state must be one of the team's own.")
    teams.save(ctx, _checked(ctx, team))
    if team.key != before.key:
        for issue in list(issues.having("teamId", id).rows(ctx)):
            issues.save(ctx, renamed(issue, f"{team.key}-{issue.number}"))
    return done(ctx, team=teams.get(ctx, id))


@mutation("teams.delete", "teamDelete", "NOT_FOUND", "FORBIDDEN")
def delete(ctx: Context, id: str) -> Object:
    """Archive a team. Only its owner or an admin may."""
    team = _managed(ctx, id)
    teams.save(ctx, team, archived_at=team.archived_at or now(ctx))
    return done(ctx, entityId=id)


@mutation("teams.unarchive", "teamUnarchive", "NOT_FOUND")
def unarchive(ctx: Context, id: str) -> Object:
    """Bring back a team that was deleted."""
    return done(ctx, entity=teams.save(ctx, teams.need(ctx, id), archived_at=None))


def _known(ctx: Context, id: str) -> Team:
    """Return a team whose settings the agent sees. An admin sees those of private teams too."""
    team = teams.get(ctx, id)
    return team if team and viewer(ctx).admin else teams.need(ctx, id)


def _managed(ctx: Context, id: str) -> Team:
    team = _known(ctx, id)
    user = viewer(ctx)
    membership = membership_in(ctx, team, user.id)
    is_owner = membership and membership.owner
    forbid_unless(ctx, user.admin or is_owner, "Only the team's owner or an admin can do that.")
    return team


def _free_key(ctx: Context, name: str) -> str:
    stem = re.sub("[^A-Z0-9]", "", name.upper())[:3] or "TEAM"
    keys = chain([stem], (f"{stem}{number}" for number in count(2)))
    return next(key for key in keys if not teams.having("key", key).size(ctx))


def _checked(ctx: Context, team: Team) -> Team:
    if not team.name.strip() or not re.fullmatch("[A-Z0-9]{1,7}", team.key):
        refuse(ctx, "Argument Validation Error: a team needs a name, and a key of up to 7 letters and digits.")
    if any(other.id != team.id for other in teams.having("key", team.key).rows(ctx)):
        refuse(ctx, f"Duplicate team key: another team has the key {team.key}.")
    return team


@mutation("memberships.create", "teamMembershipCreate", *_ERRORS)
def add_member(ctx: Context, input: Object) -> Object:
    """Add a user to a team."""
    team = _known(ctx, input["teamId"])
    user = need_user(ctx, input["userId"])
    if team.archived_at:
        refuse(ctx, f"The team {team.key} is archived.")
    if membership_in(ctx, team, user.id):
        refuse(ctx, f"The user is already a member of the team {team.key}.")
    return done(ctx, teamMembership=memberships.add(ctx, memberships.new(ctx, input | {"userId": user.id})))


@mutation("memberships.update", "teamMembershipUpdate", "NOT_FOUND", "FORBIDDEN")
def update_member(ctx: Context, id: str, input: Object) -> Object:
    """Change a membership, such as whether the member owns the team."""
    membership = memberships.need(ctx, id)
    if input.get("owner") not in (None, membership.owner):
        _managed(ctx, membership.team_id)
    return done(ctx, teamMembership=memberships.save(ctx, memberships.edited(ctx, membership, input)))


@mutation("memberships.delete", "teamMembershipDelete", "NOT_FOUND", "FORBIDDEN")
def remove_member(ctx: Context, id: str, also_leave_parent_teams: bool = False) -> Object:
    """Leave a team, by the membership's id. Its owner or an admin may remove anyone."""
    membership = memberships.need(ctx, id)
    if membership.user_id != viewer(ctx).id:
        _managed(ctx, membership.team_id)
    memberships.delete(ctx, membership)
    return done(ctx, entityId=id)


@mutation("users.update", "userUpdate", "NOT_FOUND", "FORBIDDEN")
def update_user(ctx: Context, id: str, input: Object) -> Object:
    """Change a profile: your own, as `me`, or as an admin anyone's."""
    user = need_user(ctx, id)
    forbid_unless(ctx, user.id == viewer(ctx).id or viewer(ctx).admin, "Only an admin can change another user.")
    return done(ctx, user=users.save(ctx, users.edited(ctx, user, input)))


@mutation("users.suspend", "userSuspend", "NOT_FOUND", "FORBIDDEN")
def suspend(ctx: Context, id: str) -> Object:
    """Suspend a user. Only an admin may."""
    return _set_active(ctx, id, active=False)


@mutation("users.unsuspend", "userUnsuspend", "NOT_FOUND", "FORBIDDEN")
def unsuspend(ctx: Context, id: str) -> Object:
    """Let a suspended user in again. Only an admin may."""
    return _set_active(ctx, id, active=True)


def _set_active(ctx: Context, id: str, *, active: bool) -> Object:
    user = need_user(ctx, id)
    forbid_unless(ctx, viewer(ctx).admin, "Only an admin can suspend a user, or undo that.")
    users.save(ctx, user, active=active)
    return done(ctx)
