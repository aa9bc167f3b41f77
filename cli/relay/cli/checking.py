"""Checking files for the commands that take them."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import typer

from relay.cli.client import Client
from relay.cli.inputs import read_source
from relay.cli.output import Row, complain, file_problem, problem_line
from relay.shared.errors import Invalid
from relay.shared.workflow.check import Checked, check
from relay.shared.workflow.collection_file import check_collection
from relay.shared.workflow.model import Workflow


def check_files(files: list[Path], node: Client | None) -> list[Row]:
    results: dict[Path, Row] = {}
    workflows: dict[Path, tuple[str, Checked]] = {}
    for file in files:
        results[file] = {"file": str(file), "id": None, "problems": [], "skipped": []}
        try:
            source = read_source(file)
            if collection := check_collection(source):
                results[file]["id"] = collection.declared and collection.declared.collection
                results[file]["problems"] = list(map(asdict, collection.problems))
            else:
                workflows[file] = source, check(source)
        except Invalid as error:
            results[file]["problems"] = [file_problem(error)]
    beside = [checked.workflow for _, checked in workflows.values() if checked.workflow]
    for file, (source, checked) in workflows.items():
        results[file] |= {"id": checked.id, **_findings(source, checked, beside, node)}
    return [
        each | {"valid": not any(problem["blocking"] for problem in each["problems"])}
        for each in results.values()
    ]


def _findings(source: str, checked: Checked, beside: list[Workflow], node: Client | None) -> dict[str, Any]:
    if node:
        return node.call("workflows.CheckWorkflow", source=source)
    if len(beside) > 1 and "flow.block" in source:
        checked = check(source, beside=beside)
    return {"problems": list(map(asdict, checked.problems)), "skipped": checked.skipped}


def valid_workflow(name: object, source: str) -> Workflow:
    """Prints the file's problems, and exits with 2 if any of them blocks."""
    if check_collection(source):
        raise Invalid(f"{name} declares a collection, not a workflow. Use relay apply.")
    checked = check(source)
    for problem in checked.problems:
        complain(problem_line(name, asdict(problem)))
    if not checked.valid or checked.workflow is None:
        raise typer.Exit(2)
    return checked.workflow
