"""Rules for drills and suites."""

import re
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from firedrill.checks.check import Check, Declarations
from firedrill.checks.python.functions import CheckFunctions
from firedrill.model.places import Place, Registry, nearest, require_unique
from firedrill.model.values import MAX_SAFE_INTEGER
from firedrill.source.drill import MAX_INTERACTIONS, MAX_OVERLAPPING, Drill, Suite, Timeline, User, Workload, turn_id
from firedrill.source.reading.files import TargetFile
from firedrill.source.resolving.starts import ResolvedStart
from firedrill.source.target import ModuleTarget
from firedrill.tools.catalog import Catalog

MAX_WORKLOAD_ID = 80  # leaves room for the numbers of its interactions


def check_drill(
    drill: Drill,
    resolved: ResolvedStart,
    catalog: Catalog,
    targets: Registry[TargetFile],
    functions: CheckFunctions,
    inherited: Sequence[Check],
    at: Place,
) -> None:
    """Validate a drill. `inherited` holds the invariants of its world and scenario."""
    targets.get(drill.target_id, at / "targetId")
    if drill.timeline:
        for index, interaction in enumerate(drill.timeline.interactions):
            if interaction.target_id:
                targets.get(interaction.target_id, at / "timeline" / "interactions" / index / "targetId")
        _check_shared_process(drill.agent_target_ids, targets, at / "timeline" / "interactions")
    for index, redelivery in enumerate(drill.redeliver):
        catalog.require_callback(redelivery.callback, at / "redeliver" / index / "callback")
    require_unique(at / "tags", drill.tags, "tag")
    for index, pattern in enumerate(drill.replay_ignores):
        _check_ignored(pattern, at / "replayIgnores" / index)
    if drill.trials and drill.trials.min_pass_rate is not None and drill.trials.classification != "quality":
        remedy = "Add classification: quality. Every trial of a contract or safety drill must pass."
        (at / "trials" / "minPassRate").error("only a quality drill is judged by its pass rate", remedy)
    if drill.user:
        _check_user(drill.user, targets, at / "user")
        _check_shared_process([drill.target_id, drill.user.target_id], targets, at / "user" / "targetId")
    interaction_ids = _check_form(drill, resolved, at)
    declared = Declarations(catalog, None, resolved.owner, interaction_ids, _horizon_us(drill), functions)
    if resolved.is_known:
        declared.start = resolved.start
        declared.baseline = lambda: resolved.tables.baseline
    _check_checks(drill, declared, inherited, at)


def _check_form(drill: Drill, resolved: ResolvedStart, at: Place) -> Collection[str] | None:
    """Validate a drill's task or timeline, and any overlap. Return the ids of its interactions, if they are known."""
    check_form = _check_long_form if drill.timeline else _check_short_form
    ids = check_form(replace(drill, overlap=False), resolved, at)
    is_complete = drill.timeline or (drill.actor_id and drill.task)
    if ids and is_complete and drill.overlap is not False:
        return _check_overlap(drill, len(ids), at / "overlap")
    return ids


def _horizon_us(drill: Drill) -> int:
    if drill.timeline:
        return drill.timeline.horizon_us
    return drill.settle.max_virtual_advance_us if drill.settle else 0


def _check_ignored(pattern: str, at: Place) -> None:
    try:
        if re.fullmatch(pattern, ""):
            at.error("this pattern matches any text", "Name what varies, as in 'Today is .*'.")
    except re.error as error:
        at.error(f"this is not a regular expression: {error}")


def _check_checks(drill: Drill, declared: Declarations, inherited: Sequence[Check], at: Place) -> None:
    ids = {check.id for check in inherited}
    if drill.timeline:
        check_checks(drill.timeline.invariants, declared, ids, at / "timeline" / "invariants")
    check_checks(drill.invariants, declared, ids, at / "invariants")
    check_checks(drill.assertions, declared, ids, at / "assertions")
    check_checks(drill.planted, declared, ids, at / "planted")


def check_checks(checks: Sequence[Check], declared: Declarations, taken_ids: set[str], at: Place) -> None:
    require_unique(at, [check.id for check in checks], "check id", "id", taken_ids)
    for index, check in enumerate(checks):
        check.validate(declared, at / index)


def _check_short_form(drill: Drill, resolved: ResolvedStart, at: Place) -> list[str]:
    """Validate a drill without a timeline, and return the ids of its interactions."""
    if not (drill.actor_id and drill.task):
        missing = "task" if drill.actor_id else "actorId"
        at.error(f'the drill needs "{missing}"', "Give actorId and task, or a timeline.")
    if drill.actor_id:
        resolved.require_actor(drill.actor_id, at / "actorId")
    if drill.settle:
        _check_horizon(drill.settle.max_virtual_advance_us, resolved, at / "settle" / "maxVirtualAdvanceUs")
    return [turn_id(turn + 1) for turn in range(drill.user.max_turns if drill.user else 1)]


def _check_overlap(drill: Drill, written: int, at: Place) -> list[str] | None:
    """Validate `overlap` in a drill of `written` interactions. Return their ids with those of any copies, if known."""
    overlap = drill.overlap_settings
    if drill.user:
        at.error("the turns of a conversation cannot overlap", "Remove overlap, or the user.")
        return None
    if overlap.copies > 1 and written > 1:
        (at / "copies").error("only a drill with one task can have copies", "List the interaction twice instead.")
        return None
    groups = drill.groups()
    most = max(map(len, groups))
    if most == 1:
        at.error("nothing overlaps", "Give two interactions the same afterStartUs, or write overlap: {copies: 2}.")
    elif most > MAX_OVERLAPPING:
        at.error(f"at most {MAX_OVERLAPPING} interactions can overlap, and {most:,} start at one instant")
    overlapping = {interaction.id for group in groups if len(group) > 1 for interaction in group}
    for index, name in enumerate(overlap.order):
        if name not in overlapping:
            (at / "order" / index).unknown("the drill", "overlapping interaction", name, overlapping)
    return [interaction.id for group in groups for interaction in group]


def _check_user(user: User, targets: Registry[TargetFile], at: Place) -> None:
    if sum(map(bool, (user.replies, user.persona, user.target_id))) != 1:
        at.error('a user needs one of "replies", "persona" and "targetId"')
    elif user.persona and not user.model:
        at.error('a user with a persona needs a "model"', "Name the model that plays it, as its API does.")
    elif not user.persona and (user.model or user.base_url or user.key_variable):
        at.error('"model", "baseUrl" and "keyVariable" are for a user with a "persona"')
    if "@" in (user.base_url or ""):
        (at / "baseUrl").error("the URL holds credentials", "Put the key in a variable, and name that in keyVariable.")
    if user.target_id:
        file = targets.get(user.target_id, at / "targetId")
        if file and file.target.protection == "isolated":
            (at / "targetId").error("a target that plays the user cannot be isolated", "It has no edge to its model.")
    for index, reply in enumerate(user.replies):
        reply.when.validate_for_text(at / "replies" / index / "when", "a reply")


def _check_shared_process(target_ids: Sequence[str | None], targets: Registry[TargetFile], at: Place) -> None:
    """Report a variable to which two Python targets of a drill give different values."""
    values: dict[str, str] = {}
    for target in (targets.found[id].spec.target for id in target_ids if id in targets.found):
        if isinstance(target, ModuleTarget) and target.is_python:
            for name, value in target.variables.items():
                if values.setdefault(name, value) != value:
                    remedy = "Python modules share a process. Rename one variable, or make one target a command."
                    at.error(f"two of the drill's targets set {name} to different values", remedy)


def _check_long_form(drill: Drill, resolved: ResolvedStart, at: Place) -> set[str] | None:
    """Validate a drill with a timeline, and return the ids of its interactions unless there are too many."""
    for key in ("actorId", "task", "settle", "user"):
        if key in drill:
            (at / key).error(f'"{key}" belongs to the short form, and this drill has a timeline', key=True)
    timeline = drill.full_timeline()
    at = at / "timeline"
    _check_horizon(timeline.horizon_us, resolved, at / "horizonUs")
    _check_interactions(timeline, resolved, at / "interactions")
    for index, workload in enumerate(timeline.workloads):
        _check_workload(workload, timeline, resolved, at / "workloads" / index)
    count = len(timeline.interactions) + sum(w.occurrences * len(w.actor_ids) for w in timeline.workloads)
    if not 1 <= count <= MAX_INTERACTIONS:
        at.error(f"a timeline needs 1 to {MAX_INTERACTIONS:,} interactions, counting workloads; this has {count:,}")
        return None
    return _interaction_ids(timeline, at)


def _interaction_ids(timeline: Timeline, at: Place) -> set[str]:
    ids: set[str] = set()
    require_unique(at / "interactions", [step.id for step in timeline.interactions], "interaction id", "id", ids)
    for index, workload in enumerate(timeline.workloads):
        expanded = {interaction.id for interaction in workload.interactions()}
        if clashes := expanded & ids:
            message = f'this workload makes the interaction "{min(clashes)}", and that id is taken'
            (at / "workloads" / index / "id").error(message, "Rename one of the two.", code="FD1202")
        ids |= expanded
    return ids


def _check_interactions(timeline: Timeline, resolved: ResolvedStart, at: Place) -> None:
    previous_us = 0
    for index, interaction in enumerate(timeline.interactions):
        resolved.require_actor(interaction.actor_id, at / index / "actorId")
        _check_offset(interaction.after_start_us, timeline, at / index / "afterStartUs")
        if interaction.after_start_us < previous_us:
            (at / index / "afterStartUs").error("this is earlier than the interaction before it", "List them in order.")
        previous_us = interaction.after_start_us


def _check_workload(workload: Workload, timeline: Timeline, resolved: ResolvedStart, at: Place) -> None:
    if len(workload.id) > MAX_WORKLOAD_ID:
        (at / "id").error(f"a workload's id must have at most {MAX_WORKLOAD_ID} characters")
    require_unique(at / "actorIds", workload.actor_ids, "actor")
    for index, actor_id in enumerate(workload.actor_ids):
        resolved.require_actor(actor_id, at / "actorIds" / index)
    last_us = workload.start_after_us + (workload.occurrences - 1) * workload.every_us
    _check_offset(last_us, timeline, at / "occurrences")


def _check_offset(offset_us: int, timeline: Timeline, at: Place) -> None:
    if offset_us > timeline.horizon_us:
        message = f"an interaction at {offset_us:,} µs lies past the horizon, {timeline.horizon_us:,} µs"
        at.error(message, f"Set horizonUs to {offset_us} or more.")


def _check_horizon(horizon_us: int, resolved: ResolvedStart, at: Place) -> None:
    if resolved.start.virtual_time_us + horizon_us > MAX_SAFE_INTEGER:
        at.error("the starting clock plus this is past the end of virtual time, 2^53-1 µs")


def check_suite(suite: Suite, drills: Registry[Drill], at: Place) -> None:
    require_unique(at / "drills", suite.drills, "drill")
    require_unique(at / "tags", suite.tags, "tag")
    for index, id in enumerate(suite.drills):
        drills.get(id, at / "drills" / index)
    if not drills.is_whole:
        return
    tags = {tag for drill in drills.found.values() for tag in drill.spec.tags}
    selects = suite.drills or (tags & set(suite.tags) if suite.tags else drills.found)
    for index, tag in enumerate(suite.tags):
        if tag not in tags:
            report = (at / "tags" / index).warn if selects else (at / "tags" / index).error
            report(f'no drill has the tag "{tag}"', nearest(tag, tags), code="FD1202")
    if not selects and not suite.tags:
        at.error("this suite selects no drill: the project has none", code="FD1202")
