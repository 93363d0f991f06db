"""Writes a user's files: new projects, new Tools, formatting and schemas for editors."""
