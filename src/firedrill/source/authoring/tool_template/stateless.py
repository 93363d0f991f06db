"""A service that keeps nothing. Make it yours: the agent's tools come from these hints and docstrings."""

from dataclasses import dataclass

from firedrill import Context, Tool

tool = Tool("TOOL_ID")


@dataclass
class Echo:
    value: str


@tool.operation("echo")
def echo(ctx: Context, value: str) -> Echo:
    """Answer with the value."""
    return Echo(value)
