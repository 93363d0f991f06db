"""Rules for targets. Their paths and host variables are looked for only when they run."""

from collections.abc import Mapping

from firedrill.bindings.kinds import BINDINGS, VARIABLES
from firedrill.model.places import Place, require_unique
from firedrill.source.reading.reader import is_plain_path
from firedrill.source.target import CommandTarget, ExternalTarget, ModuleTarget, Target
from firedrill.tools.catalog import Catalog

MAX_TIMEOUT_MS = 3_600_000  # an external target may take a day


def check_target(target: Target, catalog: Catalog, at: Place) -> None:
    require_unique(at / "bindings", target.bindings, "binding")
    check_aliases(target.binding_environment, target, at / "bindingEnvironment")
    for index, name in enumerate(target.bindings):
        BINDINGS[name].validate(target.kind, at / "bindings" / index)
    if target.timeout_ms > MAX_TIMEOUT_MS and not isinstance(target, ExternalTarget):
        (at / "timeoutMs").error(f"timeoutMs must be at most {MAX_TIMEOUT_MS:,}, which is an hour")
    if isinstance(target, CommandTarget):
        is_plain_path(target.working_directory, at / "workingDirectory")
        _check_mcp_config(target, catalog, at)
    if isinstance(target, CommandTarget | ModuleTarget):
        _check_variables(target, at / "environment")
    if target.allow_hosts and target.protection == "none":
        message = "an http target is a service that Firedrill does not start, so none of its requests is stopped"
        (at / "allowHosts").error(message, "Remove allowHosts.", key=True)
    if isinstance(target, ModuleTarget):
        is_plain_path(target.module, at / "module")


def _check_mcp_config(target: CommandTarget, catalog: Catalog, at: Place) -> None:
    if (config := target.mcp_config) is None:
        return
    if "mcp" not in target.bindings:
        (at / "bindings").error("an mcpServers file needs the mcp binding", "Add mcp to the target's bindings.")
    at /= "mcpServers"
    if config.file:
        is_plain_path(config.file, at / "file")
    if config.file and not config.swap:
        at.error("no server is swapped, so the agent would use the real ones", "Name those to replace under swap.")
    for server, tools in config.tools_by_server.items():
        for index, tool in enumerate(tools):
            catalog.get(tool, at / "swap" / server / index)


def _check_variables(target: CommandTarget | ModuleTarget, at: Place) -> None:
    taken = dict.fromkeys(target.binding_environment, "bindingEnvironment")
    if isinstance(target, CommandTarget):
        taken |= dict.fromkeys(target.environment_from_host, "environmentFromHost")
    for name in target.variables:
        if name.startswith("FIREDRILL_"):
            (at / name).error("variables that start with FIREDRILL_ are set by Firedrill", key=True)
        elif name in taken:
            (at / name).error(f"{name} is also set by {taken[name]}", "Keep one of the two.", key=True)


def check_aliases(aliases: Mapping[str, str], target: Target, at: Place) -> None:
    for alias, variable in aliases.items():
        protocol = VARIABLES[variable].name
        if alias.startswith("FIREDRILL_"):
            (at / alias).error("an alias cannot start with FIREDRILL_", "The alias goes on the left.", key=True)
        if isinstance(target, CommandTarget) and alias in target.environment_from_host:
            (at / alias).error(f"{alias} is also set by environmentFromHost", "Keep one of the two.", key=True)
        if protocol not in target.bindings:
            (at / alias).error(f"{variable} is not set for {target.id}", f"Add {protocol} to the target's bindings.")
