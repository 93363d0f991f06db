"""The HTTP API has a module for each subject. A handler's docstring goes into the OpenAPI document."""

from . import builds, evidence, export, organization, people, runs, sessions, sharing, steps, system, uploads, world  # noqa: F401
