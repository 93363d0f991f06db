"""The HTTP API has a module for each subject. A handler's docstring goes into the OpenAPI document."""

from functools import cache

from firedrill.model.values import encode
from firedrill.server.api import (
    builds,
    evidence,
    organization,
    people,
    runs,
    sessions,
    sharing,
    steps,
    system,
    tokens,
    uploads,
    world,
)
from firedrill.server.web.context import RequestContext
from firedrill.server.web.openapi import document


@system.route("GET", "/openapi.json", "anyone")
def get_openapi(ctx: RequestContext) -> bytes:
    """This document."""
    return _document()


@cache
def _document() -> bytes:
    return encode(document(ROUTES))


_MODULES = (world, steps, runs, evidence, sessions, builds, uploads, sharing, people, tokens, organization, system)

ROUTES = [route for module in _MODULES for route in module.route.all]
