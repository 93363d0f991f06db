"""Rewrites each `assert` in a file so that it records its values, and is there under `python -O` too."""

import ast
from collections.abc import Callable, Collection, Iterable, Iterator
from contextvars import ContextVar
from functools import lru_cache
from itertools import count
from threading import local
from types import CodeType
from typing import Any, NamedTuple, TypeAlias, TypeVar

from firedrill.checks.python import mistakes
from firedrill.checks.python.explaining import Trace, scanning_call
from firedrill.checks.python.number_or_text import field_comparisons
from firedrill.tools.python.syntax import parse_python

T = TypeVar("T")
N = TypeVar("N", bound=ast.AST)

SITES_PREFIX = "@asserts"  # no identifier, so it clashes with none
MISTAKES_NAME = "@mistakes"  # the global in which rewritten code finds that module

# Told of each assert that runs: whether it held, and then of the error that it raises.
Listener: TypeAlias = Callable[["AssertSite", Trace, AssertionError | None], None]
listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
# Whether a failed assert is only reported, so that those after it are judged too.
ignores_failures: ContextVar[bool] = ContextVar("ignores_failures", default=False)
# A thread that a check starts has no listener. Its failures go to the running checks whose code is in that file.
running_checks: dict[Listener, Collection[str]] = {}

_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_RECORDED = (
    *(ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp),
    *(ast.List, ast.Tuple, ast.Dict, ast.Set, ast.ListComp, ast.SetComp, ast.DictComp, ast.JoinedStr, ast.NamedExpr),
    ast.Constant,
)
_files = count(1)


class AssertSite:
    """One `assert` in the source. Its rewritten form calls these methods, and names each part by its number."""

    def __init__(self, statement: ast.Assert, loop_names: list[ast.expr], filename: str, lines: list[str]) -> None:
        self.filename = filename
        self.line = statement.lineno
        self.test = statement.test
        self.loop_names = loop_names
        self.lines = lines
        self.parts: list[ast.AST] = []  # by number
        self._comparisons = field_comparisons(statement.test)
        self._running = local()

    def begin(self) -> None:
        self._running.values = {}

    def see(self, part: int, value: T) -> T:
        self._running.values[self.parts[part]] = value
        return value

    def forget(self, parts: tuple[int, ...]) -> None:
        """Drop the values of a generator's last item, as it turns to the next."""
        for part in parts:
            self._running.values.pop(self.parts[part], None)

    def each(self, part: int, items: Iterable[T]) -> Iterator[T]:
        """Pass on the items that `all` or `any` asks for, keeping the last."""
        for index, item in enumerate(items):
            self._running.values[self.parts[part], "item"] = (index, item)
            yield item

    def listed(self, part: int, item: T) -> T:
        """Note the values at the first item of a list that will decide `all` or `any`, since the list goes on."""
        call = self.parts[part]
        values = self._running.values
        if (call, "deciding") not in values and bool(item) == (scanning_call(call) == "any"):
            values[call, "deciding"] = dict(values)
        return item

    def rewind(self, part: int, items: T) -> T:
        values = self._running.values
        self._running.values = values.get((self.parts[part], "deciding"), values)
        return items

    def holds(self, *values: Any) -> bool:
        for comparison in self._comparisons:
            comparison.require_same_kind(self._running.values)
        value = values[-1]
        if not value:
            if ignores_failures.get():
                self.error()
            return ignores_failures.get()
        trace = self._trace()
        mistakes.require_fallible(self.test, value, trace.values)
        if listen := listener.get():
            listen(self, trace, None)
        return True

    def error(self, *message: object) -> AssertionError:
        error = AssertionError(*message)
        trace = self._trace()
        if listen := listener.get():
            listen(self, trace, error)
            return error
        for listen, files in running_checks.copy().items():
            if self.filename in files:
                listen(self, trace, error)
        return error

    def _trace(self) -> Trace:
        return Trace(self.test, self.loop_names, self.lines, vars(self._running).pop("values", {}))


class RewrittenFile(NamedTuple):
    """Holds the code of a file whose asserts were rewritten, and where those asserts are."""

    code: dict[tuple[str, int], list[CodeType]]  # of its functions, by qualified name and first line
    sites_name: str  # the global in which the code looks for `sites`
    sites: list[AssertSite]


@lru_cache(maxsize=256)
def rewritten(text: str, filename: str) -> RewrittenFile | None:
    """Compile a file with its asserts rewritten. Returns None if an edit since its import broke it."""
    rewriter = _FileRewriter(filename, text.split("\n"))
    try:
        tree = parse_python(text, filename)
    except SyntaxError:
        return None
    rewriter.rewrite_blocks(tree, None, [])
    by_place: dict[tuple[str, int], list[CodeType]] = {}
    for code in code_within(compile(tree, filename, "exec", dont_inherit=True)):
        by_place.setdefault((code.co_qualname, code.co_firstlineno), []).append(code)
    return RewrittenFile(by_place, rewriter.sites_name, rewriter.sites)


def code_within(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object, and those of all that is defined in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_within(constant)


class _FileRewriter:
    """Turns `assert test, message` into `if not site.holds(site.begin(), test): raise site.error(message)`.

    A statement that can only be a mistake is made to raise when it is reached.
    """

    def __init__(self, filename: str, lines: list[str]) -> None:
        self.sites_name = f"{SITES_PREFIX}{next(_files)}"
        self.sites: list[AssertSite] = []
        self._filename = filename
        self._lines = lines

    def rewrite_blocks(self, node: ast.AST, function: ast.AST | None, loop_names: list[ast.expr]) -> None:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            function = None if isinstance(node, ast.ClassDef) else node
            loop_names = []
        for name in _BLOCKS:
            if block := getattr(node, name, None):
                names = loop_names
                if isinstance(node, ast.For) and name == "body":
                    names = [*loop_names, *_names_in(node.target)]
                block[:] = [self._statement(statement, block, function, names) for statement in block]

    def _statement(
        self, node: ast.stmt, block: list[ast.stmt], function: ast.AST | None, loop_names: list[ast.expr]
    ) -> ast.stmt:
        if why := mistakes.why_unchecked(node, block, function):
            return _refused(node, why)
        if isinstance(node, ast.Assert):
            return self._assert(node, loop_names)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call | ast.GeneratorExp):
            return ast.copy_location(ast.Expr(_mistakes_call("require_finished", node.value, node)), node)
        self.rewrite_blocks(node, function, loop_names)
        return node

    def _assert(self, node: ast.Assert, loop_names: list[ast.expr]) -> ast.stmt:
        if isinstance(node.test, ast.Constant) and node.test.value is True:  # harmless, but no check
            return node
        site = AssertSite(node, loop_names, self._filename, self._lines)
        test = _TestRewriter(node, site.parts, self.sites_name, len(self.sites))
        self.sites.append(site)
        holds = test.call("holds", test.call("begin"), *map(test.see_name, loop_names), test.visit(node.test))
        failure = ast.Raise(test.call("error", *filter(None, [node.msg])), **test.place)
        passed: list[ast.stmt] = []
        if why := mistakes.why_always_true(node.test):
            passed.append(ast.Expr(_mistakes_call("refuse", ast.Constant(why), node), **test.place))
        return ast.If(ast.UnaryOp(ast.Not(), holds, **test.place), [failure], passed, **test.place)


def _mistakes_call(name: str, argument: ast.expr, place: ast.stmt) -> ast.expr:
    function = ast.Attribute(ast.Name(MISTAKES_NAME, ast.Load()), name, ast.Load())
    return ast.fix_missing_locations(ast.copy_location(ast.Call(function, [argument], []), place))


def _refused(node: ast.stmt, why: str) -> ast.stmt:
    """Make a statement raise in place of running. It stays in the code, so that names keep their scopes."""
    return ast.copy_location(ast.If(_mistakes_call("refuse", ast.Constant(why), node), [node], []), node)


class _TestRewriter:
    """Copies one assert's test with its parts wrapped in `site.see`, which keeps their order and short circuits.

    It adds each part that it numbers to `parts`.
    """

    def __init__(self, statement: ast.Assert, parts: list[ast.AST], sites_name: str, number: int) -> None:
        self.place = {name: getattr(statement, name) for name in statement._attributes}
        self._parts = parts
        self._site = self._item(ast.Name(sites_name, ast.Load(), **self.place), number)

    def call(self, method: str, *arguments: ast.expr) -> ast.expr:
        function = ast.Attribute(self._site, method, ast.Load(), **self.place)
        return ast.Call(function, list(arguments), [], **self.place)

    def see_name(self, target: Any) -> ast.expr:
        return self.call("see", self._number(target), ast.Name(target.id, ast.Load(), **self.place))

    def visit(self, node: Any) -> Any:
        if isinstance(node, list):
            return list(map(self.visit, node))
        if not isinstance(node, ast.expr | ast.keyword):
            return node
        copied = self._copied(node)
        if not isinstance(node, _RECORDED):
            return copied
        return ast.copy_location(self.call("see", self._number(node), copied), node)

    def _copied(self, node: ast.expr | ast.keyword) -> Any:
        if isinstance(node, ast.Name | ast.Constant | ast.Lambda | ast.JoinedStr):
            return node
        if isinstance(node, ast.Call):
            return self._copied_call(node)
        if isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            first, *others = node.generators
            return _with(node, generators=[_with(first, iter=self.visit(first.iter)), *others])
        if isinstance(node, ast.Subscript | ast.NamedExpr):
            return _with(node, value=self.visit(node.value))
        return _with(node, **{name: self.visit(value) for name, value in ast.iter_fields(node)})

    def _copied_call(self, node: ast.Call) -> ast.Call:
        if scanning_call(node):
            return _with(node, args=[self._scanned(node, node.args[0])])
        function = node.func
        if isinstance(function, ast.Attribute):
            function = _with(function, value=self.visit(function.value))
        return _with(node, func=function, args=self.visit(node.args), keywords=self.visit(node.keywords))

    def _scanned(self, call: ast.Call, items: ast.expr) -> ast.expr:
        """Rewrite the argument of `all` or `any`, so that the values seen last are those of the item that decided."""
        number = self._number(call)
        if isinstance(items, ast.Call) and getattr(items.func, "id", "") == "map" and len(items.args) == 2:
            return _with(items, args=[items.args[0], self.call("each", number, self.visit(items.args[1]))])
        if not isinstance(items, ast.GeneratorExp | ast.ListComp):
            return self.call("each", number, self.visit(items))
        first_part = len(self._parts)
        item = self.visit(items.elt)
        stale = self.call("forget", self._constant(tuple(range(first_part, len(self._parts)))))
        names = [self.see_name(name) for loop in items.generators for name in _names_in(loop.target)]
        item = self._item(ast.Tuple([stale, *names, item], ast.Load(), **self.place), -1)
        copied: ast.expr = self._copied(items)
        if isinstance(items, ast.GeneratorExp):
            return _with(copied, elt=item)
        return self.call("rewind", number, _with(copied, elt=self.call("listed", number, item)))

    def _number(self, part: ast.AST) -> ast.expr:
        self._parts.append(part)
        return self._constant(len(self._parts) - 1)

    def _constant(self, value: Any) -> ast.expr:
        return ast.Constant(value, **self.place)

    def _item(self, items: ast.expr, index: int) -> ast.expr:
        return ast.Subscript(items, self._constant(index), ast.Load(), **self.place)


def _with(node: N, **changes: object) -> N:
    """Return a shallow copy of a node, with some fields changed."""
    return type(node)(**vars(node) | changes)


def _names_in(target: ast.expr) -> list[ast.expr]:
    return [part for part in ast.walk(target) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]
