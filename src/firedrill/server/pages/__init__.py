"""The web pages show what the API's handlers return, and their forms run those same handlers."""

from . import commands, forms, runs, team  # noqa: F401
