"""Stores are the real things that each attempt gets a copy of: a folder, and a database. Their contents are rows."""
