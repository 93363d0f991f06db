"""Find the command that was typed, run it, and turn whatever it raises into an exit code."""

import io
import os
import signal
import sys
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from types import FrameType

import click

from firedrill.cli.console import Console, Terminated, interrupted_status
from firedrill.model.errors import FiredrillError, UsageError, did_you_mean
from firedrill.model.version import __version__


class CommandGroup(click.Group):
    """A group whose commands are the modules of a package. `default` is run when the words name none of them."""

    def __init__(self, package: str, *, help: str, default: str | None = None) -> None:
        settings = {"help_option_names": ["-h", "--help"]}
        super().__init__(package.rpartition(".")[2], help=help, context_settings=settings)
        self.ignore_unknown_options = True  # they are the command's, and may come before its name
        self.default = default
        self._package = package
        folder = Path(import_module(package).__path__[0])
        self.names = sorted(path.stem for path in folder.iterdir() if not path.name.startswith(("_", ".")))

    def list_commands(self, ctx: click.Context) -> list[str]:
        return self.names

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self._load(cmd_name) if cmd_name in self.names else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, rest = self._split(args)
        ctx.ensure_object(Console).command = ".".join([*ctx.command_path.split()[1:], name])
        return super().resolve_command(ctx, [name, *rest])

    def _split(self, words: list[str]) -> tuple[str, list[str]]:
        """Return the command's name, and the words that are left for it."""
        for index, (before, word) in enumerate(pairwise(["", *words])):
            follows_flag = before.startswith("-")
            if word in self.names and not (follows_flag and self._takes_value(before, word)):
                return word, words[:index] + words[index + 1 :]
            if not (follows_flag or word.startswith("-")):
                break
        return (self.default, words) if self.default else (words[0], words[1:])

    def _takes_value(self, flag: str, command: str) -> bool:
        options = [*self._load(command).params, *self._load(self.default or command).params]
        return any(flag in option.opts and not getattr(option, "is_flag", False) for option in options)

    def _load(self, name: str) -> click.Command:
        command: click.Command = import_module(f"{self._package}.{name}").command
        command.name = name
        return command


def _terminate(number: int, frame: FrameType | None) -> None:
    raise Terminated


def dispatch(words: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, _terminate)
    summary = "Test AI agents by their consequences. With no command: run."
    group = CommandGroup("firedrill.cli.commands", help=summary, default="run")
    click.version_option(__version__, message="firedrill %(version)s")(group)
    console = Console(json="--json" in words)
    try:
        return int(group.main(words or ["run"], "firedrill", standalone_mode=False, obj=console) or 0)
    except click.ClickException as error:
        return console.fail(UsageError(error.format_message()))
    except click.Abort as error:
        return interrupted_status(error.__context__)
    except FiredrillError as error:
        if error.code == "framework.DRILL_NOT_FOUND" and words[0] not in group.names:
            meant = did_you_mean(words[0], group.names)
            error.message += f" Nor is it a command. {meant}" if meant else ""
        return console.fail(error)
    except OSError as error:
        return console.fail(FiredrillError.of_file_error(error))
    except Exception as error:
        if os.environ.get("FIREDRILL_DEBUG"):
            raise
        message = f"Firedrill broke: {error!r}. Set FIREDRILL_DEBUG=1 for the traceback, and please report it."
        return console.fail(FiredrillError("framework.INTERNAL_ERROR", message))
