"""Connections and credentials, and the webhook paths and queues that only one workflow may hold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from relay.shared.steps.declare import CredentialOf, Settings, setting_marks
from relay.shared.workflow.checks.report import Report, suggest
from relay.shared.workflow.facts import CredentialFacts, NodeFacts
from relay.shared.workflow.graph import Graph, Placed
from relay.shared.workflow.load import Location
from relay.shared.workflow.model import Workflow

Credentials = Mapping[str, CredentialFacts] | None


def check_credentials(report: Report, graph: Graph, node: NodeFacts | None) -> None:
    credentials = node.credentials if node else None
    # A block runs on its caller's connections.
    only_a_block = graph.triggers and all(each.step.type == "trigger.block" for each in graph.triggers)
    for placed in graph.active:
        if placed.type is None:
            continue
        if placed.type.system and not only_a_block:
            need_connection(report, graph, credentials, placed.type.system, placed)
        model: type[Settings] = placed.type.settings
        for name, marks in setting_marks(model).items():
            kinds = next((mark.kinds for mark in marks if isinstance(mark, CredentialOf)), ())
            for place, id in _ids(placed, name) if kinds else ():
                _check_credential(report, credentials, place, id, kinds)
    for placed in graph.of_type("trigger.sqs"):
        _check_queue(report, credentials, placed)
    _check_holdings(report, graph, node)


def need_connection(
    report: Report, graph: Graph, credentials: Credentials, system: str, user: Placed
) -> None:
    chosen = {str(key): id for key, id in graph.workflow.connections.items()}
    if system in chosen:
        _check_credential(report, credentials, ("connections", system), chosen[system], [system])
    else:
        example = next(
            (id for id, each in (credentials or {}).items() if each.kind == system), "<credential>"
        )
        message = f"{user.step.type} needs the workflow's connection `{system}`, and none is chosen."
        report.block(user.location, message, f"Add `connections: {{{system}: {example}}}` at the top.")


def _ids(placed: Placed, name: str) -> Iterator[tuple[Location, str]]:
    value, place = placed.step.with_.get(name), (*placed.location, "with", name)
    several = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return ((place, id) for id in several if isinstance(id, str))


def _check_credential(
    report: Report, credentials: Credentials, place: Location, id: str, kinds: Sequence[str]
) -> None:
    if credentials is None:
        report.skip(f"that the credential '{id}' exists")
        return
    fitting = [name for name, each in credentials.items() if each.kind in kinds]
    if id not in credentials:
        fix = (
            suggest(id, fitting)
            or f"Add it under Settings, or with: relay credentials set {id} --kind {kinds[0]}"
        )
        report.block(place, f"There is no credential '{id}'.", fix)
    elif credentials[id].kind not in kinds:
        message = f"The credential '{id}' is of kind {credentials[id].kind}, not {' or '.join(kinds)}."
        report.block(place, message, suggest("", fitting, "These would fit:"))


def _check_queue(report: Report, credentials: Credentials, placed: Placed) -> None:
    url, place = placed.text_setting("queue"), (*placed.location, "with", "queue")
    if url is None:
        return
    if credentials is None:
        report.skip(f"that a verified SQS connection has the queue {url}")
        return
    queues = {
        id: str(each.values.get("queue_url", "")) for id, each in credentials.items() if each.kind == "sqs"
    }
    holders = [id for id, own in queues.items() if own.rstrip("/") == url.rstrip("/")]
    if not holders:
        fix = (
            f"Give its URL: {queues[url]}"
            if url in queues
            else "Add one under Settings, or with: relay credentials set ID --kind sqs"
        )
        report.block(place, f"No SQS connection has the queue {url}.", fix)
    elif all(credentials[id].state != "verified" for id in holders):
        # The trigger says so itself and arms once it is; a lapse must not stop the workflow's other triggers.
        fix = f"Verify it under Settings, or with: relay credentials verify {holders[0]}"
        report.warn(place, f"The SQS connection '{holders[0]}' is {credentials[holders[0]].state}.", fix)


def _holdings(graph: Graph) -> Iterator[tuple[str, Location]]:
    for placed in graph.of_type("trigger.webhook"):
        path = (placed.text_setting("path") or graph.workflow.id).strip("/")
        yield f"the webhook path /hooks/{path}", (*placed.location, "with", "path")
    for placed in graph.of_type("trigger.sqs"):
        if queue := placed.text_setting("queue"):
            yield f"the queue {queue.rstrip('/')}", (*placed.location, "with", "queue")


def held_by(workflow: Workflow) -> list[str]:
    """The webhook paths and queues that it holds while it is enabled."""
    return [holding for holding, _ in _holdings(Graph(workflow))]


def holders_of(holdings: Iterable[tuple[str, Iterable[str]]]) -> dict[str, list[str]]:
    """Takes each enabled workflow's id with what it holds."""
    holders: dict[str, list[str]] = {}
    for id, held in holdings:
        for holding in held:
            holders.setdefault(holding, []).append(id)
    return holders


def _check_holdings(report: Report, graph: Graph, node: NodeFacts | None) -> None:
    own = list(_holdings(graph))
    holders = node.holders if node and own else {}
    if node and holders is None:
        holders = holders_of((id, held_by(each)) for id, each in node.workflows.items() if id in node.enabled)
    taken = {
        holding: f"the enabled workflow {other}"
        for holding, _ in own
        for other in sorted(holders.get(holding, ()) if holders is not None else ())
        if other != graph.workflow.id
    }
    for holding, place in own:
        if holding in taken:
            message = f"{holding[0].upper()}{holding[1:]} is held by {taken[holding]}."
            report.block(place, message, "Choose another, or give up the other use.")
        elif node is None:
            report.skip(f"that no other workflow holds {holding}")
        taken.setdefault(holding, "another trigger of this workflow")
