"""Runs a throwaway Relay node with simulated CatDV and Iconik servers, and the workflows of examples/demo."""

import argparse
import asyncio
import json
import shlex
import sys
import tempfile
from pathlib import Path

from relay.cli.client import connect
from relay.cli.hosting.node import Node, whole_node
from relay.cli.hosting.process import run_until_stopped
from relay.shared.config import Config
from relay.shared.errors import NotNow, RelayError
from tests.simulators.catdv import CatdvSimulator, replies, seed
from tests.simulators.iconik import IconikSimulator
from tests.simulators.iconik.samples import add_samples
from tests.simulators.server import Drop

EXAMPLES = Path(__file__).parents[1] / "examples" / "demo"
GUIDE = """\
The demo is ready, with a simulated CatDV (credential 'house') and Iconik ('cloud').
Open the editor, and choose any name and password: {link}

Or, in another terminal:

  export RELAY_DATA={data} PATH={programs}:"$PATH"

Approve a clip. Within seconds the workflow 'publish' notices, and makes an Iconik asset:
  relay start approve --wait
  relay jobs
Watch a read recover from two 503s:
  relay start approve --payload '{{"clip": {flaky}}}' --wait
Lose the answer to a write. Relay does not send it again, and asks you:
  relay start approve --payload '{{"clip": {lossy}}}' --wait
  relay attention
Drop in a file. It becomes a clip, and waits for your approval:
  echo rushes > {inbox}/day-1.mov; sleep 8; relay attention
Run three jobs on two licence seats:
  for n in 1 2 3; do relay start hold-a-seat; done; relay seats; relay jobs --status waiting

Ctrl-C stops the demo and deletes its data."""


def load(node: Node, credentials: dict[str, tuple[str, dict[str, str]]], inbox: Path) -> None:
    with connect(node.config.data, node.config.admin_token) as relay:
        for name, (kind, values) in credentials.items():
            relay.call("credentials.SetCredential", id=name, kind=kind, values_json=json.dumps(values))
            relay.call("credentials.VerifyCredential", id=name)
        for file in sorted(EXAMPLES.glob("*.yaml")):
            source = file.read_text(encoding="utf-8").replace("/media/in", json.dumps(str(inbox)))
            if (applied := relay.call("workflows.Apply", source=source))["result"] == "refused":
                raise NotNow(f"{file}: {applied['problems'][0]['message']}")


def run(folder: Path, http: str, catdv: CatdvSimulator, iconik: IconikSimulator) -> None:
    add_samples(iconik)
    catdv.fail("GET", f"*/clips/{seed.BRACKETS}", replies.proxy_error(503), times=2)
    catdv.fail("PUT", f"*/clips/{seed.MARKED}", Drop(after=True))
    (inbox := folder / "in").mkdir()
    # Every setting is given, so that no RELAY_* variable can point the demo at a real node's database.
    defaults = Config.model_construct().model_dump()
    own = {"data": folder / "data", "http": http, "grpc": "127.0.0.1:0", "log_level": "warning"}
    config = Config(**defaults | own | {"grace_seconds": 2})

    async def on_started(node: Node) -> None:
        credentials = {"house": ("catdv", catdv.credential()), "cloud": ("iconik", iconik.credential)}
        await asyncio.to_thread(load, node, credentials, inbox)
        await node.ready()
        paths = {"data": config.data, "programs": Path(sys.executable).parent, "inbox": inbox}
        quoted = {name: shlex.quote(str(path)) for name, path in paths.items()}
        link = await node.services["gateway"].setup_link()
        print(GUIDE.format(link=link, flaky=seed.BRACKETS, lossy=seed.MARKED, **quoted), flush=True)

    run_until_stopped(config, whole_node(config), on_started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--http", default="127.0.0.1:8787", metavar="HOST:PORT", help="the editor's address")
    http = parser.parse_args().http
    with (
        tempfile.TemporaryDirectory(prefix="relay-demo-") as folder,
        CatdvSimulator(seats=5) as catdv,
        IconikSimulator() as iconik,
    ):
        try:
            run(Path(folder), http, catdv, iconik)
        except RelayError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
