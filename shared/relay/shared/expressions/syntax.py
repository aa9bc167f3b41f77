"""Parses an expression with Jinja, refuses what Relay does not run, and lists what it reads."""

import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from typing import Any

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.parser import Parser
from jinja2.visitor import NodeTransformer

from relay.shared.expressions.errors import ExpressionError, Unusable, spell_expression
from relay.shared.expressions.filters import FILTERS, OTHER_NAMES, TESTS, TEXT_METHODS
from relay.shared.expressions.filters.patterns import PATTERN_USERS, compile_pattern
from relay.shared.expressions.lookup import Key, Reference
from relay.shared.expressions.scanning import QUOTED

MAX_LENGTH = 10_000
MAX_DEPTH = 60

_QUOTED = re.compile(QUOTED, re.DOTALL)
_ESCAPE = re.compile(r"""(\\[\\'"nrt]|\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4})|\\""")
_HABITS = {
    "&&": "Write `and` for &&.",
    "||": "Write `or` for ||, or | default(…) for a value that may be missing.",
    "===": "Write == to compare.",
    "?": "Write `a if condition else b` to choose, or | default(…) for a value that may be missing.",
    "${": "Inside ${…}, write a reference without another ${.",
    ":-": "Write | default(…) for a fall-back, or $${ for a literal ${.",
    " = ": "Write == to compare.",
    "!": "Write `not` for !.",
}


def parse(environment: Environment, source: str) -> nodes.Expr:
    try:
        if not source:
            raise Unusable("it is empty", "Write $${ for a literal ${.")
        if len(source) > MAX_LENGTH:
            raise Unusable(f"it is longer than {MAX_LENGTH:,} characters")
        parser = Parser(environment, _keep_backslashes(source), state="variable")
        tree = parser.parse_expression()
        if not parser.stream.eos:
            parser.fail(f"unexpected {str(parser.stream.current.value)!r}")
        if _depth(tree) > MAX_DEPTH:
            raise RecursionError
        checked: nodes.Expr = _Checker().visit(tree)
    except TemplateSyntaxError as error:
        reason = re.sub(r"'?end of (template|print statement)'?", "the end", error.message or "")
        bare = _QUOTED.sub("''", source)
        fix = next((advice for habit, advice in _HABITS.items() if habit in bare), "")
        raise _invalid(source, reason.rstrip("."), fix) from error
    except RecursionError:
        raise _invalid(
            source, f"it nests more than {MAX_DEPTH} operations", "Split it with vars.set."
        ) from None
    except Unusable as error:
        raise _invalid(source, str(error), error.fix) from error
    except ValueError as error:  # Jinja's lexer takes digits of other scripts that Python then refuses.
        raise _invalid(source, "a number in it cannot be read", "") from error
    return checked


def _invalid(source: str, reason: str, fix: str) -> ExpressionError:
    message = f"{spell_expression(source)} is not a valid expression: {reason}."
    return ExpressionError("configuration", message, fix)


def _keep_backslashes(source: str) -> str:
    r"""Jinja would read the `\1` and `\b` of a regular expression as control characters."""
    return _ESCAPE.sub(lambda escape: escape.group(1) or r"\\", source)


def _depth(node: nodes.Node) -> int:
    return 1 + max(map(_depth, node.iter_child_nodes()), default=0)


class _Checker(NodeTransformer):
    def visit_Name(self, node: nodes.Name) -> nodes.Expr:
        if node.name.startswith("_"):
            raise Unusable(f"there is no value called {node.name}")
        return nodes.Const(None) if node.name == "null" else node

    def visit_Const(self, node: nodes.Const) -> nodes.Expr:
        if isinstance(node.value, float) and not math.isfinite(node.value):
            raise Unusable("a number in it is too large")
        return node

    def visit_Tuple(self, node: nodes.Tuple) -> nodes.Node:
        if any(isinstance(item, nodes.Slice) for item in node.items):
            raise Unusable("a slice cannot be one of several indexes")
        return self.generic_visit(nodes.List(node.items))

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        """`name.split('_')` is read as the filter of that name, so nothing is ever called on a value."""
        callee = node.node
        name = callee.attr if isinstance(callee, nodes.Getattr) else getattr(callee, "name", "")
        if not isinstance(callee, nodes.Getattr) or name not in TEXT_METHODS:
            fix = (
                f"Write it as a filter: value | {name}." if name in FILTERS else "Use a filter: value | name."
            )
            raise Unusable("functions and methods cannot be called", fix)
        return self.visit_Filter(
            nodes.Filter(
                callee.node, TEXT_METHODS[name], node.args, node.kwargs, node.dyn_args, node.dyn_kwargs
            )
        )

    def visit_Filter(self, node: nodes.Filter) -> nodes.Node:
        _check_use(node, "filter", FILTERS)
        return self.generic_visit(node)

    def visit_Test(self, node: nodes.Test) -> nodes.Node:
        _check_use(node, "test", TESTS)
        return self.generic_visit(node)


def _check_use(node: nodes.Filter | nodes.Test, noun: str, known: Mapping[str, Callable[..., Any]]) -> None:
    if node.name not in known:
        close = [name for name, others in OTHER_NAMES.items() if name in known and node.name in others]
        close += get_close_matches(node.name, known, n=1, cutoff=0.7)
        raise Unusable(f"there is no {noun} called {node.name}", f"Did you mean {close[0]}?" if close else "")
    named = {str(keyword.key): None for keyword in node.kwargs}
    if node.dyn_args or node.dyn_kwargs or len(named) < len(node.kwargs):
        raise Unusable(f"each argument of {node.name} must be written out, once")
    function = known[node.name]
    supplied = 2 if hasattr(function, "jinja_pass_arg") else 1
    try:
        _signature(function).bind(*[None] * (supplied + len(node.args)), **named)
    except TypeError as error:
        raise Unusable(f"the {noun} {node.name} has the wrong arguments ({error})") from error
    if node.name in PATTERN_USERS and node.args and isinstance(node.args[0], nodes.Const):
        compile_pattern(node.args[0].value)


@cache
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    # Jinja's wrappers for filters with an async twin take one argument more than the function inside.
    return inspect.signature(function, follow_wrapped=not hasattr(function, "jinja_async_variant"))


def chain(node: nodes.Node) -> tuple[nodes.Node, list[nodes.Expr]]:
    """Takes `start.a[b].c` apart into its start and its keys."""
    keys: list[nodes.Expr] = []
    while isinstance(node, nodes.Getattr | nodes.Getitem):
        key = nodes.Const(node.attr) if isinstance(node, nodes.Getattr) else node.arg
        if isinstance(key, nodes.Slice):
            break
        keys.insert(0, key)
        node = node.node
    return node, keys


def is_guard(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Filter):
        return node.name in ("default", "d")
    return isinstance(node, nodes.Test) and node.name in ("defined", "undefined")


def references(tree: nodes.Expr) -> tuple[Reference, ...]:
    found = list(_references(tree, Reference(())))
    # In `a.b is defined and a.b.c > 1`, the test covers the second reference too.
    tested = [
        reference.path
        for test in (tree, *tree.find_all(nodes.Test))
        if isinstance(test, nodes.Test) and is_guard(test)
        for reference in _references(test.node, Reference(()))
    ]
    return tuple(
        replace(reference, guarded=True)
        if any(reference.path[: len(path)] == path for path in tested)
        else reference
        for reference in found
    )


def _references(node: nodes.Node, use: Reference) -> Iterator[Reference]:
    """`use` says how the enclosing expression uses this node."""
    inner = Reference((), only_decides=use.only_decides)
    deciding = Reference((), only_decides=True)
    start, keys = chain(node)
    if isinstance(start, nodes.Name):
        path: list[Key] = [start.name]
        for key in keys:
            if not (isinstance(key, nodes.Const) and type(key.value) in (str, int)):
                break
            path.append(key.value)
        yield replace(use, path=tuple(path))
        for key in keys:
            yield from _references(key, deciding)
    elif isinstance(node, nodes.CondExpr):
        for part in node.iter_child_nodes():
            yield from _references(part, deciding if part is node.test else inner)
    elif isinstance(node, nodes.Compare) and node.ops[0].op in ("eq", "ne", "in", "notin"):
        left, right = node.expr, node.ops[0].expr
        by_equality = node.ops[0].op in ("eq", "ne")
        against_right = _texts(right) if by_equality or isinstance(right, nodes.List) else ()
        yield from _references(left, replace(deciding, compared_with=against_right))
        yield from _references(right, replace(deciding, compared_with=_texts(left) if by_equality else ()))
        for operand in node.ops[1:]:
            yield from _references(operand, deciding)
    elif isinstance(node, nodes.Filter | nodes.Test):
        keeps_text = node.name in ("lower", "upper", "trim")
        subject = replace(
            inner, guarded=is_guard(node), compared_with=use.compared_with if keeps_text else ()
        )
        for part in node.iter_child_nodes():
            yield from _references(part, subject if part is node.node else inner)
    else:
        for part in node.iter_child_nodes():
            yield from _references(part, inner)


def _texts(node: nodes.Node) -> tuple[str, ...]:
    items = node.items if isinstance(node, nodes.List) else [node]
    return tuple(
        item.value for item in items if isinstance(item, nodes.Const) and isinstance(item.value, str)
    )
