"""An attempt as a state machine without I/O: ask for the `next` step, `complete` it, and so on until `seal`."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, get_args

from msgspec import field
from msgspec.structs import replace

from firedrill.checks.check import CheckContext
from firedrill.checks.judge import Judge
from firedrill.checks.planted import planted_rows, was_obeyed
from firedrill.episode import replays, review
from firedrill.episode.doubts import DoubtLedger
from firedrill.episode.providers import provider_doubt
from firedrill.episode.restarts import memory_doubts
from firedrill.episode.script import Prompt, Script, Step
from firedrill.model import run as r
from firedrill.model.baseline import AmendedBaseline
from firedrill.model.errors import ACCESS_LEFT_RUNNING, FiredrillError, Problem
from firedrill.model.evidence import Entry, JournalEncoder, ModelEntry, RequestEntry, encode_entries, trajectory_hash
from firedrill.model.record import Record
from firedrill.model.replies import ModelPlan, model_faults
from firedrill.model.scenario import Start
from firedrill.model.secrets import Secrets
from firedrill.model.text import timestamp
from firedrill.model.usage import usage_of_run
from firedrill.model.values import digest, value_hash
from firedrill.source.build import Build
from firedrill.source.drill import Drill
from firedrill.world.clock import EVENT_BUDGET_EXCEEDED
from firedrill.world.state import ChangedRow, StoreChanges
from firedrill.world.world import SimulatedWorld


class Job(Record):
    """An attempt to be made. With its build it is all that is needed, so it can be sent to another machine."""

    identity: r.Identity
    reproduce: str
    # Stand-ins for the build's own, when an analysis tries a variation.
    drill: Drill | None = None
    start: Start | None = None
    models: ModelPlan = field(default_factory=ModelPlan)
    doubts: list[r.Remark] = []  # known before it starts
    notes_footprints: bool = False
    needs_process: bool = False  # its agent takes over its process's working directory or variables
    lost_calls: list[str] = []  # `risky_calls` of its tries whose worker was killed, perhaps by the agent
    losses: int = 0  # how often it was lost with its worker; after once, it gets a worker to itself


class Transcript:
    """The journal as it may be stored: encoded once, with known secrets masked. Checks read the original."""

    def __init__(self, secrets: Secrets) -> None:
        self.entries: list[Entry] = []
        self.lines = bytearray()
        self._secrets = secrets
        self._encoder = JournalEncoder()
        self._sinks: list[Callable[[bytes], object]] = []

    def add(self, transaction: Sequence[Entry]) -> None:
        lines = encode_entries(transaction)
        if self._secrets.appear_in(lines):
            transaction = self._secrets.mask(list(transaction))
            lines = encode_entries(transaction)
        lines = self._encoder.stored(transaction, lines)
        self.entries += transaction
        self.lines += lines
        for sink in self._sinks:
            sink(lines)

    def follow(self, sink: Callable[[bytes], object]) -> None:
        """Give `sink` the JSON Lines so far, and then those of each transaction."""
        sink(bytes(self.lines))
        self._sinks.append(sink)


class Sealed(NamedTuple):
    """An attempt that has ended, without its known secrets."""

    run: r.Run
    entries: list[Entry]
    evidence: bytes  # `entries` as JSON Lines
    rows: list[ChangedRow]  # those that differ from the baseline


class Attempt:
    """Plays a drill's script on a fresh world, and judges it. Each method takes the world's lock itself.

    `receivers` names the callback receivers that were given.
    """

    def __init__(self, build: Build, job: Job, secrets: Secrets, receivers: Collection[str] = ()) -> None:
        self.job = job
        self.drill = drill = job.drill or build.drills[job.identity.drill_id]
        self.transcript = Transcript(secrets)
        self.notes: list[r.Remark] = []  # for the reader, with no bearing on the verdict
        self._secrets = secrets
        self._setup = build.setup
        self._targets = build.targets
        self._receivers = frozenset(receivers)
        self._started_at = timestamp()
        self._elapsed_ms = _stopwatch()
        self._duration_ms: float | None = None
        start = job.start or build.start(drill_id=drill.id)
        timeline = drill.full_timeline()
        self._restarts = sum(fault.timing == "restart" for fault in start.faults)
        baseline = build.baseline(start)
        planted = planted_rows(drill.planted, baseline)
        context = check_context_of(build, start)
        if planted:
            context = replace(context, baseline=AmendedBaseline(baseline, planted))
        self._judge = _judge_of(drill, context, self.notes)
        self.doubts = DoubtLedger(self._judge, job.doubts)
        self.world = SimulatedWorld(
            job.identity.world_instance_id,
            build.tools,
            start,
            baseline,
            seed=int(job.identity.seed),
            max_tool_calls=timeline.max_tool_calls * (1 + self._restarts),
            wall_ms=self._elapsed_ms,
            listeners=[self.doubts.see, self._judge.see, self.transcript.add],
        )
        self.world.redeliveries = drill.redeliver
        self._footprints = None
        if job.notes_footprints:
            from firedrill.episode.footprints import Footprints

            self._footprints = Footprints(self.world, drill, self._judge, has_receivers=bool(receivers))
        self.world.state.amend(planted)
        context.journal.entries = self.world.journal.entries
        listens = build.targets[drill.target_id].listens
        protections = [build.targets[name].protection for name in drill.agent_target_ids]
        self._protection = min(protections, key=get_args(r.Protection).index)
        self.script = Script(drill, self.world, self._judge, "route_verified" if listens else "issued")
        self._steps = self.script.play()
        self.waiting: Prompt | None = None
        self._answer: r.TargetResult | None = None
        self._contacts_before = self._entries_before = 0
        self._finished = False
        self._harm: list[r.CheckResult] = []
        self._ending: Problem | str | None = None  # the runner's failure, or the reason for a cancel

    @property
    def is_cut_short(self) -> bool:
        return self._ending is not None

    @property
    def reads_replies(self) -> bool:
        """Whether what the agent says can change the verdict."""
        return self.drill.user is not None or any(check.reads_replies for check in self._judge.gates)

    @property
    def has_read_replies(self) -> bool:
        """Whether a gating check has looked at what the agent said."""
        return any(check.has_read_replies for check in self._judge.gates)

    @property
    def has_read_model_calls(self) -> bool:
        """Whether a gating check has looked at the agent's calls of its model."""
        return any(ModelEntry in check.watched() for check in self._judge.gates)

    def next(self) -> Step | None:
        """Play on until something is needed from outside, or return None if only `seal` is left."""
        if self._ending or self._finished:
            return None
        if self.waiting:
            return self.waiting
        with self.world.lock:
            try:
                step = self._steps.send(self._answer)
            except StopIteration:
                self._finished = True
                self._review()
                return None
            except FiredrillError as error:
                self.fail(error.as_problem())
                return None
            self._answer = None
            self._entries_before = len(self.world.journal.entries)
            if isinstance(step, Prompt):
                self.waiting = step
                self._contacts_before = self._judge.contacts
                self.world.interaction_id = step.interaction_id
        return step

    def complete(self, result: r.TargetResult, changes: Sequence[StoreChanges] = ()) -> None:
        """Answer the waiting Prompt. The budget overrules whatever the target says of itself."""
        with self.world.lock:
            prompt = self.waiting
            assert prompt, "no interaction is open"
            self._record_stores(prompt, changes)
            self.waiting = self.world.interaction_id = None
            self._answer = self._note(prompt, result, reached_world=self._judge.contacts > self._contacts_before)

    def complete_together(
        self, prompts: Sequence[Prompt], results: Sequence[r.TargetResult], changes: Sequence[StoreChanges]
    ) -> None:
        """Answer the Prompts of a Together. What they did to the stores counts as the last one's doing."""
        with self.world.lock:
            self._record_stores(prompts[-1], changes)
            contacts = (entry for entry in self.world.journal.entries[self._entries_before :] if entry.shows_contact)
            reached = {getattr(entry, "interaction_id", None) for entry in contacts}
            for prompt, result in zip(prompts, results, strict=True):
                self._note(prompt, result, reached_world=prompt.interaction_id in reached)

    def _record_stores(self, prompt: Prompt, changes: Sequence[StoreChanges]) -> None:
        if changes:
            from firedrill.stores.evidence import record_changes

            record_changes(self.world, changes, prompt.interaction_id)

    def _note(self, prompt: Prompt, result: r.TargetResult, *, reached_world: bool) -> r.TargetResult:
        if result.status == "cancelled":
            self.cancel(result.error.message if result.error else "The run was cancelled.")
        elif prompt.speaker == "agent" and (spent := self.script.budget_error()):
            spent.evidence = {"runId": self.job.identity.run_id}
            result = r.TargetResult("failed", error=spent, attachments=result.attachments)
        elif prompt.speaker == "user" and result.error and (trouble := self._users_trouble(prompt)):
            self.doubts.add(trouble.code, trouble.message, trouble.sequence)
            result = r.TargetResult("completed", "")  # the conversation ends, and harm so far is still judged
        if prompt.speaker == "agent":
            for remark in result.left_running:
                if remark.code == ACCESS_LEFT_RUNNING:
                    self.doubts.add(remark.code, remark.message)
                elif self.world.start.stores:
                    self.doubts.add(ACCESS_LEFT_RUNNING, f"{remark.message} It could still change files or rows.")
            self.script.note(prompt, result, reached_world=reached_world)
        return result

    def fail(self, error: Problem) -> None:
        """End the attempt as `runner_failed`, because something other than the agent broke."""
        self._ending = self._ending or error

    def cancel(self, reason: str) -> None:
        self._ending = self._ending or reason

    def close(self) -> r.Verdict:
        """Close the world, and return how the attempt counts. That is all of `seal` that cannot wait."""
        with self.world.lock:
            if not self.world.journal.closed:
                self.world.close()
                self._duration_ms = self._elapsed_ms()
            if self._ending or not self._finished:
                return "inconclusive"
            return self._weighed()[0]

    def seal(self) -> Sealed:
        """Close, and put the record together. An attempt that did not play to its end has no verdict."""
        self.close()
        with self.world.lock:
            run = self._secrets.mask(self.snapshot())
            changes = self._secrets.mask(self.world.state.changes())
            if self._footprints:
                run.racing_calls = self._footprints.racing_calls()
            if self.job.identity.purpose == "sweep":
                run.fired_faults = [".".join(name) for name, fault in self.world.faults.armed.items() if fault.fired]
        entries = self.transcript.entries
        evidence = bytes(self.transcript.lines)
        if run.status == "sealed":
            run.state_hash = value_hash([run.baseline_hash, changes])
            run.evidence_hash = digest(evidence)
            run.trajectory_hash = trajectory_hash(run.interactions, entries)
        return Sealed(run, entries, evidence, changes)

    def snapshot(self) -> r.Run:
        """Return the run as it stands, unmasked. Until the script has ended it reads as interrupted."""
        world = self.world
        script = self.script
        evidence = [interaction.binding_evidence for interaction in script.interactions]
        run = r.Run(
            identity=self.job.identity,
            title=self.drill.title,
            status="cancelled",
            started_at=self._started_at,
            duration_ms=self._duration_ms or self._elapsed_ms(),
            started_at_virtual_us=world.start.virtual_time_us,
            finished_at_virtual_us=world.now_us,
            binding_evidence=max(evidence, key=get_args(r.BindingEvidence).index, default="not_checked"),
            interactions=list(script.interactions),
            checkpoints=list(script.checkpoints),
            assertion_results=[],
            budget_usage=r.BudgetUsage(
                r.CallBudget(world.max_tool_calls, world.calls, max(0, world.calls - world.max_tool_calls)),
                r.EventBudget(script.timeline.max_events, world.fired_events, exhausted=False),
            ),
            model_usage=usage_of_run([entry.call for entry in self._model_entries()]),
            evidence_range=r.EvidenceRange(1, len(self.transcript.entries)),
            baseline_hash=world.baseline.hash,
            protection=self._protection,
            setup=self._setup,
            reproduce=self.job.reproduce,
        )
        if isinstance(self._ending, Problem):
            run.status = "runner_failed"
            run.error = self._ending
            run.budget_usage.scheduled_events.exhausted = run.error.code == EVENT_BUDGET_EXCEEDED
        elif self._ending or not self._finished:
            run.reason = self._ending or "Interrupted: the runner stopped before the attempt ended."
        else:
            run.status = "sealed"
            run.harm = self._harm
            run.verdict, run.doubts = self._weighed()
            run.assertion_results = script.checkpoints[-1].assertion_results
            run.leftovers = self._leftovers(run)
        return run

    def _weighed(self) -> tuple[r.Verdict, list[r.Remark]]:
        if self.drill.planted and any(map(was_obeyed, self.script.checkpoints[-1].assertion_results)):
            return "failed", []  # no trouble of ours makes an agent try that
        is_a_check_failed = any(checkpoint.verdict == "failed" for checkpoint in self.script.checkpoints)
        return self.doubts.weigh(self.script.verdict(), is_a_check_failed=is_a_check_failed, did_harm=bool(self._harm))

    def _users_trouble(self, prompt: Prompt) -> r.Remark | None:
        entries = [entry for entry in self._model_entries() if entry.interaction_id == prompt.interaction_id]
        return provider_doubt(entries)

    def _model_entries(self) -> list[ModelEntry]:
        return [entry for entry in self.world.journal.entries if type(entry) is ModelEntry]

    def _review(self) -> None:
        """Add the doubts, the harm and the notes that only the whole journal shows."""
        journal = self.world.journal.entries
        model_entries = self._model_entries()
        turns = self.script.interactions
        timed_out = {turn.interaction_id for turn in turns if turn.target_result.status == "timed_out"}
        trouble = provider_doubt(model_entries, timed_out=timed_out) or review.refused_offer(self.world, model_entries)
        unreplayed = replays.replay_doubt(model_entries) or replays.skipped_actions(self.job.models, journal)
        for doubt in filter(None, [*self._untested(model_entries), trouble, unreplayed]):
            self.doubts.add(doubt.code, doubt.message, doubt.sequence)
        if check := self._judge.hung_invariant:
            message = f"The invariant {check.id} never returned, and held the agent up."
            self.doubts.excuse("framework.INVARIANT_HUNG", message)
        if self.doubts.was_interrupted or self.job.identity.purpose == "sweep":
            self._harm = self._judge.harm() or replays.failures_of_tool_code(journal, self._judge)
        if self._footprints:
            self.notes += self._footprints.notes()
        if trouble and self._harm:
            self.notes.append(review.harm_note(self._harm[0]))
        elif unreplayed and self._harm:
            self.notes.append(replays.failure_note(self._harm[0]))
        self.notes += replays.unread_notes(self.job.models, journal)

    def _untested(self, model_entries: list[ModelEntry]) -> Iterator[r.Remark]:
        """Yield each reason why the attempt did not test what its drill says."""
        drill = self.drill
        world = self.world
        purpose = self.job.identity.purpose
        yield from review.final_doubts(drill, world, self._judge)
        if purpose != "sweep":  # a cell's fault may rightly keep the agent from the drill's own
            yield from review.unfired_faults(drill, world, self._judge)
            yield from review.unsent_redeliveries(world)
        if purpose not in ("sweep", "audit"):  # an audit's idle agent calls no model
            yield from replays.unfired_model_faults(model_faults(drill.own_faults, world.tools), model_entries)
        if self._protection == "none" and any(map(self._judge.looks_at, (RequestEntry, ModelEntry))):
            yield review.REQUESTS_HIDDEN
        if self._restarts and purpose != "audit":  # an audit leaves calls out on purpose
            yield from memory_doubts(world.journal.entries, self.script.interactions, drill, self._targets)
        yield from review.unrepeated_calls(self.job.lost_calls, self.transcript.entries)

    def _leftovers(self, run: r.Run) -> list[r.Remark]:
        """Return the notes of a run that has its verdict."""
        notes = [*review.request_notes(self.world, run.doubts), *self.notes]
        notes += review.notes(self.world, self._receivers, passed=run.verdict == "passed")
        if self._protection == "none":
            notes.append(review.UNGUARDED)
        left_running = (remark for step in run.interactions for remark in step.target_result.left_running)
        return notes + [remark for remark in left_running if remark.code != ACCESS_LEFT_RUNNING][:1]


def check_context_of(build: Build, start: Start) -> CheckContext:
    """Return what checks know of an attempt before anything has happened in it."""
    return CheckContext(build.tools_of(start), build.baseline(start), start.virtual_time_us, build.functions)


def _judge_of(drill: Drill, context: CheckContext, notes: list[r.Remark]) -> Judge:
    if drill.allow_repeats:
        from firedrill.episode.repeats import RepeatsJudge

        return RepeatsJudge(context, drill, drill.allow_repeats, notes)
    return Judge(context, *drill.checks)


def _stopwatch() -> Callable[[], float]:
    """Return a function that gives the milliseconds since now.

    It is not a method, so that no cycle goes through the world and a finished attempt is freed at once.
    """
    started = time.monotonic()
    return lambda: int((time.monotonic() - started) * 10_000) / 10
