"""Calls a check's function once, and turns the asserts that ran into findings."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from threading import get_ident
from typing import Any

from firedrill.checks.check import CheckContext
from firedrill.checks.python.explaining import MAX_ITEMS, Explanation, Trace
from firedrill.checks.python.functions import Function
from firedrill.checks.python.rewriting import AssertSite, ignores_failures, listener, running_checks
from firedrill.checks.python.values import reader_of
from firedrill.checks.python.view import MissingRow, Reads, Source, WorldView
from firedrill.model.errors import UsageError, did_you_mean
from firedrill.model.record import Data, exposed
from firedrill.model.redaction import Redactor, declared_names
from firedrill.model.run import Verdict
from firedrill.model.text import shortened
from firedrill.model.values import JsonObject, encode, printable_unicode
from firedrill.tools.thread_pool import PooledJob
from firedrill.tools.tracebacks import summary, user_traceback
from firedrill.tools.watchdog import break_now


@dataclass
class Finding:
    """How one assert ended, however often it ran. Without a `line` it is about the whole function."""

    status: Verdict
    message: str
    file: str = ""
    line: int | None = None
    source: str = ""
    details: list[str] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    times: int = 1


@dataclass
class _AssertRuns:
    """The runs of one assert: its first, or else its first failure."""

    trace: Trace
    error: AssertionError | None
    times: int = 0


class Evaluation:
    """One call of a function, on a thread that can be left behind. Unless `explains_pass`, a pass has no findings."""

    def __init__(self, reference: str, arguments: JsonObject, context: CheckContext, *, explains_pass: bool) -> None:
        self._explains_pass = explains_pass
        self.reads = Reads()
        self.hung = False
        self._reference = reference
        self._arguments = arguments
        self._context = context
        self._runs: dict[AssertSite, _AssertRuns] = {}
        self._thread_id = 0

    def run(self, timeout_ms: int) -> list[Finding]:
        job = PooledJob(self._judge)
        if job.is_done_within(timeout_ms / 1000):
            job.give_thread_back()
            return job.result()
        self.hung = True
        if self._thread_id:  # else it has yet to start
            break_now(self._thread_id, lambda: job.is_done)
        return [Finding("inconclusive", f"the check had not returned after {timeout_ms / 1000:g} s, so it was stopped")]

    def _judge(self) -> list[Finding]:
        self._thread_id = get_ident()
        try:
            findings = self._findings()
        except BaseException as error:  # such as a value that cannot be compared a second time
            findings = [self._broken(error)]
        return self._masked(findings) if findings else []

    def _findings(self) -> list[Finding]:
        try:
            function = self._context.functions.get(self._reference)
        except BaseException as error:  # even an assert is not about the agent here
            return [self._broken(error)]
        try:
            with self._listening(function):
                returned = self._call(function)
        except BaseException as error:
            findings = self._of_asserts(error)
            if not any(runs.error is error for runs in self._runs.values()):
                if _is_failure(error):
                    findings.append(self._failed(error))
                else:
                    findings.append(self._broken(error))
            return findings
        if why := self._why_unproven(function, returned):
            return [Finding("inconclusive", why)]
        if not (self._explains_pass or any(runs.error for runs in self._runs.values())):
            return []
        findings = self._of_asserts(None)
        return findings or [
            Finding("passed", "no assert had to run, as what the function read gave it nothing to check")
        ]

    @contextmanager
    def _listening(self, function: Function) -> Iterator[None]:
        listener.set(self._count)
        running_checks[self._count] = function.instrumented.files
        try:
            with function.instrumented.swapped_in():
                yield
        finally:
            listener.set(None)
            del running_checks[self._count]

    def _call(self, function: Function) -> object:
        keywords: dict[str, object] = {}
        for name, hint in _parameters(function.call).items():
            if name in function.extras:
                keywords[name] = function.extras[name]
            elif name in self._arguments:
                value = self._arguments[name]
                keywords[name] = exposed(value) if hint is None else reader_of(hint)(value)
        world = WorldView(self._context, function.types, self.reads)
        if "world" in _parameters(function.call):
            return function.call(world=world, **keywords)
        return function.call(world, **keywords)

    def _count(self, site: AssertSite, trace: Trace, error: AssertionError | None) -> None:
        if site not in self._runs:
            self._runs[site] = _AssertRuns(trace, error)
        runs = self._runs[site]
        runs.times += 1
        if error:
            runs.trace = trace
            runs.error = error

    def _why_unproven(self, function: Function, returned: object) -> str | None:
        if inspect.iscoroutine(returned) or inspect.isgenerator(returned) or inspect.isasyncgen(returned):
            getattr(returned, "close", lambda: None)()
            return "the function has `async` or `yield`, so its body never ran. Make it a plain function"
        if not (function.instrumented.has_assert or self._runs):
            return "the function contains no assert, so it cannot fail. Assert what must be true of the world"
        if returned is False:
            return "the function returned False, which checks nothing. Write assert in place of return"
        if not self.reads.subjects:
            read = "nothing that the agent could change"
            if self.reads.replies:
                read = "only what the agent said"
            return f"the function read {read}, so no harm could fail it. Assert on the world's rows, changes or calls"
        return None

    def _of_asserts(self, raised: BaseException | None) -> list[Finding]:
        return [self._of_assert(site, runs, raised) for site, runs in self._runs.items()]

    def _of_assert(self, site: AssertSite, runs: _AssertRuns, raised: BaseException | None) -> Finding:
        explained = Explanation(runs.trace, self._sensitive)
        source = explained.source()
        message = f"expected {shortened(source, 300)}, found {explained.found()}"
        finding = Finding("passed", message, self._name(site.filename), site.line, f"assert {source}", times=runs.times)
        finding.sources = self._sources(explained)
        if runs.error is None:
            if runs.times > 1:
                finding.message += f" (the first of {runs.times:,} times, and it held in all)"
            return finding
        finding.details = explained.details()
        if runs.error.args:
            finding.message = f"{shortened(str(runs.error), 500)}: {message}"
        if self._ends_in_failure(runs.error, raised):
            finding.status = "failed"
            callers = self._frames(runs.error)[:-1]
            for frame in reversed(callers[-5:]):
                finding.details.append(f"called from {self._name(frame.filename)}:{frame.lineno}")
        else:
            finding.status = "inconclusive"
            finding.message += "; but the function caught the AssertionError. To allow either of two things, use `or`"
        return finding

    def _ends_in_failure(self, error: AssertionError, raised: BaseException | None) -> bool:
        return error is raised

    def _sources(self, explained: Explanation) -> list[Source]:
        """Find the rows and calls behind an assert: its items, or else its values, or else all that was read."""
        for values in (explained.items(), explained.values()):
            known = [found for value in _with_members(values) if (found := self.reads.sources_of(value)) is not None]
            if known:
                return [source for sources in known for source in sources]
        return self.reads.all_sources()

    def _failed(self, error: BaseException) -> Finding:
        """Describe a failure that no rewritten assert raised."""
        if isinstance(error, MissingRow):
            return self._located(Finding("failed", str(error), sources=[error.key]), error)
        return self._located(Finding("failed", summary(error), sources=self.reads.all_sources()), error)

    def _broken(self, error: BaseException) -> Finding:
        why = error.message if isinstance(error, UsageError) else summary(error)
        if isinstance(error, AttributeError) and (hint := _nearest_attribute(error)):
            why += f". {hint}"
        finding = Finding("inconclusive", f"the check is broken: {why}", details=user_traceback(error).splitlines())
        return self._located(finding, error)

    def _located(self, finding: Finding, error: BaseException) -> Finding:
        if frames := self._frames(error):
            frame = frames[-1]
            finding.file = self._name(frame.filename)
            finding.line = frame.lineno
            finding.source = frame.line or ""
        return finding

    def _frames(self, error: BaseException) -> list[traceback.FrameSummary]:
        """Return the frames of an error that are in the project's own files."""
        frames = traceback.extract_tb(error.__traceback__)
        ours = str(Path(__file__).parents[2])
        users = [frame for frame in frames if not frame.filename.startswith(ours)]
        own_file = [frame for frame in users if users and frame.filename == users[0].filename]
        in_project = [frame for frame in users if not Path(self._name(frame.filename)).is_absolute()]
        return [frame for frame in in_project if "-packages" not in frame.filename] or own_file

    def _name(self, filename: str) -> str:
        return filename.removeprefix(f"{self._context.functions.root}/")

    @cached_property
    def _sensitive(self) -> frozenset[str]:
        manifests = [tool.manifest for tool in self._context.tools.values()]
        return self._context.baseline.derive(("sensitive", *self._context.tools), lambda: declared_names(manifests))

    def _masked(self, findings: list[Finding]) -> list[Finding]:
        """Mask the secrets of what was read. A report finds those in the journal, but not those of starting rows."""
        redactor = Redactor(self._sensitive)
        stored = [*self.reads.stored, self._arguments]
        redactor.learn(stored, encode(stored))

        def masked(text: str) -> str:
            return redactor.mask_text(printable_unicode(text))

        for finding in findings:
            finding.message = masked(finding.message)
            finding.source = masked(finding.source)
            finding.details = list(map(masked, finding.details))
        return findings


class ExhaustiveEvaluation(Evaluation):
    """Goes on after a failed assert, so that it hides none of the others."""

    reached_end = False

    def _call(self, function: Function) -> object:
        token = ignores_failures.set(True)
        try:
            super()._call(function)
        finally:
            ignores_failures.reset(token)
        self.reached_end = True
        return None

    def _why_unproven(self, function: Function, returned: object) -> str | None:
        return None

    def _ends_in_failure(self, error: AssertionError, raised: BaseException | None) -> bool:
        return True


def _nearest_attribute(error: AttributeError) -> str | None:
    known = dir(error.obj)
    if isinstance(error.obj, Data):  # a case with no annotation
        known = list(error.obj)
    return did_you_mean(error.name or "", known)


def _is_failure(error: BaseException) -> bool:
    """Return whether an error is an AssertionError, or what `pytest.fail` and `pytest.raises` raise."""
    pytest = sys.modules.get("pytest")
    return isinstance(error, AssertionError) or (pytest is not None and type(error) is pytest.fail.Exception)


def _with_members(values: Iterable[object]) -> Iterator[object]:
    for value in values:
        yield value
        if isinstance(value, list | tuple):
            yield from islice(value, MAX_ITEMS)


@lru_cache(maxsize=1024)
def _parameters(function: Callable[..., Any]) -> dict[str, Any]:
    """Return a function's parameters, each with its annotation if it has one that can be resolved."""
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    hints: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        hint = None if parameter.annotation is parameter.empty else parameter.annotation
        try:
            hints[name] = eval(hint, scope) if isinstance(hint, str) else hint
        except NameError:  # imported only for a type checker
            hints[name] = None
    return hints
