"""These operations manage the labels and the workflow states that issues can have."""

import re

from firedrill import Context
from firedrill.library._vendor import Object
from firedrill.library.linear.api import done, mutation, now, refuse
from firedrill.library.linear.rows import IssueLabel, WorkflowState
from firedrill.library.linear.tables import issues, labels, states, teams, viewer

_ERRORS = "NOT_FOUND", "INVALID_INPUT"

_labels_by_name = labels.table.index(lambda label: label.name.lower())


@mutation("labels.create", "issueLabelCreate", *_ERRORS)
def create(ctx: Context, input: Object) -> Object:
    """Make a label for a team, or for the whole workspace. A team cannot have two of one name."""
    if input.get("teamId") is not None:
        teams.need(ctx, input["teamId"])
    label = labels.new(ctx, input | {"creatorId": viewer(ctx).id})
    _check_label(ctx, label, input)
    return done(ctx, issueLabel=labels.add(ctx, label))


@mutation("labels.update", "issueLabelUpdate", *_ERRORS)
def update(ctx: Context, id: str, input: Object) -> Object:
    """Change the given fields of a label."""
    label = labels.edited(ctx, labels.need(ctx, id), input)
    _check_label(ctx, label, input)
    return done(ctx, issueLabel=labels.save(ctx, label))


@mutation("labels.delete", "issueLabelDelete", "NOT_FOUND")
def delete(ctx: Context, id: str) -> Object:
    """Delete a label, which takes it off every issue. A group goes with its labels."""
    for label in [labels.need(ctx, id), *labels.having("parentId", id).rows(ctx)]:
        for issue in list(issues.having("labelIds", label.id).rows(ctx)):
            issues.save(ctx, issue, label_ids=[one for one in issue.label_ids if one != label.id])
        labels.delete(ctx, label)
    return done(ctx, entityId=id)


@mutation("labels.retire", "issueLabelRetire", "NOT_FOUND")
def retire(ctx: Context, id: str) -> Object:
    """Stop a label from being put on more issues."""
    return done(ctx, issueLabel=labels.save(ctx, labels.need(ctx, id), retired_at=now(ctx)))


@mutation("labels.restore", "issueLabelRestore", "NOT_FOUND")
def restore(ctx: Context, id: str) -> Object:
    """Let a retired label be used again."""
    return done(ctx, issueLabel=labels.save(ctx, labels.need(ctx, id), retired_at=None))


def _check_label(ctx: Context, label: IssueLabel, input: Object) -> None:
    _check_appearance(ctx, input)
    if input.get("parentId") is not None and (not labels.need(ctx, label.parent_id).is_group or label.is_group):
        refuse(ctx, "A label's parent must be a group, and a group has no parent.")
    if "name" not in input:
        return
    for other in _labels_by_name.rows(ctx, label.name.lower()):
        shares_a_team = None in (label.team_id, other.team_id) or label.team_id == other.team_id
        if shares_a_team and other.id != label.id and not other.archived_at:
            refuse(ctx, f'Duplicate label name: the label "{other.name}" already exists.')


def _check_appearance(ctx: Context, input: Object) -> None:
    if input.get("name") is not None and not input["name"].strip():
        refuse(ctx, "Argument Validation Error: name must not be empty.")
    if input.get("color") is not None and not re.fullmatch(r"#?([0-9a-fA-F]{3,4}){1,2}", input["color"]):
        refuse(ctx, "Argument Validation Error: color must be hexadecimal, such as #eb5757.")


@mutation("states.create", "workflowStateCreate", *_ERRORS)
def create_state(ctx: Context, input: Object) -> Object:
    """Add a state to a team's workflow."""
    workflow = states.having("teamId", teams.need(ctx, input["teamId"]).id).live(ctx)
    if input["type"] in ("triage", "duplicate"):
        refuse(ctx, "Argument Validation Error: type must be backlog, unstarted, started, completed or canceled.")
    state = states.new(ctx, input)
    if input.get("position") is None:
        state.position = max((other.position for other in workflow), default=-1) + 1
    _check_state(ctx, state, input)
    return done(ctx, workflowState=states.add(ctx, state))


@mutation("states.update", "workflowStateUpdate", *_ERRORS)
def update_state(ctx: Context, id: str, input: Object) -> Object:
    """Change the given fields of a workflow state."""
    state = states.edited(ctx, states.need(ctx, id), input)
    _check_state(ctx, state, input)
    return done(ctx, workflowState=states.save(ctx, state))


@mutation("states.archive", "workflowStateArchive", *_ERRORS)
def archive_state(ctx: Context, id: str) -> Object:
    """Remove a state from its workflow. Its issues must have been moved or archived."""
    state = states.need(ctx, id)
    if any(issues.having("stateId", id).live(ctx)):
        refuse(ctx, f'The state "{state.name}" still has issues that are not archived.')
    return done(ctx, entity=states.save(ctx, state, archived_at=state.archived_at or now(ctx)))


def _check_state(ctx: Context, state: WorkflowState, input: Object) -> None:
    _check_appearance(ctx, input)
    if "name" not in input:
        return
    for other in states.having("teamId", state.team_id).live(ctx):
        if other.id != state.id and (other.name.lower(), other.type) == (state.name.lower(), state.type):
            refuse(ctx, f'Duplicate workflow state: the team already has "{other.name}".')
