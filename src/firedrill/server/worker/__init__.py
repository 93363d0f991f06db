"""This package runs inside the sandbox, with one build's Tools, worlds and checks."""
