"""The HTTP API has a module for each subject. A handler's docstring goes into the OpenAPI document."""

from . import (  # noqa: F401
    builds,
    commands,
    evidence,
    export,
    organization,
    people,
    run_list,
    runs,
    sessions,
    sharing,
    steps,
    system,
    uploads,
    world,
)
