"""`python -m firedrill` runs the command line."""

from firedrill.cli import main

main()
