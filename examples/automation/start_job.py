"""Starts a job over gRPC, waits for it to end, and prints its outputs.

    export RELAY_ADDRESS=127.0.0.1:8788 RELAY_TOKEN=...    # an operator's token
    python start_job.py name-reel '{"camera": "A", "roll": "014"}'

With TLS, set RELAY_TLS_AUTHORITY to the certificate to trust.
"""

import json
import os
import sys
import time
import uuid
from pathlib import Path

import grpc

from relay.api.v1 import jobs_pb2, jobs_pb2_grpc

UNFINISHED = ("queued", "running", "waiting")
# gRPC repeats a call while Relay is restarting. That is safe here: see request_id below.
RETRY = {
    "maxAttempts": 5,
    "initialBackoff": "1s",
    "maxBackoff": "8s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
SERVICE_CONFIG = {"methodConfig": [{"name": [{"service": "relay.api.v1.JobService"}], "retryPolicy": RETRY}]}


def open_channel() -> grpc.Channel:
    address, options = os.environ["RELAY_ADDRESS"], [("grpc.service_config", json.dumps(SERVICE_CONFIG))]
    if authority := os.environ.get("RELAY_TLS_AUTHORITY"):
        return grpc.secure_channel(
            address, grpc.ssl_channel_credentials(Path(authority).read_bytes()), options
        )
    return grpc.insecure_channel(address, options)


def run(workflow: str, payload_json: str) -> jobs_pb2.Job:
    token = (("authorization", f"Bearer {os.environ['RELAY_TOKEN']}"),)
    with open_channel() as channel:
        jobs = jobs_pb2_grpc.JobServiceStub(channel)
        # However often a request with this id arrives, it starts one job.
        request_id = str(uuid.uuid4())
        start = jobs_pb2.StartJobRequest(workflow=workflow, payload_json=payload_json, request_id=request_id)
        look = jobs_pb2.GetJobRequest(id=jobs.StartJob(start, metadata=token, timeout=60).job_id)
        while (job := jobs.GetJob(look, metadata=token, timeout=60).job).status in UNFINISHED:
            time.sleep(0.5)
        return job


if __name__ == "__main__":
    try:
        job = run(sys.argv[1], sys.argv[2] if sys.argv[2:] else "")
    except grpc.RpcError as error:
        sys.exit(error.details())
    if job.status not in ("succeeded", "warning"):
        sys.exit(f"Job {job.id} is {job.status}: {job.message}")
    print(job.outputs_json)
