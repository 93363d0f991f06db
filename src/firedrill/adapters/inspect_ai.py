"""Drills as a `Task` of Inspect AI: a sample for each drill, the operations as tools, and the verdict as the score."""

from typing import Any
from weakref import finalize

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.event import ModelEvent, SampleLimitEvent
from inspect_ai.log import transcript
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import CORRECT, INCORRECT, NOANSWER, Score, Scorer, Target, accuracy, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import Tool, ToolDef, ToolError, ToolParams, ToolSource
from inspect_ai.util import store

from firedrill.bindings.functions import Function
from firedrill.model.errors import FiredrillError, UsageError
from firedrill.model.threads import awaitable
from firedrill.model.values import encode
from firedrill.sdk.stepping.environment import Environment
from firedrill.sdk.stepping.episode import SteppedEpisode

_VALUES = {"passed": CORRECT, "failed": INCORRECT, "inconclusive": NOANSWER}

_episodes: dict[str, SteppedEpisode] = {}  # by sample. Inspect's own store would write one to the log
_SAMPLE_KEY = "firedrill:sample"


def drill_task(environment: Environment, *, save: bool = False, **options: Any) -> Task:
    """Return a task whose samples are the drills. An epoch is a seed, and `save` writes a report of each episode.

    The other keywords are those of `Task`, whose `setup` and `scorer` come after ours. A `solver` finds the tools in
    its state. An agent such as `react` does not look there, so give it `drill_tools()`.
    """

    @solver
    def firedrill_world() -> Solver:
        async def start(state: TaskState, generate: Generate) -> TaskState:
            episode = _episodes[state.uuid] = environment.reset(str(state.sample_id), seed=state.epoch)
            store().set(_SAMPLE_KEY, state.uuid)
            finalize(store(), _episodes.pop, state.uuid, None)  # a sample that ends in an error is never scored
            state.tools = [*state.tools, *map(_tool, episode.tools)]
            return state

        return start

    samples = [Sample(environment.reset(drill).task or "", id=drill) for drill in environment.drills]
    setup = [firedrill_world(), *_listed(options.pop("setup", None))]
    scorers = [verdict(save), *_listed(options.pop("scorer", None))]
    defaults = {"name": "firedrill", "solver": converse()}
    return Task(samples, setup=setup, scorer=scorers, **(defaults | options))


def drill_tools() -> ToolSource:
    """Return the tools of whichever sample is running, for an agent, as in `solver=react(tools=[drill_tools()])`."""
    return _SampleTools()


class _SampleTools:
    async def tools(self) -> list[Tool]:
        return list(map(_tool, _current_episode().tools))


@solver
def converse() -> Solver:
    """Have the model answer each turn of the drill, with as many tool calls as it likes."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        episode = _current_episode()
        while not (episode.done or state.completed):
            state = await generate(state)
            # A simulated user may wait for a model of its own.
            if line := await awaitable(episode.reply)(state.output.completion):
                state.messages.append(ChatMessageUser(content=line))
        return state

    return solve


@scorer(metrics=[accuracy(), stderr()])
def verdict(save: bool = False) -> Scorer:
    """Judge the world that the model left. An inconclusive episode counts as 0."""

    async def score(state: TaskState, target: Target) -> Score:
        episode = _current_episode()
        del _episodes[state.uuid]
        _require_tools_were_offered(episode)
        limits = [event for event in transcript().events if isinstance(event, SampleLimitEvent)]
        if episode.task and limits:
            episode.fail(limits[0].message)
        elif episode.task:
            await awaitable(episode.reply)(state.output.completion)
        result = episode.finish()
        metadata: dict[str, object] = {"verdict": result.verdict, "seed": episode.seed}
        if save:
            metadata["report"] = result.save().report.files.html
        return Score(value=_VALUES[result.verdict], explanation=result.feedback, metadata=metadata)

    return score


def _current_episode() -> SteppedEpisode:
    episode = _episodes.get(store().get(_SAMPLE_KEY, ""))
    if episode is None:
        raise UsageError("A drill's world lasts only while a sample of drill_task runs. A log cannot be scored again.")
    return episode


def _require_tools_were_offered(episode: SteppedEpisode) -> None:
    """Refuse to score a model that was never shown the world. An agent may put a prefix before a tool's name."""
    names = tuple(function.__name__ for function in episode.tools)
    requests = [event for event in transcript().events if isinstance(event, ModelEvent)]
    if names and requests and not any(tool.name.endswith(names) for request in requests for tool in request.tools):
        raise UsageError("The model was given none of the drill's tools. Pass tools=[drill_tools()] to the agent.")


def _listed(option: Any) -> list[Any]:
    if option is None:
        return []
    return list(option) if isinstance(option, list | tuple) else [option]


def _tool(function: Function) -> Tool:
    async def execute(**kwargs: Any) -> str:
        try:
            return encode(function(**kwargs)).decode()
        except (ConnectionError, FiredrillError) as error:
            raise ToolError(str(error)) from None

    schema = vars(function)["input_schema"]
    # Inspect refuses a parameter that has no description.
    properties = {name: {"description": name} | _as_object(each) for name, each in schema["properties"].items()}
    parameters = ToolParams(properties=properties, required=schema.get("required", []))
    return ToolDef(execute, function.__name__, function.__doc__, parameters).as_tool()


def _as_object(schema: Any) -> Any:
    """Return a schema as an object. JSON Schema also allows `true`."""
    return schema if isinstance(schema, dict) else {}
