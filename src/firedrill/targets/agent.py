"""The one interface to an agent, whatever kind of target it is."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct, field

from firedrill.bindings.direct import DirectWorld
from firedrill.bindings.kinds import TOKEN_VARIABLES
from firedrill.edge.attempt import Edge
from firedrill.episode.scheduler import ScheduledAgent
from firedrill.model.attachments import FileAttachment, Stderr
from firedrill.model.run import Remark
from firedrill.model.signal import AbortSignal
from firedrill.model.values import Json
from firedrill.source.target import Invocation
from firedrill.targets.captures.attempt import Captures
from firedrill.targets.errors import TargetError
from firedrill.targets.left_running import RunningWork, wait_out
from firedrill.tools.process import StrayProcesses

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from firedrill.targets.event_loop import LoopCall


class TargetHost(Struct, frozen=True):
    """Holds what targets may use of the machine and the process that run them."""

    root: Path
    environment: Mapping[str, str]
    allow_remote_http: bool = False
    callers_loop: "AbstractEventLoop | None" = None
    strays: StrayProcesses = field(default_factory=StrayProcesses)

    def resolve(self, value: Any) -> Any:
        """Return a plain value as it is, and an awaitable's result. asyncio is imported only for the latter."""
        if not isinstance(value, Awaitable):
            return value
        from firedrill.targets.event_loop import LoopCall

        return LoopCall(value, self.callers_loop).result()

    def variable(self, name: str, mapped_to: str) -> str:
        """Return the value of a variable that the target reads as `mapped_to`."""
        if name not in self.environment:
            message = f"The target reads {mapped_to} from the variable {name}, which is not set. Export it first."
            raise TargetError("MISSING_ENVIRONMENT", message, hostName=name, targetName=mapped_to)
        return self.environment[name]

    def path(self, relative: str) -> Path:
        """Resolve a path that must exist inside the project."""
        try:
            path = (self.root / relative).resolve(strict=True)
        except FileNotFoundError:
            raise TargetError("PATH_NOT_FOUND", f"{relative} does not exist in the project.", path=relative) from None
        except (OSError, RuntimeError) as error:
            raise TargetError("PATH_UNAVAILABLE", f"Cannot reach {relative}: {error}", path=relative) from None
        if not path.is_relative_to(self.root.resolve()):
            raise TargetError("PATH_OUTSIDE_REPOSITORY", f"{relative} leads out of the project.", path=relative)
        return path


class Turn(Struct):
    """Holds one interaction, as an agent gets it."""

    invocation: Invocation
    drill_id: str
    target_id: str
    signal: AbortSignal  # fires at the deadline, on cancel, and when the call budget runs out
    world: DirectWorld | None  # with the `direct` binding
    captures: Captures
    edge: Edge | None = None  # a target that plays the user has none
    scheduled: ScheduledAgent | None = None  # if the interaction overlaps others
    attachments: list[Stderr | FileAttachment] = []  # kept however the turn ends
    loop_call: "LoopCall | None" = None  # once a Python agent has returned an awaitable
    has_replied: bool = False  # then it is no longer held to its deadline
    left_running: list[Remark] = []
    workspace: Path | None = None  # the attempt's copy, which is the agent's working directory
    store_folder: Path | None = None  # holds the workspace and the SQLite file
    store_variables: dict[str, str] = {}  # say where the workspace and the database are

    @property
    def tokens(self) -> set[str]:
        return {value for name, value in self.invocation.binding_environment.items() if name in TOKEN_VARIABLES}

    def inside_edge(self) -> AbstractContextManager[None]:
        """Make the Python code in a block, and the work and programs that it starts, the agent's."""
        return self.edge.around() if self.edge else nullcontext()

    def wait_out(self, find: Callable[[], list[RunningWork]]) -> None:
        """Give the work that `find` finds its grace, now that the agent has replied."""
        self.has_replied = True
        if self.edge:
            self.edge.note_reply()
        self.left_running = wait_out(find, self.signal)


class Agent(Protocol):
    """Runs a target's interactions, for the length of one attempt."""

    # Whether `act` returns soon after the signal fires. If not, it is abandoned at once.
    stoppable: bool

    def act(self, turn: Turn) -> Json:
        """Block until the agent is done. Returns its output, or `msgspec.UNSET` for none. Raises TargetError."""

    def close(self) -> None: ...
