from firedrill.cli.dispatch import CommandGroup

command = CommandGroup(__name__, help="Verify, merge and upload saved reports.")
