"""Finds a project's files and parses them into typed values, with the place of each mistake."""
