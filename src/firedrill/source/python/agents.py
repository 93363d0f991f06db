"""Turns the `agent` and `timeout` of a `@drill` into a target."""

import os
import re
from datetime import timedelta
from pathlib import Path, PurePosixPath
from typing import Any

from firedrill.bindings.kinds import BINDINGS, LISTENING
from firedrill.model.places import Declared, Place, Registry, nearest, quoted
from firedrill.model.values import JsonObject
from firedrill.source.python.loading import DrillFunction
from firedrill.source.reading.files import TargetFile
from firedrill.source.reading.shapes import convert
from firedrill.source.rules.targets import MAX_TIMEOUT_MS
from firedrill.tools.python.pinning import module_file

DEFAULT_TIMEOUT = timedelta(minutes=5)

_MILLISECOND = timedelta(milliseconds=1)
_FORMS = 'a function, "module:function", a command as a list, or the id of a target'


class AgentTargets:
    """Adds the targets that Python drills describe to those of the project."""

    def __init__(self, root: Path, targets: Registry[TargetFile]) -> None:
        self._root = root
        self._targets = targets
        self._of_project = dict(targets.found)

    def target_id(self, found: DrillFunction, agent: Any, timeout: Any) -> str | None:
        """Return the id of the drill's target. After a mistake, return None."""
        at = found.at / "agent"
        timeout_ms = _milliseconds(timeout, found.at / "timeout")
        if agent is None:
            agent = self._only_target(found.at)
        fields = None if agent is None else self._fields(found, agent, at)
        if fields is None or timeout_ms is None:
            return None
        if "id" in fields and timeout is None:
            return str(fields["id"])
        target_id = f"{found.name[:90].rstrip('_')}-agent"
        value = {"schemaVersion": 1, "target": fields | {"id": target_id, "timeoutMs": timeout_ms}}
        file = convert(value, TargetFile, at)
        if file is None:
            return None
        if target_id not in self._targets.found or self._targets.found[target_id].spec != file:
            self._targets.add(target_id, Declared(file, at), at)
        return target_id

    def _only_target(self, at: Place) -> str | None:
        if len(self._of_project) == 1:
            return next(iter(self._of_project))
        if self._targets.is_whole:
            others = f" The project's are: {', '.join(sorted(self._of_project))}." if self._of_project else ""
            at.error("the drill needs an agent", f"Give agent= {_FORMS}.{others}")
        return None

    def _fields(self, found: DrillFunction, agent: Any, at: Place) -> JsonObject | None:
        if callable(agent):
            return _function_target(found, at)
        if isinstance(agent, list | tuple):
            return _command_target(agent, at)
        if not isinstance(agent, str):
            remedy = "Wrap it: def agent(request), which runs it on request.task.instruction and returns its reply."
            at.error(f"agent must be {_FORMS}, not a {type(agent).__name__}", remedy)
            return None
        if re.fullmatch(r"[\w./-]+:\w+", agent):
            return self._module_target(found, agent, at)
        if agent in self._of_project:
            return self._of_project[agent].spec.target.to_dict()
        if self._targets.is_whole:
            remedy = f'Name a function as "module:function", or give a command as a list: {agent.split()!r}.'
            if self._of_project:
                remedy = f"{nearest(agent, self._of_project)} {remedy}"
            at.error(f"there is no target {quoted(agent)}", remedy, code="FD1202")
        return None

    def _module_target(self, found: DrillFunction, agent: str, at: Place) -> JsonObject | None:
        """Look for the module beside the drill's file, in the folders above it, and in `src`."""
        module, _, function = agent.partition(":")
        stem = module.removesuffix(".py").replace(".", "/")
        for folder in (*PurePosixPath(found.file).parents, PurePosixPath("src")):
            if file := module_file(folder / stem, lambda name: (self._root / name).is_file()):
                return {"kind": "module", "bindings": list(BINDINGS), "module": file, "export": function}
        remedy = "It is looked for beside this file, in the folders above it, and in src/."
        at.error(f"the project has no {stem}.py", remedy, code="FD1001")
        return None


def _function_target(found: DrillFunction, at: Place) -> JsonObject | None:
    if not found.is_in_test_file:
        remedy = 'Write agent="module:function", so that a server can load this file without the agent\'s code.'
        at.error("a project's drill names its agent, and does not import it", remedy)
        return None
    return {"kind": "module", "bindings": list(BINDINGS), "module": found.file, "export": found.path_to("agent")}


def _command_target(words: list[Any] | tuple[Any, ...], at: Place) -> JsonObject | None:
    if not (words and all(isinstance(word, str | os.PathLike) for word in words)):
        at.error("a command is a list of text", 'Write it as ["python", "agent.py", "{task}"].')
        return None
    executable, *arguments = map(os.fspath, words)
    ordinary = {"input": "text", "output": "text", "inheritEnvironment": True}
    return {"kind": "command", "bindings": list(LISTENING), "executable": executable, "arguments": arguments} | ordinary


def _milliseconds(timeout: Any, at: Place) -> int | None:
    if timeout is None:
        return DEFAULT_TIMEOUT // _MILLISECOND
    if not isinstance(timeout, timedelta):
        at.error("timeout must be a timedelta", "Write timeout=timedelta(seconds=30), with timedelta from datetime.")
        return None
    if not 1 <= timeout // _MILLISECOND <= MAX_TIMEOUT_MS:
        at.error("timeout must be from a millisecond to an hour")
        return None
    return timeout // _MILLISECOND
