"""Checks a workflow file, and reports all of its problems at once."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from relay.shared.jsontext import printable
from relay.shared.workflow.checks.carrying import check_carrying
from relay.shared.workflow.checks.credentials import check_credentials
from relay.shared.workflow.checks.neighbours import Blocks, check_neighbours
from relay.shared.workflow.checks.references import ReferenceChecker
from relay.shared.workflow.checks.report import Report, TooManyProblems
from relay.shared.workflow.checks.routes import check_routes
from relay.shared.workflow.checks.settings import check_destinations, check_settings
from relay.shared.workflow.checks.steps import check_steps
from relay.shared.workflow.checks.structure import read_workflow
from relay.shared.workflow.facts import Checked, CredentialFacts, NodeFacts, Problem
from relay.shared.workflow.graph import Graph
from relay.shared.workflow.history import History
from relay.shared.workflow.load import LoadError, load
from relay.shared.workflow.model import ID_PATTERN, Workflow

__all__ = ["Checked", "CredentialFacts", "NodeFacts", "Problem", "check"]

_WRITTEN_ID = re.compile(r"""^(?:id|\{?\s{0,8}"id")\s*:\s*["']?([A-Za-z0-9_-]{1,100})\b""", re.MULTILINE)


def check(source: str | bytes, node: NodeFacts | None = None, beside: Iterable[Workflow] = ()) -> Checked:
    """With no node, blocks are looked for among the workflows `beside` this one.

    It may take a second or more for a large file, so call it off the event loop.
    """
    try:
        document = load(source)
    except LoadError as error:
        found = _WRITTEN_ID.search(source[:10_000]) if isinstance(source, str) else None
        problem = Problem(True, printable(error.message), line=error.line, fix=printable(error.fix))
        return Checked(None, found and found[1], [problem], [], None)
    report = Report(document)
    workflow = None
    with suppress(TooManyProblems):
        if readable := read_workflow(report):
            with suppress(ValidationError):
                workflow = Workflow.model_validate(document.data)
            _check_graph(report, Graph(readable), node, beside)
    return Checked(workflow, _id(document.data), report.problems, report.skipped, document.data)


def _check_graph(report: Report, graph: Graph, node: NodeFacts | None, beside: Iterable[Workflow]) -> None:
    check_steps(report, graph)
    history = History(graph)
    check_routes(report, graph, history)
    references = ReferenceChecker(report, graph, history, node)
    for placed in graph.steps.values():
        for place, reference in check_settings(report, placed):
            references.check(placed, place, reference)
    check_destinations(report, graph)
    check_credentials(report, graph, node)
    blocks = Blocks(graph, node, beside)
    check_neighbours(report, graph, node, blocks)
    check_carrying(report, graph, blocks.graph)


def _id(data: Any) -> str | None:
    id = data.get("id") if isinstance(data, dict) else None
    return id if isinstance(id, str) and re.fullmatch(ID_PATTERN, id) else None
