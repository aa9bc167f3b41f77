"""Reads the file's data as a workflow. What does not fit is reported and left out, so the checks go on."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from relay.shared.expressions.conversion import as_text
from relay.shared.steps.catalog import catalog
from relay.shared.workflow.checks.report import Report
from relay.shared.workflow.checks.validation import faults
from relay.shared.workflow.load import Location
from relay.shared.workflow.model import ID_PATTERN, SLUG_PATTERN, Step, Workflow
from relay.shared.workflow.shapes import ANYTHING, Shape, shape_of

MOST_STEPS = 1000

_LOSES_DIGITS = re.compile(r"0\d+|\d+\.\d*0")
M = TypeVar("M", bound=BaseModel)


def read_workflow(report: Report) -> Workflow | None:
    """The workflow as far as it can be made out. Also restores spellings in the document's data."""
    data = report.document.data
    if not isinstance(data, dict):
        message = "The file is empty." if data is None else "The file should be a mapping."
        report.block((), message, "A workflow has `format: 1`, an `id` and `steps`.")
        return None
    if sum(1 for _ in written_steps(data)) > MOST_STEPS:
        report.block(("steps",), f"There are more than {MOST_STEPS:,} steps.", "Move some into a block.")
        return None
    if type(data.get("format")) is int and data["format"] > 1:
        report.block(("format",), f"This Relay reads format 1, not {data['format']}.", "Upgrade Relay.")
        return None
    _restore_spellings(report, data, shape_of(Workflow), ())
    stand_ins = {"format": 1, "id": "unnamed", "steps": {}}
    return _read(report, Workflow, data, (), stand_ins)


def written_steps(holder: Any, location: Location = ()) -> Iterator[tuple[Location, Any]]:
    """Each step of a file's data, however broken the rest is."""
    steps = holder.get("steps") if isinstance(holder, dict) else None
    for slug, step in steps.items() if isinstance(steps, dict) else ():
        yield (*location, "steps", slug), step
        yield from written_steps(step, (*location, "steps", slug))


def _read(report: Report, model: type[M], data: dict[str, Any], location: Location, stand_ins: Any) -> M:
    nested = data["steps"] if isinstance(data.get("steps"), dict) else {}
    own = data | {"steps": {}} if nested else dict(data)
    try:
        part = model.model_validate(own)
    except ValidationError as error:
        kept = dict(own)
        for fault in faults(error, own, shape_of(model), "key"):
            message, fix = _advice(fault.location, fault.kind, own) or (fault.message, fault.fix)
            report.block((*location, *fault.location), message, fix)
            kept.pop(str(fault.location[0]) if fault.location else "", None)
        try:
            part = model.model_validate(stand_ins | kept)
        except ValidationError:
            part = model.model_validate(stand_ins)
    steps = {slug: _read_step(report, step, (*location, "steps", slug)) for slug, step in nested.items()}
    return part.model_copy(update={"steps": steps})


def _read_step(report: Report, data: Any, location: Location) -> Step:
    slug = str(location[-1])
    if not re.fullmatch(SLUG_PATTERN, slug):
        mended = re.sub(r"[^a-z0-9]+", "_", slug.lower()).strip("_")
        fix = f"Call it {mended if mended[:1].isalpha() else f'step_{mended}'}."
        report.block(location, "A slug is a small letter followed by small letters, digits and _.", fix)
    if not isinstance(data, dict):
        report.block(location, "A step should be a mapping with a `type`.", "Check the indentation.")
        return Step(type="")
    return _read(report, Step, data, location, {"type": ""})


def _advice(place: Location, kind: str, data: dict[str, Any]) -> tuple[str, str] | None:
    """For the slips that pydantic's words do not explain."""
    step_type = catalog().get(str(data.get("type")))
    if kind == "extra_forbidden" and len(place) == 1:
        if step_type and place[0] in shape_of(step_type.settings).names:
            return (
                f"`{place[0]}` is a setting of {step_type.name}, not a key of the step.",
                "Move it under `with`.",
            )
        if isinstance(stray := data[str(place[0])], dict) and "type" in stray:
            return (
                f"There is no key `{place[0]}` here.",
                "If it is a step, check its indentation under `steps`.",
            )
    if place == ("format",):
        return "The file should say `format: 1`.", "Remove the quotes." * (data.get("format") == "1")
    if place == ("id",) and kind == "string_pattern_mismatch":
        mended = re.sub(r"[^A-Za-z0-9_]+", "-", data["id"]).strip("-")[:100]
        fix = f"Call it {mended}." if re.fullmatch(ID_PATTERN, mended) else ""
        return "An id is up to 100 letters, digits, - and _.", fix
    if place[:1] == ("next",) and kind in ("dict_type", "string_type"):
        return (
            "An outcome leads to one step.",
            "Write `next: slug` or `next: {outcome: slug}`; flow.parallel runs several.",
        )
    if place == ("steps",) and kind == "dict_type":
        return (
            "`steps` should be a mapping from slugs to steps.",
            "Write `slug:` above each step, with no dash.",
        )
    return None


def _restore_spellings(report: Report, holder: Any, shape: Shape, location: Location) -> None:
    """YAML reads `007` and `1.10` as numbers. Where text is wanted, what was typed is what was meant."""
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        value, own, place = holder[key], shape.child(key) or ANYTHING, (*location, key)
        if (
            key == "with"
            and location[-2:-1] == ("steps",)
            and (kind := catalog().get(str(holder.get("type"))))
        ):
            own = shape_of(kind.settings)
        if isinstance(value, dict | list):
            _restore_spellings(report, value, own, place)
        elif isinstance(value, int | float):
            written = (report.document.written(place) or as_text(value)).split()[-1]
            loses_digits = _LOSES_DIGITS.fullmatch(written) and written != as_text(value)
            # Nobody writes a quantity as 007, whereas 1.10 may well be one.
            is_padded = isinstance(value, int) and "any" in own.types
            if own.takes_only_text or (loses_digits and (is_padded or "string" in own.types)):
                holder[key] = written
