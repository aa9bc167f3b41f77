"""`relay up` for tests that have no event loop, since commands block."""

import re
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

from tests.harness.processes import RELAY

FREE_PORTS = ["--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0"]


def soon(condition):
    deadline = time.monotonic() + 180
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


@contextmanager
def up(data, *arguments):
    """Ends it with SIGKILL."""
    log = data / "up.log"
    command = [RELAY, "up", "--data", data, *FREE_PORTS, *arguments]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:

        def ready():
            assert process.poll() is None, log.read_text()
            return re.search(r"(?m)^Relay is ready: (\S+) \(gRPC (\S+),", log.read_text())

        try:
            url, grpc = soon(ready).groups()
            yield SimpleNamespace(data=data, url=url, grpc=grpc, output=log.read_text)
        finally:
            process.kill()
