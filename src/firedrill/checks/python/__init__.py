"""Checks that are Python functions with `assert`."""
