"""The README's first job, through the real Makefile. Only the installing is left out."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from tests.cli.nodes import FREE_PORTS, soon
from tests.examples.facility import EXAMPLES
from tests.files.bench import needs
from tests.files.footage import movie
from tests.harness.processes import RELAY, clean_environment


@needs("make", "ffmpeg")
def test_make_run_archives_a_clip(tmp_path):
    clone, home, log = tmp_path / "R&D clone", tmp_path / "home", tmp_path / "log"
    shutil.copytree(EXAMPLES, clone / "examples")
    shutil.copy(EXAMPLES.parent / "Makefile", clone)
    (clone / ".venv").symlink_to(Path(sys.executable).parents[1])
    clip = movie(tmp_path / "clip.mov", seconds=0.2)
    outer = {
        name: value for name, value in clean_environment().items() if not name.startswith(("XDG_", "MAKE"))
    }
    where = {"cwd": clone, "env": outer | {"HOME": str(home)}}
    made = ["--old-file=.venv/installed", "--old-file=services/gateway/relay/gateway/bundle/index.html"]
    command = ["make", *made, "run", f"ARGS={' '.join(FREE_PORTS)}"]

    def ready():
        assert make.poll() is None, log.read_text()
        return "Relay is ready" in log.read_text()

    def statuses():
        listed = subprocess.run([RELAY, "jobs", "--json"], capture_output=True, check=True, **where)
        return [job["status"] for job in json.loads(listed.stdout)]

    with log.open("w") as output:
        make = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **where)
    try:
        soon(ready)
        shutil.copy(clip, clone / ".relay/in")
        soon((archived := clone / ".relay/archive/clip.mov").exists)
        assert archived.read_bytes() == clip.read_bytes()
        soon(lambda: statuses() == ["succeeded"])
        assert list(home.rglob("relay.db"))
    finally:
        if make.poll() is None:
            os.killpg(make.pid, signal.SIGKILL)
        make.wait()
