"""Formats the exceptions of users' code."""

from pathlib import Path

from firedrill.model.text import shortened
from firedrill.model.values import printable_unicode
from firedrill.tools.behavior import HandlerCrash

MAX_LINES = 120
_OURS = str(Path(__file__).parent.parent)


def summary(error: BaseException) -> str:
    text = str(error) if isinstance(error, HandlerCrash) else f"{type(error).__name__}: {error}".removesuffix(": ")
    return printable_unicode(text)


def user_traceback(error: BaseException) -> str:
    """Return the traceback without Firedrill's own frames."""
    for thrown in (error, error.__cause__):
        if isinstance(thrown, HandlerCrash):
            return _bounded(thrown.trace)
    import traceback

    trace = traceback.TracebackException.from_exception(error)
    trace.stack[:] = [frame for frame in trace.stack if not _is_plumbing(frame.filename)]
    return _bounded("".join(trace.format()))


def _bounded(trace: str) -> str:
    return printable_unicode("\n".join(shortened(line, 1000) for line in trace.splitlines()[-MAX_LINES:]))


def _is_plumbing(filename: str) -> bool:
    return filename.startswith(_OURS) and not filename.startswith(str(Path(_OURS, "library")))
