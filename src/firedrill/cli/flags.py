"""Declare the flags that several commands take, and turn them into run options."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from firedrill.model.errors import UsageError

F = TypeVar("F", bound=Callable[..., Any])


def flag_group(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """Join several of click's decorators into one."""

    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


class TakesProgram(click.Command):
    """Lets a command end with `-- COMMAND…`, which it gets as the option `command`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" not in args:
            return super().parse_args(ctx, args)
        separator = args.index("--")
        rest = super().parse_args(ctx, args[:separator])
        ctx.params["command"] = args[separator + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


def _shard(context: click.Context, parameter: click.Parameter, text: str | None) -> dict[str, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= 1000:
        raise UsageError(f"--shard takes n/total, such as 2/4, with n from 1 and total at most 1000; not {text!r}.")
    return {"index": int(match[1]) - 1, "total": int(match[2])}


def varied_values(context: click.Context, parameter: click.Parameter, texts: Sequence[str]) -> dict[str, list[str]]:
    """Read each `NAME=a,b`, in which a backslash keeps a comma inside a value."""
    values: dict[str, list[str]] = {}
    for text in texts:
        name, equals, listed = text.partition("=")
        if not equals or name in values:
            raise UsageError(f"--vary takes NAME=a,b, once for each variable; not {text!r}.")
        values[name] = [value.strip().replace("\\,", ",") for value in re.split(r"(?<!\\),", listed)]
    return values


# Flags start at the working directory, but the SDK's options at the root.
_FOLDER = click.Path(path_type=Path, file_okay=False, resolve_path=True)

isolate_flag = click.option("--isolate", is_flag=True, help="Run COMMAND in a sandbox. Linux only.")
selection_flags = flag_group(
    click.option("--suite", metavar="ID", help="Run this suite's drills."),
    click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only drills with any of these tags."),
    click.option("--filter", metavar="TEXT", help="Only drills with this in their id or title."),
    click.option("--shard", metavar="N/TOTAL", callback=_shard, help="Only this share of the drills."),
)
directory_flags = flag_group(
    click.option("--run-dir", "run_directory", type=_FOLDER, help="Where to keep worlds."),
    click.option("--report-dir", "report_directory", type=_FOLDER, help="Where to write reports."),
)
callback_flags = flag_group(
    click.option("--callback-receiver", metavar="ID=ORIGIN", multiple=True, help="Where a receiver listens."),
    click.option("--callback-secret-env", metavar="ID=VAR", multiple=True, help="The variable with its secret."),
)
limit_flags = flag_group(
    click.option("--max-cost", type=float, metavar="DOLLARS", help="Stop once model calls have cost more."),
    click.option("--max-tokens", type=int, metavar="N", help="Stop once model calls have taken more tokens."),
)
engine_flags = flag_group(
    click.option("--engine", type=click.Choice(["local", "ray"]), help="Spread attempts with Ray."),
    click.option("--ray-address", metavar="ADDRESS", help="A Ray cluster. Default: this machine's cores."),
)


def with_receivers(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the flags, with those of `callback_flags` turned into the option `callback_receivers`."""
    options = dict(flags)
    origins = _pairs("--callback-receiver", options.pop("callback_receiver"))
    receivers = {name: {"base_url": origin} for name, origin in origins.items()}
    for name, variable in _pairs("--callback-secret-env", options.pop("callback_secret_env")).items():
        if name not in receivers:
            raise UsageError(f"--callback-secret-env {name} needs --callback-receiver {name}=ORIGIN too.")
        if not os.environ.get(variable):
            raise UsageError(f"--callback-secret-env {name}: the variable that it names is not set.")
        receivers[name]["secret"] = os.environ[variable]
    return options | {"callback_receivers": receivers}


def _pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    pairs = {name: value for name, _, value in (text.partition("=") for text in texts)}
    if len(pairs) < len(texts) or not all([*pairs, *pairs.values()]):
        raise UsageError(f"{flag} takes ID=VALUE, once for each receiver.")
    return pairs
