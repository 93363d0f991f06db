"""This package reads the tools of a running MCP server."""
