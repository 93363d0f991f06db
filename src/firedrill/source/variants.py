"""Derives a build in which each drill stands once for each variant of its agent."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import product

from msgspec.structs import replace

from firedrill.model.errors import UsageError
from firedrill.model.names import variant_names
from firedrill.source.build import Build, Variant
from firedrill.source.target import ExternalTarget, HttpTarget, Target

MAX_VARIANTS = 64


def with_values(build: Build, values: Mapping[str, Sequence[str]]) -> Build:
    """Vary each drill whose agent can read the variables, over every combination of their values."""
    axes = [list(zip(variant_names(options), options, strict=True)) for options in values.values()]
    variants = [
        Variant("@".join(name for name, _ in chosen), dict(zip(values, (value for _, value in chosen), strict=True)))
        for chosen in product(*axes)
    ]
    return _varied(build, variants, lambda target: _can_read(target, values))


def with_agents(build: Build, names: Sequence[str]) -> Build:
    """Vary each drill whose agent is passed in, over the names of the agents."""
    variants = [Variant(name) for name in variant_names(names)]
    return _varied(build, variants, lambda target: isinstance(target, ExternalTarget))


def _can_read(target: Target, variables: Collection[str]) -> bool:
    if isinstance(target, HttpTarget):
        return set(target.headers_from_environment.values()).issuperset(variables)
    return not isinstance(target, ExternalTarget)


def _varied(build: Build, variants: list[Variant], applies: Callable[[Target], bool]) -> Build:
    """Return a build with a hash of its own. Its drills are in the order of the variants, so that workers last."""
    if len(variants) > MAX_VARIANTS:
        raise UsageError(f"That makes {len(variants):,} variants, and at most {MAX_VARIANTS} can be compared.")
    if build.content.variants == variants:
        return build
    if build.content.variants:
        raise UsageError("That build has other variants. Leave out --vary or --build-hash.")
    varied = [drill for drill in build.drills.values() if applies(build.targets[drill.target_id])]
    drills = [drill for drill in build.drills.values() if not applies(build.targets[drill.target_id])]
    starts = {drill.id: build.content.drill_starts[drill.id] for drill in drills}
    provenance = list(build.provenance)
    for variant, drill in product(variants, varied):
        id = f"{drill.id}@{variant.name}"
        drills.append(replace(drill, id=id))
        starts[id] = build.content.drill_starts[drill.id]
        provenance.append(replace(build.source("drill", drill.id), id=id))
    content = replace(build.content, drills=drills, drill_starts=starts, variants=variants)
    return build.with_content(content, provenance)
