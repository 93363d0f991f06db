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


def renamed(args: Any, fields: dict[str, str]) -> Any:
    return {fields.get(name, name): value for name, value in args.items()}


def listed(args: Any, name: str) -> None:
    if isinstance(args.get(name), str):
        args[name] = [args[name]]


def not_of_type(args: Any, name: str, *types: type) -> None:
    if type(args.get(name)) in types:
        raise NotImplementedError(f'Write how such a "{name}" is stored, in place of not_of_type().')


def none_left_out(args: Any, row: Any, *names: str) -> None:
    """Make a PUT inconclusive where it matters whether the service keeps or erases what is left out."""
    for name in names:
        if name not in args and row.get(name) not in (None, "", [], {}):
            raise NotImplementedError(
                f'The document does not say whether this PUT keeps "{name}", which it left out. '
                "If it does, remove none_left_out(), or import again with --put update."
            )


def sent_whole(args: Any, row: Any, *names: str) -> None:
    """Make an update inconclusive where it matters whether the service merges an object or replaces it."""
    for name in names:
        new, old = args.get(name), row.get(name)
        are_objects = isinstance(new, dict) and isinstance(old, dict)
        if are_objects and old.keys() - new.keys() and "id" not in new:  # with an id, it names another row
            raise NotImplementedError(f'Write whether "{name}" is merged or replaced, in place of sent_whole().')


def as_sent(args: Any, name: str) -> Any:
    """Make a call inconclusive if it leaves a field to the service, and the document does not say what that picks."""
    if name not in args:
        raise NotImplementedError(f'Write the "{name}" that a new row gets, in place of as_sent().')
    return args[name]


def new_number(ctx: Context) -> int:
    """Draw an id from the world's seed, so that an agent cannot guess it and a rerun repeats it."""
    return ctx.random.next_integer(10**8, 2**31)


def new_uuid(ctx: Context) -> str:
    return str(UUID(int=ctx.random.next_u64() << 64 | ctx.random.next_u64(), version=4))


def now(ctx: Context, layout: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=ctx.clock.now_us())
    return moment.strftime(layout)
