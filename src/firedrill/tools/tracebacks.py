"""Formats the exceptions of users' code."""

from pathlib import Path

from firedrill.model.text import shortened
from firedrill.model.values import printable_unicode
from firedrill.tools.behavior import HandlerCrash

MAX_LINES = 120
MAX_MEMBERS = 5
_OURS = str(Path(__file__).parent.parent)


def summary(error: BaseException) -> str:
    """Return an exception's type and message. For a group, such as a TaskGroup raises, return those of its members."""
    if isinstance(error, BaseExceptionGroup):
        members = list(dict.fromkeys(map(summary, _members(error))))
        more = ""
        if len(members) > MAX_MEMBERS:
            more = f"; and {len(members) - MAX_MEMBERS} more"
        return f"{'; '.join(members[:MAX_MEMBERS])}{more} (in {type(error).__name__})"
    text = str(error) if isinstance(error, HandlerCrash) else f"{type(error).__name__}: {error}".removesuffix(": ")
    return printable_unicode(text)


def _members(error: BaseException) -> list[BaseException]:
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    return [member for inner in error.exceptions for member in _members(inner)]


def user_traceback(error: BaseException) -> str:
    """Return the traceback without Firedrill's own frames."""
    for thrown in (error, error.__cause__):
        if isinstance(thrown, HandlerCrash):
            return _bounded(thrown.trace)
    import traceback

    trace = traceback.TracebackException.from_exception(error, max_group_width=MAX_MEMBERS)
    parts = [trace]
    for part in parts:
        part.stack[:] = [frame for frame in part.stack if not _is_plumbing(frame.filename)]
        parts += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    return _bounded("".join(trace.format()), 1 + min(len(_members(error)) - 1, MAX_MEMBERS))


def _bounded(trace: str, errors: int = 1) -> str:
    return printable_unicode("\n".join(shortened(line, 1000) for line in trace.splitlines()[-MAX_LINES * errors :]))


def _is_plumbing(filename: str) -> bool:
    return filename.startswith(_OURS) and not filename.startswith(str(Path(_OURS, "library")))
