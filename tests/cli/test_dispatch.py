import json

import pytest
from support import cli


@pytest.mark.parametrize(
    ("words", "command", "code"),
    [
        ("--json", "run", None),
        ("--json refund", "run", None),
        ("--json validate", "validate", None),
        ("--root . --json plan", "plan", None),
        ("--trials 2 --json run refund", "run", None),
        ("--json --keep=1 --dry-run clean", "clean", None),
        ("--json tool --root . inspect shop", "tool.inspect", None),
        ("--json --tag build", "run", "framework.NO_DRILLS_SELECTED"),  # a flag's value is no command
        ("--json --suite audit run", "run", "framework.SUITE_NOT_FOUND"),
        ("refund validate --json", "run", "framework.INVALID_ARGUMENT"),
        ("--json --trials 2 validate", "validate", "framework.INVALID_ARGUMENT"),
        ("--json valdate", "run", "framework.DRILL_NOT_FOUND"),
    ],
)
def test_flags_go_anywhere_and_no_command_means_run(project, words, command, code):
    answer = json.loads(cli(project, *words.split()).stdout)
    assert (answer["command"], answer.get("code")) == (command, code)


def test_help_lists_the_commands_or_describes_one(project):
    assert "  validate  " in cli(project, "--help").stdout
    assert "firedrill tool list [OPTIONS]" in cli(project, "tool", "list", "-h").stdout
    assert "No such command" in cli(project, "tool", "nothing").stderr
