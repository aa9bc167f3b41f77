"""The same job in Relay, n8n and Node-RED: take a webhook, set a variable, test it, POST to the sink."""

import asyncio
import itertools
import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.load import first_accepted
from tests.harness import workflow
from tests.harness.ports import free_port
from tests.harness.processes import RELAY, clean_environment

PEERS = Path(__file__).parents[1] / ".peers"


class Contender:
    name = path = ""
    jobs = 10_000

    def __init__(self, folder, sink_url):
        self.folder, self.sink_url, self.port = folder, sink_url, free_port()
        self.data = folder / "data"
        self.data.mkdir(parents=True)
        self.variables = {"PATH": f"{PEERS}/node/bin:{os.environ['PATH']}", "PYTHONDONTWRITEBYTECODE": ""}
        self.popen = None

    def run(self, command):
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                command,
                env=clean_environment() | self.variables,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    async def start(self):
        """The seconds until it accepts a webhook, and that job's number."""
        began = time.perf_counter()
        self.popen = self.run(self.command)
        number = await first_accepted(self.port, self.path)
        return time.perf_counter() - began, number

    async def stop(self, how=signal.SIGTERM):
        if self.popen:
            with suppress(ProcessLookupError):
                os.killpg(self.popen.pid, how)
            await asyncio.to_thread(self.popen.wait)
            self.popen = None

    def memory(self):
        """Resident bytes, with its child processes."""
        process = psutil.Process(self.popen.pid)
        return sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))

    def stored(self):
        return sum(file.stat().st_size for file in self.data.rglob("*") if file.is_file())

    def unknown(self):
        """The numbers of the jobs whose POST it says may or may not have arrived."""
        return set()


class Relay(Contender):
    name, path = "Relay", "/hooks/bench"

    def install(self):
        steps = {
            "remember": {
                "type": "vars.set",
                "with": {"values": {"kind": "${trigger.payload.kind}"}},
                "next": "test",
            },
            "test": {
                "type": "flow.if",
                "with": {"condition": "${vars.kind == 'video'}"},
                "next": {"then": "post"},
            },
            "post": {
                "type": "http.request",
                "with": {"method": "POST", "url": self.sink_url, "json": {"id": "${trigger.payload.id}"}},
            },
        }
        hook = {"type": "trigger.webhook", "with": {"auth": "none"}}
        file = self.folder / "workflows/bench.json"
        file.parent.mkdir()
        file.write_text(json.dumps(workflow(steps, "bench", hook)))
        self.grpc = f"127.0.0.1:{free_port()}"
        self.variables["RELAY_DATA"] = str(self.data)
        self._up = [RELAY, "up", "--http", f"127.0.0.1:{self.port}", "--grpc", self.grpc]
        self._first = ["--workflows", file.parent]

    @property
    def command(self):
        """Like the others, it is given its workflow once, and then has it."""
        command, self._first = self._up + self._first, []
        return command

    def unknown(self):
        listing = [RELAY, "jobs", "--json", "--status", "failed", "--limit", "1000"]
        failed = json.loads(subprocess.check_output(listing, env=clean_environment() | self.variables))
        return {job["trigger"]["payload"]["id"] for job in failed if job["reason"] == "outcome_unknown"}


class NodeRed(Contender):
    name, path = "Node-RED", "/bench"
    program = PEERS / "node-red/node_modules/.bin/node-red"

    def install(self):
        def set_(name, to, kind):
            return {"type": "change", "rules": [{"t": "set", "p": name, "pt": "msg", "to": to, "tot": kind}]}

        nodes = {
            "in": {"type": "http in", "url": self.path, "method": "post", "wires": [["answer", "remember"]]},
            "answer": {"type": "http response", "statusCode": "202"},
            "remember": set_("kind", "payload.kind", "msg") | {"wires": [["test"]]},
            "test": {"type": "switch", "property": "kind", "propertyType": "msg", "wires": [["shape"]]}
            | {"rules": [{"t": "eq", "v": "video", "vt": "str"}]},
            "shape": {
                "type": "change",
                "rules": [{"t": "delete", "p": "payload.kind", "pt": "msg"}],
                "wires": [["post"]],
            },
            "post": {
                "type": "http request",
                "method": "POST",
                "url": self.sink_url,
                "persist": True,
                "ret": "txt",
            },
        }
        flow = [
            {"id": "tab", "type": "tab"},
            *({"id": id, "z": "tab", "wires": []} | each for id, each in nodes.items()),
        ]
        (self.data / "flows.json").write_text(json.dumps(flow))
        settings = {"uiHost": "127.0.0.1", "uiPort": self.port, "flowFile": "flows.json"}
        settings["editorTheme"] = {"palette": {"catalogues": []}}
        (self.data / "settings.js").write_text(f"module.exports = {json.dumps(settings)}")
        self.command = [self.program, "--no-telemetry", "--userDir", self.data]


class N8n(Contender):
    """With the expression engine that makes it quickest, and every call to its vendor switched off."""

    name, path = "n8n", "/webhook/bench"
    program = PEERS / "n8n/node_modules/.bin/n8n"
    jobs = 1000
    _OFF = (
        "DIAGNOSTICS VERSION_NOTIFICATIONS VERSION_NOTIFICATIONS_WHATS_NEW TEMPLATES COMMUNITY_PACKAGES "
        "VERIFIED_PACKAGES LICENSE_AUTO_RENEW DYNAMIC_BANNERS PERSONALIZATION"
    )

    def install(self):
        self.variables |= {f"N8N_{name}_ENABLED": "false" for name in self._OFF.split()} | {
            "N8N_DISABLED_MODULES": "mcp-registry",
            "N8N_EXPRESSION_ENGINE": "legacy",
            "N8N_USER_FOLDER": str(self.data),
            "N8N_LISTEN_ADDRESS": "127.0.0.1",
            "N8N_PORT": str(self.port),
        }
        kind = {"id": "1", "name": "kind", "type": "string", "value": "={{ $json.body.kind }}"}
        is_video = {
            "leftValue": "={{ $json.kind }}",
            "rightValue": "video",
            "operator": {"type": "string", "operation": "equals"},
        }
        post = {"method": "POST", "url": self.sink_url, "sendBody": True, "specifyBody": "json"}
        nodes = [
            ("webhook", 2, {"httpMethod": "POST", "path": "bench", "responseMode": "onReceived"}),
            ("set", 3.4, {"assignments": {"assignments": [kind]}, "includeOtherFields": True}),
            ("if", 2, {"conditions": {"options": {}, "combinator": "and", "conditions": [is_video]}}),
            ("httpRequest", 4.2, post | {"jsonBody": '={"id": {{ $json.body.id }}}'}),
        ]
        document = {
            "id": "bench",
            "name": "bench",
            "active": False,
            "settings": {"executionOrder": "v1"},
            "nodes": [
                {"id": name, "name": name, "type": f"n8n-nodes-base.{name}", "typeVersion": version}
                | {"position": [0, 0], "parameters": parameters, "webhookId": name}
                for name, version, parameters in nodes
            ],
            "connections": {
                before[0]: {"main": [[{"node": after[0], "type": "main", "index": 0}]]}
                for before, after in itertools.pairwise(nodes)
            },
        }
        (file := self.folder / "bench.json").write_text(json.dumps(document))
        for arguments in (["import:workflow", f"--input={file}"], ["publish:workflow", "--id=bench"]):
            assert self.run([self.program, *arguments]).wait() == 0, (self.folder / "log").read_text()
        self.command = [self.program, "start"]
