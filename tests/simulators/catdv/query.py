"""The query language: `((field)op(value))` terms, joined by `and` or `or` and grouped with brackets."""

import re

_TERM = re.compile(r"\(\(([^()]+)\)(!?)(\w+)\(([^()]*)\)\)")
_JOIN = re.compile(r"and|or", re.IGNORECASE)
_CUSTOM = re.compile(r"(clip|media)\[(.+)\]")


class BadQuery(Exception):
    pass


def _number(text):
    try:
        return float(text)
    except ValueError:
        return float("nan")


# Each takes the field's values (none when blank, several for a multi-value field) and the operand.
_OPERATORS = {
    "eq": lambda values, text: text in values,
    "includes": lambda values, text: text in values,
    "has": lambda values, text: any(text.lower() in value.lower() for value in values),
    "contains": lambda values, text: any(text.lower() in value.lower() for value in values),
    "startswith": lambda values, text: any(value.startswith(text) for value in values),
    "endswith": lambda values, text: any(value.endswith(text) for value in values),
    "isoneof": lambda values, text: any(value in text.split(",") for value in values),
    "hasoneof": lambda values, text: any(value in text.split(",") for value in values),
    "hasall": lambda values, text: all(part in values for part in text.split(",")),
    "isblank": lambda values, _: not values,
    "istrue": lambda values, _: "true" in values,
    "isfalse": lambda values, _: "true" not in values,
    "ge": lambda values, text: any(_number(value) >= _number(text) for value in values),
    "le": lambda values, text: any(_number(value) <= _number(text) for value in values),
}


def parse(query):
    """Returns a test for a record such as `{"clip": ..., "catalog": ..., "media": ...}`."""
    test, end = _expression(query, 0)
    if end != len(query):
        raise BadQuery(f"unexpected text at {end}")
    return test


def _expression(query, at):
    test, at = _operand(query, at)
    tests, joins = [test], set()
    while join := _JOIN.match(query, at):
        joins.add(join[0].lower())
        test, at = _operand(query, join.end())
        tests.append(test)
    # Nobody knows the real precedence, so a client that leans on one is told so.
    if len(joins) > 1:
        raise BadQuery("and mixed with or")
    combine = any if joins == {"or"} else all
    return (lambda record: combine(test(record) for test in tests)), at


def _operand(query, at):
    if term := _TERM.match(query, at):
        field, negated, operator, escaped = term.groups()
        if (compare := _OPERATORS.get(operator.lower())) is None:
            raise BadQuery(f"unknown operator {operator}")
        read = _reader(field)
        text = re.sub(r"~([0-9A-Fa-f]{2})", lambda code: chr(int(code[1], 16)), escaped)
        return (lambda record: compare(_texts(read(record)), text) != bool(negated)), term.end()
    if query[at : at + 1] != "(":
        raise BadQuery(f"expected a bracket at {at}")
    test, at = _expression(query, at + 1)
    if query[at : at + 1] != ")":
        raise BadQuery(f"unclosed bracket at {at}")
    return test, at + 1


def _reader(field):
    if custom := _CUSTOM.fullmatch(field):
        return lambda record: record.get(custom[1], {}).get("fields", {}).get(custom[2])
    owner, _, name = field.lower().partition(".")
    if owner not in ("clip", "catalog", "media") or not name:
        raise BadQuery(f"unknown field {field}")
    return lambda record: next((v for key, v in record.get(owner, {}).items() if key.lower() == name), None)


def _texts(value):
    values = value if isinstance(value, list) else [value]
    return [str(v).lower() if isinstance(v, bool) else str(v) for v in values if v not in (None, "")]
