"""Generated handlers call these functions. Those in use are copied into the Tool, where they can be edited too."""

from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar
from uuid import UUID

from firedrill.tools.context import Context
from firedrill.tools.typed.handles import Table

T = TypeVar("T")


def found(ctx: Context, table: Table[T], row_id: str) -> T:
    row = table.get(ctx, row_id) if 0 < len(row_id) <= 512 else None
    if row is None:
        ctx.fail("NOT_FOUND", f"There is no {row_id} in {table.namespace}.")
    return row


def insert(ctx: Context, table: Table[T], row_id: str, row: T) -> None:
    if table.get(ctx, row_id) is not None:
        ctx.fail("CONFLICT", f"There is already a {row_id} in {table.namespace}.")
    table.put(ctx, row_id, row)


def under(ctx: Context, table: Table[T], prefix: str = "") -> list[T]:
    """Return the rows whose ids start with the prefix, with 9 before 10."""
    rows = [pair for pair in table.scan(ctx) if pair[0].startswith(prefix)]
    return [row for _, row in sorted(rows, key=lambda pair: (len(pair[0]), pair[0]))]


def matching(rows: list[Any], args: Any, *names: str) -> list[Any]:
    wanted = {name: args[name] for name in names if name in args}
    return [row for row in rows if all(row.get(name) == wanted[name] for name in wanted)]


def given(args: Any, *nullable: str) -> Any:
    """Drop the arguments that are null, but for the fields that can be set to it."""
    return {name: value for name, value in args.items() if value is not None or name in nullable}


def without(row: Any, *names: str) -> Any:
    return {name: value for name, value in row.items() if name not in names}


def not_implemented(args: Any, *names: str) -> None:
    """Make the use of these arguments inconclusive, since ignoring one could let a wrong agent pass."""
    for name in names:
        if args.pop(name, None) is not None:
            raise NotImplementedError(
                f'Write what its argument "{name}" does, then take that out of not_implemented().'
            )


def unwrapped(args: Any, name: str) -> Any:
    return {key: value for key, value in args.items() if key != name} | (args.get(name) or {})


def unchanged(args: Any, row: Any, *names: str) -> None:
    for name in names:
        if name in args and args[name] != row.get(name):
            raise NotImplementedError(f'Write what a change of "{name}" does, then take that out of unchanged().')


def new_number(ctx: Context) -> int:
    """Draw an id from the world's seed, so that an agent cannot guess it and a rerun repeats it."""
    return ctx.random.next_integer(10**8, 2**31)


def new_uuid(ctx: Context) -> str:
    return str(UUID(int=ctx.random.next_u64() << 64 | ctx.random.next_u64(), version=4))


def now(ctx: Context) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=ctx.clock.now_us())
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
