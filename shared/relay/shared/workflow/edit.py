"""Edits of a workflow's text that keep its comments. A request that cannot be met raises Invalid."""

import copy
import difflib
import re
from typing import Any

from relay.shared.errors import Invalid
from relay.shared.workflow import rewriting
from relay.shared.workflow.checks.settings import texts
from relay.shared.workflow.checks.structure import written_steps
from relay.shared.workflow.load import Document, LoadError, Location, Span, load
from relay.shared.workflow.model import ID_PATTERN, SLUG_PATTERN
from relay.shared.workflow.renaming import Renaming

_NAMES_A_WORKFLOW = {
    "workflow.start": "workflow",
    "flow.block": "block",
    "trigger.overdue": "workflow",
    "trigger.event": "workflows",
}
_COPY_OFFSET = 40


def rename_step(source: str, old: str, new: str) -> str:
    """Routes and references follow."""
    document = _open(source)
    _find(document, old)
    if new == old:
        return source
    _require_free(document, new)
    renaming = Renaming(document, {old: new})
    return rewriting.rewrite(document, renaming.edits, renaming.data)


def duplicate_step(source: str, slug: str, new: str) -> str:
    """The copy's mentions of itself, and of the steps inside it, point at the copies. Nothing leads to it."""
    document = _open(source)
    place = _find(document, slug)
    _require_free(document, new)
    slugs = {slug: new}
    taken = {location[-1] for location, _ in written_steps(document.data)} | {new}
    for location, _ in written_steps(rewriting.value_at(document.data, place)):
        candidates = (f"{location[-1]}_{number}" for number in range(2, len(taken) + 3))
        slugs[str(location[-1])] = next(each for each in candidates if each not in taken)
        taken.add(slugs[str(location[-1])])
    renaming = Renaming(document, slugs)
    twin = rewriting.value_at(renaming.data, (*place[:-1], new))
    edits = renaming.edits + _shift(document, place, twin)
    wanted = copy.deepcopy(document.data)
    rewriting.value_at(wanted, place[:-1])[new] = twin
    return rewriting.rewrite(document, _insert_copy(document, place, edits), wanted)


def _shift(document: Document, place: Location, twin: Any) -> list[rewriting.Edit]:
    """Moves the copy, so that it does not hide the original on the canvas."""
    position = twin.get("position") if isinstance(twin, dict) else None
    edits = []
    for axis in ("x", "y") if isinstance(position, dict) else ():
        assert isinstance(position, dict)
        if type(position.get(axis)) in (int, float) and (
            span := document.values.get((*place, "position", axis))
        ):
            position[axis] += _COPY_OFFSET
            edits.append((span, str(position[axis])))
    return edits


def _insert_copy(document: Document, place: Location, edits: list[rewriting.Edit]) -> list[rewriting.Edit]:
    if place not in document.keys:
        return []
    text, start = document.text, document.keys[place].start
    # A block mapping's own span runs on over the comments of the next step.
    end = max(
        span.end
        for location, span in document.values.items()
        if location[: len(place)] == place
        and (rewriting.is_flow(document, location) or not _has_parts(document, location))
    )
    end = start + len(text[start:end].rstrip())
    if not rewriting.is_flow(document, place[:-1]):
        end += len(re.split(r"[\r\n]", text[end:], maxsplit=1)[0])
    inside = [
        (Span(span.start - start, span.end - start), new) for span, new in edits if start <= span.start < end
    ]
    twin = rewriting.apply_edits(text[start:end], inside)
    return [(Span(end, end), rewriting.separator(document, place[:-1], start) + twin)]


def _has_parts(document: Document, location: Location) -> bool:
    try:
        return location not in document.aliases and isinstance(
            rewriting.value_at(document.data, location), dict | list
        )
    except LookupError:  # Under a merge key.
        return False


def duplicate_workflow(source: str, new_id: str) -> str:
    """The copy is disabled, and names itself where the original did."""
    if not re.fullmatch(ID_PATTERN, new_id):
        raise Invalid(f"'{new_id}' cannot be an id: use up to 100 letters, digits, - and _.")
    return repair_draft(source, new_id)


def repair_draft(source: str, new_id: str) -> str:
    """Any text under a new id, and disabled. Whatever else is wrong with it stays, to be mended."""
    document = _try_open(source)
    if document is None:
        return with_enabled(_set_by_line(source, "id", new_id), False)
    old_id, wanted = document.data.get("id"), copy.deepcopy(document.data) | {"id": new_id}
    edits = [rewriting.set_top_key(document, "id", new_id)]
    for location, step in written_steps(document.data):
        setting = _NAMES_A_WORKFLOW.get(str(step.get("type"))) if isinstance(step, dict) else None
        if setting and isinstance(step.get("with"), dict):
            for place, text in texts(step["with"].get(setting), (*location, "with", setting)):
                if text == old_id:
                    rewriting.value_at(wanted, place[:-1])[place[-1]] = new_id
                    edits += (
                        [(document.values[place], rewriting.spell(document, new_id))]
                        if place in document.values
                        else []
                    )
    return with_enabled(rewriting.rewrite(document, edits, wanted), False)


def with_enabled(source: str, enabled: bool) -> str:
    """Works on any text, and leaves it as it is if it says so already."""
    document = _try_open(source)
    if document is None:
        return _set_by_line(source, "enabled", str(enabled).lower(), add=enabled)
    if document.data.get("enabled", False) is enabled:
        return source
    edits = [rewriting.set_top_key(document, "enabled", enabled)]
    return rewriting.rewrite(document, edits, document.data | {"enabled": enabled})


def _set_by_line(source: str, key: str, value: str, add: bool = True) -> str:
    """For text that cannot be parsed."""
    source = source.removeprefix("\ufeff")
    if re.match(r'\s*\{\s*"', source):
        spelled = value if key == "enabled" else f'"{value}"'
        changed, found = re.subn(rf'("{key}"\s*:\s*)("[^"\n]*"|\w+)', rf"\g<1>{spelled}", source, count=1)
        return changed if found or not add else source.replace("{", f'{{"{key}": {spelled}, ', 1)
    changed, found = re.subn(rf"(?m)^{key}[ \t]*:[^\r\n]*", f"{key}: {value}", source, count=1)
    return changed if found or not add else f"{key}: {value}{rewriting.line_end(source)}{source}"


def difference(old: str, new: str, old_label: str, new_label: str) -> str:
    """A unified diff, empty if only the line ends differ."""
    before, after = (re.split(r"\r?\n", text.removeprefix("\ufeff").rstrip("\r\n")) for text in (old, new))
    return "".join(
        f"{line}\n" for line in difflib.unified_diff(before, after, old_label, new_label, lineterm="")
    )


def _open(source: str) -> Document:
    try:
        return load(source)
    except LoadError as error:
        raise Invalid(f"The draft must be mended first. {error}") from error


def _try_open(source: str) -> Document | None:
    try:
        document = load(source)
    except LoadError:
        return None
    return document if isinstance(document.data, dict) and document.data else None


def _find(document: Document, slug: str) -> Location:
    for location, _ in written_steps(document.data):
        if location[-1] == slug:
            return location
    raise Invalid(f"The draft has no step {slug}.")


def _require_free(document: Document, slug: str) -> None:
    if not re.fullmatch(SLUG_PATTERN, slug):
        raise Invalid(
            f"'{slug}' cannot be a slug: start with a small letter, then use small letters, digits and _."
        )
    if any(location[-1] == slug for location, _ in written_steps(document.data)):
        raise Invalid(f"There is a step called {slug} already.")
