"""Metrics, health checks over HTTP, and logs."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from relay.shared import health
from relay.shared.config import Config
from tests.gateway.visitors import over_http
from tests.harness import NodeProcess, eventually
from tests.harness.in_process import InProcess
from tests.harness.ports import free_port
from tests.hooks.hooked import SECRET, hooked, job_of
from tests.operations.posting import posting

DOCS = Path(__file__).parents[2] / "docs"
# A node that is given a loop that dies, as no input can give it one.
BREAKING = """
import sys
from relay.cli.main import run
from relay.trigger.service import Trigger

async def ready(self):
    async def broken():
        raise RuntimeError
    self.host.loops.start("broken", broken())

Trigger.ready = ready
sys.exit(run(sys.argv[1:]))
"""


async def test_a_running_node_counts_its_work_in_metrics_and_logs_json_with_the_job_id(tmp_path, sink):
    address = f"127.0.0.1:{free_port()}"
    async with NodeProcess(tmp_path, RELAY_METRICS=address, RELAY_LOG_LEVEL="debug") as node:
        relay = node.client

        async def families():
            return list(
                text_string_to_metric_families((await relay.http.get(f"http://{address}/metrics")).text)
            )

        async def figures():
            return {
                (each.name, *each.labels.values()): each.value
                for kind in await families()
                for each in kind.samples
            }

        await relay.credential("hook", "webhook_secret", secret=SECRET)
        await relay.apply(posting(sink))
        await relay.apply(
            hooked(
                {"end": {"type": "flow.end", "with": {"status": "failed", "message": "${trigger.payload}"}}},
                "bad",
            )
        )
        await job_of(relay, await relay.http.post("/hooks/flow", json={"key": "a"}))
        failed = await job_of(relay, await relay.http.post("/hooks/bad", json=f"it said {SECRET}"))
        await relay.http.get("/hooks/flow")
        await over_http(relay, "ListUsers", "a wrong token")
        await relay.settings(paused=True)
        await relay.http.post("/hooks/flow")
        expected = {
            ("relay_hook_requests_total", "202"): 3,
            ("relay_hook_requests_total", "405"): 1,
            ("relay_api_calls_total", "ok", "Apply"): 2,
            ("relay_api_calls_total", "unauthenticated", "ListUsers"): 1,
            ("relay_triggers", "armed"): 2,
            ("relay_trigger_events_total", "recorded"): 3,
            ("relay_jobs_accepted_total",): 3,
            ("relay_jobs_ended_total", "succeeded"): 1,
            ("relay_jobs_ended_total", "failed"): 1,
            ("relay_jobs_queued",): 1,
            ("relay_actions_total", "succeeded", "http.request"): 1,
            ("relay_healthy", "connectors"): 1,
            ("relay_database_up",): 1,
        }
        seen = {}

        async def as_expected():
            seen.update(await figures())
            return expected.items() <= seen.items()

        await eventually(as_expected, what=lambda: {name: seen.get(name) for name in expected})
        assert seen["relay_free_bytes", "data"] > 0
        served = {kind.name for kind in await families() if kind.name.startswith("relay_")}
        documented = set(
            re.findall(r"^\| `(relay_\w+?)(?:_total)?`", (DOCS / "monitoring.md").read_text(), re.M)
        )
        assert served == documented
        assert (await relay.http.get(f"http://{address}/readyz")).json() == {"status": "ok"}
        assert await node.terminate() == 0

    lines = [json.loads(line) for line in node.output().splitlines() if line.startswith("{")]
    (ended,) = [line for line in lines if line.get("job") == failed.id and line["level"] == "info"]
    assert (ended["service"], ended["workflow"], ended["status"]) == ("executor", "bad", "failed")
    assert "it said" in ended["message"] and SECRET not in node.output()
    assert not [line for line in lines if line["level"] == "error"]


async def test_a_dead_loop_in_any_service_fails_every_listeners_health_check(data):
    async def broken():
        raise RuntimeError

    async with InProcess(data, hooks="127.0.0.1:0", metrics="127.0.0.1:0") as relay:
        config = relay.node.config
        listeners = (config.http, config.hooks, config.metrics)
        checks = [f"http://{address}/{name}" for address in listeners for name in ("healthz", "readyz")]
        assert {(await relay.http.get(each)).status_code for each in checks} == {200}
        await asyncio.wait([relay.node.services["connectors"].host.loops.start("broken", broken())])
        answers = [await relay.http.get(each) for each in checks]
        cause = "The connectors service's loop 'broken' has died."
        assert {(each.status_code, each.json()["cause"]) for each in answers} == {(503, cause)}
        metrics = (await relay.http.get(f"http://{config.metrics}/metrics")).text
        assert 'relay_healthy{service="connectors"} 0.0' in metrics
        assert "relay_healthy" not in (await relay.http.get("/metrics")).text


async def test_a_node_whose_disk_is_full_is_alive_but_not_ready(sqlite_relay, monkeypatch):
    monkeypatch.setattr(health, "_LEAST_FREE_BYTES", 1 << 70)
    alive, ready = [await sqlite_relay.http.get(path) for path in ("/healthz", "/readyz")]
    assert (alive.status_code, ready.status_code, "is full" in ready.text) == (200, 503, True)


def test_a_supervised_node_whose_loop_has_died_exits_so_that_it_is_started_again(data):
    up = ["up", "--supervised", "--data", data, "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0"]
    done = subprocess.run([sys.executable, "-c", BREAKING, *up], capture_output=True, text=True, timeout=200)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("The trigger service's loop 'broken' has died.")


def test_the_manual_lists_every_variable():
    listed = set(re.findall(r"`RELAY_(\w+)`", (DOCS / "install.md").read_text()))
    assert {name.upper() for name in Config.model_fields} <= listed
