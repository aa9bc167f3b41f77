"""Commands that try a draft: run, test and replay."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from relay.cli.client import Client, NoNode, call, connect
from relay.cli.inputs import job_input, pairs, read_json, read_source
from relay.cli.options import (
    AsJson,
    CarriedFile,
    Data,
    Forced,
    ForcedOutputs,
    Payload,
    Rehearse,
    TriggerSlug,
    command_group,
)
from relay.cli.output import Row, complain
from relay.shared.errors import Invalid, NotFound, NotNow

app = command_group()


@app.command()
def run(
    workflow: Annotated[Path, typer.Argument(metavar="FILE", help="A workflow file.")],
    payload: Payload = None,
    file: CarriedFile = None,
    rehearse: Rehearse = False,
    force: Forced = None,
    outputs: ForcedOutputs = None,
    trigger: TriggerSlug = "",
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Use this node's credentials, blocks and collections.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run one job of a file, with no node needed.

    Exits with 0 if the job ends succeeded or warning. Ctrl-C cancels it.
    """
    from relay.cli.checking import valid_workflow
    from relay.cli.following import follow

    source = read_source(workflow)
    valid_workflow(workflow, source)
    request = {**job_input(payload, file), **_rehearsal(source, rehearse, force, outputs)}
    with _node_for_run(data) as node:
        if data is None:
            _bring_neighbours(node, workflow, source)
        try:
            started = node.call("jobs.StartTest", source=source, trigger=trigger, immediate=True, **request)
        except NotNow as error:
            if data is None and "credential" in str(error):
                raise NotNow(f"{error}\nrelay run has a node's credentials only with --data DIR.") from None
            raise
        with nullcontext() if data else _then_its_children(node):
            follow(node, started["test"]["job_id"], as_json, cancel_on_interrupt=True)


@contextmanager
def _then_its_children(node: Client) -> Iterator[None]:
    """A child that its parent did not wait for would be lost with the throwaway node."""
    from relay.cli.following import await_all

    try:
        yield
    except typer.Exit:
        await_all(node)
        raise
    await_all(node)


@contextmanager
def _node_for_run(data: Path | None) -> Iterator[Client]:
    if data and not data.is_dir():
        raise Invalid(f"There is no data folder {data}.")
    if data and _is_running(data):
        with connect(data) as node:
            yield node
    else:
        from relay.cli.throwaway import throwaway_node

        with throwaway_node(data) as node:
            yield node


def _is_running(data: Path) -> bool:
    try:
        call(data, "node.GetSettings")
    except NoNode:
        return False
    return True


def _bring_neighbours(node: Client, file: Path, source: str) -> None:
    from relay.cli.applying import apply_files, describe_applied, files_named_by

    for applied in apply_files(node, files_named_by(file, source)):
        if applied["result"] == "refused":
            complain("\n".join(describe_applied(applied)))


def _rehearsal(
    source: str, rehearse: bool, force: list[str] | None, outputs: list[str] | None
) -> dict[str, Any]:
    from relay.shared import jsontext
    from relay.shared.errors import ROUTABLE_KINDS
    from relay.shared.workflow.check import check
    from relay.shared.workflow.graph import Graph

    results, given = pairs(force), pairs(outputs)
    if (results or given) and not rehearse:
        raise Invalid("--force and --outputs go with --rehearse.")
    workflow = check(source).workflow if results else None
    steps = Graph(workflow).steps if workflow else {}
    forced = []
    for slug in results | given:
        result = results.get(slug, "")
        # `conflict` is an error kind, but for some steps it is an outcome.
        is_error = result in ROUTABLE_KINDS and not (slug in steps and result in steps[slug].outcomes)
        entry = {"step": slug, "error_kind" if is_error else "outcome": result}
        if slug in given:
            entry["outputs_json"] = jsontext.dumps(read_json(given[slug], f"--outputs for {slug}"))
        forced.append(entry)
    return {"rehearse": rehearse, "forced": forced}


def _draft(node: Client, name: str) -> str:
    """The text of a file, or else the newest version of a saved workflow."""
    from relay.cli.checking import valid_workflow

    if Path(name).is_file() or not name.replace("-", "").replace("_", "").isalnum():
        source = read_source(Path(name))
    else:
        try:
            source = node.call("workflows.GetWorkflow", id=name)["source"]
        except NotFound:
            raise NotFound(f"There is neither a file nor a workflow called {name}.") from None
    valid_workflow(name, source)
    return source


@app.command()
def test(
    workflow: Annotated[
        str, typer.Argument(metavar="FILE|ID", help="A draft, or a saved workflow's newest version.")
    ],
    payload: Payload = None,
    file: CarriedFile = None,
    rehearse: Rehearse = False,
    force: Forced = None,
    outputs: ForcedOutputs = None,
    trigger: TriggerSlug = "",
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Run a draft on a node, with its trigger's next real event.

    It does real work, and that event starts no normal job. With --rehearse it only copies the event, and
    writes nothing. With --payload or --file it runs at once.
    """
    from relay.cli.following import follow

    given = job_input(payload, file, must_exist=False)
    with connect(data) as node:
        source = _draft(node, workflow)
        request = given | _rehearsal(source, rehearse, force, outputs)
        immediate = payload is not None or file is not None
        started = node.call("jobs.StartTest", source=source, trigger=trigger, immediate=immediate, **request)
        if not rehearse:
            complain("This test does real work.")
        follow(node, _await_event(node, started["test"], source, trigger), as_json, cancel_on_interrupt=True)


def _await_event(node: Client, test: Row, source: str, trigger: str) -> str:
    from relay.shared.workflow.check import check
    from relay.shared.workflow.graph import Graph

    told: set[str] = set()
    draft = check(source).workflow
    assert draft
    slug = trigger or Graph(draft).triggers[0].slug
    try:
        while test["state"] == "listening":
            for state in node.call("triggers.ListTriggerStates", workflow=draft.id)["triggers"]:
                news = f"{slug} ({state['state']}): {state['url'] or state['message']}".rstrip(": ")
                if state["slug"] == slug and news not in told:
                    complain(news if told else f"Waiting up to ten minutes for an event. {news}")
                    told.add(news)
            time.sleep(0.2)
            test = node.call("jobs.GetTest", id=test["id"])["test"]
    except KeyboardInterrupt:
        node.call("jobs.CancelTest", id=test["id"])
        raise
    if not test["job_id"]:
        raise NotNow("No event came in time." if test["state"] == "expired" else "The test was cancelled.")
    return str(test["job_id"])


@app.command()
def replay(
    job: Annotated[str, typer.Argument(metavar="JOB", help="An earlier test or job.")],
    workflow: Annotated[
        str | None,
        typer.Argument(metavar="[FILE|ID]", help="The draft. Default: its workflow's newest version."),
    ] = None,
    rehearse: Rehearse = False,
    force: Forced = None,
    outputs: ForcedOutputs = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Test a draft with an earlier job's input."""
    from relay.cli.following import follow

    with connect(data) as node:
        source = _draft(node, workflow) if workflow else ""
        known = source or node.call("jobs.GetJob", id=job, with_source=True)["source"]
        request = _rehearsal(known, rehearse, force, outputs)
        test = node.call("jobs.StartTest", source=source, replay_job_id=job, **request)["test"]
        if not rehearse:
            complain("This replay does real work.")
        follow(node, test["job_id"], as_json, cancel_on_interrupt=True)
