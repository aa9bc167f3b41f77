"""Checks a file that declares a collection, in the same words and with the same lines as a workflow."""

from contextlib import suppress
from typing import NamedTuple

from pydantic import ValidationError

from relay.shared.collections import CollectionFile
from relay.shared.workflow.checks.report import Report, TooManyProblems
from relay.shared.workflow.checks.validation import Fault, faults
from relay.shared.workflow.facts import Problem
from relay.shared.workflow.load import LoadError, load
from relay.shared.workflow.shapes import shape_of


class CheckedCollection(NamedTuple):
    declared: CollectionFile | None
    """None if there are problems."""
    problems: list[Problem]


def check_collection(source: str | bytes) -> CheckedCollection | None:
    """None if the file is not meant as a collection."""
    try:
        document = load(source)
    except LoadError:
        return None
    data = document.data
    if not isinstance(data, dict) or "steps" in data or not data.keys() & {"collection", "fields"}:
        return None
    report = Report(document)
    try:
        return CheckedCollection(CollectionFile.model_validate(data), [])
    except ValidationError as error:
        with suppress(TooManyProblems):
            for fault in faults(error, data, shape_of(CollectionFile), "key"):
                report.block(fault.location, *_advice(fault, data))
    return CheckedCollection(None, report.problems)


def _advice(fault: Fault, data: dict[str, object]) -> tuple[str, str]:
    if fault.location == ("format",):
        return "The file should say `format: 1`.", "Remove the quotes." * (data.get("format") == "1")
    if fault.kind == "string_pattern_mismatch" and fault.location == ("collection",):
        return "A collection's name is up to 100 letters, digits, - and _.", ""
    if fault.kind == "string_pattern_mismatch":
        return "A field's name is up to 100 letters, digits and _, with no digit first.", ""
    return fault.message, fault.fix
