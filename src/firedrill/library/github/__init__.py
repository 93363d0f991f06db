"""This Tool imitates GitHub's REST API: repositories, issues, labels, comments and assignees."""

from typing import TYPE_CHECKING, Any

from firedrill.library._vendor import Binding, address, declare_faults
from firedrill.library.github import issues, labels, repos, search  # noqa: F401
from firedrill.library.github.api import tool

if TYPE_CHECKING:
    from github import Github

__all__ = ["client", "tool"]

declare_faults(
    tool,
    reads=[".get", ".list", ".check", ".list_labels", ".get_authenticated", ".search"],
    rate_limit="You have exceeded a secondary rate limit. Please wait a few minutes before you try again.",
    outage="No server is currently available to service your request. Sorry about that. Please try resubmitting.",
    lost_reply="We couldn't respond to your request in time. Sorry about that. Please try resubmitting your request.",
)


def client(binding: Binding | None = None, **options: Any) -> "Github":
    """Return PyGithub's client, pointed at a world, with no pause between requests. `options` are `Github`'s."""
    from github import Auth, Github

    url, token = address(binding)
    options = {"seconds_between_requests": None, "seconds_between_writes": None} | options
    return Github(auth=Auth.Token(token), base_url=url, **options)
