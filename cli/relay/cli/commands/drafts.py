"""Commands that work on files, and need no node."""

from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from relay.cli.client import connect
from relay.cli.inputs import instant, read_source, source_files
from relay.cli.options import AsJson, TriggerSlug, command_group
from relay.cli.output import count, problem_line, say, say_json, say_table
from relay.shared.errors import Invalid

app = command_group()

File = Annotated[Path, typer.Argument(metavar="FILE", help="A workflow file.")]


@app.command()
def check(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Workflow or collection files, or folders.")
    ],
    on_node: Annotated[
        bool, typer.Option("--node", help="Ask a running node, so that no check is skipped.")
    ] = False,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="That node's data folder. Implies --node.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List every problem of some files.

    Exits with 2 if any problem blocks.
    """
    from relay.cli.checking import check_files

    if not (found := source_files(files)):
        raise Invalid(f"There is no .yaml, .yml or .json file in {files[0]}.")
    with connect(data) if on_node or data else nullcontext() as node:
        results = check_files(found, node)
    if as_json:
        say_json(results)
    for result in () if as_json else results:
        for problem in result["problems"]:
            say(problem_line(result["file"], problem))
        for skipped in result["skipped"]:
            say(f"{result['file']}: skipped, as it needs a node: {skipped}")
        errors = sum(problem["blocking"] for problem in result["problems"])
        warnings = len(result["problems"]) - errors
        verdict = count(errors, "error") if errors else "valid"
        say(f"{result['file']}: {verdict}" + (f", {count(warnings, 'warning')}" if warnings else ""))
    if not all(result["valid"] for result in results):
        raise typer.Exit(2)


@app.command()
def schema() -> None:
    """Print the JSON Schema of workflow files."""
    from relay.shared.workflow.schema import workflow_schema

    say_json(workflow_schema())


@app.command()
def steps(
    name: Annotated[str | None, typer.Argument(metavar="[TYPE]", help="Such as file.copy.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the step types, or describe one."""
    from relay.shared.workflow import reference
    from relay.shared.workflow.checks.report import suggest
    from relay.shared.workflow.schema import outputs_schema, settings_schema

    known = {each.name: each for group in reference.by_group().values() for each in group}
    if name and name not in known:
        raise Invalid(f"There is no step type {name}. {suggest(name, known)}".strip())
    if as_json:
        described = [
            {key: getattr(each, key) for key in ("name", "description", "role", "outcomes")}
            | {"settings": settings_schema(each), "outputs": outputs_schema(each)}
            for each in ([known[name]] if name else known.values())
        ]
        say_json(described[0] if name else described)
    elif name:
        say(f"{name}: {known[name].description} {reference.traits(known[name])}".replace("`", "").strip())
        tables = {
            "Settings": reference.setting_lines(known[name]),
            "Outputs": reference.output_lines(known[name]),
        }
        for title, lines in tables.items():
            if lines:
                say(f"\n{title}:")
                say_table(([cell.replace("`", "") for cell in line] for line in lines), indent="  ")
    else:
        say_table((each.name, each.description) for each in known.values())


@app.command()
def schedule(
    file: File,
    start: Annotated[str | None, typer.Option("--from", metavar="INSTANT", help="Default: now.")] = None,
    trigger: TriggerSlug = "",
    as_json: AsJson = False,
) -> None:
    """Print a schedule's next five runs, or why it cannot arm."""
    from dataclasses import asdict

    from relay.shared.steps.types.sources import OnSchedule
    from relay.shared.workflow.check import check

    checked = check(read_source(file))
    steps = checked.workflow.steps if checked.workflow else {}
    slugs = [
        slug for slug, step in steps.items() if step.type == "trigger.schedule" and trigger in ("", slug)
    ]
    # A draft's other steps may be unfinished.
    in_the_way = [
        each for each in checked.problems if each.blocking and (not steps or [each.step] == slugs[:1])
    ]
    if in_the_way and (not steps or any(each.setting.split(".")[0] != "next" for each in in_the_way)):
        raise Invalid("\n".join(problem_line(file, asdict(each)) for each in in_the_way))
    if not slugs:
        raise Invalid(f"{file} has no trigger.schedule{f' called {trigger}' if trigger else ''}.")
    plan = OnSchedule.model_validate(steps[slugs[0]].with_).plan()
    try:
        runs = [
            run.isoformat() for run in plan.preview(instant(start, "--from") if start else datetime.now(UTC))
        ]
    except OverflowError:
        raise Invalid("--from is too near the end of the calendar.") from None
    if as_json:
        say_json(runs)
    else:
        say("\n".join(runs))


@app.command()
def rename(
    file: File,
    old: Annotated[str, typer.Argument(metavar="OLD", help="The step's slug.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new slug.")],
) -> None:
    """Rename a step in a file, with the routes and references to it."""
    import os
    import shutil

    from relay.shared.files.removal import remove_own, replace_own
    from relay.shared.workflow.edit import rename_step

    renamed = rename_step(read_source(file), old, new)
    target = file.resolve()
    beside = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        beside.write_bytes(renamed.encode())
        shutil.copymode(target, beside)
        replace_own(beside, target)
    except OSError as error:
        remove_own(beside)
        raise Invalid(f"Relay cannot write {file}: {error.strerror}.") from None
    say(f"Renamed {old} to {new} in {file}.")
