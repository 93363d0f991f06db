"""The edge of a world: what an agent sends reaches a Tool, its model or an allowed host, or is stopped."""
