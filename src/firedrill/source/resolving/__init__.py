"""Loads a project's Tools, and works out the rows, actors and faults that each drill starts with."""
