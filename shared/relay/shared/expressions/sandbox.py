"""Runs expressions in Jinja's sandbox, narrowed to JSON data and held to a budget."""

from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from typing import Any

from jinja2 import StrictUndefined, TemplateRuntimeError, Undefined, UndefinedError, nodes
from jinja2.environment import TemplateExpression
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from relay.shared.expressions import operators, syntax
from relay.shared.expressions.budget import BUDGET
from relay.shared.expressions.conversion import as_text
from relay.shared.expressions.errors import ExpressionError, Unusable, shorten, spell_expression
from relay.shared.expressions.filters import FILTERS, TESTS
from relay.shared.expressions.filters.lists import present
from relay.shared.expressions.lookup import ABSENT, Scope, child, find, require, spell_path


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

    @wraps(function)
    def run(*arguments: Any, **named: Any) -> Any:
        budget = BUDGET.get()
        budget.seconds_left()
        if tolerates_missing:
            result = function(*arguments, **named)
            return result if result is arguments[0] else budget.charge(result)
        result = function(*map(present, arguments), **named)
        if isinstance(result, Iterator):
            return [budget.charge(_as_data(present(item))) for item in result]
        return budget.charge(result)

    return run


def _as_data(item: Any) -> Any:
    return list(item) if isinstance(item, tuple) else item


def _optional(scope: Scope, *path: Any) -> Any:
    BUDGET.get().seconds_left()
    value = find(scope, path)
    return StrictUndefined(f"there is no {spell_path(path)}") if value is ABSENT else value


def _required(scope: Scope, *path: Any) -> Any:
    BUDGET.get().seconds_left()
    return require(scope, path)


def _joined(parts: list[Any]) -> str:
    texts = [as_text(part) for part in parts]
    BUDGET.get().expect(sum(map(len, texts)))
    return BUDGET.get().charge("".join(texts))


def _built(value: Any) -> Any:
    if isinstance(value, dict):
        value = {as_text(key): item for key, item in value.items()}
    return BUDGET.get().charge(value)


_SANDBOX = _Sandbox(undefined=StrictUndefined, optimized=False)
_SANDBOX.globals.clear()
_SANDBOX.tests = {name: _metered(test) for name, test in TESTS.items()}
_SANDBOX.filters = {name: _metered(function) for name, function in FILTERS.items()} | {
    helper.__name__: helper for helper in (present, _optional, _required, _joined, _built)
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


class Program:
    """Parsed at once, so that a check finds its faults; turned into code when it is first run."""

    def __init__(self, source: str) -> None:
        self._source = source
        tree = syntax.parse(_SANDBOX, source)
        self.references = syntax.references(tree)
        self.last_filter = tree.name if isinstance(tree, nodes.Filter) else None

    @cached_property
    def _code(self) -> TemplateExpression:
        tree = _Strict().visit(syntax.parse(_SANDBOX, self._source))
        module = nodes.Template([nodes.Assign(nodes.Name("result", "store"), tree)])
        module.set_lineno(1).set_environment(_SANDBOX)
        return TemplateExpression(_SANDBOX.from_string(module), undefined_to_none=False)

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
