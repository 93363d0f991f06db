"""These are the rows of a Linear workspace. Classes and stored fields have the names that its schema gives them."""

from datetime import UTC, date, datetime
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from firedrill import Untrusted
from firedrill.library._vendor import Instant

Text: TypeAlias = Annotated[str | None, Untrusted]
StateType: TypeAlias = Literal["triage", "backlog", "unstarted", "started", "completed", "canceled", "duplicate"]

PRIORITIES = "No priority", "Urgent", "High", "Medium", "Low"
GREY = "#bec2c8"

_NEW_YEAR = datetime(2026, 1, 1, tzinfo=UTC)


class Row(Struct, kw_only=True, rename="camel"):
    id: str
    created_at: Instant = _NEW_YEAR
    updated_at: Instant = _NEW_YEAR
    archived_at: Instant | None = None


class Organization(Row, kw_only=True):
    name: str
    url_key: str
    logo_url: str | None = None


class User(Row, kw_only=True):
    name: Annotated[str, Untrusted]
    email: str
    display_name: Text = None  # by default, what is before the @ of the address
    description: Text = None
    title: Text = None
    active: bool = True
    admin: bool = False
    owner: bool = False
    guest: bool = False
    app: bool = False
    avatar_url: str | None = None
    timezone: str | None = None
    status_emoji: str | None = None
    status_label: Text = None
    last_seen: Instant | None = None


class Team(Row, kw_only=True):
    key: str
    name: str
    description: Text = None
    color: str | None = None
    icon: str | None = None
    private: bool = False
    timezone: str = "America/Los_Angeles"
    cycles_enabled: bool = False
    triage_enabled: bool = False
    issue_estimation_type: str = "notUsed"
    issue_estimation_allow_zero: bool = False
    issue_estimation_extended: bool = False
    default_issue_estimate: float = 1
    default_issue_state_id: str | None = None
    require_priority_to_leave_triage: bool = False
    auto_archive_period: float = 6  # in months
    cycle_duration: float = 2  # in weeks
    cycle_cooldown_time: float = 0
    cycle_start_day: float = 1
    upcoming_cycle_count: float = 2

    @property
    def visibility(self) -> str:
        return "private" if self.private else "public"


class TeamMembership(Row, kw_only=True):
    team_id: str
    user_id: str
    owner: bool = False
    sort_order: float = 0


class WorkflowState(Row, kw_only=True):
    team_id: str
    name: str
    type: StateType
    position: float = 0
    color: str = GREY
    description: Text = None


class IssueLabel(Row, kw_only=True):
    name: Annotated[str, Untrusted]
    team_id: str | None = None  # none for a label of the whole workspace
    color: str = GREY
    description: Text = None
    is_group: bool = False
    parent_id: str | None = None
    creator_id: str | None = None
    retired_at: Instant | None = None


class Project(Row, kw_only=True):
    name: str
    description: Annotated[str, Untrusted] = ""
    team_ids: list[str] = []
    lead_id: str | None = None
    state: Literal["backlog", "planned", "started", "paused", "completed", "canceled"] = "backlog"
    start_date: date | None = None
    target_date: date | None = None


class Issue(Row, kw_only=True):
    identifier: Annotated[str, Meta(pattern=r"^[A-Z0-9]+-[0-9]+$")]
    title: Annotated[str, Untrusted]
    team_id: str
    state_id: str
    description: Text = None
    priority: Annotated[int, Meta(ge=0, le=4)] = 0
    estimate: float | None = None
    due_date: date | None = None
    assignee_id: str | None = None
    creator_id: str | None = None
    parent_id: str | None = None
    project_id: str | None = None
    label_ids: list[str] = []
    subscriber_ids: list[str] = []
    previous_identifiers: list[str] = []
    sort_order: float = 0
    sub_issue_sort_order: float | None = None
    started_at: Instant | None = None
    completed_at: Instant | None = None
    canceled_at: Instant | None = None
    trashed: bool | None = None

    @property
    def number(self) -> int:
        return int(self.identifier.rpartition("-")[2])

    @property
    def priority_label(self) -> str:
        return PRIORITIES[self.priority]


class Comment(Row, kw_only=True):
    issue_id: str
    body: Annotated[str, Untrusted]
    user_id: str | None = None
    parent_id: str | None = None
    quoted_text: Text = None
    edited_at: Instant | None = None
    resolved_at: Instant | None = None
    resolving_user_id: str | None = None
    resolving_comment_id: str | None = None


class IssueRelation(Row, kw_only=True):
    """Says that the issue blocks, is a duplicate of, or is related or similar to the related one."""

    issue_id: str
    related_issue_id: str
    type: Literal["blocks", "duplicate", "related", "similar"]
