"""Commands that run Relay itself."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from relay.cli.client import connect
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


@app.command()
def up(
    data: Data = None,
    http: Annotated[str | None, _address("The editor and webhooks. Default: 127.0.0.1:8787.")] = None,
    grpc: Annotated[str | None, _address("Commands and automation. Default: 127.0.0.1:8788.")] = None,
    hooks: Annotated[str | None, _address("A second listener, for webhooks and Iconik clicks alone.")] = None,
    workflows: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Apply this folder's files first.")
    ] = None,
) -> None:
    """Run a node: all four services, on this machine."""
    import asyncio

    from relay.cli.configuring import read_config
    from relay.cli.hosting.node import whole_node
    from relay.cli.hosting.process import run_until_stopped

    if workflows and not workflows.exists():
        raise Invalid(f"There is no folder {workflows}.")
    config = read_config(data=data, http=http, grpc=grpc, hooks=hooks)

    async def on_started(node: "Node") -> None:
        if workflows:
            await asyncio.to_thread(_apply_folder, node, workflows)
        await node.ready()
        link = await node.services["gateway"].setup_link()  # type: ignore[attr-defined]
        lines = [
            f"Relay is ready: {node.config.editor_url} (gRPC {node.config.grpc}, data {node.config.data})"
        ]
        if node.config.hooks:
            lines.append(f"Webhooks and Iconik clicks: {node.config.webhook_url}")
        if link:
            lines.append(f"Create the administrator, once, at {link}")
        say("\n".join(lines))

    run_until_stopped(config, whole_node(config), on_started)


def _apply_folder(node: "Node", folder: Path) -> None:
    """A broken file is reported and left out: an unattended node must still come up with the others."""
    from relay.cli.applying import apply_files, describe_applied

    with connect(node.config.data, node.config.admin_token) as client:
        for applied in apply_files(client, source_files([folder])):
            (complain if applied["result"] == "refused" else say)("\n".join(describe_applied(applied)))


@app.command()
def serve(service: Literal["gateway", "trigger", "executor", "connectors"]) -> None:
    """Run one service, set up by RELAY_* variables."""
    from relay.cli.configuring import read_config
    from relay.cli.hosting.node import one_service
    from relay.cli.hosting.process import run_until_stopped

    config = read_config()

    async def on_started(node: "Node") -> None:
        import structlog

        await node.ready()
        log = structlog.get_logger()
        log.info("Relay is ready", service=service, grpc=node.config.grpc)
        if service == "gateway" and (link := await node.services[service].setup_link()):  # type: ignore[attr-defined]
            say(f"Create the administrator, once, at {link}")

    run_until_stopped(config, one_service(config, service), on_started)
