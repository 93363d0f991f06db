"""From a target's declaration to an Agent. Each kind is imported only when a drill uses it."""

from firedrill.model.sensitive import is_plain_variable, is_sensitive_name
from firedrill.source.target import CommandTarget, HttpTarget, ModuleTarget, Target
from firedrill.targets.agent import Agent, TargetHost
from firedrill.targets.awaiting import Awaiter
from firedrill.targets.python import AgentFunction, CallbackAgent, ModuleAgent


def agent_for(target: Target, host: TargetHost, callback: AgentFunction | None, awaiter: Awaiter) -> Agent:
    if isinstance(target, CommandTarget):
        from firedrill.targets.command import CommandAgent

        return CommandAgent(target, host)
    if isinstance(target, HttpTarget):
        from firedrill.targets.service import HttpAgent

        return HttpAgent(target, host)
    if not isinstance(target, ModuleTarget):
        return CallbackAgent(callback, awaiter)
    if target.module.lower().endswith(".py"):
        return ModuleAgent(target, host, awaiter)
    from firedrill.targets.javascript import JavaScriptAgent

    return JavaScriptAgent(target, host)


def secrets_of(target: Target, host: TargetHost) -> list[str]:
    """The values that a target takes from the host, but for those that are plainly no secret."""
    if isinstance(target, HttpTarget):
        mapped = target.headers_from_environment
    else:
        mapped = target.environment_from_host if isinstance(target, CommandTarget) else {}
    values = ((name, source, host.environment.get(source, "")) for name, source in mapped.items())
    return [value for name, source, value in values if is_sensitive_name(name) or not is_plain_variable(source, value)]
