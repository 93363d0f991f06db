"""Programs that know nothing of Firedrill, as agents."""

import json
import os
import sys
from pathlib import Path

import pytest
from projects import command_project, output, trial

ORDINARY = {"input": "text", "output": "text", "inheritEnvironment": True}
ECHO = "import json, os, sys; print('Seen:', json.dumps([sys.argv[1:], sys.stdin.read(), dict(os.environ)]))"


def seen(root, task, *arguments, **options):
    target = ORDINARY | {"arguments": ["agent.py", *arguments]}
    ended = trial(command_project(root, ECHO, target=target, task={"instruction": task}), None, **options)
    return json.loads(output(ended).removeprefix("Seen:"))


def test_the_task_stays_text_on_stdin_and_in_arguments(tmp_path):
    task = "Refund \"$(touch made)\" `touch made`; {task} {mcp_config} \\1 é\nof 'o1' *"
    arguments, stdin, _ = seen(tmp_path, task, "{task}", "--ask={task}!", "{other}")
    assert (arguments, stdin) == ([task, f"--ask={task}!", "{other}"], task + "\n")
    assert not (tmp_path / "made").exists()


def test_it_inherits_the_users_variables_but_not_firedrills(tmp_path):
    given = os.environ | {"COLOUR": "red", "FIREDRILL_TOKEN": "for-the-server", "FIREDRILL_MCP_URL": "x", "PWD": "/"}
    given["PATH"] = str(Path(sys.executable).parent)
    _, _, variables = seen(tmp_path, "Work.", host_environment=given)
    assert (variables["COLOUR"], variables["PWD"]) == ("red", str(tmp_path))
    assert not {"FIREDRILL_TOKEN", "FIREDRILL_MCP_URL"} & variables.keys()


@pytest.mark.parametrize("task", ["a\0b", "€" * 16_000])
def test_a_task_that_cannot_be_an_argument_is_explained(tmp_path, task):
    target = ORDINARY | {"arguments": ["agent.py", "{task}{task}{task}"]}
    ended = trial(command_project(tmp_path, ECHO, target=target, task={"instruction": task}), None)
    assert "have the program read stdin" in ended.result.interactions[0].target_result.error.message
