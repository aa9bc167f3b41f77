"""Commands that run Relay itself."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from relay.cli.client import connect
from relay.cli.hosting.collector import expect_loading
from relay.cli.hosting.lean import import_without_extras
from relay.cli.inputs import source_files
from relay.cli.options import Data, command_group
from relay.cli.output import complain, say
from relay.shared.errors import Invalid

if TYPE_CHECKING:
    from relay.cli.hosting.node import Node

app = command_group()


def _address(help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="HOST:PORT", help=help)
    return option


Http = Annotated[str | None, _address("The editor and webhooks. Default: 127.0.0.1:8787.")]
Grpc = Annotated[str | None, _address("Commands and automation. Default: 127.0.0.1:8788.")]
Hooks = Annotated[str | None, _address("A second listener, for webhooks and Iconik clicks alone.")]
Metrics = Annotated[str | None, _address("A listener for Prometheus metrics.")]
Workflows = Annotated[Path | None, typer.Option(metavar="DIR", help="Apply this folder's files first.")]
# The link that does this is kept out of logs, which more people read than may administer.
_FIRST_ADMINISTRATOR = "There is no administrator yet. Create one with `relay users set NAME --role admin`."


@app.command()
def up(
    data: Data = None,
    http: Http = None,
    grpc: Grpc = None,
    hooks: Hooks = None,
    metrics: Metrics = None,
    workflows: Workflows = None,
    supervised: Annotated[
        bool, typer.Option("--supervised", help="Exit when broken, for a service manager to restart.")
    ] = False,
) -> None:
    """Run a node: all four services, on this machine."""
    expect_loading()
    import_without_extras()
    from relay.cli.configuring import read_config
    from relay.cli.hosting.node import whole_node
    from relay.cli.hosting.process import run_until_stopped
    from relay.shared.files.access import ShareHangs, touch

    if workflows and not workflows.exists():
        raise Invalid(f"There is no folder {workflows}.")
    config = read_config(data=data, http=http, grpc=grpc, hooks=hooks, metrics=metrics)

    async def on_started(node: "Node") -> None:
        if workflows:
            try:
                await touch([workflows], lambda: _apply_folder(node, workflows))
            except ShareHangs as hang:
                complain(f"The workflows in {workflows} may not all have been applied. {hang.refusal}")
        await node.ready()
        gateway: Any = node.services["gateway"]
        lines = [
            f"Relay is ready: {node.config.editor_url} (gRPC {node.config.grpc}, data {node.config.data})"
        ]
        if node.config.hooks:
            lines.append(f"Webhooks and Iconik clicks: {node.config.webhook_url}")
        if node.config.metrics:
            lines.append(f"Metrics: http://{node.config.metrics}/metrics")
        if node.services["trigger"].core.intake.settings.paused:  # type: ignore[attr-defined]
            lines.append("The node is paused, and runs no job until: relay settings set paused=false")
        if supervised:
            lines += [_FIRST_ADMINISTRATOR] if await gateway.needs_administrator() else []
        elif link := await gateway.setup_link():
            lines.append(f"Create the administrator, once, at {link}")
        say("\n".join(lines))

    run_until_stopped(config, whole_node(config), on_started, supervised)


def _apply_folder(node: "Node", folder: Path) -> None:
    """A broken file is reported and left out: an unattended node must still come up with the others."""
    from relay.cli.applying import apply_files, describe_applied

    with connect(node.config.data, node.config.admin_token) as client:
        for applied in apply_files(client, source_files([folder])):
            (complain if applied["result"] == "refused" else say)("\n".join(describe_applied(applied)))


@app.command()
def serve(service: Literal["gateway", "trigger", "executor", "connectors"]) -> None:
    """Run one service, set up by RELAY_* variables."""
    expect_loading()
    import_without_extras()
    from relay.cli.configuring import read_config
    from relay.cli.hosting.node import one_service
    from relay.cli.hosting.process import run_until_stopped

    config = read_config()

    async def on_started(node: "Node") -> None:
        import structlog

        await node.ready()
        log = structlog.get_logger()
        log.info("Relay is ready", service=service, grpc=node.config.grpc)
        if service == "gateway" and await node.services[service].needs_administrator():  # type: ignore[attr-defined]
            log.warning(
                f"{_FIRST_ADMINISTRATOR} Its token is this service's RELAY_ADMIN_TOKEN.", service=service
            )

    run_until_stopped(config, one_service(config, service), on_started)
