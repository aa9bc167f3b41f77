"""Runs expressions in Jinja's sandbox, narrowed to JSON data and held to a budget."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial, wraps
from typing import Any

from jinja2 import StrictUndefined, TemplateRuntimeError, Undefined, UndefinedError, nodes
from jinja2.environment import TemplateExpression
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from relay.shared import heavy
from relay.shared.expressions import operators, syntax, truth
from relay.shared.expressions.budget import BUDGET
from relay.shared.expressions.conversion import as_text
from relay.shared.expressions.errors import ExpressionError, Unusable, shorten, spell_expression
from relay.shared.expressions.filters import FILTERS, TESTS
from relay.shared.expressions.filters.lists import present
from relay.shared.expressions.gaps import TRACE
from relay.shared.expressions.lookup import ABSENT, Scope, child, find, require, spell_path
from relay.shared.json_slices import is_large

# No checkpoint interrupts a filter or a comparison, so only this much is given to one on the event loop.
_MOST_PARTS_FILTERED = 2000
_MOST_ITEMS_COMPARED = 200_000
_LONGEST_COMPILED_ON_LOOP = 1000
# Their cost does not depend on the size of their argument.
_INSTANT = (
    *(FILTERS[name] for name in ("first", "last", "length")),
    *(TESTS[name] for name in ("boolean", "list", "mapping", "none", "number", "string")),
)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(operators.BINARY)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        return BUDGET.get().charge(operators.BINARY[operator](left, right))

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, Undefined):
            return obj
        value = child(obj, argument)
        return self.undefined(f"there is no {spell_path([argument])}") if value is ABSENT else value

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)


def _metered(function: Callable[..., Any]) -> Callable[..., Any]:
    """Also counts the calls that `map` and `select` make for each item."""
    tolerates_missing = function in (FILTERS["default"], TESTS["defined"], TESTS["undefined"])
    instant = function in _INSTANT

    @wraps(function)
    def run(*arguments: Any, **named: Any) -> Any:
        budget = BUDGET.get()
        budget.seconds_left()
        if tolerates_missing:
            result = function(*arguments, **named)
            if result is not arguments[0] and (trace := TRACE.get()):
                trace.filtered(arguments[1:2], result)
            return result if result is arguments[0] else budget.charge(result)
        if not instant and heavy.on_loop() and is_large((arguments, named), _MOST_PARTS_FILTERED):
            heavy.leave_loop()
        result = function(*map(present, arguments), **named)
        if isinstance(result, Iterator):
            return [budget.charge(_as_data(present(item))) for item in result]
        if trace := TRACE.get():
            trace.filtered([*arguments, *named.values()], result)
        return budget.charge(result)

    return run


def _as_data(item: Any) -> Any:
    return list(item) if isinstance(item, tuple) else item


def _optional(scope: Scope, *path: Any) -> Any:
    BUDGET.get().seconds_left()
    value = find(scope, path)
    if trace := TRACE.get():
        trace.read(path, None if value is ABSENT else value)
    return StrictUndefined(f"there is no {spell_path(path)}") if value is ABSENT else value


def _required(scope: Scope, *path: Any) -> Any:
    BUDGET.get().seconds_left()
    value = require(scope, path)
    if isinstance(value, list | dict) and len(value) > _MOST_ITEMS_COMPARED:
        heavy.leave_loop()
    if trace := TRACE.get():
        trace.read(path, value)
    return value


def _joined(parts: list[Any]) -> str:
    texts = [as_text(part) for part in parts]
    BUDGET.get().expect(sum(map(len, texts)))
    if trace := TRACE.get():
        trace.joined(texts)
    return BUDGET.get().charge("".join(texts))


def _built(value: Any) -> Any:
    if isinstance(value, dict):
        value = {as_text(key): item for key, item in value.items()}
    return BUDGET.get().charge(value)


def _logic(left: Any, operator: str, right: TemplateExpression, scope: Scope, operands: list[Any]) -> Any:
    """`and` or `or` whose result is a value."""

    def other() -> Any:
        try:
            return right(scope=scope, operands=operands)
        except (ExpressionError, UndefinedError, Unusable):
            # A left side such as `no` stands if the right side, which it may well guard, cannot be had.
            if left and not truth.is_true(left):
                return left
            raise

    return (truth.either if operator == "or" else truth.both)(left, other)


_SANDBOX = _Sandbox(undefined=StrictUndefined, optimized=False)
_SANDBOX.globals.clear()
_FILLED = "_filled"
_SANDBOX.tests = {name: _metered(test) for name, test in {**TESTS, _FILLED: bool}.items()}
_SANDBOX.filters = {name: _metered(function) for name, function in FILTERS.items()} | {
    helper.__name__: helper
    for helper in (present, _optional, _required, _joined, _built, _logic, truth.is_true, truth.equal)
}


def _apply(helper: Callable[..., Any], subject: nodes.Node, *arguments: nodes.Node) -> nodes.Filter:
    return nodes.Filter(subject, helper.__name__, list(arguments), [], None, None)


class _Strict(NodeTransformer):
    """Makes a missing value fail where it arises, unless a guard is directly around it.

    Left alone, Jinja lets one travel inside lists and through tests such as `is none`.
    """

    def visit(self, node: nodes.Node, *args: Any, guarded: bool = False, **kwargs: Any) -> nodes.Node:
        start, keys = syntax.chain(node)
        if isinstance(start, nodes.Name):
            path = [nodes.Const(start.name), *map(self.visit, keys)]
            return _apply(_optional if guarded else _required, nodes.Name("scope", "load"), *path)
        if keys:
            node = self.visit(start, guarded=True)
            for key in keys:
                node = nodes.Getitem(node, self.visit(key), "load")
        elif isinstance(node, nodes.Filter | nodes.Test) and node.node and syntax.is_guard(node):
            subject, node.node = node.node, nodes.Const(None)
            self.generic_visit(node)
            node.node = self.visit(subject, guarded=True)  # type: ignore[assignment]
        else:
            self.generic_visit(node)
        if isinstance(node, nodes.Concat):
            return _apply(_joined, nodes.List(node.nodes))
        if isinstance(node, nodes.Getitem) and not keys:
            # A slice. Behind a call, Python does not warn about one that is taken of a fixed number.
            node.node = _apply(present, node.node)
            return _apply(_built, node)
        if isinstance(node, nodes.List | nodes.Dict):
            return _apply(_built, node)
        if isinstance(node, nodes.Filter | nodes.Getitem | nodes.CondExpr) and not guarded:
            return _apply(present, node)
        return node


def _unwrapped(node: nodes.Node) -> nodes.Node | None:
    """The node as it was before `_Strict` required its value."""
    return node.node if isinstance(node, nodes.Filter) and node.name == present.__name__ else node


class _Truth(NodeTransformer):
    """Has text such as `no` count as false wherever truth is tested."""

    def __init__(self) -> None:
        self.operands: list[TemplateExpression] = []
        """The right sides of `and` and `or`, which `_logic` runs only if it needs them."""

    def tested(self, node: nodes.Node) -> nodes.Expr:
        """The node, for a place where only its truth matters."""
        if isinstance(node, nodes.And | nodes.Or):
            return type(node)(self.tested(node.left), self.tested(node.right))
        choice = _unwrapped(node)
        if isinstance(choice, nodes.CondExpr) and choice.expr2:
            return nodes.CondExpr(*map(self.tested, (choice.test, choice.expr1, choice.expr2)))
        return _apply(truth.is_true, self.visit(node))

    def visit_Not(self, node: nodes.Not) -> nodes.Node:
        return nodes.Not(self.tested(node.node))

    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        if node.test == node.expr1 and node.expr2:
            return self.visit_Or(nodes.Or(node.expr1, node.expr2))
        return nodes.CondExpr(
            self.tested(node.test), self.visit(node.expr1), node.expr2 and self.visit(node.expr2)
        )

    def visit_Or(self, node: nodes.And | nodes.Or) -> nodes.Node:
        left = self.visit(node.left)
        self.operands.append(_compiled(self.visit(node.right)))
        scope, operands = nodes.Name("scope", "load"), nodes.Name("operands", "load")
        right = nodes.Getitem(operands, nodes.Const(len(self.operands) - 1), "load")
        return _apply(_logic, left, nodes.Const(node.operator), right, scope, operands)

    def visit_And(self, node: nodes.And) -> nodes.Node:
        return self.visit_Or(node)

    def visit_Filter(self, node: nodes.Filter) -> nodes.Node:
        # In `[scene, take] | select | join('_')` they are parts of a name, even when they are 1 and 0.
        parts = node.node and _unwrapped(node.node)
        if node.name == "join" and isinstance(parts, nodes.Filter) and parts.name == "select":
            parts.args = parts.args or [nodes.Const(_FILLED)]
        return self.generic_visit(node)

    def visit_Compare(self, node: nodes.Compare) -> nodes.Node:
        self.generic_visit(node)
        if len(node.ops) == 1 and node.ops[0].op in ("eq", "ne"):
            same = _apply(truth.equal, node.expr, node.ops[0].expr)
            return same if node.ops[0].op == "eq" else nodes.Not(same)
        return node


def _compiled(tree: nodes.Node) -> TemplateExpression:
    module = nodes.Template([nodes.Assign(nodes.Name("result", "store"), tree)])
    module.set_lineno(1).set_environment(_SANDBOX)
    return TemplateExpression(_SANDBOX.from_string(module), undefined_to_none=False)


class Program:
    """Parsed at once, so that a check finds its faults; turned into code when it is first run."""

    def __init__(self, source: str, is_condition: bool) -> None:
        self._source, self._is_condition = source, is_condition
        tree = syntax.parse(_SANDBOX, source)
        self.references = syntax.references(tree)
        self.last_filter = tree.name if isinstance(tree, nodes.Filter) else None

    @cached_property
    def _code(self) -> Callable[..., Any]:
        if len(self._source) > _LONGEST_COMPILED_ON_LOOP:
            heavy.leave_loop()
        with heavy.uncounted():
            tree = _Strict().visit(syntax.parse(_SANDBOX, self._source))
            logic = _Truth()
            tree = logic.tested(tree) if self._is_condition else logic.visit(tree)
            return partial(_compiled(tree), operands=logic.operands)

    def run(self, scope: Scope) -> Any:
        try:
            return self._code(scope=scope)
        except Unusable:
            raise
        except UndefinedError as error:
            reason = (error.message or "").rstrip(".")
            message = (
                f"There is no value for {spell_expression(self._source)}: {reason[:1].lower()}{reason[1:]}."
            )
            raise ExpressionError("missing_value", message, "If it is optional, add | default(…).") from error
        except ZeroDivisionError as error:
            raise Unusable("it divides by zero") from error
        except (
            ArithmeticError,
            AssertionError,  # How Jinja's own filters refuse an argument.
            AttributeError,
            LookupError,
            RecursionError,
            TemplateRuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise Unusable(_in_plain_words(error)) from error


_TYPE_WORDS = {
    "'str'": "text",
    "'int'": "a number",
    "'float'": "a number",
    "'bool'": "a boolean",
    "'NoneType'": "null",
    "'dict'": "an object",
    "'list'": "a list",
    "not supported between instances of": "cannot compare",
    " object is not iterable": " is not a list",
}


def _in_plain_words(error: Exception) -> str:
    reason = shorten(str(error), 200).rstrip(".")
    for python, plain in _TYPE_WORDS.items():
        reason = reason.replace(python, plain)
    return reason
