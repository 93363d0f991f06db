from firedrill.cli.dispatch import CommandGroup

command = CommandGroup(__name__, help="Run drills in continuous integration.")
