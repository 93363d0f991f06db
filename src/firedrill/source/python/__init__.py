"""Drills that are written in Python, and their translation into the drills that YAML gives."""
