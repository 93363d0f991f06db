"""This package writes a typed Tool from an OpenAPI document or an MCP server: service, then resources, then code."""
