"""A store of values by key. Make it your service: the agent's tools come from these hints and docstrings."""

from dataclasses import dataclass

from firedrill import Context, Tool

tool = Tool("TOOL_ID")


@dataclass
class Item:
    value: str


items = tool.table("items", Item)


@tool.operation("get", errors=["NOT_FOUND"])
def get_item(ctx: Context, key: str) -> Item:
    """Read the value under a key."""
    return items.get(ctx, key) or ctx.fail("NOT_FOUND", f"Nothing is stored under {key}")


@tool.operation("set")
def set_item(ctx: Context, key: str, value: str) -> Item:
    """Store a value under a key."""
    items.put(ctx, key, Item(value))
    return Item(value)
