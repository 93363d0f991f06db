"""This package is the runner's side of a server. It needs only the core install."""
