"""The clients in examples/automation, run as their comments say."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples/automation"


@pytest.fixture
async def as_operator(sqlite_relay):
    await sqlite_relay.apply((EXAMPLES / "name-reel.yaml").read_text())
    token = (await sqlite_relay.call("CreateToken", name="script", role="ROLE_OPERATOR")).secret
    variables = {"PATH": os.environ["PATH"], "RELAY_ADDRESS": sqlite_relay.grpc_address, "RELAY_TOKEN": token}
    return lambda *command: asyncio.to_thread(
        subprocess.run, command, env=variables, capture_output=True, text=True, timeout=200
    )


async def test_the_python_client_starts_a_job_and_prints_its_outputs_or_why_it_failed(as_operator):
    client = (sys.executable, EXAMPLES / "start_job.py", "name-reel")
    done = await as_operator(*client, '{"camera": "A", "roll": "014"}')
    assert (done.returncode, json.loads(done.stdout)) == (0, {"reel": "A_014"}), done.stderr
    failed = await as_operator(*client, '{"camera": "A"}')
    assert (failed.returncode, "is failed" in failed.stderr, "roll" in failed.stderr) == (1, True, True)


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
async def test_grpcurl_learns_the_api_by_reflection_and_starts_a_job(as_operator):
    done = await as_operator(EXAMPLES / "start-job.sh")
    assert done.returncode == 0, done.stderr
    job = json.loads(done.stdout)["job"]
    assert (job["status"], json.loads(job["outputs_json"])) == ("succeeded", {"reel": "A_014"})
