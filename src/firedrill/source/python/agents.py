"""Turns the `agent` and `timeout` of a `@drill` into a target."""

import inspect
import os
import re
from collections.abc import Mapping
from datetime import timedelta
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec.inspect import type_info

from firedrill.bindings.kinds import BINDINGS
from firedrill.model.names import variant_names
from firedrill.model.places import Declared, Place, Registry, nearest, quoted
from firedrill.model.values import JsonObject
from firedrill.source.drill import Drill
from firedrill.source.python.loading import DrillFunction
from firedrill.source.python.values import as_written
from firedrill.source.reading.files import TargetFile
from firedrill.source.reading.shapes import convert
from firedrill.source.rules.targets import MAX_TIMEOUT_MS
from firedrill.source.target import CommandTarget, ModuleTarget, ordinary_program
from firedrill.tools.python.pinning import module_file

Steps = list[str | int]  # lead from the decorator's arguments to an agent

DEFAULT_TIMEOUT = timedelta(minutes=5)

_FROM_THE_AGENT = ("timeout_ms", "executable", "arguments", "input", "output", "inherit_environment")
# The other fields of a target are keywords of `@drill`, with no code here.
TARGET_KEYWORDS = [
    name for name in CommandTarget.__struct_fields__ if name not in (*_FROM_THE_AGENT, *Drill.__struct_fields__)
]
TARGET_KEYWORDS[TARGET_KEYWORDS.index("variables")] = "environment"

_MILLISECOND = timedelta(milliseconds=1)
_FORMS = 'a function, "module:function", a command as a list, or the id of a target'


class AgentTargets:
    """Adds the targets that Python drills describe to those of the project."""

    def __init__(self, root: Path, targets: Registry[TargetFile], *, needs_agent: bool) -> None:
        self._targets = targets
        self._needs_agent = needs_agent
        self._of_project = dict(targets.found)
        self._is_file = cache(lambda name: (root / name).is_file())
        self._text = cache(lambda name: (root / name).read_text("utf-8", errors="replace"))

    def by_variant(self, found: DrillFunction) -> dict[str, str | None]:
        """Return the id of the target of each named agent, or of the only one, whose name is empty."""
        arguments = found.declaration.arguments
        agent = arguments["agent"] if "agent" in arguments else self._only_target(found.at)
        if not isinstance(agent, Mapping):
            return {"": None if agent is None else self._target_id(found, agent, ["agent"], "")}
        if not agent:
            (found.at / "agent").error("a dict of agents must not be empty")
        named = enumerate(zip(variant_names(map(str, agent)), agent.values(), strict=True))
        return {name: self._target_id(found, each, ["agent", f"#{n}"], f"-{n + 1}") for n, (name, each) in named}

    def with_target_ids(self, found: DrillFunction, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return a drill's arguments with a target's id in place of each `agent` that an interaction has."""
        match arguments:
            case {"timeline": {"interactions": [*steps]}}:
                for n, step in enumerate(steps):
                    if isinstance(step, Mapping) and "agent" in step:
                        path: Steps = ["timeline", "interactions", n, "agent"]
                        steps[n] = {**step, "target_id": self._target_id(found, step["agent"], path, f"-i{n + 1}")}
                        del steps[n]["agent"]
                return {**arguments, "timeline": {**arguments["timeline"], "interactions": steps}}
        return arguments

    def _target_id(self, found: DrillFunction, agent: Any, path: Steps, ending: str) -> str | None:
        """Return the id of an agent's target, adding one unless it is the project's. After a mistake, return None."""
        fields = self._fields(found, agent, path, found.at / path[0])
        changes = _changes(found.declaration.arguments, found.at)
        if fields is None:
            return None
        if "id" in fields and not changes:
            return str(fields["id"])
        target_id = f"{found.name[: 86 if ending else 90].rstrip('_')}-agent{ending}"
        value = {"timeoutMs": DEFAULT_TIMEOUT // _MILLISECOND} | fields | changes | {"id": target_id}
        for name in changes:
            if fields["kind"] != "command" and name not in ModuleTarget.__struct_encode_fields__:
                (found.at / name).error("this applies only to an agent that is a command", key=True)
                return None
        file = convert({"schemaVersion": 1, "target": value}, TargetFile, found.at)
        if file is None:
            return None
        if target_id not in self._targets.found or self._targets.found[target_id].spec != file:
            self._targets.add(target_id, Declared(file, found.at), found.at)
        return target_id

    def _only_target(self, at: Place) -> str | list[str] | None:
        if len(self._of_project) == 1:
            return next(iter(self._of_project))
        if not self._needs_agent:
            return ["false"]  # never run: the caller puts its own program in its place
        if self._targets.is_whole:
            others = ""
            if self._of_project:
                others = f" The project's are: {', '.join(sorted(self._of_project))}."
            at.error("the drill needs an agent", f"Give agent= {_FORMS}.{others}")
        return None

    def _fields(self, found: DrillFunction, agent: Any, path: Steps, at: Place) -> JsonObject | None:
        if callable(agent):
            return _function_target(found, agent, path, at)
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
            if dotted := re.fullmatch(r"([\w.]+)\.(?!py$)(\w+)", agent):
                remedy = f'For a function, write "{dotted[1]}:{dotted[2]}".'
            if self._of_project:
                remedy = f"{nearest(agent, self._of_project)} {remedy}"
            at.error(f"there is no target {quoted(agent)}", remedy, code="FD1202")
        return None

    def _module_target(self, found: DrillFunction, agent: str, at: Place) -> JsonObject | None:
        """Look for the module beside the drill's file, in the folders above it, and in `src`."""
        module, _, function = agent.partition(":")
        stem = module.removesuffix(".py").replace(".", "/")
        for folder in (*PurePosixPath(found.file).parents, PurePosixPath("src")):
            if file := module_file(folder / stem, self._is_file):
                self._require_function(file, function, at)
                return {"kind": "module", "bindings": list(BINDINGS), "module": file, "export": function}
        remedy = "It is looked for beside this file, in the folders above it, and in src/."
        at.error(f"the project has no {stem}.py", remedy, code="FD1001")
        return None

    def _require_function(self, file: str, function: str, at: Place) -> None:
        """Report a name that the file never mentions. The file is not run, since it is the agent's code."""
        text = self._text(file)
        if not re.search(rf"\b{function}\b|import \*", text):
            at.unknown(file, "function", function, re.findall(r"(?m)^(?:async )?def (\w+)", text))


def _function_target(found: DrillFunction, agent: Any, path: Steps, at: Place) -> JsonObject | None:
    if not found.is_in_test_file:
        remedy = 'Write agent="module:function", so that a server can load this file without the agent\'s code.'
        at.error("a project's drill names its agent, and does not import it", remedy)
        return None
    if not _takes_one_argument(agent):
        remedy = "Wrap it: def agent(request), which passes on request.task.instruction and returns the reply."
        at.error("an agent is called with one argument, the request, and this function cannot be", remedy)
        return None
    return {"kind": "module", "bindings": list(BINDINGS), "module": found.file, "export": found.path_to(*path)}


def _takes_one_argument(function: Any) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(None)
    except TypeError:
        return False
    except ValueError:  # it is written in C, and has no signature
        pass
    return True


def _command_target(words: list[Any] | tuple[Any, ...], at: Place) -> JsonObject | None:
    if not (words and all(isinstance(word, str | os.PathLike) for word in words)):
        at.error("a command is a list of text", 'Write it as ["python", "agent.py", "{task}"].')
        return None
    return ordinary_program([os.fspath(word) for word in words])


def _changes(arguments: Mapping[str, Any], at: Place) -> JsonObject:
    """Return the fields of the target that the drill's own keywords set."""
    keywords = {name: value for name, value in arguments.items() if name in TARGET_KEYWORDS}
    changes: JsonObject = as_written(keywords, type_info(CommandTarget), at) if keywords else {}
    timeout = arguments.get("timeout")
    if isinstance(timeout, timedelta) and 1 <= timeout // _MILLISECOND <= MAX_TIMEOUT_MS:
        changes["timeoutMs"] = timeout // _MILLISECOND
    elif timeout is not None:
        remedy = "Write timeout=timedelta(seconds=30), with timedelta from datetime."
        (at / "timeout").error("timeout must be a timedelta, from a millisecond to an hour", remedy)
    return changes
