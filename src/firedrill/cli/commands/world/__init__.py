from firedrill.cli.dispatch import CommandGroup

command = CommandGroup(__name__, help="Reach the world from inside a drill, over the `cli` binding.")
