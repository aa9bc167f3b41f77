"""Each step by itself: its type, and the keys beside `with`."""

from relay.shared.steps.catalog import catalog
from relay.shared.steps.declare import Effect, Role
from relay.shared.workflow.checks.report import Report, closest, suggest
from relay.shared.workflow.graph import Graph, Placed


def check_steps(report: Report, graph: Graph) -> None:
    for repeat in graph.repeats:
        line = report.document.line(graph.steps[repeat.slug].location)
        report.block(repeat.location, f"The slug {repeat.slug} is taken, on line {line}.", "Rename one.")
    if not graph.triggers and all(placed.type for placed in graph.steps.values()):
        report.block(("steps",), "The workflow has no trigger.", "Add one, such as trigger.manual.")
    for placed in graph.steps.values():
        if placed.type:
            _check_role(report, placed)
            _check_nesting(report, placed)
        elif placed.step.type:
            report.block(
                (*placed.location, "type"), f"There is no step type {placed.step.type}.", _type_fix(placed)
            )
        elif report.document.written((*placed.location, "type")) in ('""', "''"):
            report.block((*placed.location, "type"), "`type` is empty.", "Choose one, such as log.")


def _type_fix(placed: Placed) -> str:
    name = placed.step.type
    by_last_word = {each.rpartition(".")[2]: each for each in reversed(catalog())}
    match = by_last_word.get(name) or closest(name, catalog())
    return f"Did you mean {match}?" if match else "`relay steps` lists the types."


def _check_role(report: Report, placed: Placed) -> None:
    assert placed.type
    step, here = placed.step, placed.location
    if placed.is_disabled and placed.type.role is not Role.ACTION:
        fix = "Disable the workflow instead." if placed.is_trigger else "Route around it instead."
        report.block((*here, "disabled"), f"Only actions can be disabled, and {step.type} is not one.", fix)
    if isinstance(step.disabled, str) and step.disabled.lower() in ("no", "off", "false"):
        message = f"The text '{step.disabled}' is taken as a reason, so the step is disabled."
        report.warn((*here, "disabled"), message, "Write false, without quotes, or remove the line.")
    if placed.is_trigger:
        if placed.around:
            report.block(
                here, f"A trigger cannot be inside {placed.around[-1]}.", "Move it to the top level."
            )
        for key in ("timeout", "pool", "retry", "poll"):
            if getattr(step, key) is not None:
                report.block((*here, key), f"A trigger takes no `{key}` beside `with`.", "Remove it.")
    elif step.poll and not placed.is_disabled and placed.type.effect is Effect.WRITE:
        report.block((*here, "poll"), *poll_on_a_write(placed))
    if step.retry and "internal" in step.retry.on:
        report.block(
            (*here, "retry", "on"), "A failure of kind `internal` is never tried again.", "Remove it."
        )


def poll_on_a_write(placed: Placed) -> tuple[str, str]:
    return f"Only a read can be polled, and this {placed.step.type} writes.", "Use `retry` for failures."


def _check_nesting(report: Report, placed: Placed) -> None:
    assert placed.type
    step, here = placed.step, placed.location
    if not placed.type.nests:
        for key in ("steps", "first"):
            if getattr(step, key):
                report.block((*here, key), f"{step.type} has no steps of its own.", "Check the indentation.")
        return
    if not step.steps:
        report.block(here, f"{step.type} needs `steps` of its own.", "Add `steps` and `first` beside `with`.")
    elif not step.first:
        report.block((*here, "first"), "`first` is missing.", f"Add `first: {next(iter(step.steps))}`.")
    elif step.type == "flow.for_each" and len(step.first) > 1:
        report.block(
            (*here, "first"), "A loop has one first step.", "For several, put a flow.parallel inside."
        )
    if len(set(step.first)) < len(step.first):
        report.block((*here, "first"), "`first` names a step twice.", "Remove one.")
    for slug in step.first if step.steps else ():
        if slug not in step.steps:
            fix = suggest(slug, step.steps, "Its steps are:")
            report.block((*here, "first"), f"There is no step {slug} directly inside {placed.slug}.", fix)
