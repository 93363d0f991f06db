"""A `command` target: the invocation or the task on stdin, the output on stdout."""

import errno
import re
from pathlib import Path

from firedrill.model.attachments import Stderr
from firedrill.model.text import shortened
from firedrill.model.values import Json, encode
from firedrill.source.target import CommandTarget, McpServers
from firedrill.targets.agent import TargetHost, Turn
from firedrill.targets.errors import TargetError
from firedrill.targets.messages import MAX_MESSAGE_BYTES, input_of, output_of
from firedrill.targets.process import Launch, ProcessResult, run_process
from firedrill.tools.process import ScratchFolder

_INHERITED = ("PATH", "PATHEXT", "SystemRoot", "ComSpec")
_PLACEHOLDER = re.compile(r"\{(task|mcp_config)\}")
_STRAY_MARK = "FIREDRILL_COMMAND"


class CommandAgent:
    """Starts a process for each interaction."""

    stoppable = True

    def __init__(self, target: CommandTarget, host: TargetHost) -> None:
        self._target = target
        self._host = host
        self._scratch: ScratchFolder | None = None

    def act(self, turn: Turn) -> Json:
        target = self._target
        host = self._host
        launch = self._launch(turn)
        for token in turn.tokens:
            host.strays.mark(token)
        try:
            ending = self._run(launch, turn)
        except (OSError, ValueError) as error:
            raise self._not_started(error) from None
        if ending.stderr.total:
            stderr = ending.stderr
            turn.attachments.append(Stderr(stderr.text(), stderr.total, stderr.kept, stderr.kept < stderr.total))
            turn.captures.note_stderr(turn.invocation.interaction_id, stderr.text())
        if ending.status and len(ending.stdout) <= MAX_MESSAGE_BYTES:
            raise self._failed(ending)
        remedy = "Send logs to stderr, or give the target `output: text`."
        return output_of(ending.stdout, "stdout", remedy, as_text=target.output == "text")

    def close(self) -> None:
        if self._scratch:
            self._scratch.close()

    def _run(self, launch: Launch, turn: Turn) -> ProcessResult:
        if not self._target.isolate:
            return run_process(launch, turn)
        from firedrill.targets.isolation.sandbox import run_isolated

        named = [Path(word) for word in self._target.arguments if word.startswith("/")]
        return run_isolated(launch, turn, self._scratch_folder(), [self._host.root, *named])

    def _scratch_folder(self) -> Path:
        self._scratch = self._scratch or ScratchFolder()
        return self._scratch.path

    def _launch(self, turn: Turn) -> Launch:
        target = self._target
        folder = self._host.path(target.working_directory)
        environment = self._environment(turn, turn.workspace or folder)
        program = target.executable
        words = target.arguments
        if turn.workspace:
            from firedrill.stores.commands import anchored, module_path

            program, *words = anchored([program, *words], folder, turn.workspace)
            environment |= module_path(words, folder, environment)
            folder = turn.workspace
        values: dict[str, str] = {}
        if target.input == "text":
            values["task"] = turn.invocation.instruction
            stdin = turn.invocation.instruction.encode()
        else:
            stdin = input_of(turn.invocation)
        if target.mcp_config and turn.tokens:  # a target that plays the user has no world
            values["mcp_config"] = str(self._write_mcp_config(target.mcp_config, turn))
            environment["FIREDRILL_MCP_CONFIG"] = values["mcp_config"]
        if turn.edge:
            environment = turn.edge.environment(environment, program)
        arguments = [_PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), word) for word in words]
        return Launch([program, *arguments], folder, environment, stdin + b"\n")

    def _write_mcp_config(self, wanted: McpServers, turn: Turn) -> Path:
        from firedrill.targets.mcp_config import mcp_config

        path = self._scratch_folder() / "mcp.json"
        path.write_bytes(encode(mcp_config(wanted, self._host, turn)))
        return path

    def _environment(self, turn: Turn, folder: Path) -> dict[str, str]:
        target = self._target
        host = self._host
        environment: dict[str, str] = {}
        if target.inherit_environment:
            environment |= {name: value for name, value in host.environment.items() if _is_inheritable(name)}
            environment["PWD"] = str(folder)
        environment |= {name: host.variable(source, name) for name, source in target.environment_from_host.items()}
        environment |= {name: host.environment[name] for name in _INHERITED if name in host.environment}
        environment |= target.variables
        return environment | turn.invocation.binding_environment

    def _not_started(self, error: OSError | ValueError) -> TargetError:
        executable = self._target.executable
        code = {}
        if isinstance(error, OSError) and error.errno:
            code = {"filesystemCode": errno.errorcode[error.errno]}
        if isinstance(error, ValueError) or error.errno == errno.E2BIG:
            remedy = "A task that is long, or holds a NUL, cannot be an argument: have the program read stdin."
        elif " " in executable:
            remedy = "Give each of its words separately: in a target, under `arguments`."
        else:
            remedy = "Check `executable` and PATH."
        message = f"Cannot start {executable}: {getattr(error, 'strerror', error)}. {remedy}"
        return TargetError("COMMAND_START_FAILED", message, executable=executable, **code)

    def _failed(self, ending: ProcessResult) -> TargetError:
        executable = self._target.executable
        stderr = ending.stderr
        message = f"{executable} exited with code {ending.status}"
        if ending.status < 0:
            message = f"{executable} was killed by signal {-ending.status}"
        last_line = shortened(stderr.text().strip().rpartition("\n")[2], 500)
        return TargetError(
            "COMMAND_FAILED",
            f"{message}: {last_line}" if last_line else f"{message}.",
            executable=executable,
            stderrAvailable=stderr.total > 0,
            stderrBytes=stderr.total,
            stderrTruncated=stderr.kept < stderr.total,
        )


def _is_inheritable(name: str) -> bool:
    """Say whether a variable is the user's. Ours hold the team server's token, or the way to another world."""
    return name == _STRAY_MARK or not name.startswith("FIREDRILL_")
