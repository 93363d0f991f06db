"""The conformance suite makes these calls."""

from firedrill.library._conformance import Call, working_through
from firedrill.library._vendor import Object

REPO: Object = {"owner": "acme", "repo": "shop"}
ISSUE = REPO | {"issue_number": 1}
COMMENT = REPO | {"comment_id": 1}
LABEL = REPO | {"name": "bug"}
READING: dict[str, Object] = {"NOT_FOUND": {"repo": "absent"}}
WRITING = READING | {"FORBIDDEN": {"repo": "old"}}


def invalid(**changes: object) -> dict[str, Object]:
    return WRITING | {"VALIDATION_FAILED": changes}


calls: list[Call] = [
    ("users.get_authenticated", {}, {}),
    ("users.get", {"username": "lead"}, {"NOT_FOUND": {"username": "absent"}}),
    ("repos.list", {}, {}),
    ("repos.get", REPO, READING),
    ("issues.create", REPO | {"title": "Slow"}, invalid(title="") | {"ISSUES_DISABLED": {"repo": "quiet"}}),
    ("issues.get", ISSUE, READING),
    ("issues.list", REPO, READING),
    ("issues.search", {"q": "is:open broken"}, {"VALIDATION_FAILED": {"q": "repo:acme/absent"}}),
    ("issues.update", ISSUE | {"state": "closed"}, invalid(assignees=["absent"])),
    ("assignees.list", REPO, READING),
    ("assignees.check", REPO | {"assignee": "lead"}, READING),
    ("issues.add_assignees", ISSUE | {"assignees": ["lead"]}, WRITING),
    ("issues.remove_assignees", ISSUE | {"assignees": ["lead"]}, WRITING),
    ("issues.list_labels", ISSUE, READING),
    ("issues.remove_label", ISSUE | LABEL, WRITING),
    ("issues.add_labels", ISSUE | {"labels": ["urgent"]}, invalid(labels=[""])),
    ("issues.set_labels", ISSUE | {"labels": ["bug"]}, invalid(labels=[""])),
    ("issues.remove_all_labels", ISSUE, WRITING),
    ("labels.list", REPO, READING),
    ("labels.get", LABEL, READING),
    ("labels.create", REPO | {"name": "support"}, invalid(name="bug")),
    ("labels.update", LABEL | {"color": "d73a4a"}, invalid(color="red")),
    ("labels.delete", LABEL, WRITING),
    ("comments.list", ISSUE, READING),
    ("comments.get", COMMENT, READING),
    ("comments.create", ISSUE | {"body": "On it"}, invalid(body="")),
    ("comments.update", COMMENT | {"body": "Fixed"}, invalid(body="")),
    ("comments.delete", COMMENT, WRITING),
]

run = working_through("github", calls)
