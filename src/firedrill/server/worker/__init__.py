"""The code that runs inside the sandbox: one build's Tools, worlds and checks."""
