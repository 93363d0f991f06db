"""Provide what every command shares: `--root`, `--json`, and how results and errors are printed."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING, Any, TextIO

import click
import msgspec

from firedrill.model.errors import FiredrillError, SourceError
from firedrill.model.text import printable
from firedrill.model.values import encode

if TYPE_CHECKING:
    from firedrill.model.secrets import Secrets


_COLOURS = {"PASSED": "green", "FAILED": "red", "TIMED": "magenta", "INCONCLUSIVE": "yellow", "CANCELLED": "cyan"}


class Terminated(KeyboardInterrupt):
    """Raised on SIGTERM, which ends a command as Ctrl-C does."""


def interrupted_status(interrupt: BaseException | None) -> int:
    return 143 if isinstance(interrupt, Terminated) else 130


@dataclass
class Console:
    """Prints a command's results and errors, as text or as JSON."""

    command: str = "run"  # dotted, as JSON output names it
    root: Path | None = None  # None: the nearest project from the working directory
    json: bool = False
    stdout: TextIO = field(default_factory=lambda: sys.stdout)
    stderr: TextIO = field(default_factory=lambda: sys.stderr)
    _secrets: "Secrets | None" = None

    def divert_stray_output(self) -> "Secrets":
        """From now on only this Console writes to stdout. What users' code prints goes to stderr, without secrets.

        It is never undone, since an agent that was abandoned may print at any time. Returns the secrets to add to.
        """
        from firedrill.model.secrets import Secrets
        from firedrill.runner.stray_output import StrayOutput, duplicate

        if self._secrets is None:
            self._secrets = Secrets.of_environment(os.environ)
            self.stdout, self.stderr = duplicate(self.stdout), duplicate(self.stderr)
            StrayOutput(self.stderr, self._secrets).take_over()
        return self._secrets

    def result(self, status: str, text: str = "", *, compact: bool = False, **fields: Any) -> None:
        """Print the JSON object or the text, whichever was asked for. Fields that are None are left out."""
        if self.json:
            head = {"schemaVersion": 1, "command": self.command, "status": status}
            line = encode(head | {name: value for name, value in fields.items() if value is not None})
            self.write(line if compact else msgspec.json.format(line), self.stdout)
        elif text:
            self.say(text)

    def say(self, text: str, *, colour: str | None = None, err: bool = False) -> None:
        """Print for people, with control characters made harmless. Under `--json` it goes to stderr."""
        text = printable(text)
        if colour and not os.environ.get("NO_COLOR"):
            text = click.style(text, fg=colour, bold=True)
        self.write(text, self.stderr if err or self.json else self.stdout)

    def write(self, line: str | bytes, stream: TextIO) -> None:
        with suppress(BrokenPipeError):  # as after `| head`: the work goes on, and the exit code still tells
            click.echo(line, stream)

    def say_verdicts(self, text: str) -> None:
        """Print for people, in colour where a line starts with a verdict."""
        for line in text.split("\n"):
            self.say(line, colour=_COLOURS.get(line.partition(" ")[0]))

    def fail(self, error: FiredrillError) -> int:
        """Print the error, and return its exit code."""
        if self.json:
            details = error.details or None
            diagnostics = error.diagnostics or None
            try:
                self.result("failed", code=error.code, message=error.message, details=details, diagnostics=diagnostics)
            except OSError:  # stdout is on a full disk
                self.say(f"error: {error.message}", err=True)
        elif isinstance(error, SourceError):
            count = sum(diagnostic.severity == "error" for diagnostic in error.diagnostics)
            self.say(error.message, err=True)
            self.say(f"SOURCE ERROR  {count} to fix; nothing was run", colour="red", err=True)
        else:
            self.say(f"error: {error.message} [{error.code}]", err=True)
        return error.exit_code

    def reports_folder(self) -> Path:
        """Return the project's reports folder or, outside a project, the working directory's."""
        from firedrill.source.project import find_results_root

        root = self.root or Path()
        with suppress(FiredrillError):
            root = find_results_root(root)
        return root / ".firedrill" / "reports"

    def find_report(self, name: Path) -> Path:
        """Return a path as it was typed or, if there is nothing there, the run of that id."""
        by_id = self.reports_folder() / name
        return by_id if not name.exists() and by_id.exists() else name

    def wait_until_stopped(self, url: str, *, browse: bool) -> None:
        """Block until Ctrl-C. On a terminal, first open `url` in a browser if asked."""
        import webbrowser

        if browse and self.interactive:
            Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        Event().wait()

    @property
    def interactive(self) -> bool:
        return self.stdout.isatty() and not self.json and not os.environ.get("CI")


def with_console(function: Callable[..., int | None]) -> Callable[..., int | None]:
    """Give a command `--root` and `--json`, and pass it the Console. What it returns is the exit code."""

    @click.option("--root", type=click.Path(path_type=Path), help="The project's folder. Default: the nearest upward.")
    @click.option("--json", "as_json", is_flag=True, help="Print JSON on stdout.")
    @click.pass_context
    @wraps(function)
    def command(context: click.Context, /, root: Path | None, as_json: bool, **options: Any) -> int | None:
        console = context.ensure_object(Console)
        console.root = root
        console.json = as_json
        return function(console, **options)

    return command
