"""One attempt, as a state machine without I/O: `next` step, `complete` it, and so on until `seal`."""

import time
from collections.abc import Callable, Collection
from typing import NamedTuple, get_args

from firedrill.checks.check import Scene
from firedrill.checks.judge import Judge
from firedrill.episode.leftovers import leftovers
from firedrill.episode.script import Prompt, Script, Step
from firedrill.episode.transcript import Transcript
from firedrill.model import run as r
from firedrill.model.errors import NOT_IMPLEMENTED, FiredrillError, Problem
from firedrill.model.evidence import Entry, trajectory_hash
from firedrill.model.record import Record
from firedrill.model.scenario import Start
from firedrill.model.secrets import Secrets
from firedrill.model.text import timestamp
from firedrill.model.values import digest, value_hash
from firedrill.source.build import Build
from firedrill.source.drill import Drill
from firedrill.world.clock import EVENT_BUDGET_EXCEEDED
from firedrill.world.state import ChangedRow
from firedrill.world.world import World


class Job(Record):
    """With its build, this is all that an attempt needs, so it can be sent to another machine."""

    identity: r.Identity
    reproduce: str
    # Stand-ins for the build's own, when an analysis tries a variation.
    drill: Drill | None = None
    start: Start | None = None


class Sealed(NamedTuple):
    """An attempt that has ended, without its known secrets."""

    run: r.Run
    entries: list[Entry]
    evidence: bytes  # `entries` as JSON Lines
    rows: list[ChangedRow]  # those that differ from the baseline


class Attempt:
    """`receivers` names the callback receivers that were given. Each method takes the world's lock itself."""

    def __init__(self, build: Build, job: Job, secrets: Secrets, receivers: Collection[str] = ()) -> None:
        self.job = job
        self.drill = drill = job.drill or build.drills[job.identity.drill_id]
        self.transcript = Transcript(secrets)
        self._secrets = secrets
        self._setup = build.setup
        self._receivers = frozenset(receivers)
        self._started_at, self._elapsed_ms = timestamp(), _stopwatch()
        start, timeline = job.start or build.start(drill_id=drill.id), drill.full_timeline()
        baseline = build.baseline(start)
        self._judge = Judge(Scene(baseline, start.virtual_time_us), timeline.invariants, drill.assertions)
        self.world = World(
            job.identity.world_instance_id,
            build.tools,
            start,
            baseline,
            seed=int(job.identity.seed),
            max_tool_calls=timeline.max_tool_calls,
            wall_ms=self._elapsed_ms,
            listeners=[self._judge.see, self.transcript.add],
        )
        listens = build.targets[drill.target_id].bindings != ["direct"]
        self.script = Script(drill, self.world, self._judge, "route_verified" if listens else "issued")
        self._steps = self.script.play()
        self.waiting: Prompt | None = None
        self._answer: r.TargetResult | None = None
        self._contacts_before = 0
        self._finished = False
        self._ending: Problem | str | None = None  # the runner's failure, or the reason for a cancel

    def next(self) -> Step | None:
        """Play on until something is needed from outside. None: only `seal` is left."""
        if self._ending or self._finished:
            return None
        if self.waiting:
            return self.waiting
        with self.world.lock:
            try:
                step = self._steps.send(self._answer)
            except StopIteration:
                self._finished = True
                return None
            except FiredrillError as error:
                self.fail(error.as_problem())
                return None
            self._answer = None
            if isinstance(step, Prompt):
                self.waiting, self._contacts_before = step, self._judge.contacts
                self.world.interaction_id = step.interaction_id
        return step

    def complete(self, result: r.TargetResult) -> None:
        """Answer the waiting Prompt. The budget overrules whatever the target says of itself."""
        with self.world.lock:
            prompt, self.waiting, self.world.interaction_id = self.waiting, None, None
            assert prompt, "no interaction is open"
            if result.status == "cancelled":
                self.cancel(result.error.message if result.error else "The run was cancelled.")
            elif prompt.speaker == "agent" and (spent := self.script.budget_error()):
                spent.evidence = {"runId": self.job.identity.run_id}
                result = r.TargetResult("failed", error=spent, attachments=result.attachments)
            if prompt.speaker == "agent":
                self.script.note(prompt, result, reached_world=self._judge.contacts > self._contacts_before)
            self._answer = result

    def fail(self, error: Problem) -> None:
        """End it as `runner_failed`: something other than the agent broke."""
        self._ending = self._ending or error

    def cancel(self, reason: str) -> None:
        self._ending = self._ending or reason

    def seal(self) -> Sealed:
        """Judge and close. An attempt that did not play to its end has no verdict."""
        with self.world.lock:
            self.world.close()
            run = self._secrets.mask(self.snapshot())
            changes = self._secrets.mask(self.world.state.changes())
        entries, evidence = self.transcript.entries, bytes(self.transcript.lines)
        if run.status == "sealed":
            run.state_hash = value_hash([run.baseline_hash, changes])
            run.evidence_hash = digest(evidence)
            run.trajectory_hash = trajectory_hash(run.interactions, entries)
        return Sealed(run, entries, evidence, changes)

    def snapshot(self) -> r.Run:
        """The run as it stands, unmasked. Until the script has ended it reads as interrupted, never as passing."""
        world, script = self.world, self.script
        ending = self._ending or (
            None if self._finished else "Interrupted: the runner stopped before the attempt ended."
        )
        error = ending if isinstance(ending, Problem) else None
        verdict, doubts = (None, []) if ending else self._verdict()
        strengths = get_args(r.BindingEvidence)
        return r.Run(
            identity=self.job.identity,
            title=self.drill.title,
            status="runner_failed" if error else "cancelled" if ending else "sealed",
            verdict=verdict,
            doubts=doubts,
            error=error,
            reason=ending if isinstance(ending, str) else None,
            started_at=self._started_at,
            duration_ms=self._elapsed_ms(),
            started_at_virtual_us=world.start.virtual_time_us,
            finished_at_virtual_us=world.now_us,
            binding_evidence=max(
                (i.binding_evidence for i in script.interactions), key=strengths.index, default="not_checked"
            ),
            interactions=list(script.interactions),
            checkpoints=list(script.checkpoints),
            assertion_results=[] if ending else script.checkpoints[-1].assertion_results,
            budget_usage=r.BudgetUsage(
                r.CallBudget(world.max_tool_calls, world.calls, max(0, world.calls - world.max_tool_calls)),
                r.EventBudget(
                    script.timeline.max_events, world.fired_events, bool(error and error.code == EVENT_BUDGET_EXCEEDED)
                ),
            ),
            leftovers=[] if ending else leftovers(world, self._receivers),
            evidence_range=r.EvidenceRange(1, len(self.transcript.entries)),
            baseline_hash=world.baseline.hash,
            setup=self._setup,
            reproduce=self.job.reproduce,
        )

    def _verdict(self) -> tuple[r.Verdict, list[r.Remark]]:
        script = self.script
        doubts = self._judge.doubts(allow_idle=self.drill.allow_idle)
        if any(doubt.code == NOT_IMPLEMENTED for doubt in doubts):  # then even a failure may not be the agent's doing
            return "inconclusive", doubts
        checked = r.worst(checkpoint.verdict for checkpoint in script.checkpoints)
        if checked == "failed" or any(step.target_result.status != "completed" for step in script.interactions):
            return "failed", []
        return "inconclusive" if doubts else checked, doubts


def _stopwatch() -> Callable[[], float]:
    """Not a method: with no cycle through the world, a finished attempt is freed at once."""
    started = time.monotonic()
    return lambda: int((time.monotonic() - started) * 10_000) / 10
