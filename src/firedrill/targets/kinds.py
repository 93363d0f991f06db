"""Making the Agent for a target's declaration. Each kind is imported only when a drill uses it."""

from firedrill.model.sensitive import is_plain_variable, is_sensitive_name
from firedrill.source.target import CommandTarget, HttpTarget, ModuleTarget, Target
from firedrill.targets.agent import Agent, TargetHost
from firedrill.targets.python import AgentFunction, CallbackAgent, ModuleAgent


def agent_for(target: Target, host: TargetHost, callback: AgentFunction | None) -> Agent:
    if isinstance(target, CommandTarget):
        from firedrill.targets.command import CommandAgent

        return CommandAgent(target, host)
    if isinstance(target, HttpTarget):
        from firedrill.targets.service import HttpAgent

        return HttpAgent(target, host)
    if not isinstance(target, ModuleTarget):
        return CallbackAgent(callback, host)
    if target.is_python:
        return ModuleAgent(target, host)
    from firedrill.targets.javascript import JavaScriptAgent

    return JavaScriptAgent(target, host)


def secrets_of(target: Target, host: TargetHost) -> list[str]:
    """Return the values that a target takes from the host, but for those that are plainly no secret."""
    if isinstance(target, HttpTarget):
        mapped = target.headers_from_environment
    elif isinstance(target, CommandTarget):
        mapped = target.environment_from_host
    else:
        return []
    values = ((name, source, host.environment.get(source, "")) for name, source in mapped.items())
    found = [value for name, source, value in values if is_sensitive_name(name) or not is_plain_variable(source, value)]
    if isinstance(target, CommandTarget) and target.mcp_servers:
        from firedrill.targets.mcp_config import secrets_in_config

        found += secrets_in_config(target.mcp_servers, host)
    return found
