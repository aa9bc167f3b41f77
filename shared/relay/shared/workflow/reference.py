"""The step reference, made from the declarations. `python -m` this module to print docs/steps.md."""

import json
from collections.abc import Iterator
from typing import Any

from relay.shared.durations import describe_duration
from relay.shared.steps.catalog import catalog
from relay.shared.steps.declare import Effect, Role, StepType
from relay.shared.workflow.roots import EVERY_TRIGGER
from relay.shared.workflow.shapes import ANYTHING, Shape, shape_of

_FIRST_GROUPS = ("Triggers", "Flow", "Basics", "Files", "Media", "Records", "HTTP")
_INTRODUCTION = f"""\
# Step reference

Every step type, with its settings and what it publishes. [workflows.md](workflows.md) explains the file,
the error routes that every action has, and the keys beside `with`; [values.md](values.md) explains `${{…}}`.
`relay steps TYPE` prints one entry.

Every trigger also gives {", ".join(f"`trigger.{name}`" for name in EVERY_TRIGGER)}.
A trigger's settings take no references.

<!-- Generated from the declarations: python -m relay.shared.workflow.reference > docs/steps.md -->
"""

Line = tuple[str, ...]


def by_group() -> dict[str, list[StepType[Any]]]:
    groups: dict[str, list[StepType[Any]]] = {name: [] for name in _FIRST_GROUPS}
    for step_type in catalog().values():
        groups.setdefault(step_type.group, []).append(step_type)
    return {name: members for name, members in groups.items() if members}


def setting_lines(step_type: StepType[Any]) -> list[Line]:
    """Name, type, default and description."""
    return [
        (name, _kind(shape), "required" if required else _default(shape), _description(shape))
        for name, shape, required in _fields(shape_of(step_type.settings), "")
    ]


def output_lines(step_type: StepType[Any]) -> list[Line]:
    """Name, type and description."""
    return [
        (name, _kind(shape), _description(shape))
        for name, shape, _ in _fields(shape_of(step_type.outputs), "")
    ]


def traits(step_type: StepType[Any]) -> str:
    sentences = []
    if step_type.outcomes != ("success",):
        outcomes = ", ".join(f"`{name}`" for name in step_type.outcomes) or "none"
        sentences.append(
            f"Outcomes: {outcomes}{', and one for each case' * (step_type.name == 'flow.switch')}."
        )
    if step_type.system:
        sentences.append(f"Needs `connections.{step_type.system}`.")
    if step_type.nests:
        sentences.append("Has `steps` and `first` beside `with`.")
    if step_type.role is Role.ACTION and step_type.effect is not Effect.WRITE:
        when = "" if step_type.effect is Effect.READ else " when it only reads"
        sentences.append(f"A rehearsal really runs it{when}.")
    return " ".join(sentences)


def _fields(shape: Shape, prefix: str) -> Iterator[tuple[str, Shape, bool]]:
    for name in shape.names:
        inner = shape.child(name) or ANYTHING
        yield prefix + name, inner, name in (shape.mark("required") or ())
        if prefix.count(".") < 1:
            yield from _fields(inner, f"{prefix}{name}.")
            if "array" in inner.types:
                yield from _fields(inner.child(0) or ANYTHING, f"{prefix}{name}[].")


def _kind(shape: Shape) -> str:
    if shape.words and len(shape.types - {"null"}) == 1:
        return ", ".join(f"`{word}`" for word in shape.words)
    widget = shape.mark("x-widget")
    return (
        str(widget)
        if widget in ("duration", "path", "folder", "credential", "condition")
        else shape.describe()
    )


def _default(shape: Shape) -> str:
    default = shape.mark("default")
    if default in (None, "", [], {}):
        return ""
    if shape.mark("x-widget") == "duration":
        return f"`{describe_duration(default)}`"
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def _description(shape: Shape) -> str:
    return " ".join((shape.mark("description") or "").split())


def _table(headings: Line, lines: list[Line]) -> str:
    rows = [headings, tuple("---" for _ in headings), *((f"`{name}`", *rest) for name, *rest in lines)]
    escaped = ([cell.replace("|", "\\|").replace("<", "&lt;") for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in escaped)


def markdown() -> str:
    groups = by_group()
    links = {
        name: [f"[{each.name}](#{each.name.replace('.', '')})" for each in members]
        for name, members in groups.items()
    }
    parts = [_INTRODUCTION, "".join(f"- **{name}:** {', '.join(each)}\n" for name, each in links.items())]
    for name, members in groups.items():
        parts.append(f"## {name}\n")
        for each in members:
            summary = f"{each.description} {traits(each)}".strip().replace("<", "&lt;")
            parts += [f"### {each.name}\n", f"{summary}\n"]
            if lines := setting_lines(each):
                parts.append(_table(("Setting", "Type", "Default", ""), lines))
            if lines := output_lines(each):
                parts.append(
                    _table(("Under `trigger`" if each.role is Role.TRIGGER else "Output", "Type", ""), lines)
                )
    return "\n".join(parts)


if __name__ == "__main__":
    print(markdown(), end="")
