"""Find the command that was typed, run it, and turn whatever it raises into an exit code."""

import io
import os
import signal
import sys
from importlib import import_module
from itertools import pairwise, takewhile
from types import FrameType

import click

from firedrill.cli.console import Console, Terminated, interrupted_status
from firedrill.model.errors import FiredrillError, UsageError, did_you_mean
from firedrill.model.version import __version__

# The module of `commands/` that defines each command.
_MODULES = {
    **{name: name for name in ("run", "compare", "clean", "report", "tool", "world", "mcp", "ci", "runner")},
    **dict.fromkeys(["login", "server"], "server"),
    **dict.fromkeys(["audit", "replay", "sweep"], "analyses"),
    **dict.fromkeys(["format", "guide", "init", "schema"], "authoring"),
    **dict.fromkeys(["build", "plan", "validate"], "builds"),
    **dict.fromkeys(["inspect", "serve"], "serving"),
}


class CommandGroup(click.Group):
    """Lets the flags of its commands come before their name."""

    ignore_unknown_options = True
    default: str | None = None  # the command to run when the words name none

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, rest = self._split(ctx, args)
        ctx.ensure_object(Console).command = ".".join([*ctx.command_path.split()[1:], name])
        return super().resolve_command(ctx, [name, *rest])

    def _split(self, ctx: click.Context, words: list[str]) -> tuple[str, list[str]]:
        """Return the command's name, and the words that are left for it."""
        for index, (before, word) in enumerate(pairwise(["", *words])):
            follows_flag = before.startswith("-")
            if word in self.list_commands(ctx) and not (follows_flag and self._takes_value(ctx, before, word)):
                return word, words[:index] + words[index + 1 :]
            if word == "--" or not (follows_flag or word.startswith("-")):
                break
        if self.default:
            return self.default, words
        return words[0], words[1:]

    def _takes_value(self, ctx: click.Context, flag: str, name: str) -> bool:
        commands = filter(None, (self.get_command(ctx, name), self.get_command(ctx, self.default or name)))
        options = (option for command in commands for option in command.params)
        return any(flag in option.opts and not getattr(option, "is_flag", False) for option in options)


class _TopGroup(CommandGroup):
    """Imports a command's module only when it is asked for."""

    default = "run"

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        members = vars(import_module(f"firedrill.cli.commands.{_MODULES[cmd_name]}")).values()
        return next(one for one in members if isinstance(one, click.Command) and one.name == cmd_name)


@click.group(cls=_TopGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="firedrill %(version)s")
def _firedrill() -> None:
    """Test AI agents by their consequences. With no command: run."""


def _terminate(number: int, frame: FrameType | None) -> None:
    raise Terminated


def _reopen_closed_streams() -> None:
    """Point a standard stream that was closed, as by `>&-`, at the null device, before a file takes its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, closefd=False))


def dispatch(words: list[str]) -> int:
    _reopen_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, _terminate)
    console = Console(json="--json" in takewhile("--".__ne__, words))
    try:
        return int(_firedrill.main(words or ["run"], "firedrill", standalone_mode=False, obj=console) or 0)
    except click.ClickException as error:
        return console.fail(UsageError(error.format_message()))
    except click.Abort as error:
        return interrupted_status(error.__context__)
    except FiredrillError as error:
        if error.code == "framework.DRILL_NOT_FOUND" and words[0] not in _MODULES:
            meant = did_you_mean(words[0], _MODULES)
            if meant:
                error.message += f" Nor is it a command. {meant}"
        return console.fail(error)
    except OSError as error:
        return console.fail(FiredrillError.of_file_error(error))
    except Exception as error:
        if os.environ.get("FIREDRILL_DEBUG"):
            raise
        message = f"Firedrill broke: {error!r}. Set FIREDRILL_DEBUG=1 for the traceback, and please report it."
        return console.fail(FiredrillError("framework.INTERNAL_ERROR", message))
