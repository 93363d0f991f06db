"""Selecting what a command runs: its build, and the drills in that."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from pathlib import Path

from firedrill.model.errors import FiredrillError, SourceError, UsageError, not_found
from firedrill.model.names import DrillName
from firedrill.model.secrets import Secrets
from firedrill.model.sensitive import read_dotenv, secrets_in, secrets_in_flags
from firedrill.runner.options import RunOptions
from firedrill.source.build import Build, GivenProgram
from firedrill.source.drill import Drill
from firedrill.source.store import build_folder, open_build
from firedrill.source.target import ExternalTarget


def build_for(root: Path, options: RunOptions, fetch: Callable[[Path, str], None] | None = None) -> Build:
    """Return the build that the options name, or a new one from the source.

    A named build that is not saved here, as in a fresh checkout, is made from the source if that gives its hash.
    Failing that, `fetch` is asked to save it under the root.
    """
    wanted = options.build_hash
    if wanted is None:
        return _compile(root, options)
    if build_folder(root, wanted).is_dir():
        return _derived(open_build(root, wanted), options)
    try:
        build = _compile(root, options)
        if build.hash == wanted:
            return build
        cause = f"the source gives {build.hash}"
    except SourceError:
        cause = "the source does not build"
    if fetch:
        fetch(root, wanted)
        return _derived(open_build(root, wanted), options)
    remedy = "Check out the commit that the run was made from, pass --server to fetch it, or leave out --build-hash."
    raise FiredrillError("framework.BUILD_INVALID", f"There is no saved build {wanted}, and {cause}. {remedy}")


def _compile(root: Path, options: RunOptions) -> Build:
    from firedrill.source.compiler import compile_project

    drill_id = options.drill if options.setup is not None else None
    needs_agent = options.command is None
    build = compile_project(root, file=options.file, drill_id=drill_id, setup=options.setup, needs_agent=needs_agent)
    return _derived(build, options)


def _derived(build: Build, options: RunOptions) -> Build:
    """Put the program that the options name in the place of the agents, and add the variants that they ask for."""
    build = _with_program(build, options)
    if options.vary:
        from firedrill.source.variants import with_values

        return with_values(build, options.vary)
    if isinstance(options.agent, Mapping):
        from firedrill.source.variants import with_agents

        return with_agents(build, list(map(str, options.agent)))
    return build


def _with_program(build: Build, options: RunOptions) -> Build:
    if options.command is None:
        return build
    from firedrill.source.program import with_program

    secrets = Secrets.of_environment(options.host_environment or {})
    secrets.add(*secrets_in_flags(options.command), *secrets_in(read_dotenv(build.root / ".env")))
    return with_program(build, GivenProgram(secrets.mask(list(options.command)), options.isolate))


def select(build: Build, options: RunOptions) -> list[Drill]:
    """Return the drills that the options select, in id order. There are none only when the shard took them all."""
    if options.drill is not None:
        return build.named(options.drill)
    if options.suite is not None and options.suite not in build.suites:
        raise not_found("suite", options.suite, build.suites)
    if not build.drills:
        message = "No drills found. Name a file *.drill.yaml, *.drill.json or *_drill.py in the source folder."
        raise FiredrillError("framework.NO_DRILLS", message)
    drills = [drill for drill in build.drills.values() if _is_wanted(drill, build, options)]
    if not drills:
        tags = ", ".join(sorted({tag for drill in build.drills.values() for tag in drill.tags})) or "none"
        message = f"No drill matches the selection. `firedrill plan` lists the drills; their tags are: {tags}."
        raise FiredrillError("framework.NO_DRILLS_SELECTED", message)
    shard = options.shard
    return [drill for drill in drills if shard is None or shard_number(drill.id) % shard.total == shard.index]


def require_runnable(build: Build, drills: Sequence[Drill], options: RunOptions) -> None:
    """Refuse drills where they cannot run: without their sandbox, a test file's imports, or pytest's fixtures."""
    for drill in drills:
        if options.server and (feature := build.local_feature(drill)):
            raise UsageError(f"{drill.id} has {feature}, which a server cannot run. Run it here or on Ray.")
    agents = (build.targets[name] for drill in drills for name in drill.agent_target_ids)
    isolated = [target.id for target in agents if target.protection == "isolated"]
    if isolated and options.engine != "ray":  # a cluster's own machines are tried as its attempts start
        from firedrill.targets.isolation.sandbox import require_isolation

        require_isolation(isolated[0])
    if build.test_file is None:
        return
    if options.server or options.engine == "ray":
        where = "A server" if options.server else "Ray"
        raise UsageError(
            f"{where} takes a project's drills, and {build.test_file.path} is a test file. Move its drills to a "
            '*_drill.py file in the source folder of a project, with agent="module:function" in place of the import. '
            "`firedrill init --python` starts such a project."
        )
    require_fixtures(build, drills, options)


def require_fixtures(build: Build, drills: Sequence[Drill], options: RunOptions) -> None:
    """Refuse a drill that takes fixtures, unless pytest runs it."""
    if build.test_file is None:
        return
    for drill in drills:
        if (fixtures := build.test_file.fixtures_of(drill.id)) and not options.has_fixtures:
            raise UsageError(
                f"{drill.id} takes {', '.join(fixtures)} from pytest, so only pytest can run it: "
                f"pytest {build.test_file.test_of(drill.id)}. To run the file's other drills, name one as FILE::NAME."
            )


def require_variable(build: Build, drills: list[Drill], options: RunOptions) -> None:
    """Refuse to vary what no selected agent can read, which would compare nothing."""
    if options.vary and drills and not any(build.variant_of(drill.id) for drill in drills):
        raise UsageError(
            f"No selected drill has an agent that can read {' and '.join(options.vary)}. A command or a module can, "
            "and so can an http target that lists it in headersFromEnvironment. To compare functions, pass a dict "
            "of them as agent."
        )


def external_targets(build: Build, drills: Iterable[Drill]) -> list[str]:
    """Return the external targets that the drills use, for the agent or for the user of a conversation."""
    used = set()
    for drill in drills:
        used.update(drill.agent_target_ids)
        if drill.user and drill.user.target_id:
            used.add(drill.user.target_id)
    return sorted(name for name in used if isinstance(build.targets[name], ExternalTarget))


def _is_wanted(drill: Drill, build: Build, options: RunOptions) -> bool:
    text = (options.filter or "").casefold()
    return (
        (options.suite is None or build.suites[options.suite].selects(drill))
        and (options.file is None or build.source("drill", drill.id).source_path == options.file)
        and (not options.tags or not set(options.tags).isdisjoint(drill.tags))
        and (text in drill.id.casefold() or text in (drill.title or "").casefold())
    )


def shard_number(drill_id: str) -> int:
    """Return the number that places a drill. Its variants share it, so that each shard can compare them."""
    name = DrillName.of(drill_id).unvaried
    return int.from_bytes(sha256(b"firedrill.drill-shard.v1\0" + name.encode()).digest()[:4])
