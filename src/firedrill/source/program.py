"""Putting any program in the place of a build's agents, as `firedrill run -- COMMAND` does."""

from contextlib import suppress
from pathlib import Path

import msgspec

from firedrill.model.errors import UsageError
from firedrill.source.build import Build, GivenProgram
from firedrill.source.target import CommandTarget, Target, ordinary_program


def with_program(build: Build, program: GivenProgram) -> Build:
    """Return a build in which the program is each drill's agent. It has a hash of its own."""
    if build.content.program == program:
        return build
    agents = {drill.target_id for drill in build.drills.values()}
    folder = _current_folder(build.root)
    targets = [_replaced(one, program, folder) if one.id in agents else one for one in build.content.targets]
    content = msgspec.structs.replace(build.content, targets=targets, program=program)
    return build.with_content(content, build.provenance)


def _replaced(target: Target, program: GivenProgram, folder: str) -> CommandTarget:
    """Keep whatever a command can have of a target, such as its timeout, its variables and its isolation."""
    fields = {name: value for name, value in target.to_dict().items() if name in CommandTarget.__struct_encode_fields__}
    fields |= ordinary_program(program.words) | {"workingDirectory": folder}
    if program.isolate:
        fields["isolate"] = True
    try:
        return msgspec.convert(fields, CommandTarget)
    except msgspec.ValidationError as error:
        raise UsageError(f"The command cannot be a target: {error}. Put it in a script, and name that.") from None


def _current_folder(root: Path) -> str:
    with suppress(ValueError, OSError):  # it is outside the project
        return Path.cwd().relative_to(root.resolve()).as_posix()
    return "."
