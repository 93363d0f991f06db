from firedrill.cli.dispatch import CommandGroup

command = CommandGroup(__name__, help="Find, add, write and test Tools.")
