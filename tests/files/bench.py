"""What the tests of files and media work with."""

import json
import os
import shutil
import threading
from pathlib import Path

import pytest
import xxhash

from tests.harness import eventually, workflow

MIB = 1 << 20


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"{' and '.join(missing)} not installed")


def put(path, content=b"footage"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def card(folder):
    put(folder / "Clip/A001C001.mov", b"first clip")
    put(folder / "Clip/A001C002.mov", b"second clip")
    put(folder / "index.xml", b"<index/>")
    (folder / "Empty").mkdir()
    return folder


def contents(folder):
    """Every file below the folder, hidden ones included."""
    return {str(each.relative_to(folder)): each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def names(folder):
    return sorted(os.listdir(folder)) if folder.exists() else []


def xxh64(content):
    return xxhash.xxh64(content).hexdigest()


def action(step_type, /, **settings):
    """Paths are written as fixed text."""
    return {"type": step_type, "with": json.loads(json.dumps(settings, default=os.fspath))}


async def begin(relay, step, id="flow", **more):
    await relay.apply(workflow({"it": step}, id=id))
    return await relay.start(id, **more)


async def succeeds(relay, step_type, /, **settings):
    """The outputs of one step in a job of its own."""
    job = await relay.run({"it": action(step_type, **settings)})
    assert job.status == "succeeded", job.message
    return job.step["it"].outputs


async def fails(relay, kind, step_type, /, **settings):
    """The step's error."""
    job = await relay.run({"it": action(step_type, **settings)})
    assert (job.status, job.reason) == ("failed", kind), job.message
    return job.step["it"].error


async def custody(relay, query=""):
    return list((await relay.call("SearchCustody", query=query)).entries)


class Gate:
    """Holds each thread that calls the function, once `after` calls have gone through, until it is opened."""

    def __init__(self, monkeypatch, module, name, after=0):
        self.held, self._calls, self._open = 0, 0, threading.Event()
        real = getattr(module, name)

        def gated(*arguments):
            self._calls += 1
            if self._calls > after and not self._open.is_set():
                self.held += 1
                self._open.wait(120)
            return real(*arguments)

        monkeypatch.setattr(module, name, gated)

    async def reached(self, by=1):
        await eventually(lambda: self.held >= by)

    def open(self):
        self._open.set()


def fill(disk, leaving=0):
    filler = Path(disk) / "filler"
    with filler.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk).free - leaving)
    return filler
