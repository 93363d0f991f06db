"""This package starts, sandboxes and stops the worker processes that run a build's Tools."""
